"""What is stored about a gate: its one record, and the entries of its history."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Literal

from dqgate_runtime.plan import Plan, Severity
from dqgate_runtime.verdict import Disposition, Outcome, Status, Verdict

RECORD_FORMAT = 2

LOST = "lost-"
"""Begins the id of a landed breach that stands for rows which the target lacks."""
FROM_ABOVE = "since-"

CommandKind = Literal["release", "discard", "replay", "rollback", "migrate"]

# A record holds a few whole summaries, and must stay far below DynamoDB's 400 kB for an item.
MAX_LISTED_RULES = 40
MAX_RULE_LENGTH = 500
MAX_LISTED_FILES = 10


def utc_now() -> datetime:
    return datetime.now(timezone.utc)


@dataclass(frozen=True)
class GateSettings:
    """What a reading of the gate needs to know of the contract that is deployed now."""

    enforce: bool = True
    verdict_max_age_seconds: int | None = None
    subject: str | None = None
    """What the gate is about: `DATABASE.TABLE`, an `s3://` prefix, or `job NAME` for a team's job."""
    terms: str | None = None
    """For a catalog contract, a hash of all that decides a verdict. Landed batches keep the terms of their day."""
    max_unjudged_seconds: int = 0
    moves_with_time: bool = False
    """Whether a catalog contract's own predicate reads the clock, so that it is about other rows each day."""
    selector: str | None = None
    """For a team's job, a hash of the arguments and the node that pick this contract's data out of the job's."""

    @classmethod
    def of(cls, plan: Plan, subject: str) -> GateSettings:
        return cls(plan.enforce, plan.verdict_max_age_seconds, subject)


@dataclass(frozen=True)
class Run:
    """A job run or a catalog evaluation. Runs are ordered by their start."""

    id: str
    started_at: datetime
    expires_at: datetime
    subject: str | None = None
    terms: str | None = None
    plan_uri: str | None = None
    """These three are what a catalog run started under, as a deployment may replace them before it ends."""
    predicate: str | None = None
    """The partitions of a catalog table that it judges, if only some."""
    moves_with_time: bool = False
    """Whether the rows that it selects depend on the clock, so that the same run reads others tomorrow."""
    misses_a_rule: bool = False
    """Whether the contract has a rule that spans partitions, which a run on only some cannot judge."""

    @classmethod
    def starting(cls, run_id: str, now: datetime, timeout: timedelta) -> Run:
        return cls(run_id, now, now + timeout)


RunEnding = Literal["verdict", "no_new_data", "command", "nothing_judged", "failure"]


@dataclass(frozen=True)
class EndedRun:
    """How a run ended. The latest are kept, so that a report that comes late or twice changes nothing."""

    run: Run
    at: datetime
    result: RunEnding
    released_by: str | None = None
    """Who accepted its breach, if that happened before its verdict came."""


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
    rows: int | None = None
    """How many rows broke it, if a job counted them."""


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
    subject: str | None = field(default=None, metadata={"key": "table"})
    terms: str | None = None
    """The `subject` and the `terms` of the `GateSettings` under which it was given."""
    selector: str | None = None
    """The `selector` of those settings."""
    saw_no_rows: bool = False
    started_at: datetime | None = None
    """When its run began. It says nothing of changes after that."""
    predicate: str | None = None
    """The partitions of a catalog table that the run judged, if it judged only some."""
    earlier_batches: int = 0
    """For a landed breach: how many older ones it also stands for, once there are too many to list."""
    files: tuple[str, ...] = ()
    """For a breach, the files at fault: at most MAX_LISTED_FILES of `file_count`."""
    file_count: int = 0
    rolled_back_by: str | None = None
    """Who took its batch out of the target, if it is refused for that reason."""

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
        rows_failed: Mapping[str, int] | None = None,
        files: Sequence[str] = (),
    ) -> VerdictSummary:
        """Summarizes a verdict. `rows_failed` counts the rows that broke each rule, by the rule's id."""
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
                    rows=(rows_failed or {}).get(result.rule.id),
                )
                for result in failed[:MAX_LISTED_RULES]
            ),
            failed_count=len(failed),
            causes=verdict.causes,
            **{name: count for name, count in vars(verdict).items() if name.startswith("rows_")},
            batch_id=batch_id,
            contract_version=contract_version,
            anomalies=tuple(map(clipped, anomalies))[:MAX_LISTED_RULES],
            would_close=verdict.would_close,
            score_shortfall=verdict.score_shortfall,
            input_id=input_id,
            files=tuple(map(clipped, files[:MAX_LISTED_FILES])),
            file_count=len(files),
        )

    @property
    def refused(self) -> bool:
        """Whether its batch is still outside the target."""
        return self.disposition not in ("load", "split") and self.released_by is None

    @property
    def breaches(self) -> bool:
        """Whether it closes the gate, or will once the contract is enforced."""
        return (self.closes or self.would_close) and self.released_by is None

    @property
    def is_loss(self) -> bool:
        return self.run_id.startswith(LOST)

    @property
    def is_from_above(self) -> bool:
        """Whether it is no run's verdict, but stands for the rows taken from a batch that was rolled back above."""
        return self.run_id.startswith(FROM_ABOVE)

    @property
    def landed(self) -> bool:
        """Whether it is such a breach, and its rows go to the target."""
        return self.breaches and bool(self.rows_loaded)


