"""Whether sites are alike enough to vote. A vote presumes that each has a fair sample of the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

#: The share of a class's rows that may be at the wrong sites, and the chance of blaming a random split.
MOST_MISPLACED, FALSE_ALARM = 1 / 3, 1e-3


class UnlikeSitesError(ValueError):
    """The sites' mixes of classes differ so much that their vote would be wrong."""


def check_alike(counts: np.ndarray, chosen: np.ndarray, sites: Sequence[str], classes: Sequence[Any]) -> None:
    """Refuse counts, of shape (sites, classes), that are unlike. `chosen` marks classes that got a vote."""
    sizes, totals = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    weights = sizes / sizes.sum()
    misplaced = np.abs(counts / np.maximum(totals, 1) - weights).sum(axis=0) / 2
    too_few = special.betainc(totals - counts, counts + 1, 1 - weights)
    too_many = special.betainc(counts, totals - counts + 1, weights)
    chance = np.minimum(np.where(counts < totals, too_few, 1), np.where(counts > 0, too_many, 1)).min(axis=0)
    skewed = (misplaced > MOST_MISPLACED) & (2 * counts.size * chance < FALSE_ALARM)
    # However that came about, a class that half the votes have never seen can hardly win.
    shut_out = chosen & (2 * (sizes * (counts == 0)).sum(axis=0) >= sizes.sum())
    if not (skewed | shut_out).any():
        return
    worst = int(np.argmax(misplaced * (skewed | shut_out)))
    mix = counts[:, worst] / sizes[:, 0]
    most, least = int(mix.argmax()), int(mix.argmin())
    raise UnlikeSitesError(
        f"the sites differ too much to vote: class {classes[worst]!r} is {100 * mix[most]:.3g}% of the rows"
        f" of {sites[most]} but {100 * mix[least]:.3g}% of those of {sites[least]}, so the sites that know"
        " a class would be outvoted by those that do not. Have every site vote with --distances K, for the"
        " exact pooled answer; or accept the bias with --allow-unlike."
    )
