"""What `check` returns. The attributes are the keys of `dqgate check --format json`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dqgate_runtime import codec
from dqgate_runtime.plan import Severity
from dqgate_runtime.verdict import Disposition, Outcome, Status


@dataclass(frozen=True)
class Observation:
    """A metric, and where its history said that it would be."""

    metric: str
    value: float
    expected: float
    lower: float
    upper: float

    @property
    def anomalous(self) -> bool:
        return not self.lower <= self.value <= self.upper


@dataclass(frozen=True)
class Sample:
    """A row that broke a rule."""

    file: str
    row: int
    """Among the file's rows, counting from 1. A header is not a row."""
    values: Mapping[str, str | None]


@dataclass(frozen=True)
class RuleReport:
    rule: str
    severity: Severity
    outcome: Outcome
    metrics: Mapping[str, float | None]
    reason: str | None
    samples: tuple[Sample, ...] = ()
    scored: bool = True
    """False for dqgate's own rules, such as those on types, which are not Glue's."""

    @property
    def judged(self) -> bool:
        """False for a rule that passed only because it has no history to be compared with."""
        return self.outcome != "Passed" or self.reason is None


@dataclass(frozen=True)
class AnalyzerReport:
    analyzer: str
    metrics: Mapping[str, float | None]
    reason: str | None
    """Why it, or a part of it, could not be evaluated."""


@dataclass(frozen=True)
class Distribution:
    """How a column's values are spread."""

    labels: tuple[str, ...]
    counts: tuple[int, ...]
    nulls: int
    others: int
    """Values in no bin: the rarer ones, or numbers beyond the edges."""
    edges: tuple[float, ...] = ()
    """Of a numeric column's bins, each of which holds its lower edge. The last holds its upper one too."""


@dataclass(frozen=True)
class Rows:
    total: int
    loaded: int
    quarantined: int


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The result of `check`. It is true unless the contract was breached, so a test can say `assert check(...)`.

    :param contract: The contract's name.
    :param data: The location that was checked.
    :param at: The time that the check took for the present.
    :param verdict: `passed`, `warned` or `breached`.
    :param gate: Whether the gate would be `open` or `closed`.
    :param disposition: What would become of the batch: `load`, `split`, `hold`, `keep_branch` or `refuse`.
    :param score: Glue's score, the share of DQDL rules that passed.
    :param rows: How many rows there are in `total`, and how many would be `loaded` and `quarantined`.
    :param causes: What counted against the batch beyond its failed rules.
    :param rules: Each rule's outcome, metrics, reason and sample rows, in the contract's order.
    :param analyzers: Each analyzer's metrics.
    :param anomalies: The metrics outside the bounds of their history, by an approximation of Glue's model.
    :param distributions: By column, what a `Distribution` analyzer found.
    :param csv: For CSV data, the options with which it was read.
    :param notes: Remarks on how the data was read, and on what the job would do otherwise.
    """

    contract: str
    data: str
    at: datetime
    verdict: Status
    gate: Literal["open", "closed"]
    disposition: Disposition
    score: float
    rows: Rows
    causes: tuple[str, ...]
    rules: tuple[RuleReport, ...]
    analyzers: tuple[AnalyzerReport, ...] = ()
    anomalies: tuple[Observation, ...] = ()
    distributions: Mapping[str, Distribution] = field(default_factory=dict)
    csv: Mapping[str, object] | None = None
    notes: tuple[str, ...] = ()

    @property
    def failed_rules(self) -> tuple[RuleReport, ...]:
        """Those whose outcome is `Failed` or `Error`."""
        return tuple(rule for rule in self.rules if rule.outcome != "Passed")

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A number that is not finite becomes None."""
        return dict(_finite(codec.encode(self)))

    def __bool__(self) -> bool:
        return self.verdict != "breached"

    def __repr__(self) -> str:
        reasons = [*self.causes, *(f"{rule.rule}: {rule.reason}" for rule in self.failed_rules)]
        return f"<{self.contract} {self.verdict}{''.join(f'; {reason}' for reason in reasons)}>"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