def clipped(text: str, length: int = MAX_RULE_LENGTH) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


@dataclass(frozen=True)
class RunFailure:
    """A run that ended without a verdict."""

    run_id: str
    at: datetime
    what: str
    """In dqgate's words or Glue's run state, never an exception's text, which can quote rows."""


Cause = Literal[
    "landed_breach",
    "refusal",
    "breach",
    "warning",
    "failed_run",
    "change",
    "absence",
    "reload",
    "predecessor",
]


@dataclass(frozen=True)
class Hold:
    """One reason for the gate to stay closed. `holds.py` says what each cause means, and what clears it."""

    cause: Cause
    origin: str
    """The id of the run behind it, or the place of the gate that came before. Empty for a change."""
    at: datetime
    """Only a run that starts at this time or later can clear it."""
    verdict: VerdictSummary | None = None
    what: str = ""
    """For a hold without a verdict, what happened."""
    predicate: str | None = None
    """The partitions that its run was to judge, if only some."""
    partition: Mapping[str, str] = field(default_factory=dict)
    """For a change in one partition, that partition's values by column."""


@dataclass(frozen=True)
class Listing:
    """The files of a table whose bucket sends no events."""

    digest: str
    newest: datetime | None = None
    """When the last of them was written."""


UNLISTED = Listing("")
"""Stands for files that are too many to list, or that the hub may not list. It sees no write to those."""


@dataclass(frozen=True)
class TableVersion:
    """A catalog table as the hub last saw it."""

    definition: str
    """A hash of those parts of its definition that decide which rows are read."""
    location: str = ""
    partition_keys: tuple[str, ...] = ()
    metadata: str | None = None
    """For Iceberg, the metadata file."""
    snapshot: int | None = None
    files: Listing | None = None
    contents: str | None = None
    """A hash of its files and partitions when the last run began, to see a change ahead of its event."""


@dataclass(frozen=True)
class RootCause:
    """A gate above that is closed for a reason of its own."""

    gate_id: str
    """`ACCOUNT/GATE` for a gate of another account."""
    reason: str
    explanation: str = field(compare=False)  # an error's text can differ each time, and is no news
    halts: bool
    owners: tuple[str, ...] = ()
    """Its gatekeeper first. Another account's are not known."""
    hub_id: str | None = None
    closings: int = 0
    is_being_judged: bool = field(default=False, compare=False)
    is_passing_on: bool = False
    """Whether it only has rows from a gate above it that is still closed, and so is no incident of its own."""

    @property
    def incident(self) -> str:
        """Changes with each piece of bad news at that gate."""
        return f"{self.gate_id} {self.reason} {self.closings}"


@dataclass(frozen=True)
class Rollback:
    """Rows that were taken out of a target, and that the contracts below may have read first."""

    gate_id: str
    since: datetime
    """When the first of them landed."""
    at: datetime
    """When they were taken out. It also tells one rollback from another."""
    subject: str | None = None
    """The data of the gate that passes this on."""
    reaches_below: bool = True
    """False at a gate that has heard of it, and took none of the rows."""
    may_come: bool = False
    """Whether a write that was under way may yet bring them to this gate's table."""


