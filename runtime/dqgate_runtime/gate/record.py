"""What is stored about a gate: its one record, and the entries of its history."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Literal

from dqgate_runtime.plan import Plan, Severity
from dqgate_runtime.verdict import Disposition, Outcome, Status, Verdict

RECORD_FORMAT = 1

CommandKind = Literal["release", "discard", "replay", "migrate"]

# A record holds four whole summaries and must stay far below DynamoDB's 400 kB for an item.
MAX_LISTED_RULES = 40
MAX_RULE_LENGTH = 500


def utc_now() -> datetime:
    return datetime.now(timezone.utc)


@dataclass(frozen=True)
class GateSettings:
    """The parts of a deployed contract that bear on how its record reads."""

    enforce: bool = True
    verdict_max_age_seconds: int | None = None
    table: str | None = None
    """The table that a catalog contract judges. A verdict on another table does not count."""

    @classmethod
    def of(cls, plan: Plan) -> GateSettings:
        return cls(plan.enforce, plan.verdict_max_age_seconds)


@dataclass(frozen=True)
class Run:
    """A job run or a catalog evaluation. Runs are ordered by their start."""

    id: str
    started_at: datetime
    expires_at: datetime
    plan_uri: str | None = None
    """The plan that a catalog run started under, as a deployment may replace it before the run ends."""

    @classmethod
    def starting(cls, run_id: str, now: datetime, timeout: timedelta) -> Run:
        return cls(run_id, now, now + timeout)


@dataclass(frozen=True)
class FailedRule:
    id: str
    rule: str
    severity: Severity
    outcome: Outcome
    waived: bool = False
    closes: bool = True
    """Whether it is among the rules that keep the gate closed."""
    scored: bool = True
    """Whether it counted against `min_score`."""


@dataclass(frozen=True)
class VerdictSummary:
    """A verdict as the gate keeps it: rule text and numbers, never a row's values."""

    run_id: str
    at: datetime
    status: Status
    closes: bool
    disposition: Disposition
    score: float
    failed_rules: tuple[FailedRule, ...] = ()
    """Breaches first, and at most MAX_LISTED_RULES of `failed_count`."""
    failed_count: int = 0
    causes: tuple[str, ...] = ()
    rows_total: int | None = None
    rows_loaded: int | None = None
    rows_quarantined: int | None = None
    rows_held: int | None = None
    rows_repeated: int | None = None
    rows_outdated: int | None = None
    rows_filtered: int | None = None
    batch_id: str | None = None
    contract_version: str | None = None
    anomalies: tuple[str, ...] = ()
    """The statistics on which Glue made an observation."""
    released_by: str | None = None
    would_close: bool = False
    """Unlike `closes`, also true when the contract was not enforced."""
    score_shortfall: int = 0
    input_id: str | None = None
    """Equal for two batches that hold the same versions of the same files."""
    table: str | None = None
    """The table that a catalog contract judged."""
    predicate: str | None = None
    """The partitions of that table that the run judged, if it judged only some."""
    earlier_batches: int = 0
    """For a landed breach: how many older ones it also stands for, once there are too many to list."""

    @classmethod
    def of(
        cls,
        verdict: Verdict,
        *,
        run_id: str,
        at: datetime,
        batch_id: str | None = None,
        contract_version: str | None = None,
        anomalies: Iterable[str] = (),
        input_id: str | None = None,
    ) -> VerdictSummary:
        failed = sorted(
            (result for result in verdict.results if result.failed), key=lambda result: not result.breaches
        )
        return cls(
            run_id=run_id,
            at=at,
            status=verdict.status,
            closes=verdict.gate == "closed",
            disposition=verdict.disposition,
            score=verdict.score,
            failed_rules=tuple(
                FailedRule(
                    result.rule.id,
                    clipped(result.rule.text),
                    result.severity,
                    result.outcome,
                    result.waived,
                    closes=result.rule.id in verdict.closing_rules,
                    scored=result.rule.kind == "dqdl" and not result.waived,
                )
                for result in failed[:MAX_LISTED_RULES]
            ),
            failed_count=len(failed),
            causes=verdict.causes,
            rows_total=verdict.rows_total,
            rows_loaded=verdict.rows_loaded,
            rows_quarantined=verdict.rows_quarantined,
            batch_id=batch_id,
            contract_version=contract_version,
            anomalies=tuple(map(clipped, anomalies))[:MAX_LISTED_RULES],
            would_close=verdict.would_close,
            score_shortfall=verdict.score_shortfall,
            input_id=input_id,
        )

    @property
    def refused(self) -> bool:
        """Whether its batch is still outside the target."""
        return self.disposition not in ("load", "split") and self.released_by is None

    @property
    def landed(self) -> bool:
        """Whether it is a breach whose rows go to the target, and that no one has released."""
        return self.closes and bool(self.rows_loaded) and self.released_by is None


