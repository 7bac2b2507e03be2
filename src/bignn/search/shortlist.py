"""Select a query's k nearest rows from candidates that come with approximate distances, their values.

Values are float32, and squared except for the Manhattan metric. `reach` is the greatest value that one of
the k nearest rows can have. Only rows too close to the k-th to tell get the deciding distance.
"""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.compiling import NO, YES, inline, routine
from bignn.search.distance import MANHATTAN, Table, keep_nearest
from bignn.search.frame import TRUSTED, Queries
from bignn.search.vectors import (
    LANES,
    absolute,
    add_product,
    count_bits,
    lane,
    load,
    low_bits,
    maximum,
    minimum,
    shifted,
    spread,
    store,
    store_chosen,
)

INFINITY = np.float32(np.inf)

_STATE = np.dtype(
    [
        ("query", np.int64),
        ("k", np.int64),
        ("count", np.int64),  # candidates held
        ("due", np.int64),  # the count at which to drop those out of reach
        ("reach", np.float32),
        ("guess", np.float32),  # the reach that the search began with
    ]
)


class Shortlists(NamedTuple):
    """Working memory for the queries that are searched together, a slot for each."""

    states: np.ndarray
    best: np.ndarray  # the LANES least values, in order; for a small k this gives the k-th at once
    values: np.ndarray
    rows: np.ndarray
    distances: np.ndarray


def shortlists(slots: int, k: int) -> Shortlists:
    room = 3 * k + 12 * LANES
    values = np.empty((slots, room), np.float32)
    best = np.empty((slots, LANES), np.float32)
    return Shortlists(
        np.empty(slots, _STATE), best, values, np.empty((slots, room), np.int32), np.empty(room)
    )


@inline
def add_gap(sums: Any, gap: Any, manhattan: bool) -> Any:
    return sums + absolute(gap) if manhattan else add_product(sums, gap, gap)


@inline
def as_length(value: float, metric: int) -> float:
    return np.float64(value) if metric == MANHATTAN else np.float64(np.sqrt(value))


@inline
def as_value(length: float, metric: int) -> float:
    return length if metric == MANHATTAN else length * length


@inline
def _widened(kth: float, queries: Queries, query: int, metric: int) -> np.float32:
    """A row of greater value than this is farther than every row of value up to `kth`."""
    length = as_length(kth, metric)
    widened = (length + 2 * queries.slack[query]) * queries.growth
    return np.float32(as_value(widened, metric)) if length < TRUSTED else INFINITY


@inline
def _narrowed(kth: float, queries: Queries, query: int, metric: int) -> np.float32:
    """A row of smaller value than this is nearer than every row of value `kth` and up."""
    narrowed = min(as_length(kth, metric), TRUSTED) / queries.growth - 2 * queries.slack[query]
    return np.float32(as_value(max(narrowed, 0.0), metric))


@routine
def kth_least(values: np.ndarray, count: int, k: int, spare: int) -> np.float32:
    """The k-th least of `count` values, or one up to `spare` ranks higher, found by bisection."""
    keys = values.view(np.int32)
    store(values, count, spread(INFINITY))
    least, most = np.int32(0x7F800000), np.int32(0)
    for at in range(count):
        least, most = min(least, keys[at]), max(most, keys[at])
    low, high = np.int64(least) - 1, np.int64(most)  # fewer than k are up to low, and at least k up to high
    while high - low > 1:
        middle, within = (low + high) >> 1, 0
        for at in range(0, count, LANES):
            within += count_bits(load(keys, at) <= middle)
        low, high = (middle, high) if within < k else (low, middle)
        if k <= within <= k + spare:
            break
    kth = np.int32(0)
    for at in range(count):
        kth = max(kth, keys[at] if keys[at] <= high else np.int32(0))
    return np.int32(kth).view(np.float32)


@inline
def _drop_out_of_reach(values: np.ndarray, rows: np.ndarray, state: Any) -> None:
    kept, count, reach = 0, state.count, state.reach
    for at in range(0, count, LANES):
        some = load(values, at)
        chosen = (some <= reach) & low_bits(count - at)
        store_chosen(rows, kept, load(rows, at), chosen)
        store_chosen(values, kept, some, chosen)
        kept += count_bits(chosen)
    state.count = kept


@routine
def _decide(lists: Shortlists, slot: int, table: Table, queries: Queries, kth: float) -> None:
    """Keep exactly the k nearest candidates, given the k-th least value."""
    state, values, rows = lists.states[slot], lists.values[slot], lists.rows[slot]
    certain, sure = _narrowed(kth, queries, state.query, table.metric), 0
    for at in range(state.count):
        value, row = values[at], rows[at]
        values[at], rows[at] = values[sure], rows[sure]
        values[sure], rows[sure] = value, row
        sure += value < certain
    keep_nearest(table, queries.exact[state.query], rows[sure : state.count], lists.distances, state.k - sure)
    for at in range(sure, state.k):
        values[at] = measured_value(lists.distances[at - sure], queries.scale, table.metric)
    state.count = state.k


