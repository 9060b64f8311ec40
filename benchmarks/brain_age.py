"""Brain age and sex on IXI, with the two scans that look like twins kept in one fold.

python -m benchmarks.brain_age [the trainer's flags]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import REAL_DATA
from kerasmed import cli

TWINS = {"IXI384-HH-2100": "IXI383-HH-2099"}


def main(flags: list[str] | None = None) -> None:
    table = pd.read_csv(REAL_DATA / "ixi" / "participants.csv")
    table = table.assign(path=table["MRID"] + "_T1.nii.gz", MRID=table["MRID"].replace(TWINS))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(labels := Path(folder, "labels.csv"), index=False)
        data = ["--data", str(REAL_DATA / "ixi" / "t1"), "--labels", str(labels)]
        cli.main(["train", "brain-age", *data, "--models", str(Path(folder, "models")), *(flags or [])])


if __name__ == "__main__":
    main(sys.argv[1:])
