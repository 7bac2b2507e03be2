"""Results as plain records, which are saved as JSON, printed as Markdown tables and drawn."""

import json
import platform
import statistics
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import numpy as np

from .race import TOTAL_QUERIES, Outcome, Settings
from .workloads import Row, Workload

_LIBRARIES = {
    "bignn",
    "numba",
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "napf",
    "pykdtree",
}


def record(name: str, row: Row, workload: Workload, outcome: Outcome) -> dict:
    timings = {timing.name: asdict(timing) for timing in outcome.timings}
    exact_peers = [timing for timing in timings.values() if timing["is_peer"] and timing["correct"]]
    fastest = max(exact_peers, key=lambda peer: peer["rate"], default=None)
    ours = timings.get("bignn")
    return {
        "name": name,
        "title": row.title,
        "targets": [row.target, row.target_without_amx],
        "shards": [workload.sampled_shards, workload.n_shards],
        "timings": timings,
        "dropped": outcome.dropped,
        "denoised": workload.denoised,
        "fastest": fastest,
        "best_total": min(exact_peers, key=lambda peer: peer["total"], default=None),
        "ratio": ours["rate"] / fastest["rate"] if ours and fastest else None,
    }


def machine(settings: Settings) -> dict:
    from llvmlite import binding

    from bignn.search import matrix

    return {
        "processor": f"{platform.machine()} {binding.get_host_cpu_name()}",
        "amx": matrix.allowed(),
        "versions": {
            d.name: d.version for d in metadata.distributions() if d.name.replace("_", "-") in _LIBRARIES
        },
        **asdict(settings),
    }


def save(path: Path, settings: Settings, records: list[dict]) -> None:
    path.write_text(json.dumps({"machine": machine(settings), "rows": records}, indent=1), encoding="utf-8")


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def details(result: dict) -> str:
    lines = [f"{result['name']}: {result['title']}"]
    for timing in result["timings"].values():
        failure = "" if timing["correct"] else ": FAILS THE CHECK"
        lines.append(
            f"  {timing['name']:<14}{timing['rate']:>11,.0f}/s"
            f" ({min(timing['rates']):,.0f} to {max(timing['rates']):,.0f}; {timing['queries']:,} a run),"
            f" build {timing['build']:.3f} s, {timing['check']}{failure}"
        )
    sampled, n_shards = result["shards"]
    if sampled < n_shards:
        lines.append(f"  peers ran {sampled} of the {n_shards} shards, and their times are scaled")
    if result["dropped"]:
        lines.append("  screened out: " + "; ".join(f"{n} ({why})" for n, why in result["dropped"].items()))
    return "\n".join(lines)


def summary(records: list[dict]) -> str:
    header = ["", "Workload", "bignn /s", "Fastest peer /s", "Ratio", "Target", "No AMX", "Build s", "Peer's"]
    header += [f"Fit + {TOTAL_QUERIES:,} s", "Best peer's", "Answers"]
    return table(header, [_summary_line(result) for result in records])


def _summary_line(result: dict) -> list[str]:
    ours, peer, best, ratio = (
        result["timings"].get("bignn"),
        *map(result.get, ("fastest", "best_total", "ratio")),
    )
    best = None if result["denoised"] else best  # whose point is to spend time on fitting
    return [
        result["name"],
        result["title"],
        f"{ours['rate']:,.0f}" if ours else "",
        f"{peer['name']} {peer['rate']:,.0f}" if peer else "",
        f"{ratio:.2f}×" if ratio else "",
        *(f"{target:g}× {verdict(ratio >= target) if ratio else ''}" for target in result["targets"]),
        f"{ours['build']:.3f}" if ours else "",
        f"{peer['build']:.3f}" if peer else "",
        f"{ours['total']:.3f} {verdict(ours['total'] < best['total']) if best else ''}" if ours else "",
        f"{best['name']} {best['total']:.3f}" if best else "",
        ("right" if is_correct(result) else "WRONG") if ours else "",
    ]


def is_correct(result: dict) -> bool:
    return all(timing["correct"] for timing in result["timings"].values() if not timing["is_peer"])


def shapes_summary(records: list[dict]) -> str:
    """Each shape's ratio, and how much faster than `algorithm="auto"` the better forced choice was."""
    lines, ratios, losses = [], [], []
    for result in records:
        auto, scan, tree = (result["timings"].get(name, {}).get("rate") for name in ("bignn", "scan", "tree"))
        forced = ["", "", ""]
        if scan and tree:
            losses.append(max(scan, tree) / auto)
            forced = [f"{scan:,.0f}", f"{tree:,.0f}", f"{losses[-1]:.2f}×"]
        ratios += [result["ratio"]] if result["ratio"] else []
        line = _summary_line(result)
        lines.append([*line[:5], *forced, line[-1]])
    header = [
        "",
        "Shape",
        "bignn /s",
        "Fastest peer /s",
        "Ratio",
        "Scan /s",
        "Tree /s",
        "Forced/auto",
        "Answers",
    ]
    totals = []
    if ratios:
        for name, ratio, targets in (
            (f"Geometric mean of {len(ratios)}", statistics.geometric_mean(ratios), (4, 2)),
            ("Worst", min(ratios), (2, 1)),
        ):
            totals.append([name, f"{ratio:.2f}×", *(f"{t}× {verdict(ratio >= t)}" for t in targets)])
    if losses:
        totals.append(
            ["Worst forced/auto", f"{max(losses):.2f}×", *[f"1.3× {verdict(max(losses) <= 1.3)}"] * 2]
        )
    return table(header, lines) + "\n\n" + table(["", "Ratio", "Target", "No AMX"], totals)


def chart(results: Path, picture: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    saved = json.loads(results.read_text(encoding="utf-8"))
    rows, host = [row for row in saved["rows"] if row.get("ratio")], saved["machine"]
    if not rows:
        raise ValueError(f"{results} holds no ratio of bignn to a peer")
    ratios, places = [row["ratio"] for row in rows], range(len(rows))
    targets = [row["targets"][0 if host["amx"] else 1] for row in rows]
    figure = Figure(figsize=(9, 1.4 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color="#3b7dbf")
    labels = [f"{row['ratio']:.1f}× {row['fastest']['name']}" for row in rows]
    for place, label, end in zip(places, labels, np.maximum(ratios, targets), strict=True):
        axes.annotate(label, (end, place), (6, 0), textcoords="offset points", va="center", fontsize=9)
    marks = axes.scatter(targets, places, marker="|", s=260, color="black", zorder=3)
    axes.set_yticks(places, [f"{row['name']}  {row['title']}" for row in rows])
    axes.set(
        xscale="log",
        xlim=(min(1, 0.9 * min(ratios)), 4 * max(ratios + targets)),
        ylim=(len(rows) - 0.4, -0.6),
    )
    axes.set_xlabel("Queries a second, as a multiple of the fastest exact peer's")
    axes.set_title(f"{host['processor']}, {host['threads']} threads", fontsize=10)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter="{x:g}×", minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        [bars, marks], ["bignn", "target" if host["amx"] else "target without AMX"], loc="upper right"
    )
    figure.savefig(picture, dpi=130)
