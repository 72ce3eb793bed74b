"""One self-contained page, from blocks. Every string is text; no block takes markup from outside."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import quote

from surreal_async.views.markup import Content, Html, join, tag

Tone: TypeAlias = Literal["plain", "good", "warn", "bad"]
MISSING = "\N{EN DASH}"


class Table(NamedTuple):
    """Plain text, for a page, a terminal or Markdown."""

    title: str
    headings: list[str]
    rows: list[list[str]]


class Figure(NamedTuple):
    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"


def page(
    title: str, answer: str, *blocks: Content, kind: str = "", scripts: Sequence[str] = (), connect: str = "'none'"
) -> bytes:
    """`answer` is the sentence that the page opens with. `scripts` are names of files in static/."""
    style = static("page.css") + (static("viewer.css") if scripts else "")
    script = "".join(map(static, scripts))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; connect-src {connect}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = Html(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="referrer" content="no-referrer"><link rel="icon" href="data:,"><style>{style}</style>'
    )
    header = tag(
        "header",
        tag("p", tag("b", "surreal-async"), kind, class_="brand"),
        tag("h1", title),
        tag("p", answer, class_="answer"),
    )
    body = tag("body", tag("main", header, *blocks), tag("script", Html(script), type="module") if script else None)
    return b"<!doctype html>" + tag("html", tag("head", head, tag("title", title)), body, lang="en").markup.encode()


def section(title: str, *blocks: Content) -> Html:
    return tag("section", tag("h2", title), *blocks)


def figures(*items: Figure) -> Html:
    cards = (
        tag("div", tag("dt", label), tag("dd", value), tag("dd", detail, class_="detail"), class_=tone)
        for label, value, detail, tone in items
    )
    return tag("dl", *cards, class_="figures")


def grid(*blocks: Content) -> Html:
    """Charts side by side, as many as fit."""
    return tag("div", *blocks, class_="grid")


def paragraph(*parts: Content) -> Html:
    return tag("p", *parts)


def note(*parts: Content, tone: Tone = "plain") -> Html:
    """A plain note is small print; the other tones stand out."""
    return tag("p", *parts, class_=f"note {tone}")


def badge(text: str, tone: Tone = "plain") -> Html:
    return tag("span", text, class_=f"badge {tone}")


def bullets(items: Iterable[Content]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def code(text: str) -> Html:
    return tag("pre", text)


def folded(title: str, *blocks: Content) -> Html:
    return tag("details", tag("summary", title), *blocks)


def link(text: str, path: str, at: str = "") -> Html:
    """To a file, by its path from the page's folder. In a report, `at` can be a moment such as "t=12.5&car=7"."""
    return tag("a", text, href=f"./{quote(path)}#{at}".removesuffix("#"))


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Html:
    """None shows as a dash, and numbers are rounded for reading."""
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    return tag("div", tag("table", head, body), class_="table")


def number(value: float | None, unit: str = "") -> str:
    """Three figures or the whole part, whichever is more."""
    if value is None or value != value:
        return MISSING
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits} {unit}".rstrip()


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None or share != share:
        return MISSING
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


@cache
def static(name: str) -> str:
    return (files("surreal_async.views") / "static" / name).read_text(encoding="utf-8")


def _cell(value: Content) -> Html:
    return tag("td", number(value) if value is None or isinstance(value, float) else join(value))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
