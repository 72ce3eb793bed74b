"""HTML in which text stays text: only `tag` makes markup, and it escapes whatever is not markup already."""

import html
import re
from dataclasses import dataclass
from typing import TypeAlias

# Control characters but for tab and newline, marks that reorder text, and halves of surrogate pairs.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Html:
    """Not a `str`, so that formatting it into text cannot pass for markup."""

    markup: str


Content: TypeAlias = Html | str | int | float | None


def tag(name: str, /, *children: Content, **attributes: str | int | float | None) -> Html:
    """`class_="a", aria_label="b"` gives `class="a" aria-label="b"`. None is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{join(*children).markup}</{name}>")


def join(*children: Content) -> Html:
    return Html("".join(c.markup if isinstance(c, Html) else _escape(c) for c in children if c is not None))


def _escape(value: str | int | float) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    return html.escape(_UNSEEN.sub(lambda match: f"\\u{ord(match[0]):04x}", str(value)))