@inline
def measured_value(deciding: float, scale: float, metric: int) -> np.float32:
    return np.float32(deciding * as_value(scale, metric))


@routine
def _tighten(lists: Shortlists, slot: int, table: Table, queries: Queries, last: bool) -> np.float32:
    """Bring the reach in to the k-th value, which is returned. The last time, leave just the k nearest."""
    state, values = lists.states[slot], lists.values[slot]
    k = state.k
    crowded = state.count > 2 * k + 6 * LANES
    spare = 0 if last or crowded else k // 8
    kth = lists.best[slot, k - 1] if k <= LANES else kth_least(values, state.count, k, spare)
    state.reach = min(state.reach, _widened(kth, queries, state.query, table.metric))
    _drop_out_of_reach(values, lists.rows[slot], state)
    if state.count > (k if last else k + 3 * LANES if crowded else state.count):
        _decide(lists, slot, table, queries, kth)
    state.due = min(state.count + (k // 2 if k > LANES else 4 * LANES), 2 * k + 6 * LANES + 1)
    return kth


@inline
def full_reach(queries: Queries, query: int, metric: int) -> np.float32:
    """The reach that takes in every row up to the query's ceiling."""
    ceiling = queries.ceilings[query]
    if ceiling == np.inf:
        return INFINITY
    return _widened(measured_value(ceiling, queries.scale, metric), queries, query, metric)


@inline
def guessed_reach(queries: Queries, query: int, metric: int) -> np.float32:
    """Shards are samples of one distribution, so earlier ones may suggest how far to look."""
    seen, least, most = queries.radii[query, 0], queries.radii[query, 1], queries.radii[query, 2]
    guess = most + (most - least) * np.float32(2) / seen
    return min(
        _widened(guess, queries, query, metric) if seen > 1 else INFINITY, full_reach(queries, query, metric)
    )


@inline
def reach_so_far(lists: Shortlists, slot: int, table: Table, queries: Queries) -> np.float32:
    """The least reach that the candidates allow."""
    state = lists.states[slot]
    if state.count >= state.k:
        _tighten(lists, slot, table, queries, NO)
    return state.reach


@inline
def begin(lists: Shortlists, slot: int, query: int, k: int, guess: np.float32) -> None:
    """Empty a slot, for a search that looks no farther than `guess`."""
    state = lists.states[slot]
    state.query, state.k, state.count, state.reach, state.guess = query, k, 0, guess, guess
    state.due = k if k > LANES else 6 * LANES
    store(lists.best[slot], 0, spread(INFINITY))


@inline
def admit(lists: Shortlists, slot: int, table: Table, queries: Queries, count: int) -> None:
    """Take in the candidates written after the slot's last one, up to `count`: at most k or 2·LANES."""
    state = lists.states[slot]
    if state.k <= LANES:
        best, values = load(lists.best[slot], 0), lists.values[slot]
        for at in range(state.count, count):
            best = minimum(best, maximum(shifted(best), values[at]))
        store(lists.best[slot], 0, best)
        state.reach = min(state.reach, _widened(lane(best, state.k - 1), queries, state.query, table.metric))
    state.count = count
    if count >= state.due:
        _tighten(lists, slot, table, queries, NO)


@inline
def offer(
    lists: Shortlists, slot: int, table: Table, queries: Queries, value: float, runs: Any, point: int
) -> None:
    """Take in the rows of one point. Equal rows lie in the order that settles ties, so k of them suffice."""
    state = lists.states[slot]
    if value <= state.reach:
        first = first_row(runs, point)
        copies = min(first_row(runs, point + 1) - first, state.k)
        for copy in range(copies):
            lists.values[slot, state.count + copy] = value
            lists.rows[slot, state.count + copy] = first + copy
        admit(lists, slot, table, queries, state.count + copies)


@inline
def first_row(runs: np.ndarray, point: int) -> int:
    return runs[point] if len(runs) else point


@inline
def finish(lists: Shortlists, slot: int, table: Table, queries: Queries, found: np.ndarray) -> bool:
    """Write out the k nearest rows in any order, or return False if the guess was too short to be sure.

    Under a ceiling there may be fewer, and then -1 follows them.
    """
    state = lists.states[slot]
    kth = _tighten(lists, slot, table, queries, YES) if state.count >= state.k else INFINITY
    needed = _widened(kth, queries, state.query, table.metric)
    if needed > state.guess and state.guess < full_reach(queries, state.query, table.metric):
        return False
    for at in range(state.k):
        found[at] = lists.rows[slot, at] if at < state.count else -1
    radii = queries.radii[state.query]
    if kth < INFINITY:
        radii[1] = min(radii[1], kth) if radii[0] else kth
        radii[2] = max(radii[2], kth)
        radii[0] += 1
    return True
