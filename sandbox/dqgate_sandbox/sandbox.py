"""The public `Sandbox`, with which a test deploys an app, makes things happen and looks at the outcome."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import boto3

from dqgate_runtime import names
from dqgate_runtime.aws import S3Uri
from dqgate_sandbox import clock, runs
from dqgate_sandbox.arns import DEFAULT_ENV, Arn, Env
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloudformation.assembly import read_assembly
from dqgate_sandbox.contracts import SandboxContract, find_contract
from dqgate_sandbox.errors import SandboxError, SandboxWarning
from dqgate_sandbox.events.delivery import FailedDelivery, SentNotice
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.runs import CommandResult, FinishedRun, SandboxExecution
from dqgate_sandbox.services import Cloud

if TYPE_CHECKING:
    from aws_cdk import Stage

    AppOrFolder = Stage | str | os.PathLike[str]


class Sandbox:
    """Runs what `cdk deploy` would ship, on this machine. Use it in a `with` block, or call `close()`.

    :param apps: CDK apps, or the paths of their `cdk.out` folders, to deploy in this order.
    :param account: The account of `session`, `cli()` and stacks that name none. Default: the first that a stack
        of the first app names, or else 123456789012.
    :param region: The same for the region. Default: the first that a stack names, or else us-east-1.
    """

    def __init__(self, *apps: AppOrFolder, account: str | None = None, region: str | None = None) -> None:
        first_stacks = read_assembly(_folder_of(apps[0])) if apps else []
        self._env = Env(
            account or next((stack.account for stack in first_stacks if stack.account), DEFAULT_ENV.account),
            region or next((stack.region for stack in first_stacks if stack.region), DEFAULT_ENV.region),
        )
        self._hub_topics: set[str] = set()
        self._failures_reported = 0
        self._clock_move = ExitStack()
        self._open_cloud: Cloud | None = Cloud()
        try:
            for app in apps:
                self.deploy(app)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Drops all data, ends the functions' processes and puts the clock back. Spark ends with this process."""
        cloud, self._open_cloud = self._open_cloud, None
        with self._clock_move:
            if cloud:
                cloud.close()

    # Deploying

    def deploy(
        self,
        app: AppOrFolder,
        *,
        stacks: Sequence[str] | None = None,
        account: str | None = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        """Creates or updates an app's stacks. Other stacks stay, as they do after `cdk deploy`.

        :param app: A CDK app, or the path of its `cdk.out`.
        :param stacks: The names of the stacks to deploy. Default: all.
        :param account: Where stacks go that name no account. Default: the sandbox's.
        :param parameters: Values for the templates' parameters.
        """
        cloud, default = self._cloud, self._env._replace(account=account or self._env.account)
        artifacts = read_assembly(_folder_of(app))
        if unknown := set(stacks or ()) - {artifact.name for artifact in artifacts}:
            raise SandboxError(
                f"The app has no stack {min(unknown)}. It has: {', '.join(one.name for one in artifacts)}."
            )
        cloud.scheduler.finish()
        # A deployment takes minutes, so the hubs hear of a rename before it ends.
        with cloud.scheduler.deploying(then_deliver=bool(self._hub_topics)):
            try:
                for artifact in artifacts:
                    if stacks is None or artifact.name in stacks:
                        cloud.stacks.deploy(artifact, artifact.env(default), parameters or {})
            finally:
                cloud.apply_stacks()
                self._hub_topics |= {hub["topic_arn"] for _, hub in cloud.registrations(names.HUBS_PATH)}
        while cloud.stacks.undeletable:
            warnings.warn(cloud.stacks.undeletable.pop(0), SandboxWarning, 2)

    def destroy(self, *stacks: str) -> None:
        """Deletes stacks as `cdk destroy` would. What they retain stays, and a bucket that is not empty fails it.

        :param stacks: Their names. Default: every stack.
        """
        cloud = self._cloud
        deployed = [stack for stack in cloud.stacks.deployed.values() if stack.parent is None]
        if unknown := set(stacks) - {stack.name for stack in deployed}:
            raise SandboxError(f"No stack named {min(unknown)} is deployed.")
        cloud.scheduler.finish()
        with cloud.scheduler.deploying(then_deliver=True):
            try:
                for stack in reversed(deployed):
                    if not stacks or stack.name in stacks:
                        cloud.stacks.destroy(stack)
            finally:
                cloud.apply_stacks()

    @property
    def passed_over(self) -> list[str]:
        """A line for each deployed resource that the sandbox emulates only in part, or not at all."""
        return [f"{resource}: {gap}" for resource, gap in self._cloud.gaps()]

    def name_of(self, path: str) -> str:
        """Returns the name that a resource has in the sandbox, such as a bucket's.

        :param path: Its construct's path, such as `Shop/Lake`.
        """
        return self._cloud.find(path).name

    def arn_of(self, path: str) -> str:
        """Returns a resource's ARN.

        :param path: Its construct's path.
        """
        return self._cloud.find(path).arn

    # Making things happen

    def contract(self, name: str, *, account: str | None = None) -> SandboxContract:
        """Returns a deployed contract.

        :param name: The contract's name, or its gate id.
        :param account: Where to look. Default: in every account.
        """
        return find_contract(self._cloud, name, account)

    def start(self, path: str, input: Any = None) -> SandboxExecution:
        """Starts a state machine, and returns when the execution has ended or has to wait.

        :param path: The state machine's construct path, or its name.
        :param input: The execution's input, as JSON values. Default: `{}`.
        """
        machine = self._cloud.find(path, "AWS::StepFunctions::StateMachine")
        return runs.start_machine(self._cloud, machine.env, machine.arn, {} if input is None else input)

    def run_job(
        self,
        path: str,
        arguments: Mapping[str, str] | None = None,
        *,
        kill_at: Callable[[AwsCall], bool] | None = None,
    ) -> FinishedRun:
        """Runs any Glue job of the app, and waits for the end of its last attempt.

        :param path: The job's construct path, or its name.
        :param arguments: Job arguments for this run.
        :param kill_at: As for a contract's `run()`.
        """
        job = self._cloud.find(path, "AWS::Glue::Job")
        return runs.run_job(self._cloud, job.env, job.name, arguments or {}, kill_at)

    def fire(self, path: str) -> None:
        """Has a scheduled rule fire once. The next `settle()` delivers its event.

        :param path: The rule's construct path, such as `Shop/Orders/Schedule`, or its name.
        """
        self._cloud.events.fire(self._cloud.find(path, "AWS::Events::Rule"))

    def settle(self, *, sweep: bool = True) -> None:
        """Delivers every pending event, runs one sweep of each hub, and waits for all that follows from them.

        A state that is waiting to retry gets a try at once, which does not count against its limit.
        Raises SandboxError if an event could not be handled because IAM denied a call.

        :param sweep: With False there is no sweep, which shows what the events achieve alone.
        """
        failures = self._settle(sweep=sweep)
        if denied := [failure.message for failure in failures if failure.was_denied]:
            raise SandboxError("\n".join(dict.fromkeys(denied)))
        for failure in failures:
            warnings.warn(failure.message, SandboxWarning, 2)

    def advance(self, span: timedelta | None = None, **units: float) -> None:
        """Moves the clock forward for the gates, jobs, functions and commands, and for this whole process.

        Waits and retries that fall due on the way take place in order. Schedules do not fire.

        :param span: How far.
        :param units: The same as `timedelta`'s keywords, such as `hours=27`.
        """
        seconds = ((span or timedelta()) + timedelta(**units)).total_seconds()
        if seconds < 0:
            raise SandboxError("The sandbox's clock only moves forward.")
        scheduler, end = self._cloud.scheduler, time.time() + seconds
        scheduler.finish()
        while (now := time.time()) < end:
            ahead = clock.seconds_ahead() + max(0, min(scheduler.next_timer or end, end) - now)
            self._clock_move.close()
            self._clock_move.enter_context(clock.moved_by(ahead - clock.seconds_ahead()))
            scheduler.wake_machines()
            scheduler.finish()

    def cli(
        self,
        line: str | Sequence[str],
        *,
        role: str | None = None,
        account: str | None = None,
        input: str | None = None,
    ) -> CommandResult:
        """Runs a `dqgate` command. If the command waits for AWS, pending events are delivered meanwhile.

        :param line: The command's arguments, such as `"status orders"`.
        :param role: The construct path, name or ARN of the role to run it as. Default: the administrator.
        :param account: The account whose administrator runs it. Default: the sandbox's.
        :param input: What is typed at its prompts.
        """
        variables = self.environment(role=role, account=account)
        return runs.run_command(line, variables, self._cloud.scheduler, input)

    # Looking

    @property
    def notices(self) -> list[SentNotice]:
        """The notices that the hubs have sent so far, the oldest first."""
        return [
            notice for notice in self._cloud.events.published_messages if notice.topic_arn in self._hub_topics
        ]

    @property
    def denials(self) -> list[str]:
        """Each call that IAM has denied so far, with the role, the action and the resource."""
        return list(self._cloud.endpoint.denials)

    def table_rows(self, database: str, table: str) -> list[dict[str, Any]]:
        """Returns the rows of a catalog table, or none if it does not exist.

        :param database: The table's database.
        :param table: Its name.
        """
        return runs.table_rows(self._cloud, self._env, database, table)

    def file_rows(self, uri: str, format: str = "parquet") -> list[dict[str, Any]]:
        """Returns the rows of the files in an S3 folder.

        :param uri: The folder, as `s3://bucket/prefix/`.
        :param format: Spark's name for the files' format. CSV files must have a header.
        """
        return runs.file_rows(self._cloud, self._env, S3Uri.parse(uri), format)

    def jdbc_rows(self, url: str, table: str, **options: str) -> list[dict[str, Any]]:
        """Returns the rows of a database table. It is read in Spark's JVM, so an in-memory H2 works.

        :param url: The JDBC URL.
        :param table: The table's name.
        :param options: More options of Spark's JDBC reader, such as `user`.
        """
        return runs.read(
            self._cloud,
            self._env,
            "jdbc_rows",
            options={"url": url, "dbtable": table, **options},
        )

    def sink_rows(self, table: str) -> list[dict[str, Any]]:
        """Returns all that jobs have written to a sink that is not emulated, such as Redshift or DynamoDB.

        :param table: The table, as the script names it. `passed_over` lists those that were written.
        """
        kept = self._cloud.jobs.kept_rows
        if table not in (tables := [sink.table for sink in kept]):
            raise SandboxError(
                f"No job has written to {table}. Those written are: {', '.join(tables) or 'none'}."
            )
        return [row for sink, rows in kept.items() if sink.table == table for row in rows]

    def logs(self, path: str) -> str:
        """Returns what a Lambda function has printed so far.

        :param path: The function's construct path, or its name.
        """
        return self._cloud.functions.logs[self._cloud.find(path, "AWS::Lambda::Function").arn]

    # Credentials

    @cached_property
    def session(self) -> boto3.Session:
        """A boto3 session of the account's administrator."""
        return self.session_for()

    def session_for(self, account: str | None = None, *, role: str | None = None) -> boto3.Session:
        """Returns a boto3 session of another account's administrator, or one that is held to a role's policies.

        :param account: Default: the sandbox's.
        :param role: The role's construct path, name or ARN.
        """
        return self._cloud.endpoint.session(*self._caller(account, role))

    def environment(self, account: str | None = None, *, role: str | None = None) -> dict[str, str]:
        """Returns the variables that point another process at the sandbox. It should have no other `AWS_` ones.

        :param account: As for `session_for`.
        :param role: As for `session_for`.
        """
        return self._cloud.endpoint.variables(*self._caller(account, role))

    def _settle(self, *, sweep: bool) -> list[FailedDelivery]:
        """Returns the deliveries that have failed since it was last called."""
        cloud = self._cloud
        cloud.scheduler.finish(with_events=True)
        for rule in cloud.sweep_rules() if sweep else ():
            cloud.events.fire(rule)
        cloud.scheduler.finish(with_events=True)
        cloud.scheduler.wake_machines(retry=True)
        cloud.scheduler.finish(with_events=True)
        failures = cloud.events.failures[self._failures_reported :]
        self._failures_reported += len(failures)
        return failures

    def _caller(self, account: str | None, role: str | None) -> tuple[Principal, str]:
        if role is None:
            return Principal(account or self._env.account), self._env.region
        if Arn.parse(role).service == "iam":
            return Principal.of_role(role), self._env.region
        found = self._cloud.find(role, "AWS::IAM::Role")
        return Principal.of_role(found.arn), found.env.region

    @property
    def _cloud(self) -> Cloud:
        if self._open_cloud is None:
            raise SandboxError("The sandbox is closed.")
        return self._open_cloud


def _folder_of(app: AppOrFolder) -> Path:
    return Path(app if isinstance(app, str | os.PathLike) else app.synth().directory)
