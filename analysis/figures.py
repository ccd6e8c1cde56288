"""Draws panels of curves as SVG and PDF."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from habitus.analysis.escapes import visible
from habitus.analysis.intervals import Band, student_mean

# The colours of Okabe and Ito, which most colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES: Any = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)))
_MARKERS = "os^Dv"
_MARKERS_A_CURVE = 5
PDF_CREATOR = "habitus report"
SPREADS = {
    "ci": "Bands are 95% confidence intervals over seeds.",
    "se": "Bands are a standard error over seeds to each side.",
    "range": "Bands are the range of the seeds.",
    "seeds": "Thin lines are single seeds.",
    "none": "",
}
"""The ways to show how seeds differ."""
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollars in it stays text.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse fonts of type 3.
    "svg.hashsalt": "habitus",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    bands: Mapping[str, Band]
    marks: Sequence[int] = ()
    """Steps at which a vertical line is drawn."""
    logarithmic: bool = False
    """Whether its horizontal axis is."""
    limits: tuple[float, float] | None = None
    """Of its vertical axis."""
    shaded: Sequence[tuple[int, int]] = ()
    """Spans of steps."""


@dataclass(frozen=True)
class Map:
    """A grid of values. NaN is left blank."""

    title: str
    values: np.ndarray


@dataclass(frozen=True)
class Bars:
    """By name, a value for each seed."""

    title: str
    x: str
    values: Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Points:
    title: str
    places: np.ndarray
    """[points, 2]."""
    colours: np.ndarray
    colour: str
    """What the colours show."""


Picture = Panel | Map | Bars | Points


def draw(panels: Sequence[Picture], most_columns: int = 3, spread: str = "ci") -> str:
    """As SVG. A name has one colour in all panels, and in all figures that name it in the same place."""
    with _styled():
        return _svg(_figure(panels, most_columns, spread, {}))


def draw_both(panels: Sequence[Picture], spread: str, labels: Mapping[str, str]) -> tuple[str, bytes]:
    """As SVG and as PDF. `labels` are what the legend has in place of some names."""
    with _styled():
        figure = _figure(panels, 3, spread, labels)
        svg = _svg(figure)
        figure.set_layout_engine("none")  # It is laid out.
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"Creator": PDF_CREATOR, "CreationDate": None})
    return svg, pdf.getvalue()


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Text stays text in the SVG, so it is drawn with the viewer's fonts and not with matplotlib's.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return visible(text.getvalue())


def _pen(at: int) -> Line2D:
    """Each differs from the others in its dashes or its markers too, so it can be told in grey, and under another."""
    colour, dashes, marker = _COLOURS[at % len(_COLOURS)], _DASHES[at % len(_DASHES)], _MARKERS[at % len(_MARKERS)]
    return Line2D(
        [], [], color=colour, linestyle=dashes, linewidth=1.4, marker=marker, markersize=4, markerfacecolor="white"
    )


def _figure(panels: Sequence[Picture], most_columns: int, spread: str, labels: Mapping[str, str]) -> Figure:
    names = list(dict.fromkeys(name for panel in panels if isinstance(panel, Panel) for name in panel.bands))
    pens, legend = {name: _pen(at) for at, name in enumerate(names)}, [labels.get(name, name) for name in names]
    columns = 2 if len(panels) == 4 else min(len(panels), most_columns)
    rows, across = -(-len(panels) // columns), max(1, 44 * max(2, columns) // (10 + max(map(len, legend), default=0)))
    figure = Figure(figsize=(3.4 * max(2, columns), 2.7 * rows + 0.2 * -(-len(names) // across)), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place, title=panel.title)
        match panel:
            case Panel():
                _plot(axes, panel, pens, spread)
            case Bars():
                _bars(axes, panel, pens)
            case Points():
                figure.colorbar(
                    axes.scatter(panel.places[:, 0], panel.places[:, 1], c=panel.colours, s=14), label=panel.colour
                )
                axes.set(xticks=[], yticks=[])
            case Map():
                figure.colorbar(axes.imshow(panel.values, vmin=0))
                axes.set_axis_off()
    if pens:
        figure.legend(pens.values(), legend, loc="outside lower center", ncols=across, frameon=False, handlelength=3)
    return figure


def _bars(axes: Axes, bars: Bars, pens: Mapping[str, Line2D]) -> None:
    mean, _, high, _ = np.transpose([*map(student_mean, bars.values.values())])
    colours = [pens[name].get_color() if name in pens else "0.6" for name in bars.values]
    axes.barh([*bars.values], mean, xerr=np.nan_to_num(high - mean), color=colours)
    axes.invert_yaxis()
    axes.set_xlabel(bars.x)


def _plot(axes: Axes, panel: Panel, pens: Mapping[str, Line2D], spread: str) -> None:
    bands = {name: band for name, band in panel.bands.items() if np.isfinite(band.by_seed).any()}
    for at, (name, band) in enumerate(bands.items()):
        mean, colour = np.array([estimate.value for estimate in band.estimates]), pens[name].get_color()
        (line,) = axes.plot(band.steps, mean)
        line.update_from(pens[name])
        line.set(transform=axes.transData, clip_box=axes.bbox, markevery=_marked(mean, at, len(bands)))
        if spread == "seeds":
            axes.plot(
                band.steps,
                band.by_seed.T,
                color=colour,
                linestyle=pens[name].get_linestyle(),
                linewidth=0.6,
                alpha=0.45,
            )
        elif spread != "none":
            axes.fill_between(band.steps, *band.edges(spread), color=colour, alpha=0.15, linewidth=0)
    for start, stop in panel.shaded:
        axes.axvspan(start, stop, color="0.95", linewidth=0, zorder=0)
        axes.axvspan(start, stop, 0.98, 1, color="0.4", linewidth=0)  # In grey, a shade alone looks like a band.
    for step in panel.marks:
        axes.axvline(step, color="0.8", linewidth=0.8, zorder=0)
    if bands:  # The interval of two or three seeds can dwarf all that any of them did.
        seen = np.concatenate([band.by_seed.ravel() for band in bands.values()])
        bottom, top = np.nanmin(seen), np.nanmax(seen)
        margin = 0.08 * (top - bottom) or 0.1
        axes.set_ylim(bottom - margin, top + margin)
    if panel.limits:
        axes.set_ylim(panel.limits)
    axes.set(xlabel=panel.x, ylabel=panel.y)
    if panel.logarithmic:
        axes.set_xscale("log")
    else:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    if axes.get_xlim()[1] >= 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _marked(values: np.ndarray, curve: int, curves: int) -> list[int]:
    """The curves of a panel take turns. A point between two missing ones would not show without a marker."""
    known, every = np.pad(np.isfinite(values), 1), max(curves, len(values) // _MARKERS_A_CURVE)
    alone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()
    return sorted({*alone, *range(min(curve * every // curves, len(values) - 1), len(values), every)})
