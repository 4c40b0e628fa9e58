"""The parts of a contract. They hold values; `Contract` checks them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from dqgate.contract.document import Node
from dqgate.dqdl import Analyzer, AnyRule
from dqgate.errors import Location
from dqgate_runtime.data.text_values import EpochUnit
from dqgate_runtime.plan import Action, DataFormat, Owners, Severity

Scope = Literal["batch", "table"]


@dataclass(frozen=True, kw_only=True)
class Column:
    """Shorthand for the rules on one column. Bounds are inclusive, and NULL is allowed unless required.

    :param type: `string`, `boolean`, `int`, `long`, `float`, `double`, `date`, `timestamp` or `decimal(p,s)`.
    :param epoch: For a `timestamp` that is sent as a count since 1970: `seconds`, `millis`, `micros` or `nanos`.
    :param primary_key: Part of the key, which is unique and never NULL.
    :param unique: No value occurs twice.
    :param values: The only values allowed.
    :param min: The lowest number or the first day allowed.
    :param max: The highest number or the last day allowed.
    :param min_length: The fewest characters allowed.
    :param max_length: The most characters allowed.
    :param severity: That of all the column's rules.
    :param description: For readers. It changes nothing.
    """

    type: str | None = None
    epoch: EpochUnit | None = None
    primary_key: bool = False
    required: bool | None = None
    """Never NULL. By default, only the columns of the primary key are required."""
    unique: bool = False
    values: Sequence[str | int | float | Decimal | date] | None = None
    min: int | float | Decimal | date | None = None
    max: int | float | Decimal | date | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    """A Java regular expression that the whole value must match."""
    severity: Severity = "error"
    scope: Scope | None = None
    """`primary_key` and `unique` hold against the job's target too, unless this is `batch`. With `table`, Glue
    audits the whole table, which needs `write_audit_publish`."""
    description: str | None = None


@dataclass(frozen=True)
class Rule:
    """One DQDL rule with its options. A rule that needs none can be a plain string.

    :param rule: The DQDL.
    :param severity: `warn` only notifies, `error` (the default) applies `on_failure`, and `critical` stops all.
    :param scope: With `table`, it is judged on the whole table after the write. Needs `write_audit_publish`.
    :param description: For readers. It changes nothing.
    """

    rule: str
    severity: Severity | None = None
    scope: Scope | None = None
    description: str | None = None


@dataclass(frozen=True)
class RuleFile:
    """Every rule and analyzer of a `.dqdl` file.

    :param file: Its path.
    :param severity: That of its rules that have no `severity` label.
    :param scope: That of its rules that have no `scope` label.
    """

    file: str | PathLike[str]
    severity: Severity | None = None
    scope: Scope | None = None


@dataclass(frozen=True)
class CompiledRule:
    """A rule as it is enforced.

    :param severity: How much its failure matters.
    :param scope: Whether it judges the batch or the whole table.
    :param location: Where it was written.
    :param description: For readers.
    """

    tree: AnyRule
    """With its file's default labels folded in, and without dqgate's own `severity` and `scope` labels."""
    severity: Severity
    scope: Scope
    location: Location
    shorthand: str | None = None
    """The key under `columns` that generated the rule, such as `min`. None for a rule written in DQDL."""
    description: str | None = None
    batch_only: bool = False
    """Whether the contract says `scope: batch`. Otherwise a key or a unique column holds against the target too."""


@dataclass(frozen=True)
class Clause:
    """One promise of an ODCS file, and what became of it.

    :param status: `informational` if it sets no limit on the rows, and `unsupported` if dqgate cannot check it.
    :param location: Where it stands in the file.
    :param blocking: False if its severity only warns.
    """

    name: str
    """What `allow_unsupported` calls it."""
    status: Literal["enforced", "informational", "unsupported"]
    detail: str
    """The rules that enforce it, or why none does."""
    location: Location
    blocking: bool = True


@dataclass(frozen=True, init=False, eq=False)
class ContractData:
    """The attributes of a `Contract`."""

    name: str
    owners: Owners
    on_failure: Action
    columns: Mapping[str, Column]
    rules: tuple[CompiledRule, ...]
    """The columns' shorthand, then `rules` with each file in its place."""
    analyzers: tuple[Analyzer, ...]
    lint_ignore: Mapping[str, str]
    """Lint codes that are silenced for the whole contract, each with its reason."""
    metadata: Mapping[str, Any]
    """The team's own keys, which are shown and never judged."""
    _places: Mapping[str, Location] = field(repr=False)
    _document: Node | None = field(default=None, repr=False)
    """What the contract was compiled from. A project reads its `deploy` there."""
    version: str | None = None
    description: str | None = None
    max_quarantined: float = 0.5
    min_score: float | None = None
    verdict_max_age: timedelta | None = None
    composite: Literal["column", "row"] = "column"
    filtered_rows: Literal["passed", "skipped"] = "passed"
    anomalies: Literal["off", "trend", "fixed"] = "off"
    exclude_breached_runs: bool = True
    notify_on_anomaly: bool = False
    allow_rule_types: tuple[str, ...] = ()
    path: Path | None = None
    """The file that it was read from."""
    rule_files: tuple[Path, ...] = ()
    """The .dqdl files that were read."""
    clauses: tuple[Clause, ...] = ()
    """For an ODCS file, what became of each of its promises."""
    format: DataFormat | None = None
    extra_columns: Literal["allow", "warn", "fail"] = "allow"

    def location_of(self, key: str = "") -> Location:
        """Returns where a top-level key, `columns.NAME` or `lint_ignore.CODE` is set, or else the start.

        :param key: The key. Without one, the start of the contract is meant.
        """
        return self._places.get(key) or self._places[""]
