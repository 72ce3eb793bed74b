"""The viewer's markup, which the report and the live page share."""

from surreal_async.views.markup import Content, Html, tag

SCRIPTS = ("unpack.js", "town.js", "palette.js", "actors.js", "camera.js", "inspector.js", "viewer.js")

_COLOURINGS = ("action", "source", "persona", "speed")


def stage(below: Content, beside: Content = None) -> Html:
    """`below` goes under the map, and `beside` under the side panel."""
    tools = tag(
        "div",
        tag(
            "select",
            *(tag("option", f"Colour by {name}", value=name) for name in _COLOURINGS),
            id="colouring",
            aria_label="Colour",
        ),
        field(id="find", type="number", min=1, placeholder="Car no.", aria_label="Select a car by its number"),
        button("Follow", id="follow", aria_pressed="false"),
        button("Whole map", id="fit"),
        button("+", id="zoom-in", aria_label="Zoom in"),
        button("\N{MINUS SIGN}", id="zoom-out", aria_label="Zoom out"),
        class_="tools",
    )
    canvas = tag("canvas", id="map", role="img", aria_label="The town from above")
    picture = tag("div", canvas, tools, tag("div", id="key", class_="legend"), class_="picture")
    side = tag("aside", tag("div", id="inspector"), beside)
    return tag("div", tag("div", picture, tag("div", below, class_="bar"), class_="screen"), side, class_="viewer")


def button(*label: Content, **attributes: str | int | float | None) -> Html:
    return tag("button", *label, **{"type": "button", **attributes})


def field(**attributes: str | int | float | None) -> Html:
    return Html(tag("input", **attributes).markup.removesuffix("</input>"))
