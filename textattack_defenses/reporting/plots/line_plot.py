"""SVG line plots, on white when standalone and in the page's colors when embedded."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textattack_defenses.evaluation.results.records import BARE_VICTIM
from textattack_defenses.reporting.templating import render_template

type Curve = tuple[NDArray[np.float64], NDArray[np.float64]]

# Mid tones, which have enough contrast on both white and near black.
_COLORS = ("#2f7ed8", "#e0700f", "#1a9e77", "#c653a5", "#8a6fe0", "#b8960c", "#dc4a4a", "#21a3b8")
_BASELINE_COLOR = "#868e98"
_DASH_PATTERNS = ("none", "7 3", "2 3")
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 50, 414, 34, 244
_LEGEND_TOP, _LEGEND_LINE_HEIGHT = 302, 18
# An overestimate for 12 px sans-serif, since text cannot be measured without its font.
_CHARACTER_WIDTH = 6.8


@dataclass(frozen=True)
class Axis:
    """The title and scale of a plot axis.

    Args:
        title: The axis title.
        ticks: The label of each tick, by value. The minimum and maximum are the axis limits.
        is_logarithmic: Whether the scale is logarithmic.
    """

    title: str
    ticks: Mapping[float, str]
    is_logarithmic: bool = False

    @classmethod
    def create_percentage(cls, title: str) -> Axis:
        """Create a linear axis for fractions.

        Args:
            title: The axis title, without the unit.

        Returns:
            An axis from 0 to 1, labelled in percent.
        """
        return cls(f"{title} (%)", {step / 4: str(25 * step) for step in range(5)})

    @classmethod
    def create_logarithmic(cls, title: str, values: NDArray[np.float64]) -> Axis:
        """Create a logarithmic axis.

        Args:
            title: The axis title.
            values: The values to cover. Zero is drawn at the lower limit.

        Returns:
            An axis whose limits are round numbers that enclose the positive values.
        """
        positive_values = values[values > 0] if values.any() else np.ones(1)
        low, high = positive_values.min(), positive_values.max()
        factors = (1, 2, 5) if high < 50 * low else (1,)
        powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
        candidates = [factor * 10.0**power for power in powers for factor in factors]
        ticks = candidates[bisect_left(candidates, low) - 1 : bisect_left(candidates, high) + 1]
        return cls(title, {tick: f"{tick:,.12g}" for tick in ticks}, is_logarithmic=True)

    def to_pixels(self, values: ArrayLike, start: float, end: float) -> NDArray[np.float64]:
        """Map values to pixel coordinates.

        Args:
            values: Data values, which are clipped to the axis limits.
            start: The coordinate of the lower limit.
            end: The coordinate of the upper limit.

        Returns:
            One coordinate per value.
        """
        limits = np.array([min(self.ticks), max(self.ticks)])
        clipped = np.clip(np.asarray(values, dtype=float), *limits)
        if self.is_logarithmic:
            clipped, limits = np.log(clipped), np.log(limits)
        return np.interp(clipped, limits, [start, end])


@dataclass(frozen=True)
class _Series:
    label: str
    color: str
    dash_pattern: str
    path: str
    end_point: tuple[float, float]
    legend_position: tuple[float, float]


def render_line_plot(
    curves: Mapping[str, Curve],
    x_axis: Axis,
    y_axis: Axis,
    title: str,
    color_order: Sequence[str],
    *,
    is_stepped: bool = False,
) -> str:
    """Render one line per curve, with a legend.

    Args:
        curves: The x and y values of each line, by legend label.
        x_axis: The horizontal axis.
        y_axis: The vertical axis.
        title: The title of the plot.
        color_order: Labels in color order. Plots that share it give a label the same color.
        is_stepped: Whether to draw step functions, with a marker on each end point.

    Returns:
        A standalone SVG document.
    """
    colored_labels = [
        label for label in dict.fromkeys([*color_order, *curves]) if label != BARE_VICTIM
    ]
    segment_format = "H{:g}V{:g}" if is_stepped else "L{:g} {:g}"
    all_series = []
    for (label, (x, y)), position in zip(curves.items(), _lay_out_legend(curves), strict=True):
        color, dash_pattern = _BASELINE_COLOR, _DASH_PATTERNS[0]
        if label != BARE_VICTIM:
            cycle, index = divmod(colored_labels.index(label), len(_COLORS))
            color, dash_pattern = _COLORS[index], _DASH_PATTERNS[cycle % len(_DASH_PATTERNS)]
        pixels = np.c_[x_axis.to_pixels(x, _LEFT, _RIGHT), y_axis.to_pixels(y, _BOTTOM, _TOP)]
        # Rounding to half a pixel and dropping repeats keeps the file small for any sample size.
        points = [tuple(point) for point, _ in groupby((np.round(2 * pixels) / 2).tolist())]
        segments = "".join(segment_format.format(*point) for point in points[1:])
        path = "M{:g} {:g}".format(*points[0]) + segments
        all_series.append(_Series(label, color, dash_pattern, path, points[-1], position))
    return render_template(
        "line_plot.svg",
        title=title,
        all_series=all_series,
        is_stepped=is_stepped,
        x_axis=x_axis,
        y_axis=y_axis,
        width=_WIDTH,
        height=(all_series[-1].legend_position[1] if all_series else _LEGEND_TOP) + 12,
        plot_area=(_LEFT, _RIGHT, _TOP, _BOTTOM),
    )


def _lay_out_legend(labels: Iterable[str]) -> Iterator[tuple[float, float]]:
    """Yield the position of each legend entry, left to right, wrapping at the plot's width."""
    x: float = _LEFT
    y = _LEGEND_TOP
    for label in labels:
        entry_width = 34 + _CHARACTER_WIDTH * len(label)
        if x > _LEFT and x + entry_width > _WIDTH:
            x, y = _LEFT, y + _LEGEND_LINE_HEIGHT
        yield x, y
        x += entry_width
