"""States which text converts to a value of which type.

The casts of Spark and DuckDB forgive too much: they read `1.5` as the integer 1, `2026` as a date and `BST` as
the time in Dhaka. So text is trimmed of `BLANKS`, and cast only if the whole of it has one of these forms.
Text that is then empty is NULL. Each pattern means the same to Java, RE2 and Python, and has no capturing group.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from dqgate_runtime.data.column_types import NUMERIC_TYPES
from dqgate_runtime.data.csv_options import CsvOptions

BLANKS = " \t\r\n"

INTEGER = r"[+-]?\d+(?:\.0*)?"
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
"""It fails as a `float` or `double` if it overflows, and as a `decimal` if it would have to be rounded."""
NOT_FINITE = r"(?i:nan|[+-]?inf(?:inity)?)"
NUMBER_WITH_DECIMAL_COMMA = r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?"
"""Under `decimal_comma`, its dots are dropped and its comma becomes a dot. Then the other forms apply."""

TRUE = r"(?i:t|true|y|yes|1)"
FALSE = r"(?i:f|false|n|no|0)"

_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCK = r"\d\d?(?::\d\d?(?::\d\d?(?:\.\d*)?)?)?"
# No abbreviation but UTC's own: BST is British and Bangladeshi, and CST is American, Chinese and Cuban.
_ZONE = r"Z|UTC|GMT|UT|(?:UTC|GMT|UT)?[+-][\d:]+|[A-Za-z]+/[\w/+-]+"
DATE = rf"{_DAY}(?:[T ]00:00(?::00(?:\.0+)?)?Z?)?"
TIMESTAMP = rf"{_DAY}(?:[T ]{_CLOCK}(?: *(?:{_ZONE}))?)?"
"""Without a zone it is in UTC. Digits beyond the microsecond are dropped, since no target can store them."""

EpochUnit = Literal["seconds", "millis", "micros", "nanos"]
EPOCH = r"[+-]?\d{1,19}(?:\.\d{0,9}0*)?"
"""A `timestamp` as a count since 1970. Its digits do not tell its unit, so the column must declare that."""
MICROSECONDS_IN: dict[EpochUnit, str] = {
    "seconds": "1000000",
    "millis": "1000",
    "micros": "1",
    "nanos": "0.001",
}
EPOCH_RANGE = (-62_135_596_800_000_000, 253_402_300_799_999_999)
"""The years 1 to 9999, in microseconds. A count in too fine a unit falls outside them."""
BELOW_MICROSECOND = r":\d\d?\.\d{6}0*[1-9]"
"""Is found in a time that cannot be stored as it was sent."""

PLAIN = {
    "int": r"-?\d+",
    "long": r"-?\d+",
    "double": r"-?\d{1,30}(?:\.\d+)?",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?Z?",
}
"""Nearly all values are written so, and these need only a cast: no trimming, and no second look."""

FORMS = {
    "boolean": f"{TRUE}|{FALSE}",
    "int": INTEGER,
    "long": INTEGER,
    "decimal": NUMBER,
    "float": f"{NUMBER}|{NOT_FINITE}",
    "double": f"{NUMBER}|{NOT_FINITE}",
    "date": DATE,
    "timestamp": TIMESTAMP,
}
"""What may be cast, by base type. A `date_format` or `timestamp_format` takes the place of its type's forms."""


@dataclass(frozen=True)
class ValueForm:
    """What decides, besides its type, how one column's text converts. The first three are CSV options."""

    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_comma: bool = False
    epoch: EpochUnit | None = None
    is_exact: bool = False
    """Whether a time with digits below the microsecond fails. Dropping them could make two keys one."""

    def changes_plain(self, kind: str) -> bool:
        """Tells whether a CSV option changes how values of this base type are written."""
        by_kind = {"date": self.date_format, "timestamp": self.timestamp_format}
        return self.decimal_comma if kind in NUMERIC_TYPES else bool(by_kind.get(kind))

    def without_csv(self) -> ValueForm:
        """Returns the form for a value that its file did not have as text."""
        return ValueForm(epoch=self.epoch, is_exact=self.is_exact)


@dataclass(frozen=True)
class ValueForms:
    """The forms of a dataset's columns and nested fields."""

    csv: CsvOptions = field(default_factory=CsvOptions)
    epochs: Mapping[str, EpochUnit] = field(default_factory=dict)
    exact: Collection[str] = ()
    """The columns that identify or order rows: the key, and a merge's sequence."""

    def of(self, name: str) -> ValueForm:
        csv, name = self.csv, name.lower()
        epoch = next((unit for column, unit in self.epochs.items() if column.lower() == name), None)
        is_exact = name in map(str.lower, self.exact)
        return ValueForm(csv.date_format, csv.timestamp_format, csv.decimal_comma, epoch, is_exact)
