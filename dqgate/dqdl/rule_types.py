"""The one table of facts about rule types and analyzers.

The facts come from the DQDL rule type reference in the AWS Glue Developer Guide and from the
configuration of AWS's open parser (awslabs/dqdl 1.0.6).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Literal

from dqgate.dqdl.nodes import Kind

Role = Literal[
    "column",  # a column of the primary dataset
    "columns",  # "a,b"
    "alias",  # a reference dataset
    "reference_columns",  # "alias.a" or "alias.{a,b}"
    "column_mapping",  # "a,b" or "a->x,b->y": primary columns, and their names in the reference
    "aggregate",  # "sum(a)" or "avg(alias.a)"
    "path",  # s3://...
    "sql",
    "pattern",
    "metric",  # the name of a rule type whose statistic is watched
]


@dataclass(frozen=True)
class Signature:
    """One way to write a rule type."""

    parameters: tuple[Role, ...] = ()
    #: The kinds of condition that it takes. With none, it takes no condition.
    conditions: tuple[Kind, ...] = ()
    condition_optional: bool = False
    #: The last parameter may be given more than once.
    repeats: bool = False

    def takes(self, count: int) -> bool:
        return count == len(self.parameters) or (self.repeats and count > len(self.parameters))


@dataclass(frozen=True)
class RuleType:
    """How one type of rule is written, and what Glue can do with it."""

    name: str
    signatures: tuple[Signature, ...]
    #: A sound rule of this type, for messages.
    example: str
    where: bool = False
    threshold: bool = False
    #: The names allowed in `with name = value`.
    tags: tuple[str, ...] = ()
    #: Marks the rows that break it. CustomSql does so only without a condition: ask `names_rows`.
    row_level: bool = False
    #: Its condition may use `last()`. `dynamic_threshold` says the same of its threshold.
    dynamic: bool = False
    dynamic_threshold: bool = False
    #: Glue allows it inside a composite that is evaluated row by row.
    row_mode: bool = True
    #: Glue's reference lists it. The others are known only to the open parser or to Deequ.
    documented: bool = True
    #: May stand under `Rules`, and under `Analyzers`.
    rule: bool = True
    analyzer: bool = True
    #: `DetectAnomalies` can watch it.
    anomalies: bool = False
    #: Judges files, not rows.
    file: bool = False
    #: The types of column that it works on. With none, any.
    column_types: tuple[Kind, ...] = ()
    #: The lowest and highest value that its metric can have.
    bounds: tuple[int | None, int | None] = (None, None)
    #: Its metric is a whole number.
    whole: bool = False

    def signature(self, count: int) -> Signature | None:
        """Returns the form that has `count` parameters."""
        return next((signature for signature in self.signatures if signature.takes(count)), None)

    def roles(self, count: int) -> tuple[Role, ...]:
        """Returns what each of `count` parameters is. Empty when the type does not take that many."""
        signature = self.signature(count)
        if signature is None:
            return ()
        return signature.parameters + signature.parameters[-1:] * (count - len(signature.parameters))


def _measure(*parameters: Role, repeats: bool = False) -> Signature:
    return Signature(parameters, ("number",), repeats=repeats)


def _with_optional_path(kind: Kind) -> tuple[Signature, ...]:
    return Signature(("path",), (kind,)), Signature((), (kind,))


_RATIO = (0, 1)
_NOT_NEGATIVE = (0, None)
_FILE_TAGS = ("recentFiles", "uriRegex", "filterOrder")

# Families of types. Each entry of the table says only how it differs from its family.
_STATISTIC = RuleType("", (_measure("column"),), "", where=True, dynamic=True, anomalies=True)
_NUMERIC = replace(_STATISTIC, column_types=("number",))
_UNDOCUMENTED = replace(_NUMERIC, documented=False, anomalies=False)
_CHECK = RuleType("", (Signature(("column",)),), "", analyzer=False)
_KEY = replace(_CHECK, signatures=(Signature(("column",), repeats=True),), where=True, row_level=True)
_ROWS = RuleType("", (_measure("column"),), "", where=True, row_level=True)
_COMPARISON = RuleType("", (_measure("alias"),), "", dynamic=True, bounds=_RATIO)
_FILE = RuleType("", (), "", file=True)
_ANALYZER = RuleType("", (_measure("column"),), "", rule=False)

# fmt: off
_TABLE = (
    replace(_STATISTIC, name="RowCount", example="> 0", signatures=(_measure(),),
            bounds=_NOT_NEGATIVE, whole=True),
    replace(_STATISTIC, name="ColumnCount", example="= 12", signatures=(_measure(),), where=False,
            bounds=_NOT_NEGATIVE, whole=True),
    replace(_STATISTIC, name="Completeness", example='"email" > 0.95', row_level=True, row_mode=False,
            bounds=_RATIO),
    replace(_STATISTIC, name="Uniqueness", example='"id" > 0.99', row_level=True, row_mode=False,
            signatures=(_measure("column", repeats=True),), bounds=_RATIO),
    replace(_STATISTIC, name="UniqueValueRatio", example='"id" > 0.9', bounds=_RATIO),
    replace(_STATISTIC, name="DistinctValuesCount", example='"status" <= 5', bounds=_NOT_NEGATIVE,
            whole=True),
    replace(_STATISTIC, name="Entropy", example='"status" > 1', bounds=_NOT_NEGATIVE),
    replace(_NUMERIC, name="Mean", example='"amount" > 10'),
    replace(_NUMERIC, name="Sum", example='"amount" > 0'),
    replace(_NUMERIC, name="StandardDeviation", example='"amount" < 50', bounds=_NOT_NEGATIVE),
    replace(_NUMERIC, name="ColumnCorrelation", example='"height" "weight" > 0.5',
            signatures=(_measure("column", "column"),), bounds=(-1, 1)),

    replace(_CHECK, name="IsComplete", example='"id"', where=True, row_level=True),
    replace(_CHECK, name="ColumnExists", example='"id"'),
    replace(_CHECK, name="ColumnNamesMatchPattern", example='"[a-z_]+"',
            signatures=(Signature(("pattern",)),)),
    replace(_CHECK, name="DetectAnomalies", example='"Completeness" "email"',
            signatures=(Signature(("metric",)), Signature(("metric", "column"), repeats=True))),
    replace(_KEY, name="IsUnique", example='"id"'),
    replace(_KEY, name="IsPrimaryKey", example='"id"'),

    replace(_ROWS, name="ColumnValues", example='"amount" >= 0', threshold=True, anomalies=True,
            signatures=(Signature(("column",), ("number", "string", "date")),), tags=("ignoreCase",)),
    replace(_ROWS, name="ColumnLength", example='"zip" = 5', anomalies=True, column_types=("string",),
            bounds=_NOT_NEGATIVE, whole=True),
    replace(_ROWS, name="DataFreshness", example='"updated_at" <= 24 hours',
            signatures=(Signature(("column",), ("duration",)),), column_types=("date", "string")),
    replace(_ROWS, name="ColumnDataType", example='"day" = "DATE"', row_level=False, threshold=True,
            dynamic_threshold=True, signatures=(Signature(("column",), ("string",)),), tags=("format",)),
    replace(_ROWS, name="CustomSql", example='"select count(*) from primary" > 0', where=False,
            threshold=True, dynamic=True, dynamic_threshold=True, anomalies=True,
            signatures=(Signature(("sql",), ("number",), condition_optional=True),)),

    replace(_COMPARISON, name="RowCountMatch", example='"reference" >= 0.9', bounds=_NOT_NEGATIVE),
    replace(_COMPARISON, name="SchemaMatch", example='"reference" = 1'),
    replace(_COMPARISON, name="ReferentialIntegrity", example='"customer_id" "customers.id" >= 0.99',
            signatures=(_measure("columns", "reference_columns"),), row_level=True, row_mode=False),
    replace(_COMPARISON, name="DatasetMatch", example='"reference" "id" >= 0.99', row_level=True,
            row_mode=False, signatures=(_measure("alias", "column_mapping"),
                                        _measure("alias", "column_mapping", "column_mapping"))),
    replace(_COMPARISON, name="AggregateMatch", example='"sum(amount)" "sum(reference.amount)" >= 0.99',
            signatures=(_measure("aggregate", "aggregate"),), dynamic=False, bounds=(None, None)),

    replace(_FILE, name="FileFreshness", example='"s3://bucket/drop/" > (now() - 24 hours)', threshold=True,
            signatures=_with_optional_path("date"), tags=(*_FILE_TAGS, "failFast", "timeZone")),
    replace(_FILE, name="FileSize", example='"s3://bucket/drop/" > 1 KB', threshold=True,
            signatures=_with_optional_path("size"), tags=(*_FILE_TAGS, "failFast"), bounds=_NOT_NEGATIVE,
            whole=True),
    replace(_FILE, name="FileUniqueness", example='"s3://bucket/drop/" = 1', bounds=_RATIO,
            signatures=_with_optional_path("number"), tags=(*_FILE_TAGS, "matchFileName")),
    replace(_FILE, name="FileMatch", example='"s3://bucket/drop/" "s3://bucket/copy/"',
            signatures=(Signature(("path", "path")), *_with_optional_path("string")),
            tags=(*_FILE_TAGS, "hashAlgorithm", "matchFileName", "dataFrame")),

    replace(_ANALYZER, name="AllStatistics", example='"amount"'),
    replace(_ANALYZER, name="Distribution", example='"amount" with bins = 10', tags=("bins", "rebin")),

    replace(_UNDOCUMENTED, name="Variance", example='"amount" < 50', bounds=_NOT_NEGATIVE),
    replace(_UNDOCUMENTED, name="Skewness", example='"amount" < 1'),
    replace(_UNDOCUMENTED, name="Kurtosis", example='"amount" < 3'),
    replace(_UNDOCUMENTED, name="Range", example='"amount" < 100', bounds=_NOT_NEGATIVE),
    replace(_UNDOCUMENTED, name="InterquartileRange", example='"amount" < 100', bounds=_NOT_NEGATIVE),
    replace(_UNDOCUMENTED, name="ZerosCount", example='"amount" = 0', bounds=_NOT_NEGATIVE, whole=True),
    replace(_UNDOCUMENTED, name="DuplicateRowCount", example="= 0", column_types=(), whole=True,
            signatures=(_measure(), _measure("column", repeats=True)), bounds=_NOT_NEGATIVE),
)
# fmt: on

#: Every known type by name. A type let through by `allow_rule_types` is not here.
RULE_TYPES: Mapping[str, RuleType] = MappingProxyType(
    {entry.name: replace(entry, example=f"{entry.name} {entry.example}") for entry in _TABLE}
)

#: Tags whose value is a list of strings.
LIST_TAGS = ("filterOrder",)

#: Stands for every column in an analyzer.
ALL_COLUMNS = "AllColumns"

#: Functions that turn the list from `last(k)` into one number.
AGGREGATIONS = ("avg", "median", "min", "max", "sum", "std")
FUNCTIONS = ("last", "index", "abs", *AGGREGATIONS)

#: What `ColumnDataType` can test for, in any letter case. Deequ also takes `DECIMAL(p,s)`.
DATA_TYPES = ("BOOLEAN", "DATE", "TIMESTAMP", "INTEGER", "DOUBLE", "FLOAT", "LONG")

#: The values of `ColumnDataType`'s tag `format`, as Deequ lists them.
DATE_FORMATS = tuple(
    order.replace("-", mark)
    for order in ("yyyy-MM-dd", "dd-MM-yyyy", "MM-dd-yyyy", "yyyy-MM", "MM-yyyy", "dd-MM", "MM-dd")
    for mark in "-/"
)

#: The values of `hashAlgorithm`, with the number of hex digits in a checksum.
CHECKSUM_LENGTHS: Mapping[str, int] = MappingProxyType({"MD5": 32, "SHA-1": 40, "SHA-256": 64})
DEFAULT_HASH_ALGORITHM = "SHA-256"
