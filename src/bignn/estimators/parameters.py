"""Check an estimator's parameters, and put them in the terms of the layers below."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from bignn import theory
from bignn.search import ALGORITHMS, METRICS
from bignn.shards.rows import LARGEST
from bignn.tuning import REGRESSION_SCORINGS, SCORINGS, Request
from bignn.voting import VOTES, WEIGHTS

MOST_SHARDS = 2**24

# scikit-learn's spellings.
_ALGORITHMS = {"brute": "scan", "kd_tree": "tree", "ball_tree": "tree"}
_METRICS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_POWERS = {None: "euclidean", 2: "euclidean", 1: "manhattan"}


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def count(name: str, value: Any, otherwise: str = "") -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not 1 <= int(value) < 2**62:
        raise ValueError(f"{name} must be {otherwise}a whole number from 1 up, not {value!r}")
    return int(value)


def _count_or_auto(name: str, value: Any) -> Any:
    return value if isinstance(value, str) and value == "auto" else count(name, value, "'auto' or ")


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be a number from 0 up to but not including 1, not {value!r}")
    return float(value)


def algorithm_of(value: Any) -> str:
    value = one_of("algorithm", value, [*ALGORITHMS, *_ALGORITHMS])
    return _ALGORITHMS.get(value, value)


def seed_of(random_state: Any) -> int:
    """A whole number is its own seed. None and generators give a new one each time."""
    if isinstance(random_state, numbers.Integral):
        if not 0 <= int(random_state) < 2**64:
            raise ValueError(f"random_state must be from 0 to 2**64 - 1, not {random_state}")
        return int(random_state)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        raise ValueError(f"random_state must be a whole number, a generator or None, not {random_state!r}")
    source = (
        random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
    )
    return int.from_bytes(source.bytes(4))


def _metric(metric: Any, p: Any) -> str:
    metric = one_of("metric", metric, [*METRICS, *_METRICS, "minkowski"])
    if not isinstance(p, numbers.Real | None) or p not in _POWERS:
        raise ValueError(f"p must be 1 or 2, not {p!r}: other Minkowski distances are not offered")
    # In scikit-learn the default metric is Minkowski's, so p=1 alone asks for the Manhattan distance.
    return _POWERS[p] if metric in ("minkowski", "euclidean") else _METRICS.get(metric, metric)  # type: ignore[index]


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def _scaling(scaling: Any, n_features: int) -> Any:
    if scaling is None:
        return None
    if isinstance(scaling, str):
        return one_of("scaling", scaling, ("auto", "standard", "learned"))
    weights = _numbers("scaling", scaling)
    if weights.shape != (n_features,) or not ((weights >= 0) & (weights <= LARGEST)).all():
        raise ValueError(
            f"scaling must hold a weight from 0 to {LARGEST:g} for each of the {n_features} features"
        )
    return weights


def class_weights_of(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> tuple[float, ...] | None:
    """A weight for each class, given the total sample weight of each."""
    if class_weight is None:
        return None
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = class_weight.keys() - set(labels)
        # A fold of a cross-validation may lack a class; but a label left out beside one unknown is a slip.
        if unknown and not class_weight.keys() >= set(labels):
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is not among the classes")
        weights = _numbers("class_weight", [class_weight.get(label, 1) for label in labels])
        if not ((weights >= 1e-100) & (weights <= 1e100)).all():
            raise ValueError(
                f"class_weight must hold numbers above 0, from 1e-100 to 1e100, not {class_weight!r}"
            )
        return tuple(weights.tolist())
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    even = totals.sum() / np.count_nonzero(totals)
    return tuple((even / np.where(totals > 0, totals, even)).tolist())


def _n_shards(given: Mapping[str, Any], n_rows: int, own_shards: int) -> Any:
    n_shards, gamma = _count_or_auto("n_shards", given["n_shards"]), given["gamma"]
    ways = {"n_shards": n_shards != "auto", "gamma": gamma is not None, "shards": own_shards > 0}
    if sum(ways.values()) > 1:
        raise ValueError(f"{' and '.join(filter(ways.get, ways))} exclude each other: give one")
    n_shards = own_shards or (
        n_shards if gamma is None else theory.n_shards(n_rows, fraction("gamma", gamma))
    )
    if n_shards != "auto" and n_shards > min(n_rows, MOST_SHARDS):
        limit = f"the limit of {MOST_SHARDS:,}" if n_rows > MOST_SHARDS else f"the rows, n_samples={n_rows}"
        raise ValueError(f"n_shards={n_shards} is more than {limit}")
    return n_shards


def request_of(
    given: Mapping[str, Any],
    shape: tuple[int, int],
    n_classes: int,
    class_weights: tuple[float, ...] | None,
    own_shards: int,
) -> Request:
    """What an estimator's parameters ask for. `own_shards` is 0 unless the user gave the shards."""
    n_neighbors, tune = _count_or_auto("n_neighbors", given["n_neighbors"]), given["tune"]
    if not isinstance(tune, bool | np.bool_):
        if not isinstance(tune, str) or tune != "auto":
            raise ValueError(f"tune must be 'auto', True or False, not {tune!r}")
        tune = n_neighbors == "auto"
    if n_neighbors == "auto" and not tune:
        raise ValueError("with tune=False, n_neighbors must be a number")

    def settled(value: Any, plain: Any) -> Any:
        return plain if not tune and isinstance(value, str) and value == "auto" else value

    vote, n_selected = one_of("vote", given["vote"], ("auto", *VOTES)), given["n_selected"]
    if n_selected is not None and vote != "selective":
        raise ValueError("n_selected goes with vote='selective'")
    weights = (
        "uniform" if given["weights"] is None else one_of("weights", given["weights"], ("auto", *WEIGHTS))
    )
    return Request(
        n_neighbors=n_neighbors,
        n_shards=settled(_n_shards(given, shape[0], own_shards), 1),
        vote=settled(vote, "majority"),
        weights=settled(weights, "uniform"),
        scaling=settled(_scaling(given["scaling"], shape[1]), None),
        n_selected=None if n_selected is None else count("n_selected", n_selected),
        metric=_metric(given["metric"], given["p"]),
        scoring=one_of("scoring", given["scoring"], SCORINGS if n_classes else REGRESSION_SCORINGS),
        early_stop=fraction("early_stop", given.get("early_stop", 0.0)),
        seed=seed_of(given["random_state"]),
        n_classes=n_classes,
        class_weights=class_weights,
        random=not own_shards,
    )
