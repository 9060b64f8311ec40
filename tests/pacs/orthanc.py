"""Send DICOM files to a new Orthanc, and print where it filed each: `python orthanc.py FILE...`.

Debian's Orthanc cannot be told which address to listen on. So run this in a network of its own, which has loopback
alone, and in which every port is free.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

HTTP_PORT, DICOM_PORT = 8042, 4242
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def get(path):
    connection = HTTPConnection("127.0.0.1", HTTP_PORT, timeout=30)
    connection.request("GET", path)
    return json.load(connection.getresponse())


def wait_for(server):
    for _ in range(600):
        if server.poll() is not None:
            break
        with suppress(ConnectionError):
            return get("/system")
        time.sleep(0.05)
    raise RuntimeError("Orthanc did not start")


def places():
    """Orthanc's own identifiers of each stored object's patient, study and series, by its SOPInstanceUID."""
    found = {}
    for instance in get("/instances?expand"):
        series = get(f"/series/{instance['ParentSeries']}")
        study = get(f"/studies/{series['ParentStudy']}")
        found[instance["MainDicomTags"]["SOPInstanceUID"]] = {
            "patient": study["ParentPatient"],
            "study": study["ID"],
            "series": series["ID"],
            "description": series["MainDicomTags"].get("SeriesDescription"),
            "name": get(f"/instances/{instance['ID']}/simplified-tags").get("PatientName"),
        }
    return found


def main(files):
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "this network leads to other machines"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "StorageDirectory": folder,
            "IndexDirectory": folder,
            "HttpPort": HTTP_PORT,
            "DicomPort": DICOM_PORT,
            "Plugins": [],
            "Locale": "C",
            "SyncStorageArea": False,
        }
        configuration = Path(folder, "orthanc.json")
        configuration.write_text(json.dumps(settings))
        server = subprocess.Popen(["Orthanc", configuration], stdout=sys.stderr)
        try:
            wait_for(server)
            sending = ["storescu", "--required", "127.0.0.1", str(DICOM_PORT), *files]
            subprocess.run(sending, check=True, stdout=sys.stderr, timeout=60)
            print(json.dumps(places()))
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    main(sys.argv[1:])
