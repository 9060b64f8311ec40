"""Predict brain age from T1 MRI. Run with --help for the flags."""

import sys

from kerasmed.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "brain-age", *sys.argv[1:]]))
