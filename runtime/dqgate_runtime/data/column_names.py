"""Checks the names of a batch's columns, and reads those in `partition_by`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from dqgate_runtime.data.reserved_columns import is_reserved
from dqgate_runtime.errors import InputError

_BY_TIME = re.compile(r"(year|month|day|hour)s?\(\s*(.+?)\s*\)")
_BY_WIDTH = re.compile(r"(bucket|truncate)\(\s*([1-9]\d*)\s*,\s*(.+?)\s*\)")


def shown(name: str) -> str:
    """Quotes a name for a message, unless it looks like a value, as a JSON key or a false header can be."""
    return repr(name) if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name) else "(an unusual name)"


def require_usable_names(names: Sequence[str], where: str) -> None:
    """Raises InputError if a name is empty, reserved or repeated. `where` is the subject of its message."""
    if fault := fault_in_names(names):
        raise InputError(f"{where} {fault}")


def fault_in_names(names: Sequence[str]) -> str | None:
    """Describes the first name that is empty, reserved or repeated, in a sentence that lacks its subject."""
    seen = Counter(name.lower() for name in names)
    for name in names:
        if not name:
            return "has a column with no name. Have the producer name it."
        if is_reserved(name):
            return (
                f"has a column named {shown(name)}, a name that Glue, Iceberg or dqgate uses for a column "
                "of its own. Have the producer rename it."
            )
        if seen[name.lower()] > 1:
            places = [str(place) for place, other in enumerate(names, 1) if other.lower() == name.lower()]
            return (
                f"has the same name, letter case aside, for columns {' and '.join(places)}. "
                "Rename one, or if the file has no header, set CsvOptions(header=False)."
            )
    return None


def partition_field(text: str) -> tuple[str, str, tuple[int, ...]]:
    """Splits text such as `bucket(16, id)` into the transform, the column and the transform's width."""
    if match := _BY_TIME.fullmatch(text):
        return match[1], match[2], ()
    if match := _BY_WIDTH.fullmatch(text):
        return match[1], match[3], (int(match[2]),)
    if re.fullmatch(r"\w+\(.*\)", text):
        raise InputError(
            f"partition_by has {text!r}. Write a column's name, or year(c), month(c), day(c), hour(c), "
            "bucket(n, c) or truncate(n, c)."
        )
    return "identity", text, ()
