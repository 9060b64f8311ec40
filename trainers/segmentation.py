"""Segment volumes or pictures. Run with --help for the flags."""

import sys

from kerasmed.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "segmentation", *sys.argv[1:]]))