@dataclass(frozen=True)
class Upstream:
    """How the gates above a gate read."""

    roots: tuple[RootCause, ...] = ()
    """Empty if all are open."""
    progress: str = ""
    """Changes whenever a gate directly above gets a verdict or lands rows."""
    rollbacks: tuple[Rollback, ...] = ()
    """The recent ones whose rows were in the data of a gate directly above."""
    mended_at: datetime | None = None
    """The last time that bad rows may have left the data above. What was read before then may still have them."""


@dataclass(frozen=True)
class GateState:
    """The part of the record that runs write. The gate is open when the verdict counts and no hold stands."""

    verdict: VerdictSummary | None = None
    """The newest verdict on data that is in place: neither a refusal, nor one on only some partitions."""
    holds: tuple[Hold, ...] = ()
    running: tuple[Run, ...] = ()
    ended: tuple[EndedRun, ...] = ()
    table: TableVersion | None = None
    inherited: bool = False
    """Whether the verdict is from format 1. It counts, and the hub judges a catalog table again to be sure."""
    above: tuple[RootCause, ...] = ()
    """The closed gates above, as the hub last saw them. This is for the history: a reading looks for itself."""
    rollbacks: tuple[Rollback, ...] = ()
    """The recent ones of this gate, and those above that it has heard of."""
    mended_at: datetime | None = None
    """When a breach in its data was last cleared."""
    unwatched_since: datetime | None = None
    """When the gate before this one last saw a run of the team's job. The runs since are this gate's to judge."""
    closings: int = 0
    """How often something has closed the gate. An override to open counts only until this rises."""
    command_done: str | None = None
    backlog: str | None = None
    """The run that left data waiting, until a run leaves none. The hub starts the next run."""
    condition: str = "no_verdict"
    """How the gate read at the last write, to tell when the passing of time has changed it."""
    last_news: int = 0
    """The revision of the newest history entry for which `history.is_news` holds."""

    def holding(self, *causes: Cause) -> list[Hold]:
        """Returns the holds that have one of these causes, oldest first."""
        return [hold for hold in self.holds if hold.cause in causes]

    def end_of(self, run_id: str) -> EndedRun | None:
        return next((end for end in self.ended if end.run.id == run_id), None)

    @property
    def lease(self) -> Run | None:
        """The newest run that is still going."""
        return max(self.running, key=lambda run: run.started_at, default=None)

    @property
    def failure(self) -> RunFailure | None:
        """The newest failed run that no later run has made up for."""
        failures = [RunFailure(hold.origin, hold.at, hold.what) for hold in self.holding("failed_run")]
        return failures[-1] if failures else None

    @property
    def refusal(self) -> VerdictSummary | None:
        """The verdict on the batch that waits for a release or a discard."""
        verdicts = (hold.verdict for hold in reversed(self.holding("refusal", "warning")))
        return next((verdict for verdict in verdicts if verdict and verdict.refused), None)

    @property
    def landed_breaches(self) -> tuple[VerdictSummary, ...]:
        """The breaches in the data that no one has released, oldest first."""
        return tuple(hold.verdict for hold in self.holding("landed_breach", "breach") if hold.verdict)

    def has_judged(self, run_id: str) -> bool:
        return any(end.run.id == run_id and end.result == "verdict" for end in self.ended)

    def is_running(self, run_id: str) -> bool:
        return any(run.id == run_id for run in self.running)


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
    incidents_above: tuple[str, ...] = ()
    subject: str | None = None
    """These three are what its author could know. An opening ends when any of them changes."""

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
    batches: tuple[str, ...] = ()
    landed_at: datetime | None = None
    """The ids of the batches to roll back, and when the first of them was judged."""
    since: datetime | None = None
    """Set to roll back all that has landed since a batch above did, which has been rolled back itself."""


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
    previous_news: int | None = None
    """The state's `last_news` before this entry, by which a reader skips the idle runs between."""
    format: int = RECORD_FORMAT
