"""Internal. What the site knows of each contract, read from its file, and how its gate's state is put to a reader."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules, refuse_data_file
from dqgate.contract.document import Problems
from dqgate.contract.odcs.translation import tables_to_read
from dqgate.contract.reader import is_odcs, read_document, read_file
from dqgate.deployable.places import Dataset
from dqgate.pages import moment
from dqgate.pages.charts import Chart, Run, run_charts
from dqgate.project import Environment, Member, Project
from dqgate.project.graph import linked
from dqgate.project.keys import ContractName, Spec
from dqgate.project.project import FILE_NAME, read_member, yaml_files
from dqgate.site import promises
from dqgate.site.promises import Promise, Section, span
from dqgate_runtime.errors import InputError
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
        """Lists each team that has something to do about a closed gate, and what. Not for one closed from above."""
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


def read_entries(
    paths: Sequence[Path], project: Project | None, environment: Environment | None, odcs: Mapping[str, Any]
) -> list[Entry]:
    """Reads the contracts at the paths, or with no path those of the project. Each comes after those above it."""
    wanted = {file.resolve(): file for path in paths for file in _files(path, project)}
    # A project's contracts name each other, so all of them are read even if only some are shown.
    is_of_project = project and (not paths or any(map(project.holds, wanted.values())))
    whole = {file.resolve(): file for file in project.files()} if project and is_of_project else {}

    problems = Problems()
    found: list[Member] = []
    for file in (whole | wanted).values():
        with problems:
            found += _members(file, environment, odcs)
    problems.raise_any()
    members = linked(found)
    return [
        _entry(member, members)
        for member in members.values()
        if not paths or (member.contract.path and member.contract.path.resolve() in wanted)
    ]


def _files(path: Path, project: Project | None) -> list[Path]:
    if project and path.name == FILE_NAME:
        return project.files()
    if not path.is_dir():
        refuse_data_file(path)
        return [path]

    def is_contract(file: Path) -> bool:
        if project and project.holds(file):
            return True
        text = "" if is_bare_rules(file) else read_file(file)
        return "DataContract" in text or ("on_failure" in text and "owners" in text)

    if found := list(filter(is_contract, yaml_files(path))):
        return found
    raise InputError(f"There is no contract under {path}.")


def _members(file: Path, environment: Environment | None, odcs: Mapping[str, Any]) -> Iterator[Member]:
    """Yields one contract, or one for each table of an ODCS file."""
    tables: Sequence[str | None] = [None]
    # Only a file that may be ODCS is parsed twice.
    if not is_bare_rules(file) and "DataContract" in read_file(file):
        document = read_document(file, read_file)
        tables = tables_to_read(document, odcs.get("table")) if is_odcs(document) else tables
    for table in tables:
        yield read_member(file, environment, odcs_options={**odcs, "table": table} if table else odcs)


def _entry(member: Member, members: Mapping[str, Member]) -> Entry:
    contract, props = member.contract, member.props
    source = props.get("source")
    return Entry(
        id=_id(member),
        name=contract.name,
        owners=contract.owners,
        plan=contract.plan(enforce=props.get("enforce", True)),
        contract=contract,
        table=_place(member.dataset),
        source=_place(members[source.name].dataset if isinstance(source, ContractName) else source),
        schedule=_schedule(props),
        metadata={
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            for key, value in contract.metadata.items()
        },
        above=tuple(_id(members[name]) for name in member.upstream),
    )


def _id(member: Member) -> str:
    return member.gate_id or member.contract.name


def _place(dataset: Dataset | None) -> str | None:
    return (dataset.table or dataset.location) if dataset else None


def _schedule(props: Mapping[str, Any]) -> str | None:
    schedule = props.get("schedule")
    times = [
        "when data arrives" if props.get("run_on_arrival") else "",
        f"every {span(schedule).removeprefix('1 ')}" if isinstance(schedule, timedelta) else "",
        f"on the schedule {schedule.value}" if isinstance(schedule, Spec) else "",
    ]
    return ", and ".join(filter(None, times)) or None
