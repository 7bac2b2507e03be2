"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


def silent(amount: float) -> None:
    """Take no notice of progress."""


@contextmanager
def progress_bar(description: str, total: float | None, shown: bool) -> Iterator[Advance]:
    """Give a function, safe to call from any thread, that moves the bar on by an amount."""
    if not shown:
        yield silent
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda amount: progress.advance(task, amount)
