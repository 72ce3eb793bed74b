"""Text from a user, a model or a server."""


def one_line(text: str) -> str:
    """Without line breaks or control characters, it cannot act on a terminal or pose as another part of a prompt."""
    return text if text.isprintable() else " ".join("".join(c if c.isprintable() else " " for c in text).split())
