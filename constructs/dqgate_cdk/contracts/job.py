"""A contract on a Glue job that a team has written itself."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import jsii
from aws_cdk import Annotations, CfnOutput, Duration, Stack, Token
from aws_cdk import aws_events as events
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate import Contract, dqdl
from dqgate.deployable.contracts import NEEDS_ROLE, enforce_problems, node_problems
from dqgate.deployable.settings import whole_minutes
from dqgate_cdk.contracts import checks, etl_job, roles
from dqgate_cdk.contracts.base import ContractBase
from dqgate_cdk.contracts.team_job import AddedArguments, GlueJob, TeamJob
from dqgate_cdk.core import assets
from dqgate_cdk.core.environment import require_beside_hub
from dqgate_cdk.core.props import as_timedelta, refuse_all, refusing_at
from dqgate_cdk.core.registration import template_json
from dqgate_cdk.datasets.source import Source
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.iam.permissions import Permissions
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import GateSettings
from dqgate_runtime.gate.registry import TeamJobSettings
from dqgate_runtime.runners.jobs import uses_bookmarks

_GLUE_DEFAULT_TIMEOUT_MINUTES = 480


@jsii.implements(iam.IGrantable)
class JobContract(ContractBase):
    """Puts a contract on your own Glue job, which either calls `dqgate_glue.enforce` or is left unchanged.

    :param contract: The rules, owners and failure action.
    :param job: The job: an L2 job of `aws_glue` or of its alpha module, or a `CfnJob`. It gets the arguments
        that `enforce` needs, merged with its own.
    :param job_name: In place of `job`, the name of a job that Terraform or the console owns. Give that job
        `job_arguments` yourself.
    :param role: The job's role, to which permissions are added. Default: that of an L2 job. With
        `evaluation_context` it is not needed, and is left as it is.
    :param evaluation_context: The context of the job's own Evaluate Data Quality node. With it, the job does
        not call `enforce`: the hub reads that node's result. Default: the script calls `enforce`.
    :param run_arguments: The arguments by which a run chooses this contract, in a job that serves several.
        `run_task()` and `dqgate run` pass them, and a run with other values cannot close this gate by failing.
        Default: every run of the job counts.
    :param file_locations: For each `s3://` prefix in the file rules, the bucket or `Source.s3` that stands
        for it in this environment. Default: paths are taken as written.
    :param depends_on: Gates above this one, such as those of the tables that the job reads. While one is
        closed, so is this gate, and `enforce` does not run its block.
    :param follow_upstream: With False the gates above are only shown, for a contract that cleans what they hold.
    :param enforce: With False it evaluates, records and notifies, while every row passes and nothing is halted.
    :param gate_name: The gate's id, unique in the account and region. With it, the gate keeps its state when
        the contract is renamed or moved. Default: the contract's name and a hash of its construct path.
    :param hub: The hub that keeps the gate. Default: the stack's own.
    :param timeout: How long after `enforce` begins a run with no verdict counts as failed. Default: the job's
        timeout, or else Glue's 8 hours.
    :param lake_formation: Whether to add Lake Formation grants on the hub's database.
    :param notify_on_failed_rules: Whether the alarm on Glue's count of failed rules notifies the topic.
    :param rule_metrics: Whether each rule gets metrics, each of which costs money.
    :param row_retention: How long quarantined and held rows are kept, in whole days. Default: for ever.
    :param save_ruleset: Whether to save the rules as a Glue ruleset too, for people and tools to read.
    :ivar job_name: The job's name.
    :ivar job_arguments: What the job needs among its arguments. It is empty with `evaluation_context`.
    :ivar job_ended_rule: The rule that tells the hub when a run of the job has ended.
    """

    _takes_references = False

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        contract: Contract,
        job: GlueJob | glue.CfnJob | None = None,
        job_name: str | None = None,
        role: iam.IRole | None = None,
        evaluation_context: str | None = None,
        run_arguments: Mapping[str, str] | None = None,
        file_locations: Mapping[str, s3.IBucket | Source] | None = None,
        depends_on: Sequence[IGate] = (),
        follow_upstream: bool = True,
        enforce: bool = True,
        gate_name: str | None = None,
        hub: IContractHub | None = None,
        timeout: Duration | None = None,
        lake_formation: bool = False,
        notify_on_failed_rules: bool = False,
        rule_metrics: bool = False,
        row_retention: Duration | None = None,
        save_ruleset: bool = True,
    ) -> None:
        where = f"{scope.node.path}/{id}"
        self._job = TeamJob.of(where, job, job_name, role)
        calls_enforce = evaluation_context is None
        if calls_enforce and self._job.role is None:
            raise InputError(f"{where}: {NEEDS_ROLE}")
        super().__init__(
            scope,
            id,
            contract=contract,
            references=None,
            file_locations=file_locations,
            gate_name=gate_name,
            hub=hub,
            role=self._job.role if calls_enforce else None,
            enforce=enforce,
            depends_on=depends_on,
            follow_upstream=follow_upstream,
            lands_rows=calls_enforce,
            schema=None,
        )
        if calls_enforce:
            refuse_all(where, (*self._job.problems(), *enforce_problems(self._plan)))
        else:
            refuse_all(where, node_problems(self._plan))
            self._warn_if_idle_runs_would_breach()
            self._allow_judging_the_node()
        if self._job.resource:
            require_beside_hub(self._job.resource, self.hub)
        self.job_name = self._job.name
        with refusing_at(where):
            minutes = whole_minutes(as_timedelta(timeout)) if timeout else self._job.timeout_minutes
        aliases = (alias for rule in contract.rules for alias in dqdl.reference_aliases(rule.tree))
        self._settings = TeamJobSettings(
            name=self.job_name,
            timeout_minutes=int(minutes or _GLUE_DEFAULT_TIMEOUT_MINUTES),
            evaluation_context=evaluation_context,
            run_arguments=dict(run_arguments or {}),
            references=tuple(dict.fromkeys(aliases)),
            row_retention_days=checks.retention_days(self, row_retention),
        )
        self.job_arguments: dict[str, str] = self._equip_job(lake_formation) if calls_enforce else {}
        if calls_enforce and depends_on:  # `enforce` asks whether its run began before a mend above
            self._permissions.allow(["glue:GetJobRun"], [self._permissions.arns.glue(f"job/{self.job_name}")])
        # A generated name from a later stack would make the stack of the hub's gatekeepers depend on that one.
        if not Token.is_unresolved(self.job_name) or Stack.of(self) is Stack.of(self.hub):
            self._binding.add_job(self.job_name)

        self.ruleset = self._save_ruleset(self.gate_id) if save_ruleset else None
        self.schedule_rule = None
        self.job_ended_rule = self._watch_job(evaluation_context, notify_on_failed_rules)
        self._register(
            terms=GateSettings.of(self._plan, names.JOB_SUBJECT + self.job_name),
            kind="job" if calls_enforce else "quality_node",
            ruleset_name=self.gate_id,
            ruleset_saved=save_ruleset,
            rule_metrics=rule_metrics,
            starter_role_arn=self._reader_role.role_arn,
            team_job=self._settings,
        )

    def run_task(
        self,
        scope: Construct,
        id: str,
        *,
        fail_if_closed: bool = True,
        result_path: str | None = None,
        arguments: Mapping[str, str] | None = None,
    ) -> sfn.Parallel:
        """Returns a state that runs the job and yields this contract's verdict.

        The state fails with `RunFailed` if the run fails without giving one.

        :param fail_if_closed: Whether it fails with `GateClosed` when the run leaves the gate closed.
        :param result_path: Where the verdict goes. Default: it replaces the state's input.
        :param arguments: More arguments for this run, such as `{"--day": ...}`. A value may be a `JsonPath`.
        """
        parts = Construct(scope, id)
        return self._steps(parts).run_job(
            parts,
            self.job_name,
            Duration.minutes(self._settings.timeout_minutes),
            {**self._settings.run_arguments, **(arguments or {})},
            fail_if_closed=fail_if_closed,
            result_path=result_path,
        )

    def _default_role(self) -> iam.IRole:
        # A job that is left unchanged keeps its role unchanged too, so the only role of ours is the hub's.
        return self._reader_role

    def _allow_reading(self, permissions: Permissions) -> None:
        super()._allow_reading(permissions)
        permissions.allow(["glue:GetJobRun"], [permissions.arns.glue(f"job/{self.job_name}")])

    def _allow_gatekeeping(self, permissions: Permissions) -> None:
        super()._allow_gatekeeping(permissions)
        grants.allow_commanding_job(permissions, self.job_name)
        self._allow_running(permissions)

    def _allow_running(self, permissions: Permissions) -> None:
        grants.allow_starting_job(permissions, self.job_name)

    @cached_property
    def _reader_role(self) -> iam.Role:
        """The role with which the hub follows the job's runs and reads their results."""
        role, permissions = roles.new_starter_role(self, self._binding, "FollowRuns")
        job_arn = permissions.arns.glue(f"job/{self._job.name}")
        permissions.allow(["glue:GetJob", "glue:GetJobRuns"], [job_arn])
        permissions.allow(
            ["s3:ListBucket"],
            [permissions.arns.bucket("*")],
            conditions={
                "StringLike": {"s3:prefix": ["*.py", "*.scala"]},
                "StringEquals": {"aws:ResourceAccount": permissions.arns.account},
            },
            wildcard="The script's place may not be known at synth. This shows when it was changed, and not its text.",
        )
        return role

    def _allow_judging_the_node(self) -> None:
        """Lets the hub read the node's results, and the script, which shows whether a stop comes before a write."""
        permissions = self._permissions
        annotate = ["glue:PutDataQualityProfileAnnotation"] if self._plan.exclude_breached_runs else []
        permissions.allow_on_any_ruleset(
            ["glue:ListDataQualityResults", "glue:GetDataQualityResult", *annotate]
        )
        if annotate:
            permissions.allow(annotate, [permissions.arns.glue(f"job/{self._job.name}")])
        if script := self._job.script_path(self):
            permissions.allow(["s3:GetObject"], [permissions.arns.bucket(script)])

    def _equip_job(self, lake_formation: bool) -> dict[str, str]:
        """Gives the job the library, the arguments and the permissions of `enforce`. Returns the arguments."""
        # The library lies in the job's stack, and the rest is plain text, so that stack need not know this one.
        library = etl_job.library(self._job.resource or self)
        arguments = {
            "--extra-py-files": library.s3_object_url,
            "--datalake-formats": "iceberg",
            names.contract_argument(self.gate_id): names.slug(self.contract.name),
        }
        if self._job.resource:
            AddedArguments(self, self._job, arguments)
        else:
            CfnOutput(
                self,
                "JobArguments",
                value=template_json(arguments),
                description="Add these to the default arguments of the contract's Glue job",
            )
        permissions = self._permissions
        permissions.allow(["s3:GetObject"], [assets.object_arn(library), self._plan_arn])
        registrations = (
            names.gate_parameters(self.gate_id, self.contract.name)[0],
            names.hub_parameter(self.hub.hub_id),
        )
        permissions.allow(["ssm:GetParameter"], list(map(permissions.arns.parameter, registrations)))
        self._allow_recording(self.job_name)
        if lake_formation:
            self._grant_lake_formation({})
        return self._job.needed_of(arguments)

    def _watch_job(self, evaluation_context: str | None, notify: bool) -> events.CfnRule:
        """Makes the rules on Glue's events, and returns the one on the end of a run."""
        # The hub cannot tell a gate from a team's own names, so the rule names the gate.
        poll = template_json({"action": "poll", "gate": self.gate_id})
        context = evaluation_context or self.gate_id
        self._watch_glue(
            event_filter={"context": {"jobName": [self.job_name], "evaluationContext": [context]}},
            dimensions={"JobName": self.job_name, "EvaluationContext": context},
            notify=notify,
            payload=poll if evaluation_context else None,
        )
        states = ["SUCCEEDED", "FAILED", "TIMEOUT", "STOPPED"]
        pattern = {
            "source": ["aws.glue"],
            "detail-type": ["Glue Job State Change"],
            "detail": {"jobName": [self.job_name], "state": states},
        }
        return self._binding.rules.add(
            self, "JobEnded", f"{self.gate_id}-ended", pattern=pattern, payload=poll
        )

    def _warn_if_idle_runs_would_breach(self) -> None:
        tells_size = re.search(r"\b(Row|Column)Count\b", self._plan.ruleset)
        if uses_bookmarks(self._job.arguments) and not tells_size:
            Annotations.of(self).add_warning_v2(
                "dqgate:idle-runs",
                "Under bookmarks, a run with nothing new gives the node an empty frame, which breaks its rules. "
                "Add `RowCount > 0` to the node and to the contract, so that the hub can tell that it was empty.",
            )
