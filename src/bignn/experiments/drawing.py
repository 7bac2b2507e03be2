"""The look of the figures."""

from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bignn.experiments.study import Record, column

_MEASURED: dict[str, Any] = {"marker": "o", "markersize": 3, "linewidth": 1.2}
_PUBLISHED: dict[str, Any] = {"marker": "D", "linestyle": "", "markerfacecolor": "none", "markersize": 7}


def colour(position: int, count: int) -> Any:
    return colormaps["viridis"](0.88 * position / max(count - 1, 1))


def label(axes: Axes, title: str, x: str, y: str, log: str = "") -> None:
    """Name some axes. `log` lists those that are logarithmic."""
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.title.set_fontsize(10.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(color="0.92")
    for name in log:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        axis.set_minor_locator(ticker.NullLocator())


def curve(axes: Axes, records: Sequence[Record], x: str, y: str, scale: float = 100, **style: Any) -> None:
    """A line with bars of one standard error, and a diamond at each published value."""
    errors = scale * column(records, f"{y}_se") if f"{y}_se" in records[0] else None
    style = _MEASURED | style
    axes.errorbar(column(records, x), scale * column(records, y), errors, **style)
    if known := [record for record in records if record.get(f"published_{y}") is not None]:
        axes.plot(
            column(known, x), scale * column(known, f"published_{y}"), color=style["color"], **_PUBLISHED
        )


def legend(figure: Figure, axes: Axes, with_published: bool) -> None:
    handles = axes.get_legend_handles_labels()[0]
    if with_published:
        handles.append(Line2D([], [], color="black", label="published", **_PUBLISHED))
    figure.legend(handles=handles, loc="outside right center", frameon=False, fontsize=9)
