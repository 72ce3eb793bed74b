from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surreal_async.views.axes import Axis
from surreal_async.views.charts import Interval, Series, bars, distributions, intervals, lines, shares
from surreal_async.views.page import Figure, badge, code, figures, link, note, number, page, percent, section, table

values = st.lists(st.none() | st.floats(-1e12, 1e12) | st.sampled_from([float("nan"), float("inf"), 0.0]), max_size=6)
nasty = st.lists(
    st.sampled_from(["<", ">", '"', "'", "&", "</title>", "<script>", "\x1b[31m", "\ud800", "\u202e", "é"])
)


class Outline(HTMLParser):
    """The tags and attribute names of a page."""

    def __init__(self, markup):
        super().__init__()
        self.tags = []
        self.feed(markup.decode())

    def handle_starttag(self, name, attributes):
        self.tags.append((name, [key for key, _ in attributes]))


def page_saying(text):
    axis = Axis(text)
    return page(
        text,
        text,
        figures(Figure(text, text, text)),
        section(text, note(text), code(text), table([text], [[text], [badge(text)], [link(text, "a", text)]])),
        lines(text, [Series(text, [0, 1], [1, 2])] * 2, axis, axis, {text: 1}, text),
        bars(text, {text: 1}, axis),
        intervals(text, [Interval(text, 1, 0, 2)], axis),
        kind=text,
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(nasty.map("".join))
def test_no_text_changes_the_markup(text):
    markup = page_saying(f"a{text}")
    assert Outline(markup).tags == Outline(page_saying("a")).tags
    assert b"\x1b" not in markup
    assert "\u202e".encode() not in markup


@settings(derandomize=True, max_examples=150, deadline=None)
@given(values, st.booleans())
def test_any_values_make_a_chart_with_finite_coordinates(numbers, log):
    axis, at = Axis(log=log), list(range(len(numbers)))
    charts = [
        lines("", [Series("", at, numbers)], Axis(), axis),
        distributions("", at, {"": numbers}, axis),
        bars("", dict(zip(map(str, at), numbers, strict=True)), axis),
        intervals("", [Interval("", value, value, value) for value in numbers], axis),
        shares("", at, {"fresh": [0.5] * len(at)}, Axis()),
    ]
    for chart in charts:
        assert "nan" not in chart.markup
        assert "inf" not in chart.markup


def test_a_chart_without_values_says_so():
    assert "No data" in lines("Latency", [Series("p50", [1, 2], [None, None])], Axis(), Axis(), {"budget": 1}).markup


@pytest.mark.parametrize(
    ("share", "shown"),
    [(0, "0%"), (0.0002, "<0.1%"), (0.054, "5.4%"), (0.996, "99.6%"), (0.9999, ">99.9%"), (1, "100%")],
)
def test_only_none_and_all_are_shown_as_such(share, shown):
    assert percent(share) == shown


def test_a_missing_number_is_not_zero():
    assert [number(value, "ms") for value in (None, 0, 1.234, 1234.5)] == ["\N{EN DASH}", "0 ms", "1.23 ms", "1,234 ms"]


def test_a_link_cannot_become_a_script_or_leave_the_folder_tree():
    assert 'href="./javascript%3Aalert%281%29"' in link("x", "javascript:alert(1)").markup
