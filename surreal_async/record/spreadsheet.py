"""CSV that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Iterable

from fleet.text import one_line

_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d*)?(e[-+]?\d+)?")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """None is an empty cell. With the byte-order mark, spreadsheets read accents rightly."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(cell: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = "" if cell is None else one_line(str(cell))
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and not _NEGATIVE_NUMBER.fullmatch(text) else text
