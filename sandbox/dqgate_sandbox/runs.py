"""Runs a job, a state machine or a `dqgate` command to its end, and gives a test its result and its rows."""

from __future__ import annotations

import json
import os
import shlex
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from click.testing import CliRunner

from dqgate.cli.main import cli
from dqgate_runtime.aws import S3Uri
from dqgate_sandbox.arns import Env, Json
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.errors import SandboxError, SandboxWarning
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.services import Cloud
from dqgate_sandbox.workers.models import models_shared
from dqgate_sandbox.workers.process import WorkerDied, WorkerFailed

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient


@dataclass(frozen=True)
class FinishedRun:
    """A job run or a catalog evaluation that has ended.

    :param id: Glue's id of the run.
    :param error: Glue's error message, with any call that IAM denied. None if the run succeeded.
    :param log: What the job's script printed.
    """

    id: str
    error: str | None
    log: str = field(default="", repr=False)

    @property
    def succeeded(self) -> bool:
        """Whether the run succeeded. A breach fails a run only under some failure actions."""
        return self.error is None


@dataclass(frozen=True)
class CommandResult:
    """What a `dqgate` command did.

    :param code: Its exit code.
    :param out: What a terminal would show: standard output and standard error together.
    :param stdout: Its standard output alone.
    """

    code: int
    out: str
    stdout: str = field(repr=False)


class SandboxExecution:
    """An execution of a state machine. Each property reads its present state.

    :param states: A Step Functions client of the execution's account.
    :param arn: The execution's ARN.
    """

    def __init__(self, states: SFNClient, arn: str) -> None:
        self._states = states
        self.arn = arn

    @property
    def status(self) -> str:
        """`RUNNING`, `SUCCEEDED`, `FAILED`, `TIMED_OUT` or `ABORTED`."""
        return str(self._described("status"))

    @property
    def output(self) -> Any:
        """The decoded output, or None unless it has succeeded."""
        return json.loads(self._described("output") or "null")

    @property
    def error(self) -> str | None:
        """The name of the error with which it failed or was stopped, such as `GateClosed`."""
        return self._described("error")

    @property
    def cause(self) -> str | None:
        """The text that goes with `error`."""
        return self._described("cause")

    @property
    def states(self) -> list[str]:
        """The names of the states that it has entered, in order."""
        pages = self._states.get_paginator("get_execution_history").paginate(executionArn=self.arn)
        return list(pages.search("events[].stateEnteredEventDetails.name"))

    def __repr__(self) -> str:
        return f"<Execution {self.arn.split(':', 6)[6]}: {self.status} {self.error or ''} {self.cause or ''}>"

    def _described(self, key: str) -> str | None:
        value = self._states.describe_execution(executionArn=self.arn).get(key)
        return None if value is None else str(value)


def run_job(
    cloud: Cloud,
    env: Env,
    job_name: str,
    arguments: Mapping[str, str],
    kill_at: Callable[[AwsCall], bool] | None,
) -> FinishedRun:
    """Returns the last attempt of a new run."""
    endpoint, glue = cloud.endpoint, cloud.endpoint.admin(env).glue
    killed_attempts: set[str] = set()

    def is_cut_off(call: AwsCall) -> bool:
        attempt = cloud.jobs.under_way
        if kill_at is None or attempt is None or call.principal.session != "glue":
            return False
        if attempt["Id"] not in killed_attempts and kill_at(call):
            killed_attempts.add(attempt["Id"])
        return attempt["Id"] in killed_attempts

    cloud.scheduler.finish()
    denials, earlier_intercept = len(endpoint.denials), endpoint.intercept
    endpoint.intercept = lambda call: is_cut_off(call) or earlier_intercept(call)
    try:
        dashed = {f"--{name.removeprefix('--')}": value for name, value in arguments.items()}
        run_id = glue.start_job_run(JobName=job_name, Arguments=dashed)["JobRunId"]
        cloud.scheduler.finish()
    except glue.exceptions.ClientError as error:
        raise SandboxError(f"The job {job_name} did not start: {error}") from error
    finally:
        endpoint.intercept = earlier_intercept
    run = next(attempt for attempt in cloud.jobs.runs[env, job_name] if attempt["Id"].startswith(run_id))
    if run["JobRunState"] == "SUCCEEDED" and endpoint.denials[denials:]:
        warnings.warn(
            endpoint.with_denials(f"{job_name} went on after a denial:", denials), SandboxWarning, 3
        )
    failure = None if run["JobRunState"] == "SUCCEEDED" else run.get("ErrorMessage", run["JobRunState"])
    return FinishedRun(run["Id"], failure, cloud.jobs.logs.get(run["Id"], ""))


