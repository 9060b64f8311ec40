"""Find brain lesions without lesion labels. Run with --help for the flags."""

import sys

from kerasmed.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "anomaly", *sys.argv[1:]]))
