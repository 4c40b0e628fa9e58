"""The plan: a contract compiled to plain JSON, for code that cannot carry the DQDL parser."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dqgate_runtime import codec
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.data.reserved_columns import OWN_PREFIX
from dqgate_runtime.data.text_values import EpochUnit, ValueForms

PLAN_FORMAT = 1

Severity = Literal["warn", "error", "critical"]
Action = Literal[
    "continue",
    "halt_downstream",
    "fail_without_loading",
    "fail_after_loading",
    "quarantine",
    "write_audit_publish",
]

RuleKind = Literal["dqdl", "type", "well_formed", "condition", "unique", "extra_columns"]

EVERY_ELEMENT = "[]"
"""The step of a nested field's path that stands for each element of an array."""

_LABELS = re.compile(r'\blabels\s*=\s*\[\s*".*?"\s*\]', re.DOTALL)
_TOKEN = re.compile(r'\d+\.\d+|\w+|[^\s\w"(),]')
_DECIMAL = re.compile(r"\d+\.\d+")
_EITHER_CASE = frozenset({"and", "or", "null", "empty", "whitespaces_only"})


@dataclass(frozen=True, kw_only=True)
class Owners:
    """The teams that answer for a contract.

    :param gatekeeper: Decides on stopping and on overrides.
    :param producer: Makes the promises.
    :param consumers: Rely on them.
    """

    gatekeeper: str
    producer: str | None = None
    consumers: Sequence[str] = ()

    @property
    def everyone(self) -> tuple[str, ...]:
        """Each team once, the gatekeeper first."""
        return tuple(dict.fromkeys(filter(None, (self.gatekeeper, self.producer, *self.consumers))))


@dataclass(frozen=True)
class PlanRule:
    """One rule of a contract, with what the verdict needs to know about it."""

    text: str
    """The DQDL that Glue is sent, or the name of a check that dqgate makes itself."""
    severity: Severity = "error"
    row_level: bool = False
    """Whether a failure names the rows at fault."""
    scope: Literal["batch", "table"] = "batch"
    kind: RuleKind = "dqdl"
    """Only `dqdl` rules go to Glue and count towards the score. dqgate evaluates the others itself.

    `type`: every value of `column` converts to its declared type. `well_formed`: every record can be read.
    `condition`: no row meets `fails_when`. `unique`: no value of the nested field `column` occurs twice, NULL
    aside. `extra_columns`: `Plan.extra_columns` finds none.
    """
    column: str | None = None
    """The column, or the path of the nested field, that one of dqgate's own rules judges."""
    fails_when: str | None = None
    """For a `condition` rule, a Spark SQL predicate that is true of the rows at fault, and never NULL."""
    dynamic: bool = False
    """Whether the rule compares with earlier runs, through `last()`."""
    where: str | None = None
    """The Spark SQL of the `where` of a `dqdl` rule that is not a composite."""
    unique_columns: tuple[str, ...] = ()
    """The key of an IsUnique, a `Uniqueness = 1`, or an IsPrimaryKey that has no `where`."""
    is_primary_key: bool = False
    """Whether `unique_columns` cannot be NULL either."""
    batch_only: bool = False
    """Whether `unique_columns` need be unique only within a batch, and not against the job's target too."""
    aliased_text: str | None = None
    """`text` with the names of `Plan.column_aliases`, if it has any of those columns."""
    columns: tuple[str, ...] = ()
    """The top-level columns that a `dqdl` rule reads. Of those in its SQL, only the contract's own are listed."""
    about_schema: bool = False
    """Whether a `dqdl` rule judges which columns there are."""

    @cached_property
    def id(self) -> str:
        """A short name that lasts as long as the rule's text does. Waivers refer to it."""
        return hashlib.sha256(without_labels(self.text).encode()).hexdigest()[:8]

    def reads(self, name: str) -> bool:
        """Tells whether the rule reads this column, letter case aside."""
        return any(name.lower() == own.lower() for own in (*self.columns, self.column) if own)

    @property
    def needs_baseline(self) -> bool:
        """Whether the rule can breach, and judges by earlier runs."""
        return self.severity != "warn" and (self.dynamic or "DetectAnomalies " in self.text)


