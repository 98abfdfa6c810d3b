"""Plain-text tables for the log."""

import re
from collections.abc import Sequence

from rich.cells import cell_len


def printable(value: object) -> str:
    """Escape control characters, so that a name cannot break a row or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(value))


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], across: int = 1) -> str:
    """Align ``rows`` under ``header``, as up to ``across`` tables side by side."""
    height = max(1, -(-len(rows) // across))
    blocks = []
    for start in range(0, len(rows), height):
        cells = [
            list(header),
            *([printable(cell) for cell in row] for row in rows[start : start + height]),
        ]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        lines = []
        for name, *values in cells:
            figures = [value.rjust(width) for value, width in zip(values, widths[1:], strict=True)]
            lines.append("  ".join([name + " " * (widths[0] - cell_len(name)), *figures]))
        blocks.append(lines)
    return "\n".join(
        "  |  ".join(block[line] for block in blocks if line < len(block))
        for line in range(height + 1)
    )
