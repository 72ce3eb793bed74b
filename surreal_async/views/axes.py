"""Scales with round ticks, and the frame that every chart is drawn in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from surreal_async.views.markup import Html, tag
from surreal_async.views.page import number

WIDTH = 400
HEIGHT = 220


class Axis(NamedTuple):
    label: str = ""
    log: bool = False
    share: bool = False  # from 0 to 1, shown in percent
    low: float | None = None  # by default 0, or the least value if that is negative or the axis is logarithmic
    high: float | None = None

    def show(self, value: float) -> str:
        return f"{value * 100:.3g}%" if self.share else number(value)


@dataclass(frozen=True)
class Scale:
    """From values to pixels."""

    axis: Axis
    low: float
    high: float
    ticks: Sequence[float]
    start_px: float
    end_px: float

    def __call__(self, value: float) -> float:
        warp = math.log if self.axis.log else float
        part = (warp(min(max(value, self.low), self.high)) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return round(self.start_px + part * (self.end_px - self.start_px), 1)


def known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def fit(axis: Axis, values: Iterable[float | None], start_px: float, end_px: float, tight: bool = False) -> Scale:
    """A scale that holds the values, and unless `tight` ends on a tick."""
    seen = [value for value in values if value is not None and known(value) and (value > 0 or not axis.log)] or [1.0]
    low = axis.low if axis.low is not None else min(seen) if axis.log or tight else min(0.0, *seen)
    high = axis.high if axis.high is not None else 1.0 if axis.share else max(seen)
    if high <= low + abs(low) * 1e-9:
        high = low + (abs(low) or 1.0)
    ticks = _log_ticks(low, high) if axis.log else _even_ticks(low, high)
    if not tight:
        low, high = ticks[0] if axis.low is None else low, ticks[-1] if axis.high is None else high
    slack = (high - low) * 1e-9
    return Scale(axis, low, high, [tick for tick in ticks if low - slack <= tick <= high + slack], start_px, end_px)


def ruled_x(x: Scale, top_px: float, bottom_px: float) -> list[Html]:
    marks = [text(x.axis.label, (x.start_px + x.end_px) / 2, bottom_px + 31, "middle")]
    for tick in x.ticks:
        marks += [rule(x(tick), top_px, x(tick), bottom_px), text(x.axis.show(tick), x(tick), bottom_px + 15, "middle")]
    return marks


def ruled_y(y: Scale, left_px: float, right_px: float) -> list[Html]:
    marks = [text(y.axis.label, 0, y.end_px - 11)]
    for tick in y.ticks:
        marks += [rule(left_px, y(tick), right_px, y(tick)), text(y.axis.show(tick), left_px - 6, y(tick) + 4, "end")]
    return marks


def rule(x1: float, y1: float, x2: float, y2: float, look: str = "rule") -> Html:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=look)


def text(words: str, x: float, y: float, anchor: str = "start") -> Html:
    return tag("text", words, x=x, y=y, text_anchor=anchor)


def _even_ticks(low: float, high: float) -> list[float]:
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 6)
    return [index * step for index in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [size * 10.0**power for power in powers for size in ((1, 2, 5) if high / low < 300 else (1,))]
    first, last = max([ticks[0], *(t for t in ticks if t <= low)]), min([ticks[-1], *(t for t in ticks if t >= high)])
    return [tick for tick in ticks if first <= tick <= last]
