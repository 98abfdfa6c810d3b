"""The same as ``mmvisreason test``."""

import sys

from mmvisreason.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
