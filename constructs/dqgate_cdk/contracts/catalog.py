"""A contract on a catalog table, for data that has already landed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jsii
from aws_cdk import Duration
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from dqgate import Contract
from dqgate.deployable.contracts import CatalogResults, catalog_problems, unsupported_in_catalog
from dqgate.deployable.settings import require_workers
from dqgate_cdk.contracts import catalog_checks, catalog_request, checks, roles
from dqgate_cdk.contracts.base import ContractBase, Schedule
from dqgate_cdk.contracts.catalog_request import OutputTable
from dqgate_cdk.core.bucket_events import send_bucket_events
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.core.props import refuse_all, refusing_at
from dqgate_cdk.datasets import catalog
from dqgate_cdk.datasets.catalog import GlueConnection, GlueTable
from dqgate_cdk.datasets.source import Source, TableSourceKind, source_kind
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.iam import data_access, glue_runs
from dqgate_cdk.iam.permissions import Permissions
from dqgate_runtime import names
from dqgate_runtime.gate.record import GateSettings
from dqgate_runtime.plan import Plan


@jsii.implements(iam.IGrantable)
class CatalogContract(ContractBase):
    """Has Glue evaluate a table where it lies, and closes the gate on a breach until a run passes.

    :param contract: The rules, owners and failure action.
    :param table: A Glue table, or a `Source.table` with its partition predicate if it has one.
    :param references: The table for each alias in the rules.
    :param file_locations: For each `s3://` prefix in the file rules, the bucket or `Source.s3` that stands
        for it in this environment. Default: paths are taken as written.
    :param schedule: How often to evaluate. Default: on demand, by `run_task()` or `dqgate run`.
    :param max_unjudged: How long changes of the table may go unjudged while the gate stays open, for a table
        that is always being written. Default: a change closes the gate until a run has judged it.
    :param preprocessing_query: Spark SQL whose result is evaluated in place of the table. It can have
        about 5,000 characters.
    :param results: Which Iceberg tables Glue writes in the hub's database. Default: the rule results.
    :param results_prefix: A folder, inside this contract's own in the hub's bucket, for Glue's JSON results.
    :param log_group_prefix: Where Glue logs the runs. Default: `/aws-glue/data-quality`.
    :param depends_on: Gates above this one, beyond those that its table shows. While one is closed, so is this gate.
    :param follow_upstream: With False the gates above are only shown, for a contract that cleans what they hold.
    :param enforce: With False it evaluates, records and notifies, while the gate stays open.
    :param gate_name: The gate's id, unique in the account and region. With it, the gate keeps its state when
        the contract is renamed or moved. Default: the contract's name and a hash of its construct path.
    :param hub: The hub that keeps the gate. Default: the stack's own.
    :param role: The role that Glue evaluates with, to which permissions are added. Default: a new one.
    :param number_of_workers: How many G.1X workers a run has.
    :param timeout: How long a run may take. Default: 1 hour.
    :param connection: A Glue connection, to run in a VPC.
    :param lake_formation: Whether to add Lake Formation grants on the tables.
    :param notify_on_failed_rules: Whether the alarm on Glue's count of failed rules notifies the topic.
    :param rule_metrics: Whether each rule gets metrics, each of which costs money.
    :ivar evaluator: The hub's state machine that starts a run, polls it and records its verdict. Its
        input is `{"gate": GATE_ID}`.
    :ivar starter_role: The role that the hub assumes to start and follow this contract's runs.
    """

    ruleset: glue.CfnDataQualityRuleset

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        contract: Contract,
        table: Source | GlueTable,
        references: Mapping[str, Source | GlueTable] | None = None,
        file_locations: Mapping[str, s3.IBucket | Source] | None = None,
        schedule: Schedule | None = None,
        max_unjudged: Duration | None = None,
        preprocessing_query: str | None = None,
        results: CatalogResults | None = None,
        results_prefix: str | None = None,
        log_group_prefix: str | None = None,
        depends_on: Sequence[IGate] = (),
        follow_upstream: bool = True,
        enforce: bool = True,
        gate_name: str | None = None,
        hub: IContractHub | None = None,
        role: iam.IRole | None = None,
        number_of_workers: int = 2,
        timeout: Duration | None = None,
        connection: GlueConnection | str | None = None,
        lake_formation: bool = False,
        notify_on_failed_rules: bool = False,
        rule_metrics: bool = False,
    ) -> None:
        source = catalog_checks.require_table(f"{scope.node.path}/{id}", source_kind(table))
        checks.report(scope, unsupported_in_catalog(contract))
        self._schema = None if preprocessing_query else source.schema  # a query may add columns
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
            lands_rows=False,
            schema=self._schema,
        )
        results = results or CatalogResults()
        timeout_minutes = checks.timeout_minutes(self, timeout or Duration.hours(1))
        with refusing_at(self.node.path):
            require_workers(number_of_workers)
        refuse_all(self.node.path, catalog_problems(self._plan, results, preprocessing_query))
        reference_tables = {
            alias: catalog_checks.require_table(self.node.path, reference)
            for alias, reference in self._references.items()
        }
        inputs = [source, *reference_tables.values()]
        for dataset in inputs:
            dataset.bind(self._permissions)
        account = self._permissions.arns.account
        for read in inputs:
            # Unlike a job, a run names each table's catalog, which may be another account's or a table bucket's.
            own = None if read.table.other_account(account) else read.table.account
            checks.require_own_catalog(self, replace(read.table, account=own, table_bucket=None))
        table_at, catalog_id = source.table, source.table.catalog_id(account)

        # Glue cannot move a ruleset to another table, so the name holds the table and a change replaces it.
        path = (table_at.other_account(account), table_at.table_bucket, table_at.database, table_at.name)
        ruleset_name = "_".join(filter(None, (self.gate_id, *path)))
        self.ruleset = self._save_ruleset(ruleset_name)
        # A run names its table itself. A ruleset's target must exist, and CloudFormation gives it no catalog id.
        if source.exists_at_deploy and not catalog_id:
            self.ruleset.target_table = glue.CfnDataQualityRuleset.DataQualityTargetTableProperty(
                database_name=source.table.database, table_name=source.table.name
            )
        self.ruleset.node.add_dependency(*source.dependencies)
        # IAM spells the type in camel case, unlike the `ruleset_arn` of CDK's own construct.
        self._ruleset_arn = self._permissions.arns.glue(f"dataQualityRuleset/{ruleset_name}")
        self._watch_glue(
            event_filter={"rulesetNames": [ruleset_name], "context": {"contextType": ["GLUE_DATA_CATALOG"]}},
            dimensions={
                "CatalogId": catalog_id or account,
                "Database": source.table.database,
                "Table": source.table.name,
                "Ruleset": ruleset_name,
            },
            notify=notify_on_failed_rules,
        )

        connection_name = catalog.connection_name(connection) if connection else None
        outputs = catalog_request.output_tables(self._binding, self.gate_id, results)
        additional = {
            alias: catalog_request.data_source(reference, account, connection_name)
            for alias, reference in reference_tables.items()
        }
        request = catalog_request.without_none(
            DataSource=catalog_request.data_source(source, account, connection_name, preprocessing_query),
            AdditionalDataSources=additional or None,
            Role=self.role.role_arn,
            RulesetNames=[ruleset_name],
            NumberOfWorkers=number_of_workers,
            Timeout=timeout_minutes,
            AdditionalRunOptions=catalog_request.run_options(
                self._plan,
                results,
                outputs,
                results_uri=self._results_uri(results_prefix),
                log_group_prefix=log_group_prefix,
            ),
        )
        self._allow_run(list(outputs.values()), log_group_prefix, connection_name)
        self.starter_role = self._allow_starting([dataset.table for dataset in inputs], source.folder)
        if lake_formation:
            self._grant_lake_formation({"Table": source}, describer=self.starter_role)

        self.evaluator = self._binding.evaluator
        self.schedule_rule = self._start_on("Schedule", schedule=schedule) if schedule else None
        self._watch_table(source)
        self._table = source
        self._register(
            reads=source,
            terms=replace(
                GateSettings.of(self._plan, f"{source.table.database}.{source.table.name}"),
                terms=self._terms,
                max_unjudged_seconds=int(max_unjudged.to_seconds()) if max_unjudged else 0,
            ),
            kind="catalog",
            ruleset_name=ruleset_name,
            rule_metrics=rule_metrics,
            starter_role_arn=self.starter_role.role_arn,
            evaluator_arn=self.evaluator.state_machine_arn,
            request=request,
        )

    def run_task(
        self,
        scope: Construct,
        id: str,
        *,
        fail_if_closed: bool = True,
        result_path: str | None = None,
        predicate: str | None = None,
    ) -> sfn.Parallel:
        """Returns a state that evaluates the table and yields the verdict.

        The state fails with `RunFailed` if the run gives no verdict.

        :param fail_if_closed: Whether it fails with `GateClosed` when the run leaves the gate closed.
        :param result_path: Where the verdict goes. Default: it replaces the state's input.
        :param predicate: Spark SQL on the partition columns that selects what this run judges, within the
            table's own predicate. May be a `JsonPath`. The run covers only the changes in those partitions. A
            breach there keeps the gate closed until a run with the same predicate, or on the whole table, passes.
        """
        parts = Construct(scope, id)
        return self._steps(parts).run_evaluation(
            parts, predicate=predicate, fail_if_closed=fail_if_closed, result_path=result_path
        )

    def _as_source(self, reader: str) -> Source:
        return Source(self._table)

    def _completed(self, plan: Plan) -> Plan:
        plan = catalog_checks.with_implied_rules(plan, self.contract, self._schema)
        self._terms = catalog_checks.terms_of(plan)
        return catalog_checks.with_table_scopes(plan, self.contract)

    def _watch_table(self, source: TableSourceKind) -> None:
        """Makes the rule that tells the hub of each change to the table's files, partitions and definition."""
        table, folder = source.table, source.folder
        # The catalog keeps its names in lower case.
        details: list[dict[str, Any]] = [
            {
                "databaseName": [{"equals-ignore-case": table.database}],
                "tableName": [{"equals-ignore-case": table.name}],
            }
        ]
        if folder:
            send_bucket_events(self, folder.bucket)
            key = {"object": {"key": [{"prefix": folder.prefix}]}} if folder.prefix else {}
            details.append({"bucket": {"name": [folder.bucket.bucket_name]}, **key})
        pattern = {
            "source": ["aws.glue", "aws.s3"],
            "detail-type": ["Glue Data Catalog Table State Change", "Object Created", "Object Deleted"],
            "detail": {"$or": details} if folder else details[0],
        }
        template = f'{{"action":"data_changed","gate":"{self.gate_id}","event":<aws.events.event.json>}}'
        rule = self._binding.rules.add(
            self, "Changes", f"{self.gate_id}-changes", pattern=pattern, template=template
        )
        self._before_registration.append(rule)

    def _allow_gatekeeping(self, permissions: Permissions) -> None:
        super()._allow_gatekeeping(permissions)
        self._allow_running(permissions)

    def _allow_running(self, permissions: Permissions) -> None:
        self._allow_asking_for_run(permissions)
        grants.allow_following_evaluation(permissions, self.evaluator, self.gate_id)

    def _allow_run(
        self, outputs: Sequence[OutputTable], log_group_prefix: str | None, connection_name: str | None
    ) -> None:
        permissions = self._permissions
        glue_runs.allow_evaluating(permissions, log_groups=log_group_prefix or "/aws-glue/")
        glue_runs.allow_hive_client(permissions)
        permissions.allow_on_any_ruleset(["glue:GetDataQualityRulesetEvaluationRun"])
        permissions.allow(["glue:GetDataQualityRuleset"], [self._ruleset_arn])
        permissions.allow_metrics(names.GLUE_METRIC_NAMESPACE)
        written = [self._binding.own_folder(self.gate_id), *(output.folder for output in outputs)]
        data_access.allow_folders(permissions, written, write=True)
        if outputs:
            # Glue's guide asks for these, whether or not the database exists.
            resources = ("catalog", f"database/{self.hub.database_name}")
            permissions.allow(
                ["glue:CreateDatabase", "glue:UpdateDatabase"], list(map(permissions.arns.glue, resources))
            )
            data_access.allow_iceberg_tables(permissions, [output.table for output in outputs])
        glue_runs.allow_connections(permissions, [connection_name] if connection_name else [])

    def _allow_starting(self, tables: Sequence[CatalogTable], folder: S3Folder | None) -> iam.Role:
        """Returns the role with which the hub starts and follows this contract's runs."""
        role, permissions = roles.new_starter_role(self, self._binding, "StartEvaluations")
        permissions.allow(["glue:StartDataQualityRulesetEvaluationRun"], [self._ruleset_arn])
        permissions.allow(
            ["iam:PassRole"],
            [self.role.role_arn],
            conditions={"StringEquals": {"iam:PassedToService": "glue.amazonaws.com"}},
        )
        data_access.allow_describing_tables(permissions, tables)
        if folder:
            permissions.allow(
                ["s3:GetObject"],
                [f"{folder.bucket.bucket_arn}/{folder.prefix}*.metadata.json*"],
                wildcard="Iceberg names its metadata files at run time. They tell a compaction from a change.",
            )
            permissions.allow_key(folder.bucket.encryption_key, write=False)
            # The hub lists the table's files and partitions, as events come late or not at all.
            permissions.allow(["glue:GetPartitions"], data_access.table_arns(permissions, tables[:1]))
            permissions.allow(
                ["s3:GetBucketNotification"],
                [folder.bucket.bucket_arn],
                conditions={"StringEquals": {"aws:ResourceAccount": permissions.arns.account}},
            )
            permissions.allow(["s3:ListBucket"], [folder.bucket.bucket_arn])
        annotate = ["glue:PutDataQualityProfileAnnotation"] if self._plan.exclude_breached_runs else []
        permissions.allow_on_any_ruleset(
            ["glue:GetDataQualityRulesetEvaluationRun", "glue:GetDataQualityResult", *annotate]
        )
        return role