def clipped(text: str, length: int = MAX_RULE_LENGTH) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


@dataclass(frozen=True)
class RunFailure:
    """A run that ended without a verdict."""

    run_id: str
    at: datetime
    what: str
    """In dqgate's words or Glue's run state, never an exception's text, which can quote rows."""
    predicate: str | None = None
    """The partitions of a catalog table that it was to judge, if only some."""


@dataclass(frozen=True)
class RunStamp:
    """A moment of a run."""

    run_id: str
    at: datetime


@dataclass(frozen=True)
class GateState:
    """The part of the record that runs write.

    An older job or hub drops the keys that it does not know whenever it writes. So the loss of a newer
    field must never open the gate over bad data.
    """

    lease: Run | None = None
    verdict: VerdictSummary | None = None
    before_refusal: VerdictSummary | None = None
    """The verdict that discarding the refused batch restores."""
    landed_breach: VerdictSummary | None = None
    """The newest breach whose rows are in the target. It holds the gate until it is released."""
    earlier_landed: tuple[VerdictSummary, ...] | None = field(default=(), metadata={"if_absent": None})
    """The older ones, oldest first. None if the key was dropped, and then the history has them."""
    before_warning: VerdictSummary | None = None
    """The refusal that an early warning has displaced. It returns if the warning is withdrawn."""
    failure: RunFailure | None = field(default=None, metadata={"key": "fault"})
    judged: RunStamp | None = None
    """The newest run that was judged, at its start. Older news is ignored."""
    judged_finally: bool = False
    """Whether that run's own last word is in, rather than only an early warning."""
    ended: RunStamp | None = None
    """The newest run that ended in order, at its end."""
    ended_run_started_at: datetime | None = None
    """The latest start of a run that ended in order. Failures from before it are ignored."""
    landed_runs: tuple[str, ...] = ()
    """The latest runs whose breach landed, so that a repeated write cannot undo a release."""
    closings: int = 0
    """Counts bad news. An override opens the gate only over what its author could know."""
    command_done: str | None = field(default=None, metadata={"key": "order_done"})
    condition: str = "no_verdict"
    """How the gate read at the last write, to tell when the passing of time has changed it."""
    backlog: str | None = None
    """The run that left data waiting, until another run begins. The hub starts that other run."""
    last_news: int | None = field(default=0, metadata={"if_absent": None})
    """No history entry after this revision is news."""

    @property
    def landed_breaches(self) -> tuple[VerdictSummary, ...]:
        """Every breach in the target that has not been released, oldest first."""
        return (*(self.earlier_landed or ()), self.landed_breach) if self.landed_breach else ()

    @property
    def is_warning(self) -> bool:
        """Whether `verdict` is only an early warning, given before the run's own verdict."""
        verdict, judged = self.verdict, self.judged
        return bool(verdict and judged and verdict.run_id == judged.run_id and not self.judged_finally)

    def is_loading(self, breach: VerdictSummary) -> bool:
        """Tells whether the run that announced this breach may still be writing its rows."""
        return self.lease is not None and self.lease.id == breach.run_id