WELL_FORMED = PlanRule("RecordsWellFormed", row_level=True, kind="well_formed")
"""Part of every plan, but listed in a verdict only when a reader reports an outcome for it."""


@dataclass(frozen=True)
class DataFormat:
    """The file format that a contract promises.

    :param type: `csv`, `json`, `parquet`, `orc` or `avro`.
    :param csv: How the files are written, if they are CSV.
    """

    type: FileFormat
    csv: CsvOptions | None = None


@dataclass(frozen=True)
class NestedField:
    """A field inside a column, such as `address.city` or `items[].quantity`.

    Its rules are judged on a derived column, which is not sent to Glue and never lands. That column holds the
    field's value, converted to `type`. It is NULL where the row lacks the field. For a path through arrays it
    holds one flat list with an entry for each element, and a NULL array counts as an empty one.

    If the data has a top-level column whose name is the whole path, that column is the field.
    """

    path: str
    type: str | None = None

    @property
    def steps(self) -> tuple[str, ...]:
        """The names to follow, letter case aside, with `EVERY_ELEMENT` for each array. The first is a column."""
        return tuple(re.findall(r"\[\]|(?:(?!\[\])[^.])+", self.path))

    @property
    def is_list(self) -> bool:
        return EVERY_ELEMENT in self.steps

    @property
    def derived_column(self) -> str:
        """The name by which `PlanRule.fails_when` refers to the field."""
        return f"{OWN_PREFIX}field_{hashlib.sha256(self.path.lower().encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Plan:
    """All that is needed to judge a batch by a contract."""

    name: str
    owners: Owners
    on_failure: Action
    rules: tuple[PlanRule, ...]
    ruleset: str
    """Every `dqdl` rule and analyzer, as the text that Glue accepts."""
    batch_ruleset: str | None = None
    """`ruleset` less the rules with `scope: table`. None when no rule or analyzer is left."""
    table_ruleset: str | None = None
    """The rules with `scope: table`. None when there are none."""
    version: str | None = None
    description: str | None = None
    max_quarantined: float | None = None
    min_score: float | None = None
    verdict_max_age_seconds: int | None = None
    composite: Literal["column", "row"] = "column"
    filtered_rows: Literal["passed", "skipped"] = "passed"
    anomalies: Literal["off", "trend", "fixed"] = "off"
    exclude_breached_runs: bool = False
    notify_on_anomaly: bool = False
    column_types: Mapping[str, str] = field(default_factory=dict)
    """The declared types of top-level columns, under Spark's names: string, boolean, int, long, float, double,
    date, timestamp, decimal(p,s)."""
    epochs: Mapping[str, EpochUnit] = field(default_factory=dict)
    """The unit of each timestamp column or nested field that may be sent as a count since 1970."""
    primary_key: tuple[str, ...] = ()
    has_labels: bool = False
    infers_files: bool = False
    """Whether a file rule has no path, and so judges the files that were read."""
    enforce: bool = True
    lands_rows: bool = True
    """False for a catalog contract, which judges rows that are already there."""
    data_format: DataFormat | None = None
    nested_fields: tuple[NestedField, ...] = ()
    optional_columns: tuple[str, ...] = ()
    """The top-level columns that the contract lists and does not require. An absent one is read as NULLs."""
    known_columns: tuple[str, ...] = ()
    """Every column that the contract names. Set only if it has an `extra_columns` rule."""
    implied_rules: tuple[PlanRule, ...] = ()
    """`condition` rules that close a gap in a DQDL rule. A verdict lists one only when it fails."""
    analyzers: tuple[str, ...] = ()
    """The DQDL of each analyzer, with the names of `column_aliases`."""
    analyzed_columns: tuple[str, ...] = ()
    """The top-level columns that the analyzers read."""
    column_aliases: Mapping[str, str] = field(default_factory=dict)
    """The names under which a job shows Glue the columns that rules name with a dot, which Glue cannot check."""
    column_descriptions: Mapping[str, str] = field(default_factory=dict)
    """For readers: they become the comments of a target's columns, and are shown on the site."""
    format: int = PLAN_FORMAT

    @property
    def all_rules(self) -> tuple[PlanRule, ...]:
        """`rules`, and then those that a verdict lists only when they fail."""
        return (*self.rules, *self.implied_rules, WELL_FORMED)

    @property
    def declared_types(self) -> dict[str, str]:
        """`column_types`, and by its path the type of each nested field that has one."""
        return {**{field.path: field.type for field in self.nested_fields if field.type}, **self.column_types}

    def value_forms(self, csv: CsvOptions | None = None, sequence_by: str | None = None) -> ValueForms:
        """Says how text converts to the declared types, for a source with these options."""
        return ValueForms(csv or CsvOptions(), self.epochs, (*self.primary_key, *filter(None, [sequence_by])))

    def type_of(self, column: str) -> str | None:
        """Returns the declared type of a top-level column or of a nested field."""
        return self.declared_types.get(column)

    def names_column(self, name: str) -> bool:
        """Tells whether the contract lists a top-level column, or has a rule that names it."""
        inside = (part for field in self.nested_fields for part in (field.path, field.steps[0]))
        listed = map(str.lower, (*self.column_types, *self.optional_columns, *inside))
        return name.lower() in listed or any(rule.reads(name) for rule in self.rules)

    def extra_columns(self, names: Iterable[str]) -> list[str]:
        """Returns those of a batch's top-level columns that the contract does not name."""
        known = {name.lower() for name in self.known_columns}
        return [name for name in names if name.lower() not in known]

    def ruleset_of(self, rules: Iterable[PlanRule], *, analyzers: bool = False) -> str | None:
        """Returns the text for Glue of the `dqdl` ones among these rules, under `column_aliases`, or None."""
        sections = {
            "Rules": [rule.aliased_text or rule.text for rule in rules if rule.kind == "dqdl"],
            "Analyzers": list(self.analyzers) if analyzers else [],
        }
        # No spaces, so that layout never takes a ruleset past Glue's limit on characters.
        return "".join(f"{name}=[{','.join(texts)}]" for name, texts in sections.items() if texts) or None

    def rules_for(self, printed: str) -> tuple[PlanRule, ...]:
        """Returns the rules that Glue means by this text: none, one, or several that cannot be told apart."""
        return next((self._by_key[key] for key in match_keys(printed) if key in self._by_key), ())

    @cached_property
    def _by_key(self) -> dict[Hashable, tuple[PlanRule, ...]]:
        index: dict[Hashable, tuple[PlanRule, ...]] = {}
        for rule in self.all_rules:
            for key in {*match_keys(rule.text), *match_keys(rule.aliased_text or rule.text)}:
                index[key] = (*index.get(key, ()), rule)
        return index

    def located(self, paths: Mapping[str, str]) -> Plan:
        """Returns the plan with each placeholder in its file rules replaced by an S3 URI."""
        if not paths:
            return self
        text = self.to_json()
        for placeholder, uri in paths.items():
            text = text.replace(placeholder, json.dumps(uri)[1:-1])
        return self.from_json(text)

    def to_json(self) -> str:
        return json.dumps(codec.encode(self), indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Plan:
        return codec.decode_stored(cls, json.loads(text), PLAN_FORMAT, "The plan")


def without_labels(text: str) -> str:
    return _LABELS.sub("", text).strip()


def match_keys(text: str) -> tuple[Hashable, ...]:
    """Returns the keys by which a rule is recognised in Glue's results, from the strictest to the loosest.

    AWS's parser changes spacing, the case of keywords and the order of clauses, and it drops labels and the
    escapes inside strings. What it prints does not always parse. So the keys are the text, its tokens in order,
    and its tokens in any order.
    """
    bare = without_labels(text)
    tokens = tuple(_normalised(token) for token in _TOKEN.findall(bare.replace("\\", "")))
    return bare, ("ordered", tokens), ("unordered", tuple(sorted(tokens)))


def _normalised(token: str) -> str:
    if _DECIMAL.fullmatch(token):
        return token.rstrip("0").removesuffix(".")
    return token.lower() if token.lower() in _EITHER_CASE else token