def run_evaluation(cloud: Cloud, env: Env, evaluator_arn: str, request: Json) -> FinishedRun:
    """Has the hub's evaluator start a catalog evaluation and record its verdict."""
    cloud.scheduler.finish()
    earlier, denials = len(cloud.evaluations.runs), len(cloud.endpoint.denials)
    execution = start_machine(cloud, env, evaluator_arn, request)
    run: Json = next(iter(list(cloud.evaluations.runs.values())[earlier:]), {})
    if execution.status == "SUCCEEDED":
        return FinishedRun(run["RunId"], None)
    failure = run.get("ErrorString") or f"{execution.error or execution.status}: {execution.cause}"
    return FinishedRun(run.get("RunId", ""), cloud.endpoint.with_denials(failure, denials))


def start_machine(cloud: Cloud, env: Env, machine_arn: str, machine_input: Any) -> SandboxExecution:
    states = cloud.endpoint.admin(env).stepfunctions
    arn = states.start_execution(stateMachineArn=machine_arn, input=json.dumps(machine_input))["executionArn"]
    cloud.scheduler.finish()
    return SandboxExecution(states, arn)


def table_rows(cloud: Cloud, env: Env, database: str, name: str) -> list[Json]:
    glue = cloud.endpoint.admin(env).glue
    try:
        glue.get_table(DatabaseName=database, Name=name)
    except glue.exceptions.EntityNotFoundException:
        return []
    return read(cloud, env, "table_rows", database=database, name=name)


def file_rows(cloud: Cloud, env: Env, folder: S3Uri, file_format: str) -> list[Json]:
    """Returns all that a reader of a folder would find, with the values of its `name=value` sub-folders."""
    env = cloud.endpoint.owner_of_bucket(folder.bucket) or env
    return read(cloud, env, "file_rows", folder=str(folder), file_format=file_format)


def read(cloud: Cloud, env: Env, task: str, **details: Any) -> list[Json]:
    """Has Spark read rows as the account's administrator."""
    try:
        return list(cloud.spark.perform(task, Principal(env.account), env.region, **details))
    except (WorkerDied, WorkerFailed) as error:
        raise SandboxError(f"Spark could not read the rows. {error}") from error


def run_command(
    line: str | Sequence[str], variables: Mapping[str, str], scheduler: Scheduler, typed: str | None
) -> CommandResult:
    """Runs the command in this process, and so on the sandbox's clock."""
    words = shlex.split(line) if isinstance(line, str) else [str(word) for word in line]
    really_sleep, caller = time.sleep, threading.current_thread()

    def work_or_sleep(seconds: float) -> None:
        """Stands in for `time.sleep`: while the command waits for AWS, the sandbox does its pending work."""
        if threading.current_thread() is not caller or not scheduler.finish(with_events=True):
            really_sleep(seconds)

    unset = dict.fromkeys(name for name in os.environ if name.startswith("AWS_"))
    with patch("time.sleep", work_or_sleep), patch("boto3.DEFAULT_SESSION", None), models_shared():
        result = CliRunner(env={**unset, **variables}, catch_exceptions=False).invoke(
            cli, words[1:] if words[:1] == ["dqgate"] else words, typed, prog_name="dqgate"
        )
    scheduler.finish()
    return CommandResult(result.exit_code, result.output, result.stdout)
