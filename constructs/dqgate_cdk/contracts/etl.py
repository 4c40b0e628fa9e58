"""A contract that a Glue job enforces on the way from a source to a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import jsii
from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate import Contract
from dqgate.deployable.contracts import NOTHING_ARRIVES
from dqgate.deployable.settings import check_arguments
from dqgate_cdk.contracts import checks, etl_job, job_arguments, roles
from dqgate_cdk.contracts.base import ContractBase, Schedule
from dqgate_cdk.core import assets
from dqgate_cdk.core.bucket_events import send_bucket_events
from dqgate_cdk.core.locations import S3Folder
from dqgate_cdk.core.props import refusing_at
from dqgate_cdk.datasets.catalog import GlueConnection, GlueTable, connection_name
from dqgate_cdk.datasets.source import Source, SourceKind, source_kind
from dqgate_cdk.datasets.target import S3TargetKind, Target, TargetKind
from dqgate_cdk.datasets.transform import Transform
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.iam import data_access, glue_runs
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import Deployment
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import GateSettings


@jsii.implements(iam.IGrantable)
class EtlContract(ContractBase):
    """Runs a Glue job that reads each new batch, evaluates it, and loads it or not, as the contract says.

    :param contract: The rules, owners and failure action.
    :param source: Where the batches come from: a `Source`, a Glue table, or the contract above, whose target
        or table is then read.
    :param target: Where the rows that may land are written.
    :param references: The dataset for each alias in the rules: a `Source`, or a Glue table.
    :param file_locations: For each `s3://` prefix in the file rules, the bucket or `Source.s3` that stands
        for it in this environment. Default: paths are taken as written.
    :param transform: Your own step between the read and the evaluation. Default: none.
    :param depends_on: Gates above this one, beyond those that its source shows. While one is closed, so is this gate.
    :param follow_upstream: With False the gates above are only shown, for a contract that cleans what they hold.
    :param enforce: With False it evaluates, records and notifies, while every row lands and nothing is halted.
    :param schedule: How often the hub looks for new data, and runs the job if there may be some. Default: on demand.
    :param run_on_arrival: Whether the job runs when objects arrive in an S3 source, and when a gate above lands
        rows or reopens. An imported bucket must send its events to EventBridge. Files that come during a run get
        one more run after it. With a `date_prefix`, `schedule` defaults to a day, to find files under old dates.
    :param gate_name: The gate's id, unique in the account and region. With it, the gate keeps its state when
        the contract is renamed or moved. Default: the contract's name and a hash of its construct path.
    :param hub: The hub that keeps the gate. Default: the stack's own.
    :param role: The job's role, to which permissions are added. Default: a new one.
    :param glue_version: `5.0`, `5.1` or `6.0`. Glue 6.0 costs the least.
    :param worker_type: A G or R worker type, such as `G.2X`.
    :param number_of_workers: How many workers a run has, or with `auto_scaling` the most that it may have.
    :param auto_scaling: Whether Glue adds and removes workers during a run.
    :param flex: Whether to run on Glue's spare capacity, which is cheaper and may start late. It needs G.1X
        or G.2X workers.
    :param arguments: More Glue job arguments, by names that begin with `--`. `--conf` and the lists of
        files are merged with dqgate's own, and the role may read the `s3://` files that they name.
    :param python_modules: What Glue installs with pip: requirements such as `pandas==2.2.3`, or the `s3://`
        URIs of wheels.
    :param jars: Jars for Spark's class path: local files, `s3://` URIs or assets.
    :param timeout: How long a run may take, which is also the length of its lease on the gate. Default: 1 hour.
    :param connections: Glue connections, to run in a VPC.
    :param lake_formation: Whether to add Lake Formation grants on the tables.
    :param notify_on_failed_rules: Whether the alarm on Glue's count of failed rules notifies the topic.
    :param rule_metrics: Whether each rule gets metrics, each of which costs money.
    :param aggregated_metrics: Whether Glue counts the passed, failed and skipped rows of each rule.
    :param results_prefix: A folder, inside this contract's own in the hub's bucket, for Glue's JSON results.
    :param row_retention: How long quarantined and held rows are kept, in whole days. Default: until someone
        deals with them.
    :param save_ruleset: Whether to save the rules as a Glue ruleset too, for people and tools to read. The
        job never reads it.
    :ivar job: The Glue job.
    :ivar job_name: Its name.
    :ivar arrival_rule: The EventBridge rule behind `run_on_arrival`, if that is set.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        contract: Contract,
        source: Source | GlueTable | ContractBase,
        target: Target,
        references: Mapping[str, Source | GlueTable] | None = None,
        file_locations: Mapping[str, s3.IBucket | Source] | None = None,
        transform: Transform | None = None,
        depends_on: Sequence[IGate] = (),
        follow_upstream: bool = True,
        enforce: bool = True,
        schedule: Schedule | None = None,
        run_on_arrival: bool = False,
        gate_name: str | None = None,
        hub: IContractHub | None = None,
        role: iam.IRole | None = None,
        glue_version: etl_job.GlueVersion | Enum = "5.0",
        worker_type: etl_job.WorkerType | Enum = "G.1X",
        number_of_workers: int = 2,
        auto_scaling: bool = False,
        flex: bool = False,
        arguments: Mapping[str, str] | None = None,
        python_modules: Sequence[str] = (),
        jars: Sequence[job_arguments.JobFile] = (),
        timeout: Duration | None = None,
        connections: Sequence[GlueConnection | str] = (),
        lake_formation: bool = False,
        notify_on_failed_rules: bool = False,
        rule_metrics: bool = False,
        aggregated_metrics: bool = False,
        results_prefix: str | None = None,
        row_retention: Duration | None = None,
        save_ruleset: bool = True,
    ) -> None:
        follows_its_source = isinstance(source, ContractBase) and follow_upstream
        if isinstance(source, ContractBase):
            depends_on, source = [source, *depends_on], source._as_source(f"{scope.node.path}/{id}")
        reads, writes = source_kind(source), target.kind
        self._target = writes
        super().__init__(
            scope,
            id,
            contract=contract,
            references=references,
            file_locations=file_locations,
            gate_name=gate_name,
            hub=hub,
            role=role,
            enforce=enforce,
            depends_on=depends_on,
            follow_upstream=follow_upstream,
            lands_rows=True,
            schema=None if transform else reads.schema,  # a transform may add columns
        )
        self._timeout = timeout or Duration.hours(1)
        self.job_name = names.job_name(self.gate_id)
        permissions, binding = self._permissions, self._binding
        entry, transform_code = transform.bind(self) if transform else (None, None)
        deployment = Deployment(
            gate_id=self.gate_id,
            hub_id=self.hub.hub_id,
            gate_table=self.hub.gate_table.table_name,
            results_database=self.hub.database_name,
            tables_uri=binding.shared_tables.uri,
            own_uri=binding.own_folder(self.gate_id).uri,
            timeout_minutes=checks.timeout_minutes(self, self._timeout),
            source=reads.bind(permissions, contract),
            target=writes.bind(permissions),
            references={alias: reference.bind(permissions) for alias, reference in self._references.items()},
            paths=self._files.placeholders,
            transform=entry,
            results_uri=self._results_uri(results_prefix),
            aggregated_metrics=aggregated_metrics,
            rule_metrics=rule_metrics,
            row_retention_days=checks.retention_days(self, row_retention),
            leaves_idle_note=bool(schedule or run_on_arrival),
        )
        checks.check_load(self, contract, self._plan, reads, writes, deployment)
        checks.require_own_catalog(
            self, reads.table, writes.table, *(read.table for read in self._references.values())
        )

        code = etl_job.JobCode.of(self, transform_code)
        options = etl_job.JobOptions(
            glue_version=glue_version,
            worker_type=worker_type,
            number_of_workers=number_of_workers,
            connection_names=list(map(connection_name, connections)),
            flex=flex,
            arguments=self._arguments(arguments or {}, auto_scaling, python_modules, jars),
        )
        self.job = etl_job.create(
            self,
            deployment,
            code,
            options,
            role=self.role,
            plan_uri=self._plan_uri,
            binding=binding,
        )
        self.job.node.add_dependency(self.policy)
        permissions.allow(["s3:GetObject"], [*map(assets.object_arn, code.files), self._plan_arn])
        glue_runs.allow_connections(permissions, options.connection_names)
        self._allow_recording(self.job_name)
        binding.add_job(self.job_name)
        lookout = self._allow_looking(reads, writes) if deployment.leaves_idle_note else None
        if lake_formation:
            lake_grants = self._grant_lake_formation({"Source": reads}, describer=lookout)
            if writes.table:
                lake_grants.allow_writing("Target", writes.table.database)

        # The ruleset has no target table, since the job may not have created it yet.
        self.ruleset = self._save_ruleset(self.gate_id) if save_ruleset else None
        self._watch_glue(
            event_filter={"context": {"jobName": [self.job_name], "evaluationContext": [self.gate_id]}},
            dimensions={"JobName": self.job_name, "EvaluationContext": self.gate_id},
            notify=notify_on_failed_rules,
        )
        if run_on_arrival and not schedule and getattr(deployment.source, "date_prefix", None):
            schedule = Duration.days(1)  # a file under an old date would wait for the next one to arrive
        self.schedule_rule = self._start_on("Schedule", schedule=schedule) if schedule else None
        self.arrival_rule = (
            self._start_on("Arrival", pattern=self._arrivals(reads.folder))
            if run_on_arrival and reads.folder and not (reads.table or follows_its_source)
            else None
        )
        self._register(
            self.job,
            terms=GateSettings.of(self._plan, deployment.subject),
            reads=reads,
            writes=writes,
            runs_after_upstream=run_on_arrival,
            kind="etl",
            starter_role_arn=lookout.role_arn if lookout else None,
            ruleset_name=self.gate_id,
            ruleset_saved=save_ruleset,
            rule_metrics=rule_metrics,
        )
        if run_on_arrival and not (self.arrival_rule or self._registration.follows):
            raise InputError(f"{self.node.path}: {NOTHING_ARRIVES}")

    def run_task(
        self,
        scope: Construct,
        id: str,
        *,
        fail_if_closed: bool = True,
        result_path: str | None = None,
        predicate: str | None = None,
        backfill: str | None = None,
    ) -> sfn.Parallel:
        """Returns a state that runs the job and yields the verdict.

        The state fails with `RunFailed` if the run gives no verdict.

        :param fail_if_closed: Whether it fails with `GateClosed` when the run leaves the gate closed.
        :param result_path: Where the verdict goes. Default: it replaces the state's input.
        :param predicate: Selects this run's partitions of a table source. May be a `JsonPath`.
        :param backfill: Comma-separated prefixes of an S3 source that make this run's batch. May be a `JsonPath`.
        """
        given = {"--predicate": predicate, "--backfill": backfill}
        arguments = {name: value for name, value in given.items() if value}
        parts = Construct(scope, id)
        return self._steps(parts).run_job(
            parts,
            self.job_name,
            self._timeout,
            arguments,
            fail_if_closed=fail_if_closed,
            result_path=result_path,
        )

    def metric_rows_loaded(self, **props: Any) -> cloudwatch.Metric:
        """Returns the metric of how many rows landed in the target.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("RowsLoaded", **({"statistic": "Sum"} | props))

    def metric_rows_quarantined(self, **props: Any) -> cloudwatch.Metric:
        """Returns the metric of how many rows went to quarantine.

        :param props: Those of `cloudwatch.Metric`.
        """
        return self.metric("RowsQuarantined", **({"statistic": "Sum"} | props))

    def _as_source(self, reader: str) -> Source:
        target, folder = self._target, self._target.folder
        if isinstance(target, S3TargetKind):
            return Source.s3(folder.bucket, folder.prefix, format=target.format)
        assert target.table
        source = Source.table(
            target.table.name, database=target.table.database, bucket=folder.bucket, prefix=folder.prefix
        )
        return Source(replace(source.kind, table=target.table))

    def _wait_for_upstream(self, chain_function: str) -> None:
        self.job.add_property_override("NonOverridableArguments.--deployment-chain", chain_function)

    def _allow_reading(self, permissions: Permissions) -> None:
        super()._allow_reading(permissions)
        grants.allow_explaining_runs(permissions, self.hub, self.gate_id)

    def _allow_gatekeeping(self, permissions: Permissions) -> None:
        super()._allow_gatekeeping(permissions)
        grants.allow_commanding_job(permissions, self.job_name)

    def _allow_running(self, permissions: Permissions) -> None:
        self._allow_asking_for_run(permissions)

    def _allow_looking(self, reads: SourceKind, writes: TargetKind) -> iam.Role:
        """Returns the role with which the hub sees whether a run would be idle. It can read no row."""
        role, permissions = roles.new_starter_role(self, self._binding, "LookAtSource", for_workflows=False)
        tables = data_access.table_arns(permissions, filter(None, (reads.table, writes.table)))
        permissions.allow(
            ["glue:GetJob", "glue:GetJobRun", *(["glue:GetTable", "glue:GetPartitions"] if tables else [])],
            [permissions.arns.glue(f"job/{self.job_name}"), *tables],
        )
        for folder in filter(None, (reads.folder, writes.folder)):
            permissions.allow(
                ["s3:ListBucket"],
                [folder.bucket.bucket_arn],
                conditions={"StringLike": {"s3:prefix": f"{folder.prefix}*"}},
            )
        return role

    def _arguments(
        self,
        arguments: Mapping[str, str],
        auto_scaling: bool,
        python_modules: Sequence[str],
        jars: Sequence[job_arguments.JobFile],
    ) -> dict[str, str]:
        """Returns the job arguments that these props ask for, and grants what they need."""
        with refusing_at(self.node.path):
            check_arguments(arguments)
            from_props = {
                "--enable-auto-scaling": "true" if auto_scaling else "",
                "--additional-python-modules": job_arguments.file_list(
                    self, self._permissions, python_modules
                ),
                "--extra-jars": job_arguments.file_list(self, self._permissions, jars),
            }
        merged = job_arguments.merge_arguments(
            {name: value for name, value in from_props.items() if value}, arguments
        )
        job_arguments.allow_arguments(self._permissions, merged)
        return merged

    def _arrivals(self, folder: S3Folder) -> dict[str, Any]:
        """Builds the event pattern for an object that arrives in the folder."""
        send_bucket_events(self, folder.bucket, "run_on_arrival")
        key = {"object": {"key": [{"prefix": folder.prefix}]}} if folder.prefix else {}
        return {
            "source": ["aws.s3"],
            "detail-type": ["Object Created"],
            "detail": {"bucket": {"name": [folder.bucket.bucket_name]}, **key},
        }
