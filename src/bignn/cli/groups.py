"""Flags that several commands share are declared once, as the parameters of a function."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple


class Group(NamedTuple):
    """Annotates a parameter that is given what `make` returns, or yields for as long as the command runs."""

    make: Callable[..., Any]


def _group_of(parameter: inspect.Parameter) -> Group | None:
    return next(
        (each for each in getattr(parameter.annotation, "__metadata__", ()) if type(each) is Group), None
    )


def _flags(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    flags: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        group = _group_of(parameter)
        flags |= _flags(group.make) if group else {name: parameter.replace(kind=parameter.KEYWORD_ONLY)}
    return flags


def _call(function: Callable[..., Any], values: dict[str, Any], stack: ExitStack) -> Any:
    arguments = {
        name: _call(group.make, values, stack) if (group := _group_of(parameter)) else values[name]
        for name, parameter in inspect.signature(function).parameters.items()
    }
    if inspect.isgeneratorfunction(function):
        return stack.enter_context(contextmanager(function)(**arguments))
    return function(**arguments)


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with each group replaced by its flags."""

    def run(**values: Any) -> None:
        with ExitStack() as stack:
            _call(command, values, stack)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(list(_flags(command).values()))  # type: ignore[attr-defined]
    return run