@dataclass(frozen=True)
class Override:
    """The gatekeeper's decision to open the gate, to close it, or to waive a rule."""

    kind: Literal["open", "waive", "close"]
    by: str
    reason: str
    at: datetime
    expires_at: datetime | None
    """Only `close` may be without one."""
    rule_id: str | None = None
    rule: str | None = None
    closings: int = 0

    @property
    def ends_at(self) -> datetime:
        """Its expiry, or else the end of time."""
        return self.expires_at or datetime.max.replace(tzinfo=timezone.utc)

    def active(self, now: datetime) -> bool:
        return now < self.ends_at


@dataclass(frozen=True)
class Command:
    """The gatekeeper's instruction to the job, which carries out no other."""

    id: str
    kind: CommandKind
    by: str
    reason: str
    at: datetime
    batch_id: str | None = None
    files: tuple[str, ...] = ()
    """S3 URIs: the files to discard, or the folder from which to migrate."""
    waiting: bool = False
    """Whether a discard is of all that waits in the source."""


@dataclass(frozen=True)
class Pause:
    """The gatekeeper's decision that the hub start no run for a time."""

    by: str
    reason: str
    at: datetime
    until: datetime


@dataclass(frozen=True)
class Successor:
    """The gate to which another's state was migrated."""

    gate_id: str
    gate_table: str

    @property
    def explanation(self) -> str:
        """Tells someone who has deployed the old gate again why it stays closed, and what to do."""
        return (
            f"This gate's state was migrated to gate {self.gate_id} in table {self.gate_table}, so what is left "
            "here is out of date. Deploy the contract as that gate again, or give it a new gate_name and run: "
            f"dqgate migrate {self.gate_id} NEW_NAME"
        )


@dataclass(frozen=True)
class Decisions:
    """The part of the record that IAM lets only the gatekeeper write."""

    overrides: tuple[Override, ...] = ()
    command: Command | None = field(default=None, metadata={"key": "order"})
    pause: Pause | None = None
    migrations: tuple[str, ...] = ()
    """The steps of migrations that are done, so that repeating one cannot undo a later decision."""
    successor: Successor | None = None


@dataclass(frozen=True)
class GateRecord:
    """All that decides whether a gate is open. Each write raises its revision."""

    state: GateState = GateState()
    decisions: Decisions = Decisions()
    revision: int = 0

    def waived(self, now: datetime) -> frozenset[str]:
        """Returns the ids of the rules that are waived now."""
        return frozenset(
            waiver.rule_id for waiver in self.decisions.overrides if waiver.rule_id and waiver.active(now)
        )

    def pause(self, now: datetime) -> Pause | None:
        """Returns the pause that is in force, if any."""
        pause = self.decisions.pause
        return pause if pause and now < pause.until else None

    def pending_command(self, command_id: str) -> Command | None:
        """Returns the command with this id, unless it was replaced or has been carried out."""
        command = self.decisions.command
        return command if command and command.id == command_id != self.state.command_done else None


@dataclass(frozen=True)
class HistoryEntry:
    """One change of a record. Entries are numbered by its revision and never rewritten."""

    revision: int
    at: datetime
    change: str
    """The name of the transition, such as `record_verdict` or `override`."""
    open: bool
    reason: str
    explanation: str
    condition: str
    previous_condition: str
    verdict: VerdictSummary | None = None
    """The verdict that the reading rests on."""
    recorded: VerdictSummary | None = None
    """The final verdict that this change brought, if it brought one."""
    by: str | None = None
    note: str | None = None
    landed_breaches: tuple[VerdictSummary, ...] | None = None
    """All of them as this change left them, if it changed them."""
    previous_news: int | None = None
    """No entry between that revision and this one is news."""
    format: int = RECORD_FORMAT
