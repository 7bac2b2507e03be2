"""Adding rows to an ensemble, finding them and taking them out.

Added rows make a new level of packs. Levels are merged as they grow, so there are few to search, and each
row is copied a logarithmic number of times.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bignn.shards.ensemble import Ensemble
from bignn.shards.pack import Pack
from bignn.shards.rows import Rows

#: A level is merged with the later ones once they have this share of its rows; the first level sooner.
_SHARE, _FIRST_SHARE = 1 / 2, 1 / 8


def due(packs: Sequence[Pack], adding: int, room: float = np.inf) -> tuple[list[Pack], list[Pack], int]:
    """The packs that stay; those, of up to `room` rows, to merge with the added rows; and their new level."""
    sizes: Counter[int] = Counter()
    for pack in packs:
        sizes[pack.level] += len(pack)
    first, level, later = min(sizes), max(sizes) + 1, adding
    if not adding:
        level, later = level - 1, sizes[level - 1]
    outgrown = sizes.total() + adding - sizes[first] >= _FIRST_SHARE * sizes[first]
    for earlier in sorted((each for each in sizes if each < level), reverse=True):
        if later + sizes[earlier] > room or not (outgrown or later >= _SHARE * sizes[earlier]):
            break
        level, later = earlier, later + sizes[earlier]
    if not adding and level == max(sizes):
        level += 1
    return [p for p in packs if p.level < level], [p for p in packs if p.level >= level], level


def added(ensemble: Ensemble, rows: Rows, algorithm: str, room: float, threads: int) -> Ensemble:
    """The ensemble with these rows too. No merge makes a pack of over `room` rows."""
    recipe = ensemble.recipe
    staying, merging, level = due(ensemble.packs, len(rows), room)
    rows = Rows.join([*(pack.checked().rows for pack in merging), recipe.deal(rows)])
    return ensemble.changed(recipe, [*staying, recipe.pack(recipe.dealt(rows), algorithm, threads, level)])


def widened(ensemble: Ensemble, name: str, positions: np.ndarray, count: int) -> Ensemble:
    """The ensemble with `count` classes ("targets") or shards ("shards"), the old ones at `positions`."""
    recipe = replace(ensemble.recipe, **{"n_classes" if name == "targets" else "n_shards": count})  # type: ignore[arg-type]
    return ensemble.changed(recipe, [pack.renumbered(name, positions) for pack in ensemble.packs])


def find(ensemble: Ensemble, field: str, keys: np.ndarray) -> Rows:
    """The rows, without their features, whose "ids" or "names" are among `keys`. Names are given as bytes."""
    numbers = keys
    if field == "names":
        digits = keys[np.strings.isdigit(np.strings.lstrip(keys, b"-")) & (np.strings.count(keys, b"-") < 2)]
        whole = [int(key) for key in digits.tolist() if str(int(key)).encode() == key]
        numbers = np.array([number for number in whole if -(2**63) <= number < 2**63], np.int64)
    return Rows.join(list(ensemble.each(partial(_matching, field, np.unique(keys), np.unique(numbers)))))


def field_of(ensemble: Ensemble, name: str, ids: np.ndarray) -> np.ndarray:
    """One field of the rows with these ids, which may have any shape."""
    rows = find(ensemble, "ids", ids)
    order = np.argsort(rows.ids)
    return getattr(rows, name)[order[np.searchsorted(rows.ids, ids, sorter=order)]]


def _matching(field: str, texts: np.ndarray, numbers: np.ndarray, pack: Pack) -> Rows:
    values = getattr(pack.held, field)
    positions = np.flatnonzero(_among(values, texts if values.dtype.kind == "S" else numbers))
    rows = (pack.checked() if len(positions) else pack).held
    return replace(pack, held=replace(rows, X=rows.X[:, :0])[positions]).rows


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if len(ordered) < 8:
        return np.isin(values, ordered)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values


def without(ensemble: Ensemble, ids: np.ndarray, threads: int, keep: Callable[[Pack], Pack]) -> Ensemble:
    """The ensemble without the rows of these sorted ids. Each pack that is made anew goes through `keep`."""
    recipe, packs = ensemble.recipe, []
    for pack in (piece for whole in ensemble.packs for piece in whole.cut()):
        going = _among(pack.held.ids, ids)
        if not going.any():
            packs.append(pack)
        elif not going.all():
            rows = recipe.dealt(pack.checked().rows[~going])
            packs.append(keep(recipe.pack(rows, pack.layout.plan, threads, pack.level)))
    return ensemble.changed(recipe, packs)
