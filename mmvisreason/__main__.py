"""``python -m mmvisreason``."""

import sys

from mmvisreason.cli import main

sys.exit(main())
