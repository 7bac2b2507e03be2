"""The two loops of voting that NumPy cannot do quickly: classes within a shard, and votes across shards."""

import numpy as np

from bignn.search.compiling import kernel

#: What settles a tie within a shard: the first class, the first row of the list, or nothing yet.
FIRST_CLASS, FIRST_ROW, UNSETTLED = range(3)
#: The winner of a shard whose tie is unsettled.
TIED = -1

#: The columns of a query's standing.
LEADER, RUNNER_UP_VOTES, DECIDED = range(3)


@kernel
def count_classes(
    found: np.ndarray,
    ks: np.ndarray,
    labels: np.ndarray,
    amounts: np.ndarray,
    class_weights: np.ndarray,
    ties: int,
    units: np.ndarray,
    winners: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Find the winner of each list `found[i, j, :ks[j]]`, and add its class shares to `shares[i]`.

    A row's class is `labels[row]`, and it counts `amounts[i, j, place]`, or 1 if there are no amounts.
    A list's shares are whole numbers that sum to about `units[i, j]`. `totals` holds a zero for each class.
    """
    n_classes = len(totals)
    for i in range(found.shape[0]):
        for j in range(found.shape[1]):
            rows, total = found[i, j][: ks[j]], float(ks[j])
            if len(amounts):
                total = 0.0
                for place in range(len(rows)):
                    totals[labels[rows[place]]] += amounts[i, j, place]
                    total += amounts[i, j, place]
            elif n_classes == 2:
                ones = 0
                for place in range(len(rows)):
                    ones += labels[np.uint32(rows[place])]
                totals[0], totals[1] = len(rows) - ones, ones
            else:
                for place in range(len(rows)):
                    totals[np.uint32(labels[np.uint32(rows[place])])] += 1

            by_class = n_classes <= len(rows) and ties != FIRST_ROW
            winner, best, tied = 0, -1.0, False
            for at in range(n_classes if by_class else len(rows)):
                label = at if by_class else labels[rows[at]]
                score = totals[label] * class_weights[label]
                tied = (score == best) | (tied & (score < best))
                if (score > best) | ((score == best) & (ties == FIRST_CLASS) & (label < winner)):
                    winner, best = label, score
                if len(shares):
                    shares[i, label] += np.int64(totals[label] * (units[i % len(units), j] / total) + 0.5)
                totals[label] = 0
            winners[i, j] = TIED if tied and ties == UNSETTLED else winner


@kernel
def count_votes(
    winners: np.ndarray,
    asking: np.ndarray,
    masses: np.ndarray,
    remaining: np.ndarray,
    enough: np.ndarray,
    votes: np.ndarray,
    standings: np.ndarray,
) -> None:
    """Add each shard j's vote, until the lead is over `remaining[j]` or the leader has `enough[j]`."""
    for i in range(len(asking)):
        counts, standing = votes[asking[i]], standings[asking[i]]
        leader, second = standing[LEADER], standing[RUNNER_UP_VOTES]
        for j in range(winners.shape[1]):
            label = winners[i, j]
            counts[label] += masses[j]
            if label != leader:
                second = max(second, min(counts[label], counts[leader]))
                if counts[label] + (label < leader) > counts[leader]:
                    leader = label
            if counts[leader] - second > remaining[j] or counts[leader] >= enough[j]:
                standing[DECIDED] = 1
                break
        standing[LEADER], standing[RUNNER_UP_VOTES] = leader, second
