"""A pack as a file and a line of the manifest, and the checks between them and a kernel."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bignn.search import Layout, Plan
from bignn.shards import Pack, Recipe, Rows, check_values
from bignn.shards.rows import LARGEST
from bignn.store.arrays import OWN_FILE, ArrayFile, ModelError, need, page_out, write_arrays
from bignn.store.values import whole
from bignn.tables.options import printable

Entry = dict[str, Any]

#: The types and the number of dimensions that each array may have.
_ARRAYS = {
    "X": (r"\|u1|<f[48]", 2),
    "ids": ("<i8", 1),
    "targets": ("<i4|<f8", 1),
    "weights": ("<f8", 1),
    "shards": (r"\|u1|<u[24]", 1),
    "names": (r"<i8|\|S[1-9][0-9]{0,3}", 1),
    "bounds": ("<i8", 1),
    "runs": ("<i4", 1),
    "edges": ("<i4", 2),
    "axes": ("<f[48]", 2),
}
_LONGEST_LEAF = 2**16


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong with what a file holds is that file's damage."""
    try:
        yield
    except ModelError:
        raise
    except OSError as error:
        cause = (
            "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read: {printable(error)}"
        )
        raise ModelError(f"{printable(path)} {cause}") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelError(f"{printable(path)} is damaged: {printable(cause[:300])}") from error


def write_pack(folder: Path, pack: Pack) -> ArrayFile:
    layout = pack.checked().layout
    index = {"bounds": layout.bounds.astype(np.int64), "runs": layout.runs, "edges": layout.edges}
    return write_arrays(folder, vars(pack.held) | index | {"axes": layout.plan.axes})


def entry_of(pack: Pack, file: ArrayFile) -> Entry:
    plan = pack.layout.plan
    return {
        "file": file.name,
        "crc32": file.crc32,
        "arrays": [[name, dtype, list(shape)] for name, (dtype, shape) in file.arrays.items()],
        "level": pack.level,
        "later": {name: numbers.tolist() for name, numbers in pack.later.items()},
        "algorithm": plan.algorithm,
        "coarse": bool(plan.coarse),
        "work": float(plan.work),
        "leaf": int(pack.layout.leaf),
    }


def file_of(entry: Entry) -> ArrayFile:
    need(OWN_FILE.fullmatch(entry["file"]), "a pack's file has a wrong name")
    arrays = {name: (dtype, tuple(map(whole, shape))) for name, dtype, shape in entry["arrays"]}
    for name, (dtype, shape) in arrays.items():
        fitting = name in _ARRAYS and re.fullmatch(_ARRAYS[name][0], dtype) and len(shape) == _ARRAYS[name][1]
        need(fitting, f"a pack's array {name!r} has a wrong name, type or shape")
    return ArrayFile(entry["file"], whole(entry["crc32"]), arrays)


def open_pack(folder: Path, entry: Entry, recipe: Recipe, next_id: int = 2**62) -> Pack:
    """Map a pack, and check what planning reads. The rest is read and checked before its first use."""
    file = file_of(entry)
    path = folder / file.name
    with reading(path):
        data, arrays = file.open(folder)
    work, counts = float(entry["work"]), {"targets": recipe.n_classes, "shards": recipe.n_shards}
    need(0 <= work < 1e30, "a pack's work is out of range")
    plan = Plan(entry["algorithm"], bool(entry["coarse"]), arrays.pop("axes", None), work)
    leaf = whole(entry["leaf"], 1, _LONGEST_LEAF)
    layout = Layout(plan, arrays.pop("bounds"), arrays.pop("runs"), leaf, arrays.pop("edges"))
    later = {
        name: np.unique(np.array([whole(number, 0, counts[name] - 1) for number in numbers], np.int64))
        for name, numbers in entry["later"].items()
    }
    held, level = Rows(**arrays), whole(entry["level"])
    twin = Pack(held, layout, level, later)

    def verify() -> None:
        with reading(path):
            need(zlib.crc32(data.data) == file.crc32, "its checksum is wrong")
            layout.check(recipe.space, len(held))
            _check_rows(twin, recipe, next_id)
        page_out(data)

    with reading(path):
        _check_outline(twin, recipe)
    return Pack(held, layout, level, later, file, verify, partial(page_out, data))


def _within(values: np.ndarray, least: float, most: float) -> bool:
    return bool(least <= values.min() and values.max() <= most)


def _check_outline(pack: Pack, recipe: Recipe) -> None:
    rows, bounds = pack.held, pack.layout.bounds
    need(rows.shards is not None, "it has no shards")
    need(
        all(len(f) == len(rows) for f in vars(rows).values() if f is not None), "its arrays differ in length"
    )
    need(rows.n_features == len(recipe.space.scaling), "its rows have the wrong number of features")
    need((rows.targets.dtype.kind == "i") == bool(recipe.n_classes), "its targets have the wrong type")
    covering = (
        len(bounds) > 1 and bounds[0] == 0 and bounds[-1] == len(rows) and _within(bounds, 0, len(rows))
    )
    need(covering and pack.sizes.min() > 0, "the segments do not cover the rows")
    need(_within(pack.shards, 0, recipe.n_shards - 1), "a shard is out of range")
    need(
        len(bounds) == 2 if recipe.pooled else (np.diff(pack.shards) > 0).all(), "its shards are out of order"
    )
    with np.errstate(all="ignore"):
        need(0 < pack.usual_weight <= LARGEST, "a weight is out of range")


def _check_rows(pack: Pack, recipe: Recipe, next_id: int) -> None:
    held, rows = pack.held, pack.rows
    assert rows.shards is not None
    check_values(rows.X, float(recipe.space.scaling.max()))
    need(_within(rows.ids, 0, next_id - 1), "an id is out of range")
    limits = (0, recipe.n_classes - 1) if recipe.n_classes else (-LARGEST, LARGEST)
    need(_within(held.targets, *limits) and _within(rows.targets, *limits), "a label is out of range")
    need(rows.weights is None or _within(rows.weights, 5e-324, LARGEST), "a weight is out of range")
    need(_within(rows.shards, 0, recipe.n_shards - 1), "a shard is out of range")
    if not recipe.pooled:
        changes = 1 + np.flatnonzero(rows.shards[1:] != rows.shards[:-1])
        need(np.array_equal(changes, pack.layout.bounds[1:-1]), "a segment mixes shards")
