"""The same as ``mmvisreason train``."""

import sys

from mmvisreason.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
