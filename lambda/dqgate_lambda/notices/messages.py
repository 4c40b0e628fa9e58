"""Words the notice that a person gets: what changed, where, why, who owns it and what to do next."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from dqgate_lambda.notices import digest
from dqgate_lambda.notices.policy import SILENT
from dqgate_runtime.advice import next_steps
from dqgate_runtime.gate.executions import StoppedExecution
from dqgate_runtime.gate.record import HistoryEntry, Pause, VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration, HaltRegistration
from dqgate_runtime.gate.sharing import account_of
from dqgate_runtime.gate.status import CLOSED_REASONS, timestamp
from dqgate_runtime.text import one_line

_MAX_SUBJECT = 99
MAX_LISTED = 20


@dataclass(frozen=True)
class Follower:
    """A gate below the one that a notice is about, and the workflows that it halts."""

    registration: GateRegistration
    halts: Sequence[HaltRegistration]

    def lines(self) -> Iterator[str]:
        gate = self.registration
        yield f"- {gate.gate_id}, of {', '.join(gate.owners.everyone)}"
        for halt in self.halts:
            then = (
                "resumes when the gates open" if halt.resume else f"afterwards: dqgate resume {gate.gate_id}"
            )
            yield f"    halts {halt.state_machine_arn} ({then})"


@dataclass(frozen=True)
class Notice:
    """One message to a gate's owners."""

    registration: GateRegistration
    account: str
    region: str
    headline: str
    entry: HistoryEntry
    landed: Sequence[VerdictSummary] = ()
    pause: Pause | None = None
    stops: Sequence[StoppedExecution] = ()
    """The stopped executions that no notice has named yet."""
    resuming_machines: Collection[str] = ()
    alternating: bool = False
    """Whether the notice of the next pass will be held back."""
    summary: Sequence[str] = ()
    """For a digest, the lines that stand in place of the last verdict."""
    below: Sequence[Follower] = ()

    @property
    def audience(self) -> Sequence[str]:
        """The teams whose subscriptions get it."""
        owners = self.registration.owners
        return [owners.producer or owners.gatekeeper] if self.summary else owners.everyone

    @property
    def state(self) -> str:
        return "open" if self.entry.open else "closed"

    @property
    def title(self) -> str:
        return f"dqgate {self.registration.gate_id}: {self.headline}, gate {'open' if self.entry.open else 'CLOSED'}"

    @property
    def subject(self) -> str:
        """The title, with the account and region where SNS's limit leaves room for them."""
        subject = f"{self.title} ({self.account} {self.region})"
        return subject if len(subject) <= _MAX_SUBJECT else self.title

    @property
    def text(self) -> str:
        return "\n".join((*self.details(), "", "What to do next:", *(f"- {step}" for step in self.steps())))

    def details(self) -> Iterator[str]:
        """Yields the lines that say what happened. No owner, rule, predicate or file name in them can add one."""
        return map(one_line, self._details())

    def _details(self) -> Iterator[str]:
        registration, entry = self.registration, self.entry
        yield f"The gate of contract {registration.contract} (stack {registration.stack}) is {self.state}."
        yield entry.explanation
        yield f"Account {self.account}, region {self.region}."
        yield from self._remarks()
        if self.summary:
            yield from ("", *self.summary)
        elif entry.verdict:
            yield ""
            yield from _verdict_lines(entry.verdict, is_earlier=entry.reason == "run_failed")
        if entry.recorded and entry.recorded.anomalies:
            yield "Glue observed anomalies in: " + ", ".join(entry.recorded.anomalies)
        if self.stops:
            yield ""
            yield from self._stop_lines()
        if self.below:
            yield from ("", f"Gates below it, which are closed too: {len(self.below)}")
            yield from (line for follower in self.below[:MAX_LISTED] for line in follower.lines())
            if unlisted := len(self.below[MAX_LISTED:]):
                yield f"- and {unlisted} more"

        owners = registration.owners
        yield ""
        yield f"Gatekeeper: {owners.gatekeeper}"
        if owners.producer:
            yield f"Producer: {owners.producer}"
        if owners.consumers:
            yield f"Consumers: {', '.join(owners.consumers)}"

    def steps(self) -> list[str]:
        """Returns what to do next. Each command names the region, as one gate id can exist in several."""
        *steps, see_more = next_steps(self.registration, self.entry.reason, self.entry.verdict, self.landed)
        if self.summary and not any("dqgate rows" in step for step in steps):
            steps.append(f"To see the quarantined rows: dqgate rows {self.registration.gate_id}")
        own_stops = (stop for stop in self.stops if account_of(stop.state_machine_arn) == self.account)
        if any(stop.state_machine_arn not in self.resuming_machines for stop in own_stops):
            resume = f"dqgate resume {self.registration.gate_id}"
            steps.append(f"To redrive the stopped executions once the gate is open: {resume}")
        return [
            one_line(f"{step} --region {self.region}" if "dqgate " in step else step)
            for step in (*steps, see_more)
        ]

    def _remarks(self) -> Iterator[str]:
        entry = self.entry
        if entry.change == "deployed":
            yield f"A deployment has {'opened' if entry.open else 'closed'} it."
        if entry.open and entry.reason in CLOSED_REASONS:
            yield "The contract is not enforced. If it were, the gate would be closed."
        if self.headline == SILENT and entry.verdict:
            yield f"No batch has come since {timestamp(entry.verdict.at)}, far longer than is usual."
        if entry.by:
            yield f"Change by {entry.by}: {entry.change.replace('_', ' ')}. {entry.note or ''}".rstrip()
        if self.pause:
            yield f"Scheduled and on-arrival runs are paused until {timestamp(self.pause.until)}."
        if self.alternating:
            yield "This feed keeps alternating. The next pass is announced once it has lasted two runs or six hours."

    def _stop_lines(self) -> Iterator[str]:
        yield f"Executions stopped: {len(self.stops)}"
        for stop in self.stops[:MAX_LISTED]:
            resumes = stop.state_machine_arn in self.resuming_machines
            yield f"- {stop.execution_arn}" + (" (resumes when the gate opens)" if resumes else "")
        if unlisted := len(self.stops[MAX_LISTED:]):
            yield f"- and {unlisted} more"


def _verdict_lines(verdict: VerdictSummary, *, is_earlier: bool) -> Iterator[str]:
    origin = f"run {verdict.run_id}" + (f", batch {verdict.batch_id}" if verdict.batch_id else "")
    title = "The last verdict before the failure, of" if is_earlier else "Verdict of"
    yield f"{title} {timestamp(verdict.at)}: {verdict.status}, score {verdict.score:.2f} ({origin})."
    if verdict.rows_total is not None:
        yield f"Rows: {verdict.rows_total} read, {verdict.rows_loaded} loaded, {verdict.rows_quarantined} quarantined."
    for failed in verdict.failed_rules:
        outcome = (
            "waived" if failed.waived else "could not be evaluated" if failed.outcome == "Error" else "failed"
        )
        yield f"- [{failed.severity}, {outcome}] {failed.rule}{digest.row_count(failed.rows)}"
    if unlisted := verdict.failed_count - len(verdict.failed_rules):
        yield f"- and {unlisted} more"
    yield from digest.file_lines(verdict.files, verdict.file_count)
