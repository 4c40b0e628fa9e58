"""Follows the runs of a Glue job that a team owns, which can overlap and can serve several contracts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from dqgate_lambda import succession
from dqgate_lambda.runners.base import HubRunner
from dqgate_lambda.services import HubContract
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.gate import history
from dqgate_runtime.gate.record import GateState, Run, VerdictSummary
from dqgate_runtime.gate.table import hub_partition, item_key
from dqgate_runtime.runners import RunInfo
from dqgate_runtime.runners.jobs import TeamJobRunner

_LISTED_RUNS = 100
_REFUSALS = ("ContractBreached: Contract ", "GateClosed: The gate of contract ")
# The job had runs before it had a contract. The first poll comes well within this time of the deployment.
_FIRST_LOOK_BACK = timedelta(hours=1)


class TeamJobHubRunner(HubRunner):
    """Records the runs that die without a verdict. `enforce` records the others itself."""

    def __init__(self, contract: HubContract) -> None:
        super().__init__(contract)
        self.job = TeamJobRunner(self.registration)
        self._listed: list[RunInfo] = []

    def poll(self, state: GateState) -> None:
        """Deals once with each run that has ended, in the order in which they ended."""
        table, key = self.gate.table, item_key(hub_partition(self.gate.id), "job_runs")
        item, job = table.get(key), {"S": f"{self.job.job_name} {self.gate.settings.selector}"}
        if item and item.get("token", job) != job:  # the contract has been pointed at other runs
            item = None
        runs = self._listed = self._recent_runs()
        ended = sorted(
            (run for run in runs if not run.active), key=lambda run: run.ended_at or run.started_at
        )
        if item:
            seen = set(item["seen"]["S"].split())
        else:
            succession.check_if_new(self.contract)
            since = min(
                filter(None, (self.gate.clock() - _FIRST_LOOK_BACK, self.gate.state().unwatched_since))
            )
            seen = {run.id for run in ended if (run.ended_at or run.started_at) <= since}
        for run in ended:
            if run.id not in seen and self._take_ended_run(run):
                seen.add(run.id)
        listed = " ".join(run.id for run in ended if run.id in seen)
        if item is None or item["seen"]["S"] != listed:
            table.write(table.update(key, {"seen": {"S": listed}, "token": job}))
        for run in runs:
            if run.active:
                self._take_active_run(run)

    def catch_up(self) -> None:
        self.poll(self.gate.record().state)

    def _take_ended_run(self, run: RunInfo) -> bool:
        """Tells the gate how a run ended. Returns False if a later poll should look at the run again."""
        # A contract that kept its block from running has told its own gate, and the job's others wrote nothing.
        if not any(refusal in (run.error or "") for refusal in _REFUSALS):
            self.note_run_ended(run)
        if run.state == "SUCCEEDED":
            self._note_nothing_judged(run)
        return True

    def _note_nothing_judged(self, run: RunInfo) -> None:
        """Keeps the verdict after a run that gave none, unless the script may have stopped asking for one."""
        state, ended_at = self.gate.state(), run.ended_at or self.gate.clock()
        if state.end_of(run.id):
            return
        verdict = state.verdict
        judged_at = verdict and self._script_read_at(verdict)
        if judged_at and judged_at < run.started_at and judged_at < self._script_changed_at():
            self.gate.note_change(run.started_at, "The job, which has been changed, ran and judged nothing")
        self.gate.end_run(Run(run.id, run.started_at, ended_at), recovered=False, note=history.NOTHING_JUDGED)

    def _script_read_at(self, verdict: VerdictSummary) -> datetime:
        """Returns when a verdict's job run began, which can be long before it came to the contract."""
        starts = (run.started_at for run in self._listed if run.id == verdict.run_id.partition("#")[0])
        return next(starts, verdict.started_at or verdict.at)

    def _script_changed_at(self) -> datetime:
        """Returns when the job or its script was last changed. A script can be replaced where it lies."""
        job = self._clients.glue.get_job(JobName=self.job.job_name)["Job"]
        times = [job["LastModifiedOn"]]
        with suppress(ClientError):  # such as for a bucket of another account
            bucket, key = S3Uri.parse(job["Command"]["ScriptLocation"])
            listed = self._clients.s3.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=1)
            times += [script["LastModified"] for script in listed.get("Contents", ())]
        return max(times)

    def _take_active_run(self, run: RunInfo) -> None:
        """Tells the gate what is known of a run that is still going."""

    def _recent_runs(self) -> list[RunInfo]:
        with suppress(self._clients.glue.exceptions.EntityNotFoundException):  # the job is yet to be made
            runs = self.job.recent_runs(self._clients, _LISTED_RUNS)
            if self.job.settings.run_arguments:
                runs = [run for run in runs if self.job.is_chosen_by(self._arguments_of(run))]
            return [run for run in runs if not run.was_one_too_many]
        return []

    def _arguments_of(self, run: RunInfo) -> Mapping[str, str]:
        job = self._definition
        return {**job.get("DefaultArguments", {}), **run.arguments, **job.get("NonOverridableArguments", {})}

    @cached_property
    def _definition(self) -> Mapping[str, Any]:
        """The job, as GetJob gives it. It is empty if the contract's stack is too old to allow that call."""
        with suppress(self._clients.glue.exceptions.AccessDeniedException):
            return self._clients.glue.get_job(JobName=self.job.job_name)["Job"]
        return {}
