"""Charts as inline SVG, so that they need no script, follow the page's colours and print."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple, TypeAlias

from surreal_async.views.axes import HEIGHT, WIDTH, Axis, Scale, fit, known, rule, ruled_x, ruled_y, text
from surreal_async.views.markup import Html, tag

Values: TypeAlias = Sequence[float | None]

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, WIDTH - 14, 24, HEIGHT - 36
_ROW_PX = 24
_LETTER_PX = 6.2
_MAX_LABEL = 26
_COLOURS = 8
_FIXED_COLOURS = ("fresh", "reused", "held", "default")  # the sources look the same on every page


class Series(NamedTuple):
    """None leaves a gap."""

    name: str
    x: Sequence[float]
    y: Values
    reference: bool = False  # dashed: something to compare with


class Interval(NamedTuple):
    label: str
    value: float | None
    low: float | None = None
    high: float | None = None


def lines(
    title: str, series: Sequence[Series], x: Axis, y: Axis, limits: Mapping[str, float] | None = None, caption: str = ""
) -> Html:
    """`limits` are named levels, such as a budget."""
    limits = limits or {}
    across = fit(x, (value for one in series for value in one.x), _LEFT, _RIGHT, tight=True)
    up = fit(y, [*(value for one in series for value in one.y), *limits.values()], _BOTTOM, _TOP)
    marks = [*ruled_x(across, _BOTTOM, _BOTTOM + 3), *ruled_y(up, _LEFT, _RIGHT)]
    for name, level in limits.items():
        marks += [rule(_LEFT, up(level), _RIGHT, up(level), "limit"), text(name, _RIGHT, up(level) - 4, "end")]
    for place, one in reversed(list(enumerate(series))):
        marks.append(tag("g", *_curve(one, across, up), class_=_colour(one.name, place)))
    empty = not any(known(value) for one in series for value in one.y)
    return _chart(title, [] if empty else marks, [one.name for one in series], caption)


def shares(title: str, at: Sequence[float], parts: Mapping[str, Sequence[float]], x: Axis, caption: str = "") -> Html:
    """Shares of a whole, stacked from the first up."""
    across, up = fit(x, at, _LEFT, _RIGHT, tight=True), fit(Axis(share=True), [], _BOTTOM, _TOP)
    marks = [*ruled_x(across, _BOTTOM, _BOTTOM + 3), *ruled_y(up, _LEFT, _RIGHT)]
    columns = [(across(a), [0.0, *accumulate(values)]) for a, *values in zip(at, *parts.values(), strict=True)]
    if len(columns) == 1:
        columns.append((_RIGHT, columns[0][1]))
    for place, name in enumerate(parts):
        edge = [(px, up(sums[place + 1])) for px, sums in columns] + [(px, up(s[place])) for px, s in columns[::-1]]
        marks.append(tag("polygon", points=_points(edge), class_=f"area {_colour(name, place)}"))
    return _chart(title, marks if columns else [], list(parts), caption)


def distributions(
    title: str, percentiles: Sequence[float], quantiles: Mapping[str, Values | None], x: Axis, caption: str = ""
) -> Html:
    """Cumulative curves from the values at `percentiles` (0 to 100). Those after the first are references."""
    series = []
    for place, (name, values) in enumerate(quantiles.items()):
        pairs = [(v, level / 100) for v, level in zip(values or (), percentiles, strict=False) if v is not None]
        series.append(Series(name, [value for value, _ in pairs], [level for _, level in pairs], place > 0))
    return lines(title, series, x, Axis("share at or below", share=True), caption=caption)


def bars(title: str, values: Mapping[str, float | None], x: Axis, caption: str = "") -> Html:
    across, marks, height = _rows(list(values), x, values.values())
    for place, (label, value) in enumerate(values.items()):
        if value is not None and known(value):
            left, right = sorted((across(0), across(value)))
            look, middle = f"area {_colour(label, 0)}", _middle(place)
            marks.append(tag("rect", x=left, y=middle - 8, width=right - left, height=16, rx=2, class_=look))
            marks.append(text(x.show(value), right + 5, middle + 4))
    return _chart(title, marks if any(map(known, values.values())) else [], [], caption, height)


def intervals(
    title: str, rows: Sequence[Interval], x: Axis, limits: Mapping[str, float] | None = None, caption: str = ""
) -> Html:
    """A dot for each value, on a line from its low to its high."""
    limits = limits or {}
    spread = [*(value for row in rows for value in row[1:]), *limits.values()]
    across, marks, height = _rows([row.label for row in rows], x, spread)
    for name, level in limits.items():
        marks += [rule(across(level), 12, across(level), height - 36, "limit"), text(name, across(level), 9, "middle")]
    for place, (_, value, low, high) in enumerate(rows):
        middle = _middle(place)
        if low is not None and high is not None and known(low + high):
            marks.append(rule(across(low), middle, across(high), middle, "line c0"))
        if value is not None and known(value):
            marks.append(_dot(across(value), middle, x.show(value), "dot c0"))
    return _chart(title, marks if any(known(row.value) for row in rows) else [], [], caption, height)


def _rows(labels: Sequence[str], x: Axis, values: Iterable[float | None]) -> tuple[Scale, list[Html], int]:
    short = [label if len(label) <= _MAX_LABEL else f"{label[: _MAX_LABEL - 1]}…" for label in labels]
    left = 12 + _LETTER_PX * max(map(len, short), default=0)
    height = 14 + _ROW_PX * len(labels) + 36
    across = fit(x, values, left, WIDTH - 52)
    marks = ruled_x(across, 14, height - 36)
    for place, label in enumerate(labels):
        marks.append(tag("g", tag("title", label), text(short[place], left - 7, _middle(place) + 4, "end")))
    return across, marks, height


def _middle(row: int) -> int:
    return 14 + _ROW_PX * row + _ROW_PX // 2


def _curve(series: Series, across: Scale, up: Scale) -> list[Html]:
    marks = []
    for drawn, stretch in groupby(zip(series.x, series.y, strict=True), lambda pair: all(map(known, pair))):
        if drawn:
            pairs = [(x, y or 0.0) for x, y in stretch]
            points = _points((across(x), up(y)) for x, y in pairs)
            marks.append(tag("polyline", points=points, class_="line dashed" if series.reference else "line"))
            if len(pairs) == 1 or (len(series.x) <= 16 and not series.reference):
                marks += [_dot(across(x), up(y), up.axis.show(y)) for x, y in pairs]
    return marks


def _dot(x: float, y: float, tip: str, look: str = "dot") -> Html:
    return tag("circle", tag("title", tip), cx=x, cy=y, r=3.2, class_=look)


def _points(pairs: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in pairs)


def _colour(name: str, place: int) -> str:
    return name if name in _FIXED_COLOURS else f"c{place % _COLOURS}"


def _chart(title: str, marks: Sequence[Html], names: Sequence[str], caption: str, height: int = HEIGHT) -> Html:
    keys = [tag("span", tag("i", class_=_colour(name, place)), name) for place, name in enumerate(names)]
    picture = tag("svg", *marks, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=title)
    return tag(
        "figure",
        tag("h3", title),
        picture if marks else tag("p", "No data", class_="empty"),
        tag("div", *keys, class_="legend") if marks and len(keys) > 1 else None,
        tag("figcaption", caption) if caption else None,
    )
