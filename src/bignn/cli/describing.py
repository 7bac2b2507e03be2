"""What a model folder, a vote file or a spec holds."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from bignn.cli.flags import Json, argument, flag
from bignn.cli.printing import counted, say, say_json, say_table

_MOST_LISTED = 12


def info(
    path: Annotated[Path, argument("MODEL", "A model folder, a vote file or a spec.")],
    verify: Annotated[bool, flag(None, None, "Read and check every byte of a model.", "--verify")] = False,
    as_json: Json = False,
) -> None:
    """Describe a model folder, or show what a vote file or a spec reveals.

    \b
    Examples:
      bignn info model
      bignn info model --verify --json
      bignn info north.votes
    """
    if not path.is_file():
        report_model(path, as_json, verify)
        return
    from bignn.sites import Spec, Votes

    with path.open("rb") as file:
        is_spec = file.read(1) == b"{"
    if is_spec:
        report_spec(Spec.load(path), as_json)
    else:
        report_votes(Votes.load(path), as_json)


def _listed(items: Sequence[Any]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(map(str, items[:_MOST_LISTED])) + f" and {more:,} more" * (more > 0)


def _with_counts(classes: Sequence[Any], counts: Sequence[float]) -> str:
    counted_classes = [f"{label} ({count:,.12g})" for label, count in zip(classes, counts, strict=False)]
    return _listed(counted_classes or classes)


def _scaling(weights: list[float] | None) -> str:
    return "none" if weights is None or set(weights) == {1} else _listed([f"{each:.3g}" for each in weights])


def _size(n_bytes: int) -> str:
    power = min((len(str(n_bytes)) - 1) // 3, 4)
    return f"{n_bytes / 1000**power:.3g} {['bytes', 'kB', 'MB', 'GB', 'TB'][power]}"


def say_columns(columns: Iterable[Sequence[str]]) -> None:
    """What was made of each column. A long run of like ones takes one line."""
    rows = [["Column", "Used as"]]
    for use, run in groupby(columns, lambda column: column[1]):
        names = [name for name, _ in run]
        if len(names) > _MOST_LISTED:
            names = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"]
        rows += [[name, use] for name in names]
    say_table(rows, left=2)
    say()


def report_model(folder: Path, as_json: bool, verify: bool = False, **more: Any) -> None:
    from bignn.store import describe

    facts = describe(folder, verify)
    if as_json:
        say_json(facts | more)
        return
    if facts["columns"]:
        say_columns(facts["columns"])
    split = "" if facts["n_shards"] == 1 else f", {facts['vote']} vote"
    rows = {
        "Model": facts["kind"],
        "Rows": f"{facts['n_rows']:,}, of {counted(facts['n_features'], 'feature')}",
        "Classes": facts["classes"] and _with_counts(facts["classes"], facts["class_totals"]),
        "Class weights": facts["class_weights"]
        and _listed([f"{each:.3g}" for each in facts["class_weights"]]),
        "Neighbours": f"{facts['n_neighbors']:,}, with {facts['weights']} weights",
        "Shards": f"{facts['n_shards']:,}{split}",
        "Early stop": facts["early_stop"],
        "Metric": facts["metric"],
        "Scaling": _scaling(facts["scaling"]),
        "Search": facts["algorithm"],
        "Size": f"{_size(facts['bytes'])} in {counted(facts['n_packs'], 'pack')}" + ", all verified" * verify,
    }
    say_table([row for row in rows.items() if row[1]], left=2)


def report_votes(votes: Any, as_json: bool) -> None:
    if as_json:
        say_json(votes.record())
        return
    nearest = (
        votes.nearest and f"the distances, classes and weights of the nearest {votes.nearest.places:,} rows"
    )
    revealed: list[Any] = ["the site's class", votes.shares is not None and "its class shares", nearest]
    rows = {
        "Site": votes.name,
        "Rows by class": _with_counts(votes.classes, votes.class_counts),
        "Neighbours": f"{votes.n_neighbors:,}",
        "Queries": f"{len(votes.winners):,}",
        "For each query": "; ".join(filter(None, revealed)),
    }
    say_table([row for row in rows.items() if row[1]], left=2)


def report_spec(spec: Any, as_json: bool) -> None:
    if as_json:
        say_json(spec.record())
        return
    if spec.encoder:
        say_columns(spec.encoder.describe())
    where = (
        f"at a site of {spec.mean_rows:,.12g} rows, and in proportion" if spec.mean_rows else "at every site"
    )
    rows = {
        "Classes": _listed(spec.classes),
        "Neighbours": f"{spec.n_neighbors:,} {where}, with {spec.weights} weights",
        "Metric": spec.metric,
        "Scaling": _scaling(spec.scaling),
    }
    say_table(rows.items(), left=2)
