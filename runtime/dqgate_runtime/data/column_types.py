"""Names the types that a contract can declare, and says which other types each one can hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

TYPE_NAMES = ("string", "boolean", "int", "long", "float", "double", "date", "timestamp")
"""With `decimal(p,s)`, the types of a contract."""
INTEGER_TYPES = ("int", "long")
FLOATING_TYPES = ("float", "double")
NUMERIC_TYPES = (*INTEGER_TYPES, *FLOATING_TYPES, "decimal")

# Spark's and the Data Catalog's names, where they are not the contract's.
_SYNONYMS = {
    "integer": "int",
    "bigint": "long",
    "char": "string",
    "varchar": "string",
    "timestamp_ntz": "timestamp",
}
_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "long": 19}
_ALSO_HOLDS = {
    "smallint": ("tinyint",),
    "int": ("tinyint", "smallint"),
    "long": ("tinyint", "smallint", "int"),
    "float": ("tinyint", "smallint"),
    "double": ("tinyint", "smallint", "int", "float"),
    "timestamp": ("date",),
}


def canonical_type(name: str) -> str:
    """Spells a type of Spark or of the Data Catalog as a contract would: `BIGINT` becomes `long`."""
    name = name.lower().replace(" ", "")
    return _SYNONYMS.get(base_type(name), name)


def base_type(name: str) -> str:
    """Drops a type's parameters: `decimal(10,2)` becomes `decimal`."""
    return name.partition("(")[0]


def decimal_digits(name: str) -> tuple[int, int] | None:
    """Returns the precision and the scale of a decimal type, and None for any other."""
    match = re.fullmatch(r"decimal\((\d+),(\d+)\)", canonical_type(name))
    return (int(match[1]), int(match[2])) if match else None


def contract_type(name: str) -> str | None:
    """Returns the narrowest type of a contract that holds this one. None if there is none, as for a struct."""
    name = canonical_type(name)
    if name in TYPE_NAMES or decimal_digits(name):
        return name
    return "int" if name in _INTEGER_DIGITS else None


def holds(wide: str, narrow: str) -> bool:
    """Tells whether every value of the type `narrow` is, unchanged, a value of the type `wide`."""
    wide, narrow = canonical_type(wide), canonical_type(narrow)
    room = decimal_digits(wide)
    needed = (_INTEGER_DIGITS[narrow], 0) if narrow in _INTEGER_DIGITS else decimal_digits(narrow)
    if room and needed:
        return room[1] >= needed[1] and room[0] - room[1] >= needed[0] - needed[1]
    return wide == narrow or narrow in _ALSO_HOLDS.get(wide, ())


def common_type(first: str, second: str) -> str | None:
    """Returns the type for a column that has these types in two files. None if neither holds the other."""
    return first if holds(first, second) else second if holds(second, first) else None


Steps = tuple[str, ...]
"""The way to a column or into it: names in lower case, and `[]` for the elements of an array."""


class TypeClashError(ValueError):
    """Two sets of files have values of types that neither holds at one place. Each side is a key and a type."""

    def __init__(self, steps: Steps, *sides: tuple[str, str]) -> None:
        self.path, self.sides = ".".join(steps).replace(".[]", "[]"), sides


def fitted_types(
    schemas: Mapping[str, Mapping[Steps, str]], has_values: Callable[[str, Steps], bool]
) -> dict[str, list[Steps]]:
    """Checks that sets of files can be read together, or raises TypeClashError.

    A place that is always NULL fits any type, whatever a writer called it. Returns, for each set that has such
    places, those whose type must give way.
    """
    giving_way: dict[str, list[Steps]] = {}
    for steps in sorted(
        {steps for schema in schemas.values() for steps in schema}, key=lambda steps: (len(steps), steps)
    ):
        types = {
            key: schema[steps]
            for key, schema in schemas.items()
            if steps in schema and not any(steps[: len(above)] == above for above in giving_way.get(key, ()))
        }
        if not _clash(types):
            continue
        kept = {key: found for key, found in types.items() if has_values(key, steps)} or dict(
            [types.popitem()]
        )
        if clash := _clash(kept):
            raise TypeClashError(steps, *((key, kept[key]) for key in clash))
        for key in types.keys() - kept.keys():
            giving_way.setdefault(key, []).append(steps)
    return giving_way


def _clash(types: Mapping[str, str]) -> tuple[str, str] | None:
    """Finds two keys whose types have no common one."""
    widest = next(iter(types), "")
    for key, found in types.items():
        if common_type(types[widest], found) is None:
            return widest, key
        widest = widest if holds(types[widest], found) else key
    return None
