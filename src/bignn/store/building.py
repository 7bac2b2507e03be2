"""Rows of any number to packs on disk, by way of scratch files.

Shards are put in groups that fit a pack. Each block of rows is written with its groups in order, and each
pack then gathers its slice of every block.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bignn.search import Plan
from bignn.shards import Ensemble, Pack, Recipe, Rows, check_values
from bignn.shards.changes import due
from bignn.shards.pack import USUAL_BYTES, building_bytes, fill
from bignn.store.arrays import ArrayFile
from bignn.store.packs import Entry, entry_of, open_pack, write_pack
from bignn.store.reading import Blocks, spill, unspill

#: Past this many packs of the usual size they grow, as far as memory allows.
_USUAL_COUNT = 4096

Slices = list[tuple[ArrayFile, int, int]]


def shard_sizes(blocks: Blocks, recipe: Recipe, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the weight of each shard, in any order if a random split makes them all alike."""
    if recipe.random and not weighted:
        sizes = (len(blocks) + np.arange(recipe.n_shards)) // recipe.n_shards
        return sizes, sizes
    sizes, places = np.zeros(recipe.n_shards, np.int64), np.zeros(recipe.n_shards)
    for shards, counts, weights in replace(blocks, what="Counting the shards").map(partial(_count, recipe)):
        sizes[shards] += counts
        places[shards] += weights
    return sizes, places


def _count(recipe: Recipe, rows: Rows) -> tuple[np.ndarray, ...]:
    shards = np.asarray(recipe.dealt(rows).shards)
    counts = np.bincount(shards)
    present = np.flatnonzero(counts)
    return present, counts[present], np.bincount(shards, rows.weights)[present]


def build_packs(
    blocks: Blocks, recipe: Recipe, sizes: np.ndarray, folder: Path, algorithm: str, level: int = 0
) -> list[Pack]:
    """Write the rows as packs. A shard, which has about its `sizes`, is cut only if memory demands it."""
    most = max(1, int(min(2**30, blocks.memory / building_bytes(blocks.n_features, blocks.row_bytes))))
    usual = min(most, int(max(USUAL_BYTES / blocks.row_bytes, len(blocks) / _USUAL_COUNT)))
    firsts = np.array([0, recipe.n_shards] if recipe.pooled else fill(sizes + 1, usual))
    sorting = replace(blocks, what="Dealing the rows").map(partial(_write_by_group, recipe, firsts, folder))
    files, edges = zip(*sorting, strict=True)
    bounds = np.array(edges)
    jobs = [
        job
        for group in range(len(firsts) - 1)
        for job in _jobs(files, bounds[:, group], bounds[:, group + 1], most)
    ]
    plan: str | Plan = algorithm
    if recipe.random:  # the packs are alike
        (plan,) = blocks.workers.map_large(
            "Choosing the search", partial(_plan, recipe, folder, algorithm), jobs[:1]
        )
    building = partial(_build, recipe, folder, plan, level)
    entries = list(blocks.workers.map_large("Building the packs", building, jobs))
    return [replace(open_pack(folder, entry, recipe), doubt=None) for entry in entries]


def grown(ensemble: Ensemble, blocks: Blocks, folder: Path, algorithm: str) -> Ensemble:
    """The ensemble with these rows too, if there are any, and with every merge that is due done on disk."""
    recipe, (staying, merging, level) = ensemble.recipe, due(ensemble.packs, len(blocks))
    blocks = replace(
        blocks,
        pieces=[*(partial(_rows_of, pack) for pack in merging), *blocks.pieces],
        n_rows=len(blocks) + sum(map(len, merging)),
        row_bytes=max([blocks.row_bytes, *(pack.held.nbytes / len(pack) for pack in merging)]),
    )
    if not len(blocks):
        return ensemble
    sizes, _ = shard_sizes(blocks, recipe, weighted=False)
    return ensemble.changed(recipe, staying + build_packs(blocks, recipe, sizes, folder, algorithm, level))


def _rows_of(pack: Pack) -> list[Rows]:
    return [pack.checked().rows]


def _write_by_group(
    recipe: Recipe, firsts: np.ndarray, folder: Path, rows: Rows
) -> tuple[ArrayFile, np.ndarray]:
    if (scaling := recipe.space.scaling.max()) > 1:
        check_values(rows.X, scaling, "the table", int(rows.ids[0]))
    rows = replace(recipe.dealt(rows), groups=None)
    assert rows.shards is not None
    groups = np.arange(len(firsts) - 1, dtype=np.min_scalar_type(len(firsts))).repeat(np.diff(firsts))[
        rows.shards
    ]
    if len(firsts) > 2:
        rows = rows[np.argsort(groups, kind="stable")]
    return spill(folder, rows), np.append(0, np.cumsum(np.bincount(groups, minlength=len(firsts) - 1)))


def _jobs(files: Sequence[ArrayFile], starts: np.ndarray, ends: np.ndarray, most: int) -> list[Slices]:
    """A group's slices of the files, for as few equal packs as hold them."""
    before = np.append(0, np.cumsum(ends - starts))
    total = int(before[-1])
    count, jobs = -(-total // most), []
    for number in range(count):
        lows, highs = (
            np.clip(starts + total * n // count - before[:-1], starts, ends) for n in (number, number + 1)
        )
        jobs.append(
            [(files[at], int(lows[at]), int(highs[at])) for at in np.flatnonzero(lows < highs).tolist()]
        )
    return jobs


def _gathered(recipe: Recipe, folder: Path, slices: Slices) -> Rows:
    return recipe.dealt(Rows.join([unspill(folder, file)[start:end] for file, start, end in slices]))


def _plan(recipe: Recipe, folder: Path, algorithm: str, slices: Slices, threads: int) -> Plan:
    return recipe.plan(_gathered(recipe, folder, slices), algorithm, threads)


def _build(recipe: Recipe, folder: Path, plan: str | Plan, level: int, slices: Slices, threads: int) -> Entry:
    pack = recipe.pack(_gathered(recipe, folder, slices), plan, threads, level)
    return entry_of(pack, write_pack(folder, pack))
