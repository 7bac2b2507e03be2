"""Time bignn's public `predict` against the fastest exact peers; see benchmarks/README.md."""

import argparse
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from joblib import cpu_count

from . import costs, report
from .contenders import PEERS, Contender, is_installed, ours
from .race import Settings, race
from .worker import Failure
from .workloads import OPTIONS, ROWS, Row, random_row


def main(words: list[str]) -> int:
    parser = _parser()
    if not words or words[0] not in ("rows", "shapes", "costs", "chart", "-h", "--help"):
        words = ["rows", *words]
    arguments = parser.parse_args(words)
    try:
        return arguments.run(arguments)
    except (Failure, OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


def _rows(arguments: argparse.Namespace) -> int:
    rows = [(name, (ROWS | OPTIONS)[name]) for name in arguments.names or ROWS]
    return _race_each(rows, [ours()], arguments, report.summary)


def _shapes(arguments: argparse.Namespace) -> int:
    indexes = arguments.only or range(arguments.count)
    rows = [(f"S{index}", random_row(arguments.seed, index, arguments.max_columns)) for index in indexes]
    forced = [] if arguments.no_forced else [ours(choice, algorithm=choice) for choice in ("scan", "tree")]
    return _race_each(rows, [ours(), *forced], arguments, report.shapes_summary)


def _race_each(
    rows: Iterable[tuple[str, Row]],
    variants: list[Contender],
    arguments: argparse.Namespace,
    summarise: Callable[[list[dict]], str],
) -> int:
    settings, peers = _prepare(arguments)
    records = []
    for name, row in rows:
        try:
            workload = row.workload()
        except FileNotFoundError as error:
            print(f"{name} is left out: {error}")
            continue
        outcome = race(workload, [] if arguments.peers_only else variants, peers, settings)
        records.append(report.record(name, row, workload, outcome))
        print(report.details(records[-1]), flush=True)
        if arguments.json:
            report.save(arguments.json, settings, records)
    print("\n" + summarise(records))
    return 0 if records and all(map(report.is_correct, records)) else 1


def _costs(arguments: argparse.Namespace) -> int:
    settings, peers = _prepare(arguments)
    wanted = arguments.names or [*costs.ON_EACH_ROW, *costs.ONCE]
    records = []

    def note(row: str, measured: Iterable[costs.Cost]) -> None:
        for cost in measured:
            records.append({"name": row, **cost._asdict()})
            print(f"{row} {cost.what}: {cost.measured}".strip(), flush=True)
            if arguments.json:
                report.save(arguments.json, settings, records)

    for row in arguments.rows:
        for name in filter(costs.ON_EACH_ROW.get, wanted):
            note(row, costs.ON_EACH_ROW[name](ROWS[row].workload(), peers, settings))
    for name in filter(costs.ONCE.get, wanted):
        note("", costs.ONCE[name](settings))
    lines = [[r["name"], r["what"], r["measured"], r["target"], report.verdict(r["met"])] for r in records]
    print("\n" + report.table(["", "Cost", "Measured", "Target", ""], lines))
    return 0


def _chart(arguments: argparse.Namespace) -> int:
    report.chart(arguments.results, arguments.picture)
    return 0


def _prepare(arguments: argparse.Namespace) -> tuple[Settings, list[Contender]]:
    named = arguments.peers is not None
    settings = Settings(
        arguments.threads, arguments.runs, arguments.seconds, None if named else arguments.limit
    )
    host = report.machine(settings)
    print(
        f"{host['processor']}, {'with' if host['amx'] else 'no'} AMX, {settings.threads} threads;"
        f" medians of {settings.runs} interleaved runs",
        flush=True,
    )
    peers = [PEERS[name] for name in dict.fromkeys(arguments.peers if named else PEERS)]
    if absent := [peer.name for peer in peers if not is_installed(peer)]:
        print(f"Not installed, so left out: {', '.join(absent)}. Try: pip install -e '.[benchmark]'")
    return settings, list(filter(is_installed, peers))


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def find(word: str) -> str:
        for name in names:
            if name.lower() == word.lower():
                return name
        raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join(names)}")

    return find


def _positive(kind: type) -> Callable[[str], float]:
    def positive_number(word: str) -> float:
        if not kind(word) > 0:
            raise ValueError(word)
        return kind(word)

    return positive_number


def _parser() -> argparse.ArgumentParser:
    timing = argparse.ArgumentParser(add_help=False)
    add = timing.add_argument
    add("--peers", nargs="*", type=_one_of(PEERS), help=f"run just these, unscreened: {', '.join(PEERS)}")
    add("--threads", type=_positive(int), default=cpu_count(), help="for every contender (all usable cores)")
    add("--runs", type=_positive(int), default=3, help="interleaved runs (%(default)s)")
    add("--seconds", type=_positive(float), default=0.5, help="length of a run (%(default)s)")
    add(
        "--limit", type=_positive(float), default=10, help="seconds for a peer's build or trial (%(default)s)"
    )
    add("--json", type=Path, help="save the results in this file")
    racing = argparse.ArgumentParser(add_help=False, parents=[timing])
    racing.add_argument("--peers-only", action="store_true", help="leave bignn out")

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True)

    rows = commands.add_parser("rows", parents=[racing], help="named workloads; the word may be left out")
    rows.add_argument(
        "names",
        nargs="*",
        type=_one_of(ROWS | OPTIONS),
        help=f"{', '.join(ROWS)} (all these), {', '.join(OPTIONS)}",
    )
    rows.set_defaults(run=_rows)

    shapes = commands.add_parser("shapes", parents=[racing], help="random shapes")
    add = shapes.add_argument
    add("--count", type=_positive(int), default=30, help="how many (%(default)s)")
    add("--seed", type=int, default=0, help="of the shapes (%(default)s)")
    add("--only", nargs="+", type=int, help="run just the shapes with these numbers")
    add("--max-columns", type=_positive(int), default=2000, help="the widest to draw (%(default)s)")
    add("--no-forced", action="store_true", help='leave out algorithm="scan" and "tree"')
    shapes.set_defaults(run=_shapes)

    names = [*costs.ON_EACH_ROW, *costs.ONCE]
    other = commands.add_parser("costs", parents=[timing], help="small calls, threads, memory, start-up")
    other.add_argument("names", nargs="*", type=_one_of(names), help=f"any of {', '.join(names)} (all)")
    other.add_argument(
        "--rows", nargs="+", type=_one_of(ROWS), default=["P2", "P4"], help="workloads (P2 P4)"
    )
    other.set_defaults(run=_costs)

    chart = commands.add_parser("chart", help="draw saved results")
    chart.add_argument("results", type=Path, help="a file from --json")
    chart.add_argument("picture", type=Path, help="a .png, .svg or .pdf file")
    chart.set_defaults(run=_chart)
    return parser


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
