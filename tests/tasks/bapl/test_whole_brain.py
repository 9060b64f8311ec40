import numpy as np

import kerasmed
from kerasmed import cli


def test_the_whole_brain_network_trains_and_its_two_exports_agree(tmp_path):
    places = {"out": tmp_path / "run", "models": tmp_path / "models"}
    run = kerasmed.train("bapl", whole_brain=True, patients=24, folds=2, epochs=1, **places)
    (history, *_), *_ = run.histories().values()
    assert np.isfinite(history[0]["loss"]) and len(run.predictions) == 24
    assert cli.main(["verify", str(run.model)]) == 0
