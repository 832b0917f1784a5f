"""The one table printer."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines with aligned columns: the first `left` to the left, and the others, which hold numbers, to the right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    cells = ([c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths))] for row in rows)
    return ["  ".join(row).rstrip() for row in cells]
