"""Internal. What the site knows of each contract, and how its gate's state is put to a reader."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from dqgate.contract import Contract
from dqgate.pages import moment
from dqgate.pages.charts import Chart, Run, run_charts
from dqgate.site import promises
from dqgate.site.promises import Promise, Section
from dqgate_runtime.gate.record import FailedRule, HistoryEntry, VerdictSummary
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.plan import Owners, Plan

_MAX_RUNS = 40
_MAX_RANKED = 8
_REASONS = {
    "passed": "Every rule passed",
    "warned": "A warning failed",
    "tolerated": "Breach tolerated",
    "released": "Breach accepted",
    "waived": "Failed rules waived",
    "overridden": "Opened by hand",
    "breached": "Contract breached",
    "breach_landed": "Bad rows landed",
    "run_failed": "The run failed",
    "stale": "Not checked lately",
    "no_verdict": "Never checked",
    "unmigrated": "Waiting to be migrated",
    "unjudged": "Changed since its check",
    "upstream_closed": "A gate above is closed",
    "closed_by_hand": "Closed by hand",
    "migrated": "Replaced by another gate",
}


class State(NamedTuple):
    word: str
    """What the front page filters by."""
    tone: str
    """Gives the shape and the colour."""
    why: str = ""

    @classmethod
    def of(cls, is_open: bool, reason: str) -> State:
        why = _REASONS.get(reason, reason.replace("_", " ").capitalize())
        if is_open:
            return cls("Open", "passed" if reason == "passed" else "warned", why)
        return cls("Closed", "blocked" if reason == "upstream_closed" else "breached", why)


@dataclass(frozen=True)
class Reading:
    """What the hub said of a gate."""

    status: GateStatus | None
    """None if the gate could not be read."""
    history: Sequence[HistoryEntry] = ()
    """The newest first."""

    @cached_property
    def verdicts(self) -> list[VerdictSummary]:
        """Those of the latest runs, the oldest first."""
        return [entry.recorded for entry in self.history if entry.recorded][:_MAX_RUNS][::-1]

    @property
    def charts(self) -> list[Chart]:
        return run_charts(
            [
                Run(
                    moment(run.at).removesuffix(" UTC"),
                    run.status,
                    run.score,
                    run.rows_total,
                    run.rows_quarantined,
                )
                for run in self.verdicts
            ]
        )

    @property
    def worst_rules(self) -> list[tuple[FailedRule, int]]:
        """The rules that failed most often, each with its number of runs."""
        failures = [rule for verdict in self.verdicts for rule in verdict.failed_rules]
        latest = {rule.id: rule for rule in failures}
        ranked = Counter(rule.id for rule in failures).most_common(_MAX_RANKED)
        return [(latest[rule], count) for rule, count in ranked]


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """One contract, or one deployment of it."""

    id: str
    """Its gate's id where that is known, and else its name."""
    name: str
    owners: Owners
    plan: Plan | None
    """What is deployed, on a live site. None if that could not be read."""
    contract: Contract | None = None
    table: str | None = None
    source: str | None = None
    schedule: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    above: tuple[str, ...] = ()
    """The ids of the entries directly above it."""
    reading: Reading | None = None
    """None if it is not deployed, or the site is not live."""
    notes: tuple[str, ...] = ()

    @cached_property
    def state(self) -> State:
        if self.reading is None:
            return State("Not deployed", "unknown")
        if (status := self.reading.status) is None:
            return State("Unknown", "unknown", "The gate could not be read")
        if not status.enforced:
            return State("Open", "warned", "On trial, so never closed")
        return State.of(status.open, status.reason)

    @property
    def status(self) -> GateStatus | None:
        return self.reading.status if self.reading else None

    @property
    def is_new(self) -> bool:
        """Whether it is closed because it has never had a verdict."""
        return bool(self.status and not self.status.open and self.status.reason == "no_verdict")

    @property
    def checked(self) -> datetime | None:
        """When the last verdict was given."""
        recorded = self.reading.verdicts if self.reading else []
        last = recorded[-1] if recorded else self.status.verdict if self.status else None
        return last.at if last else None

    @property
    def description(self) -> str | None:
        return self.plan.description if self.plan else None

    @cached_property
    def sections(self) -> list[Section]:
        return promises.sections(self.plan, self.contract) if self.plan else []

    def promise(self, rule: FailedRule) -> Promise | None:
        """Finds a failed rule's words. A rule that has since been changed has none."""
        every = (promise for section in self.sections for promise in section.promises)
        return next((promise for promise in every if promise.id == rule.id), None)

    @property
    def to_act(self) -> list[tuple[str, str]]:
        """For a gate that is closed for a reason of its own: each team that has something to do, and what."""
        gatekeeper, producer = self.owners.gatekeeper, self.owners.producer or self.owners.gatekeeper
        match self.status.reason if self.status else None:
            case "breached" | "breach_landed" if producer == gatekeeper:
                return [(gatekeeper, "mends the data, or accepts it as it is")]
            case "breached" | "breach_landed":
                return [(producer, "mends the data"), (gatekeeper, "can accept it as it is")]
            case "run_failed":
                return [(gatekeeper, "finds why the run failed, and runs it again")]
            case "stale" | "no_verdict":
                return [(producer, "checks that data is arriving")]
            case "unjudged":
                return [(gatekeeper, "starts a run, unless one comes by itself")]
            case "unmigrated":
                return [(gatekeeper, "carries over the state of the gate that came before")]
            case "closed_by_hand":
                return [(gatekeeper, "lifts the closing")]
        return [(gatekeeper, "looks into it")]
