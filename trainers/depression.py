"""Screen for depression from facial behaviour. Run with --help for the flags."""

import sys

from kerasmed.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "depression", *sys.argv[1:]]))
