"""Draws panels of curves as SVG."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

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
_DASHES: Final = ("-", "--", ":", "-.")
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollars in it stays text.
    "svg.fonttype": "none",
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


def draw(panels: Sequence[Picture], most_columns: int = 3) -> str:
    """A name has one colour in all panels, and in all figures that name it in the same place."""
    names = list(dict.fromkeys(name for panel in panels if isinstance(panel, Panel) for name in panel.bands))
    pens = {
        name: Line2D([], [], color=_COLOURS[at % len(_COLOURS)], linestyle=_DASHES[at // len(_COLOURS) % len(_DASHES)])
        for at, name in enumerate(names)
    }
    columns = 2 if len(panels) == 4 else min(len(panels), most_columns)
    rows, across = -(-len(panels) // columns), max(1, 40 * max(2, columns) // (8 + max(map(len, names), default=0)))
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Text stays text in the SVG, so it is drawn with the viewer's fonts and not with matplotlib's.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        size = 3.4 * max(2, columns), 2.7 * rows + 0.2 * -(-len(names) // across)
        figure = Figure(figsize=size, layout="constrained")
        for place, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place, title=panel.title)
            match panel:
                case Panel():
                    _plot(axes, panel, pens)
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
            figure.legend(pens.values(), names, loc="outside lower center", ncols=across, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return visible(text.getvalue())


def _bars(axes: Axes, bars: Bars, pens: Mapping[str, Line2D]) -> None:
    mean, _, high, _ = np.transpose([*map(student_mean, bars.values.values())])
    colours = [pens[name].get_color() if name in pens else "0.6" for name in bars.values]
    axes.barh([*bars.values], mean, xerr=np.nan_to_num(high - mean), color=colours)
    axes.invert_yaxis()
    axes.set_xlabel(bars.x)


def _plot(axes: Axes, panel: Panel, pens: Mapping[str, Line2D]) -> None:
    bands = {name: band for name, band in panel.bands.items() if np.isfinite(band.by_seed).any()}
    for name, band in bands.items():
        mean, low, high, _ = np.transpose(band.estimates)
        # Without a marker, a point between two missing ones would not show.
        colour, marker = pens[name].get_color(), "o" if len(mean) < 3 else "." if np.isnan(mean).any() else None
        axes.plot(band.steps, mean, color=colour, linestyle=pens[name].get_linestyle(), linewidth=1.5, marker=marker)
        axes.fill_between(band.steps, low, high, color=colour, alpha=0.15, linewidth=0)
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
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if axes.get_xlim()[1] >= 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
