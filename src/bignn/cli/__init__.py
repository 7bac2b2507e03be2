"""The `bignn` command: parsing and printing. Libraries are imported only once a command needs them."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import bignn
from bignn.cli import asking, describing, showing, sites, training
from bignn.cli.groups import flattened
from bignn.cli.printing import say, tell

INTERRUPTED = 130

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Make and change a model": [training.fit, training.tune, training.denoise, training.add, training.remove],
    "Use a model": [asking.predict, asking.evaluate, asking.explain, describing.info],
    "Sites that cannot share rows": [sites.spec, sites.vote, sites.combine],
    "See it work": [showing.demo, showing.reproduce],
}


def _show_version(asked: bool) -> None:
    if asked:
        say(f"bignn {bignn.__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact nearest-neighbour classification of data that is too big for one machine or cannot be pooled.

    \b
    Examples:
      bignn demo
      bignn fit train.csv --label species -o model
      bignn predict model new.csv -o predictions.csv
      bignn fit --help
    """


def _app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_top)
    for panel, commands in _PANELS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(flattened(command))
    return app


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. Give --memory a smaller size. {error}"
    return " ".join(str(error).split("\n"))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Being told to end then cleans up as Ctrl-C does.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            status = _app()(list(arguments) or ["--help"], prog_name="bignn", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "bignn")
        tell(f"Error: {error.format_message()} See '{command} --help'.")
        status = 2
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("BIGNN_TRACEBACK"):
            raise
        tell(f"Error: {_cause(error)}")
        status = 1
    finally:
        signal.signal(signal.SIGTERM, handler)
    if status == INTERRUPTED:
        tell("Interrupted.")
    return status
