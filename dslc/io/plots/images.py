"""Draws figures with matplotlib, into a file or a notebook."""

from __future__ import annotations

import io
import math
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.process_state import ignoring_warnings
from dslc.io.access import writing
from dslc.io.plots.figures import Chart, Figure, Histogram, Picture, omission

_FORMATS = ("png", "svg", "pdf")
_FEW_POINTS = 40  # so few that each gets a marker on its line
_STYLE = {
    "text.parse_math": False,  # a title is plain text, dollar signs and all
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "agg.path.chunksize": 10_000,
}
_styling = threading.Lock()  # matplotlib has one style for the whole process


def save(figure: Figure, file: str) -> None:
    format_ = Path(file).suffix.lower().removeprefix(".")
    if format_ not in _FORMATS:
        raise ScriptError(f'cannot draw into "{file}"', "end the name with .png, .svg or .pdf")
    content = _rendered(figure, format_)
    with writing(file) as draft:
        draft.write_bytes(content)


def can_display() -> bool:
    """Whether this process is the kernel of a notebook, and has matplotlib."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and find_spec("matplotlib") is not None


def display(figure: Figure) -> None:
    notebook = sys.modules["IPython.display"]
    notebook.display(notebook.Image(_rendered(figure, "png")))


def _rendered(figure: Figure, format_: str) -> bytes:
    matplotlib, figures = (
        optional_module(name, "plot", "drawing into a file") for name in ("matplotlib", "matplotlib.figure")
    )
    content = io.BytesIO()
    with _styling, matplotlib.rc_context(_STYLE), ignoring_warnings():
        page = figures.Figure(figsize=(7, 4.2), dpi=120, layout="constrained")
        axes = page.add_subplot(title=figure.title)
        if isinstance(figure, Picture):
            _picture(figure, axes)
        elif isinstance(figure, Chart):
            _chart(figure, axes)
        else:
            _histogram(figure, axes)
        page.savefig(content, format=format_, bbox_inches="tight")
    return content.getvalue()


def _caption(figure: Chart | Histogram) -> str:
    return f"{figure.xlabel}\n{omission(figure)}".strip()


def _chart(chart: Chart, axes: Any) -> None:
    lines = []
    for x, y, _ in chart.series:
        marker = "o" if len(x) <= _FEW_POINTS or not chart.joined else ""
        lines += axes.plot(x, y, marker=marker, markersize=3.5, linestyle="-" if chart.joined else "")
    if chart.log and chart.left_out < sum(len(each.y) for each in chart.series):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}" if math.log10(axes.get_ylim()[1] / axes.get_ylim()[0]) < 1 else "")
    if len(lines) > 1 or chart.series[0].label:
        axes.legend(lines, [each.label for each in chart.series])
    axes.locator_params("x", integer=all((each.x % 1 == 0).all() for each in chart.series))
    axes.set(xlabel=_caption(chart), ylabel=chart.ylabel)
    axes.grid()


def _histogram(histogram: Histogram, axes: Any) -> None:
    edges = histogram.edges
    outline = 0.6 if len(edges) < 100 else 0
    axes.bar(edges[:-1], histogram.counts, edges[1:] - edges[:-1], align="edge", edgecolor="white", linewidth=outline)
    axes.locator_params("x", integer=histogram.one_value_each)
    axes.locator_params("y", integer=True)
    axes.set(xlabel=_caption(histogram), ylabel="count")
    axes.grid(axis="y")


def _picture(picture: Picture, axes: Any) -> None:
    count, height, width, channels = picture.images.shape
    sheet = picture.sheet(math.ceil(math.sqrt(1.7 * count * height / width)))
    rows, cols, _ = sheet.shape
    aspect = "equal" if count > 1 or 1 / 8 <= rows / cols <= 8 else "auto"
    edges = (0.5, cols + 0.5, rows + 0.5, 0.5)  # scripts count from 1
    shown = axes.imshow(sheet, aspect=aspect, extent=edges, cmap="gray", vmin=picture.low, vmax=picture.high)
    axes.locator_params(integer=True)
    if count > 1:
        axes.set_axis_off()
    if channels == 1:
        axes.figure.colorbar(shown, ax=axes)
