"""Results on standard output and messages on standard error, as plain text that no terminal will obey."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len


def plain(value: object) -> str:
    """A value with its control characters spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))


def say(line: str = "") -> None:
    print(plain(line), flush=True)


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def say_json(report: Any) -> None:
    def simpler(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    print(json.dumps(report, indent=2, allow_nan=False, default=simpler), flush=True)


def say_table(rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Align rows, the first `left` columns to the left and the others to the right. Nothing is cut."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        pairs = enumerate(zip(row, gaps, strict=True))
        say("  ".join(cell + gap if at < left else gap + cell for at, (cell, gap) in pairs).rstrip())


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def on_terminal() -> bool:
    """Whether to show progress."""
    return sys.stderr.isatty()
