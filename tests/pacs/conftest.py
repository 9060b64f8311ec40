import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pydicom
import pytest

from tests.data.conftest import write_dicom  # noqa: F401

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])  # where Debian puts Orthanc
OWN_NETWORK = ["unshare", "--map-root-user", "--net"]


def require(program, package):
    if not shutil.which(program, path=PATH):
        pytest.skip(f"{program} is absent: it is in Debian's {package}, which .ci/run fetches")


@pytest.fixture(scope="session")
def errors_in():
    """What David Clunie's validator finds wrong with a file."""
    require("dciodvfy", "dicom3tools")

    def errors_in(file):
        checked = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace")
        lines = checked.stderr.splitlines()
        assert {"Segmentation", "ComprehensiveSR", "SCImage"} & set(lines), checked.stderr  # it knew the kind of object
        return [line for line in lines if "Error" in line]

    return errors_in


@pytest.fixture(scope="session")
def send_to_orthanc():
    """Send files by C-STORE, as a scanner does, and give where each was filed."""
    require("Orthanc", "orthanc")
    require("storescu", "dcmtk")
    if not shutil.which("unshare") or subprocess.run([*OWN_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("Orthanc listens on every address, and this system cannot give it a network of loopback alone")

    def send(files):
        command = [*OWN_NETWORK, sys.executable, Path(__file__).with_name("orthanc.py"), *files]
        # Without TCP_NODELAY, DCMTK waits 40 ms after each file.
        sent = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PATH": PATH, "TCP_NODELAY": "1"}
        )
        assert sent.returncode == 0, sent.stderr
        places = json.loads(sent.stdout)
        return {file: places[pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID] for file in files}

    return send
