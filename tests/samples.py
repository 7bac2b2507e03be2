"""Seeded rows of the kinds that trouble a search."""

import numpy as np


def _clusters(rng, n, d):
    return rng.normal(size=(n, d)) + 1e6 * rng.normal(size=(4, d))[rng.integers(4, size=n)]


def _outlier(rng, n, d):
    rows = rng.normal(size=(n, d))
    rows[rng.integers(n, size=3)] *= 1e30
    return rows


def _low_rank(rng, n, d):
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 0.01 * rng.normal(size=(n, d))


def _near_ties(rng, n, d):
    """Rows that float32 cannot tell apart."""
    return rng.integers(3, size=(n, d)) + 1e-12 * rng.normal(size=(n, d))


KINDS = {
    "gaussian": lambda rng, n, d: rng.normal(size=(n, d)).astype(np.float32),
    "float64": lambda rng, n, d: rng.normal(size=(n, d)),
    "bits": lambda rng, n, d: rng.integers(2, size=(n, d)).astype(bool),
    "bytes": lambda rng, n, d: rng.integers(256, size=(n, d), dtype=np.uint8),
    "integers": lambda rng, n, d: rng.integers(-5, 5, size=(n, d)) + 2**40,
    "offset": lambda rng, n, d: (4096 + rng.integers(8, size=(n, d)) / 4).astype(np.float32),
    "time stamps": lambda rng, n, d: rng.normal(size=(n, d)) + 1.7e9,
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "constant": lambda rng, n, d: np.full((n, d), 3.5),
    "one-hot": lambda rng, n, d: np.eye(d, dtype=np.float16)[rng.integers(d, size=n)],
    "repeated": lambda rng, n, d: rng.normal(size=(n, d))[rng.zipf(1.3, n) % n],
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)) ** 3,
    "far clusters": _clusters,
    "outlier": _outlier,
    "mixed scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-12, 12, d),
    "subnormal": lambda rng, n, d: (rng.normal(size=(n, d)) * 1e-42).astype(np.float32),
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-161,
    "huge": lambda rng, n, d: rng.normal(size=(n, d)) * 1e140,
    "low rank": _low_rank,
    "near ties": _near_ties,
    "sparse": lambda rng, n, d: rng.normal(size=(n, d)) * (rng.random((n, d)) < 1 / d),
}


def rows_and_queries(kind, rng, n_rows, n_columns, n_queries):
    """The queries are new rows of the same kind, but for a few training rows."""
    both = KINDS[kind](rng, n_rows + n_queries, n_columns)
    asked = rng.permutation(len(both)) < n_queries
    rows, queries = both[~asked], both[asked]
    queries[::4] = rows[rng.integers(n_rows, size=len(queries[::4]))]
    return rows, queries
