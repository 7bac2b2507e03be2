"""Write reference.md from the docstrings: python docs/make_reference.py"""

import inspect
import re
import textwrap
from pathlib import Path

import bignn

HEADER = "# API reference\n\nMade from the docstrings by `docs/make_reference.py`.\n"
#: Long enough elsewhere, or scikit-learn's own.
INHERITED = {"get_metadata_routing", "get_params", "set_params", "score"}


def markdown(docstring):
    """A numpydoc docstring's sections as lists, and its examples as code."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title == "Notes":
            parts.append(body.strip())
        else:
            entries = re.findall(r"^(\S.*)\n?((?:    .*\n?|\n(?=    ))*)", body, flags=re.MULTILINE)
            parts.append(f"**{title}**\n\n" + "\n".join(item(*entry) for entry in entries))
    return "\n\n".join(parts)


def item(head, text):
    name, _, kind = head.partition(" : ")
    line = f"- `{name}`" + f" ({kind})" * bool(kind) + f": {' '.join(text.split())}" * bool(text.strip())
    return textwrap.fill(line, 110, subsequent_indent="  ", break_on_hyphens=False)


def signature(function):
    """Without annotations, which read differently in each version of NumPy."""
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for name, each in whole.parameters.items() if name != "self"]
    return re.sub(r"<(?:function|class) '?([\w.]+).*?>", r"\1", str(inspect.Signature(bare)))


def describe(name, thing, level, seen):
    if thing in seen:
        return f"{'#' * level} {name}\n\nAs `{seen[thing]}`.\n"
    seen[thing] = name
    call = textwrap.fill(name.rpartition(".")[2] + signature(thing), 110, subsequent_indent="    ")
    text = f"{'#' * level} {name}\n\n```py\n{call}\n```\n\n{markdown(inspect.getdoc(thing))}\n"
    for own, member in inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []:
        if is_documented(own, member) and own not in INHERITED and member not in seen:
            text += "\n" + describe(f"{name}.{own}", member, level + 1, seen)
    return text


def is_documented(name, thing):
    ours = callable(thing) and (getattr(thing, "__module__", None) or "").startswith("bignn")
    return ours and not name.startswith("_") and bool(thing.__doc__) and not name.startswith("set_")


def reference():
    parts, seen = [HEADER], {}
    things = {name: getattr(bignn, name) for name in bignn.__all__}
    for name, thing in things.items():
        if not inspect.ismodule(thing):
            parts.append(describe(name, thing, 2, seen))
    for name, module in things.items():
        if inspect.ismodule(module):
            parts.append(f"## bignn.{name}\n\n{markdown(inspect.getdoc(module))}\n")
            for own, thing in vars(module).items():
                exported = own in getattr(module, "__all__", ()) or inspect.getmodule(thing) is module
                if exported and is_documented(own, thing) and not is_plain_type(thing):
                    parts.append(describe(f"{name}.{own}", thing, 3, seen))
    return "\n".join(parts)


def is_plain_type(thing):
    return inspect.isclass(thing) and (issubclass(thing, Exception) or getattr(thing, "_is_protocol", False))


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
