"""Test error and fitting time with no settings, against scikit-learn's grid search.

    python -m benchmarks.accuracy [SET ...] [--splits 0 1 2 3 4] [--baselines FILE]

Times are CPU seconds. The grid search takes long, so its figures are kept in FILE and never made twice.
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import bignn

TARGET_SETS = ("htru2", "credit", "occupancy", "musk2", "magic", "letter", "covertype_sample")
OTHER_SETS = ("skin", "fashion_mnist", "casp")
REGRESSION = ("casp",)
KS = (1, 3, 7, 15, 31, 63)
#: Past this many numbers the grid search takes up to an hour, and is estimated unless --in-full is given.
MOST_CELLS = 10**7
#: How many rows of each fold an estimated grid search scores.
SCORED_ROWS = 10_000


def splits_of(name, seeds):
    folder = Path(os.environ.get("BIGNN_DATA", "data"))
    frame = pq.read_table(folder / f"{name}.parquet").to_pandas()
    y, X = frame.pop("label").to_numpy(), frame.to_numpy()
    for seed in seeds:
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [min(5000, len(y) // 5)])
        yield seed, (X[train], y[train], X[test], y[test])


def error(name, predicted, y):
    """The share of wrong classes in %, or the root mean squared error."""
    return float(
        np.mean((predicted - y) ** 2) ** 0.5 if name in REGRESSION else 100 * np.mean(predicted != y)
    )


def _pipeline(name):
    neighbours = KNeighborsRegressor() if name in REGRESSION else KNeighborsClassifier()
    return Pipeline([("scaler", None), ("knn", neighbours)])


def grid_search(name, X, y, queries, answers):
    grid = {"scaler": [None, StandardScaler()], "knn__n_neighbors": KS}
    scoring = "neg_mean_squared_error" if name in REGRESSION else "accuracy"
    search = GridSearchCV(_pipeline(name), grid, scoring=scoring, cv=KFold(3, shuffle=True, random_state=0))
    start = time.process_time()
    search.fit(X, y)
    seconds = time.process_time() - start
    return {"error": error(name, search.predict(queries), answers), "seconds": seconds, "estimated": False}


def estimated_grid_search(name, X, y, queries, answers):
    """Choose from the same grid by a faster exact search. Scale the winner's time to all the grid's pairs."""
    labels, hits = np.unique(y, return_inverse=True)[1], np.zeros((2, len(KS)))
    for train, scored in KFold(3, shuffle=True, random_state=0).split(X):
        scored = scored[:SCORED_ROWS]
        for standard, scaling in enumerate([None, 1 / StandardScaler().fit(X[train]).scale_]):
            model = bignn.BigNNClassifier(KS[-1], scaling=scaling, n_jobs=1).fit(X[train], labels[train])
            nearest = labels[train][model.kneighbors(X[scored], return_distance=False)]
            votes = np.cumsum(nearest[..., None] == np.arange(labels.max() + 1), axis=1, dtype=np.int8)
            hits[standard] += (votes[:, np.array(KS) - 1].argmax(axis=2) == labels[scored, None]).sum(axis=0)
    standard, place = np.unravel_index(hits.argmax(), hits.shape)
    best = _pipeline(name).set_params(
        scaler=StandardScaler() if standard else None, knn__n_neighbors=KS[place]
    )
    best.fit(X.astype(np.float64), y)
    start = time.process_time()
    predicted = best.predict(queries.astype(np.float64))
    seconds = (time.process_time() - start) * hits.size * len(X) * 2 / 3 / len(queries)
    return {"error": error(name, predicted, answers), "seconds": seconds, "estimated": True}


def baseline(name, seed, split, path, in_full):
    kept = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    for figures in kept:
        if (figures["set"], figures["split"]) == (name, seed) and not (in_full and figures["estimated"]):
            return figures
    search = grid_search if in_full or split[0].size <= MOST_CELLS else estimated_grid_search
    with threadpool_limits(1):  # idle threads spin, which would count against it
        figures = {"set": name, "split": seed, **search(name, *split)}
    with path.open("a") as file:
        print(json.dumps(figures), file=file)
    return figures


def defaults(name, X, y, queries, answers):
    model = bignn.BigNNRegressor() if name in REGRESSION else bignn.BigNNClassifier()
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    return {"error": error(name, model.predict(queries), answers), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", default=TARGET_SETS + OTHER_SETS)
    parser.add_argument("--splits", nargs="+", type=int, default=range(5))
    parser.add_argument("--baselines", type=Path, default=Path("baselines.jsonl"))
    parser.add_argument("--in-full", action="store_true", help="run the grid search on the largest sets too")
    options = parser.parse_args()

    print("| Data | Grid search | bignn | Ratio | Difference ± s.e. | Grid search, s | bignn, s |")
    print("|---|---|---|---|---|---|---|")
    ratios, totals = [], np.zeros(2)
    for name in options.sets:
        pairs = [
            (baseline(name, seed, split, options.baselines, options.in_full), defaults(name, *split))
            for seed, split in splits_of(name, options.splits)
        ]
        errors, seconds = (
            np.array([[each[figure] for each in pair] for pair in pairs]) for figure in ("error", "seconds")
        )
        (theirs, ours), (their_time, our_time) = errors.mean(axis=0), seconds.mean(axis=0)
        spread = np.diff(errors).std(ddof=1) / len(errors) ** 0.5 if len(errors) > 1 else np.nan
        about = "about " * pairs[0][0]["estimated"]
        print(
            f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs:.2f}"
            f" | {ours - theirs:+.3f} ± {spread:.3f} | {about}{their_time:,.1f} | {our_time:.1f} |",
            flush=True,
        )
        if name in TARGET_SETS:
            ratios.append(ours / theirs)
            totals += their_time, our_time
    if ratios:
        mean, share = np.exp(np.mean(np.log(ratios))), totals[1] / totals[0]
        print(f"\nOver {len(ratios)} target sets: {mean:.3f} of the error, in {share:.3f} of the time.")


if __name__ == "__main__":
    main()
