"""The denoised classifier written slowly and plainly, from the manual. It imports nothing from bignn."""

import math

import numpy as np
from naive import Naive, splitmix


def shuffled(teacher, stream, seed, weighted):
    """The rows that count, by the leading 53 bits of a hash of each id, divided by the row's weight."""
    rows = np.flatnonzero(teacher.row_weights > 0).tolist()
    salt = splitmix(stream + 1, seed)
    divisors = teacher.row_weights if weighted else np.ones(len(teacher.ids))
    return sorted(rows, key=lambda row: (splitmix(teacher.ids[row], salt) >> 11) / divisors[row])


def subsamples(teacher, theta, count, seed):
    """Shuffles are dealt out, each to as many subsamples as it can fill."""
    n_rows = np.count_nonzero(teacher.row_weights)
    size = math.ceil(n_rows**theta - 1e-9)
    hands = min(count, n_rows // size)
    return [
        shuffled(teacher, 2 + number // hands, seed, weighted=True)[number % hands :: hands][:size]
        for number in range(1 if size == n_rows else count)
    ]


def denoised(teacher, theta, count, seed, teacher_seed=0):
    """1-NN in each relabelled subsample, with no help for rare classes."""
    drawn = subsamples(teacher, theta, count, seed)
    rows = np.concatenate(drawn)
    distinct, back = np.unique(rows, return_inverse=True)
    student = Naive(
        teacher.X[rows],
        teacher.predict(teacher.X[distinct])[back],
        n_neighbors=1,
        scaling=teacher.scaling,
        metric=teacher.metric,
        random_state=teacher_seed,
        shards=np.repeat(np.arange(len(drawn)), len(drawn[0])),
        ids=teacher.ids[rows],
    )
    student.classes = teacher.classes
    return student
