"""What people and programs outside the hub may do with its gates. Tests hold each command to its grant."""

from __future__ import annotations

from collections.abc import Callable

from aws_cdk import Fn
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk.core import assets
from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.hub.interface import HUB_TAG, IContractHub
from dqgate_cdk.iam import data_access
from dqgate_cdk.iam.permissions import ROLE_PATH, Conditions, Permissions
from dqgate_cdk.workflows.halts import gatekeeper_id
from dqgate_runtime import names
from dqgate_runtime.baseline import baseline_partition
from dqgate_runtime.gate import migration, sharing
from dqgate_runtime.gate.executions import places_partition, stops_partition
from dqgate_runtime.gate.sharing import halts_partition
from dqgate_runtime.gate.table import (
    EXECUTION_ATTRIBUTES,
    GATEKEEPER_ATTRIBUTES,
    RUN_ATTRIBUTES,
    hub_partition,
)

ANY_GATE_TABLE = "table/*Gates????????-*"
"""CloudFormation names a table after its logical id, which CDK ends with a hash of eight characters."""
_ANY_GATE = "*"
_HELD_RECORD = "held.json"
_WAITING_ROWS = ("quarantine", "holding")
_ANNOTATE = (
    "glue:PutDataQualityProfileAnnotation",
    "glue:PutDataQualityStatisticAnnotation",
    "glue:GetDataQualityModel",
)
_COMMAND_JOB = ("glue:StartJobRun", "glue:GetJobRuns", *_ANNOTATE)
_OTHER_STACKS = "The hub does not know its contracts, which may lie in other stacks."

_ANY_HUB = "The old gate's hub may be gone from every app, so its resources are found by searching."


def allow_writing_gate(
    permissions: Permissions, hub: IContractHub, gate_id: str, *, as_gatekeeper: bool
) -> None:
    """Allows writing one gate's record. Only a gatekeeper may write the overrides and commands in it."""
    attributes = GATEKEEPER_ATTRIBUTES if as_gatekeeper else RUN_ATTRIBUTES
    own_record = {
        "dynamodb:LeadingKeys": [gate_id, baseline_partition(gate_id)],
        "dynamodb:Attributes": list(attributes),
    }
    permissions.allow(
        ["dynamodb:UpdateItem"],
        [hub.gate_table.table_arn],
        conditions={"ForAllValues:StringEquals": own_record},
    )


def allow_reading_gate(permissions: Permissions, hub: IContractHub, gate_id: str, contract_name: str) -> None:
    """Allows `gate_status` and `dqgate status GATE`. Nothing here can hold a value from a row."""
    parameters = (
        *names.lookup_paths(gate_id, contract_name),
        names.halts_path(gate_id),
        names.below_path(gate_id),
        names.hub_parameter(hub.hub_id),
    )
    permissions.allow(
        ["ssm:GetParameter", "ssm:GetParametersByPath"],
        [permissions.arns.parameter(name) for name in parameters],
    )
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:Query"],
        [hub.gate_table.table_arn],
        conditions=_readable_items(gate_id),
    )
    permissions.allow_key(hub.encryption_key, write=False)


def allow_gatekeeping(permissions: Permissions, hub: IContractHub, gate_id: str) -> None:
    """Allows, beyond reading, the commands that a gate has whatever its kind of contract."""
    allow_writing_gate(permissions, hub, gate_id, as_gatekeeper=True)
    allow_asking_for_run(permissions, hub, gate_id)
    baseline = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [baseline_partition(gate_id)]}}
    permissions.allow(["dynamodb:GetItem"], [hub.gate_table.table_arn], conditions=baseline)
    _allow_resuming(permissions, hub, gate_id)
    # `resume` looks for the other gates that halt the same state machine.
    permissions.allow(["ssm:GetParametersByPath"], [permissions.arns.parameter(names.HALTS_PATH)])
    _allow_diagnosing(permissions, hub)
    permissions.allow_on_any_ruleset(_ANNOTATE)


class HubGatekeepers:
    """Those who may run every command on all of a hub's contracts, the ones that are added later included.

    Jobs are named one by one: a wildcard would cover other hubs' too, and to start a job is to act as its role.
    The jobs that other apps add to a named hub are known by their tag.
    """

    def __init__(self, hub: IContractHub) -> None:
        self._hub = hub
        self._gatekeepers: list[Permissions] = []
        self._starts: list[Callable[[Permissions], None]] = []

    def add(self, permissions: Permissions) -> None:
        allow_reading_hub(permissions, self._hub)
        permissions.allow(
            ["dynamodb:UpdateItem"],
            [self._hub.gate_table.table_arn],
            conditions={"ForAllValues:StringEquals": {"dynamodb:Attributes": list(GATEKEEPER_ATTRIBUTES)}},
        )
        permissions.allow_on_any_ruleset(_ANNOTATE)
        allow_asking_for_run(permissions, self._hub, _ANY_GATE)
        _allow_resuming(permissions, self._hub, _ANY_GATE)
        if self._hub.hub_name:
            permissions.allow(
                _COMMAND_JOB,
                [permissions.arns.glue(f"job/{names.job_name(_ANY_GATE)}")],
                conditions={"StringEquals": {f"aws:ResourceTag/{HUB_TAG}": self._hub.hub_id}},
                wildcard="A condition limits this to the jobs of this hub.",
            )
        self._gatekeepers.append(permissions)
        for allow_starting in self._starts:
            allow_starting(permissions)

    def add_job(self, job_name: str) -> None:
        self._add_start(lambda permissions: allow_commanding_job(permissions, job_name))

    def add_evaluator(self, evaluator: sfn.IStateMachine) -> None:
        self._add_start(lambda permissions: allow_any_evaluation(permissions, evaluator))

    def _add_start(self, allow_starting: Callable[[Permissions], None]) -> None:
        self._starts.append(allow_starting)
        for permissions in self._gatekeepers:
            allow_starting(permissions)


def allow_reading_hub(permissions: Permissions, hub: IContractHub) -> None:
    """Allows `status`, `doctor` and the list of `anomalies`, on all of the hub's contracts."""
    permissions.allow(
        ["ssm:GetParameter", "ssm:GetParametersByPath"],
        [permissions.arns.parameter("/dqgate/*")],
        wildcard=_OTHER_STACKS,
    )
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"], [hub.gate_table.table_arn]
    )
    permissions.allow_key(hub.encryption_key, write=False)
    # Stacks that are bootstrapped alike share one bucket, so the plans lie beside the hub's own code.
    plans = permissions.arns.bucket(assets.function_code(hub).s3_bucket_name) + "/*.json"
    permissions.allow(["s3:GetObject"], [plans], wildcard="A plan's key is the hash of its content.")
    allow_reading_other_apps_plans(permissions, hub)
    allow_explaining_runs(permissions, hub, _ANY_GATE)
    allow_asking_hub(permissions, hub, _ANY_GATE)
    _allow_diagnosing(permissions, hub)


def allow_reading_other_apps_plans(permissions: Permissions, hub: IContractHub) -> None:
    """Allows reading plans in the asset buckets of a named hub's account, whatever their bootstrap qualifier."""
    if hub.hub_name:
        arns = permissions.arns
        permissions.allow(
            ["s3:GetObject"],
            [arns.bucket(f"cdk-*-assets-{arns.account}-{arns.region}/*.json")],
            conditions={"StringEquals": {"aws:ResourceAccount": arns.account}},
            wildcard="The apps that import the hub are not known to it, and a plan's key is the hash of its content.",
        )


def allow_reading_gate_of_any_hub(permissions: Permissions, gate_id: str) -> None:
    """Allows `gate_status` and `dqgate status` on a gate of this account whose hub is not known at synth."""
    arns, wildcard = (
        permissions.arns,
        "The gate's hub is not known at synth. The grant covers only this gate's data.",
    )
    parameters = (
        names.gate_parameter(gate_id),
        names.gate_folder(gate_id),
        names.halts_path(gate_id),
        names.below_path(gate_id),
        names.hub_parameter("*"),
    )
    permissions.allow(
        ["ssm:GetParameter", "ssm:GetParametersByPath"],
        list(map(arns.parameter, parameters)),
        wildcard=wildcard,
    )
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:Query"],
        [arns.of("dynamodb", ANY_GATE_TABLE)],
        conditions={**_readable_items(gate_id), "StringLike": {f"aws:ResourceTag/{HUB_TAG}": "*"}},
        wildcard=wildcard,
    )
    _allow_any_table_key(permissions)


def allow_asking_hub(permissions: Permissions, hub: IContractHub, gate_id: str) -> None:
    """Allows asking the hub how the gates above one read, which the caller's own role cannot see."""
    permissions.allow(
        ["lambda:InvokeFunction"],
        [f"{hub.workflow_handler.function_arn}:{names.read_alias(gate_id)}"],
        wildcard=_OTHER_STACKS if gate_id == _ANY_GATE else None,
    )


def allow_asking_any_hub(permissions: Permissions, gate_id: str) -> None:
    permissions.allow(
        ["lambda:InvokeFunction"],
        [permissions.arns.of("lambda", f"function:*:{names.read_alias(gate_id)}")],
        wildcard="The gate's hub is not known at synth. The alias stands for this gate alone.",
    )


def allow_reading_chains(permissions: Permissions) -> None:
    """Allows reading any gate that one of the account's can follow: on another hub, or shared by another account."""
    allow_reading_other_hubs(permissions)
    arns = permissions.arns
    permissions.allow(
        ["ssm:GetParameters"], [arns.parameter(f"{names.GATES_PATH}/*")], wildcard=_OTHER_STACKS
    )
    permissions.allow(
        ["lambda:InvokeFunction"],
        [sharing.function_arn(arns.partition, arns.region, "*", sharing.function_name("*", arns.account))],
        wildcard="The gate's own account says who may invoke its function.",
    )


def allow_reading_other_hubs(permissions: Permissions) -> None:
    """Allows a hub's function to read the gates of the account's other hubs, which may halt the same machine."""
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"],
        [permissions.arns.of("dynamodb", ANY_GATE_TABLE)],
        wildcard="The account's other hubs are not known at synth. CloudFormation names their tables so.",
    )
    _allow_any_table_key(permissions)


def _allow_any_table_key(permissions: Permissions) -> None:
    arns = permissions.arns
    permissions.allow(
        ["kms:Decrypt"],
        [arns.of("kms", "key/*")],
        conditions={"StringEquals": {"kms:ViaService": f"dynamodb.{arns.region}.amazonaws.com"}},
        wildcard="The hub's key is not known at synth. A condition limits this to DynamoDB's use of it.",
    )


def _readable_items(gate_id: str) -> Conditions:
    partitions = [gate_id, stops_partition(gate_id), halts_partition(gate_id), hub_partition(gate_id)]
    return {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": partitions}}


def allow_starting_job(permissions: Permissions, job_name: str) -> None:
    """Allows `run` on a contract on a team's own job."""
    job = permissions.arns.glue(f"job/{job_name}")
    permissions.allow(["glue:StartJobRun", "glue:GetJobRun", "glue:GetJobRuns"], [job])


def allow_asking_for_run(permissions: Permissions, hub: IContractHub, gate_id: str) -> None:
    """Allows having the hub start a run, and not starting one directly.

    A job's arguments can bring code of their own, and the evaluator's input can name any gate.
    """
    permissions.allow(
        ["lambda:InvokeFunction"],
        [f"{hub.workflow_handler.function_arn}:{names.run_alias(gate_id)}"],
        wildcard=_OTHER_STACKS if gate_id == _ANY_GATE else None,
    )


def allow_following_evaluation(permissions: Permissions, evaluator: sfn.IStateMachine, gate_id: str) -> None:
    """Allows waiting for the end of a catalog contract's run."""
    name = Fn.select(6, Fn.split(":", evaluator.state_machine_arn))
    permissions.allow(
        ["states:DescribeExecution"],
        # A `*` would also match the executions of a gate whose id begins with this one.
        [permissions.arns.of("states", f"execution:{name}:{gate_id}-{'?' * 12}")],
        wildcard="Executions are named at run time.",
    )


def allow_any_evaluation(permissions: Permissions, evaluator: sfn.IStateMachine) -> None:
    """Allows running any of the hub's catalog contracts, and waiting for the end."""
    permissions.allow(["states:StartExecution"], [evaluator.state_machine_arn])
    allow_following_evaluation(permissions, evaluator, _ANY_GATE)


def allow_commanding_job(permissions: Permissions, job_name: str) -> None:
    """Allows the commands that the job carries out, such as `release` and `replay`."""
    job = permissions.arns.glue(f"job/{job_name}")
    permissions.allow(_COMMAND_JOB, [job])


def allow_explaining_runs(permissions: Permissions, hub: IContractHub, gate_id: str) -> None:
    """Allows reading which files the gate's job refused, and why one of its runs failed."""
    wildcard = _OTHER_STACKS if gate_id == _ANY_GATE else None
    records = [names.own_prefix(gate_id) + name for name in ("refused.json", _HELD_RECORD)]
    permissions.allow(
        ["s3:GetObject"], list(map(hub.results_bucket.arn_for_objects, records)), wildcard=wildcard
    )
    permissions.allow_key(hub.results_bucket.encryption_key, write=False)
    job = permissions.arns.glue(f"job/{names.job_name(gate_id)}")
    permissions.allow(["glue:GetJobRun", "glue:GetJobRuns"], [job], wildcard=wildcard)


def allow_row_tables(permissions: Permissions, hub: IContractHub, gate_id: str, *, with_values: bool) -> None:
    """Allows `status` to count the rows that wait in quarantine or are held, and `with_values`, `rows` to read them."""
    bucket, folder = hub.results_bucket, names.own_prefix(gate_id)
    kinds = (*_WAITING_ROWS, "landed") if with_values else _WAITING_ROWS
    tables = [CatalogTable(hub.database_name, names.row_table(gate_id, kind)) for kind in kinds]
    permissions.allow(["glue:GetTable"], data_access.table_arns(permissions, tables))
    files = "*" if with_values else "*.metadata.json"
    permissions.allow(
        ["s3:GetObject"],
        [bucket.arn_for_objects(f"{folder}{kind}/{files}") for kind in kinds],
        wildcard="Iceberg names its files at run time.",
    )
    only_held_record = {"StringEquals": {"s3:prefix": folder + _HELD_RECORD}}
    permissions.allow(["s3:ListBucket"], [bucket.bucket_arn], conditions=only_held_record)
    permissions.allow_key(bucket.encryption_key, write=False)


def _allow_resuming(permissions: Permissions, hub: IContractHub, gate_id: str) -> None:
    """Allows `resume` to redrive an execution with the role of its halt, and to take it off the gate's list."""
    permissions.allow(
        ["sts:AssumeRole"],
        [f"arn:{permissions.arns.partition}:iam::{permissions.arns.account}:role{ROLE_PATH}*"],
        conditions={"StringLike": {"sts:ExternalId": gatekeeper_id(hub.hub_id, gate_id)}},
        wildcard="A halt's role lies in its state machine's stack, and trusts only the external ids of its gates.",
    )
    stops = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [stops_partition(gate_id)]}}
    permissions.allow(["dynamodb:DeleteItem"], [hub.gate_table.table_arn], conditions=stops)


def _allow_diagnosing(permissions: Permissions, hub: IContractHub) -> None:
    """Allows `doctor`. It is the same for every contract, so CDK merges it for the gatekeeper of many."""
    arns, bucket = permissions.arns, hub.results_bucket
    permissions.allow_on_any_ruleset(
        [
            "glue:GetDataQualityResult",
            "glue:GetDataQualityRuleset",
            "glue:GetDataQualityRulesetEvaluationRun",
            "glue:ListDataQualityResults",
        ]
    )
    permissions.allow(
        ["glue:GetJob"], [arns.glue(f"job/{names.job_name(_ANY_GATE)}")], wildcard=_OTHER_STACKS
    )
    permissions.allow(
        ["glue:GetTable"],
        data_access.table_arns(permissions, [CatalogTable(hub.database_name, "*")]),
        wildcard="Runs make the tables of the hub's database. This reads their definitions, and no row.",
    )
    # Not the manifests, whose column bounds are values from rows.
    folders = (names.SHARED_TABLES_PREFIX, names.own_prefix(_ANY_GATE))
    permissions.allow(
        ["s3:GetObject"],
        [
            bucket.arn_for_objects(folder + name)
            for folder in folders
            for name in ("*.metadata.json", "*/snap-*.avro")
        ],
        wildcard="Iceberg names its metadata files at run time.",
    )
    # Without it, S3 answers 403 for a file that is gone.
    permissions.allow(["s3:ListBucket"], [bucket.bucket_arn])
    permissions.allow_key(bucket.encryption_key, write=False)
    permissions.allow(
        ["events:DescribeRule", "events:ListTargetsByRule"],
        [arns.of("events", f"rule/{names.rule_name(hub.hub_id, '*')}")],
        wildcard="The hub's rules share this prefix.",
    )
    permissions.allow(["sqs:GetQueueAttributes"], [hub.dead_letter_queue.queue_arn])
    permissions.allow(
        ["sns:ListSubscriptionsByTopic"], [topic.topic_arn for topic in (hub.topic, hub.chat_topic) if topic]
    )
    permissions.allow(
        [
            "cloudwatch:DescribeAlarms",
            "cloudwatch:DescribeAlarmsForMetric",
            "cloudwatch:GetMetricStatistics",
            "cloudwatch:ListMetrics",
            "states:ListStateMachines",
        ],
        ["*"],
        wildcard="These read-only actions search the account, and take no resource.",
    )


def allow_migrating(permissions: Permissions, hub: IContractHub, gate_id: str, old_id: str) -> None:
    _allow_reaching_old_gate(permissions, old_id)
    executions = {
        "dynamodb:LeadingKeys": [places_partition(gate_id), stops_partition(gate_id)],
        "dynamodb:Attributes": list(EXECUTION_ATTRIBUTES),
    }
    permissions.allow(
        ["dynamodb:UpdateItem"],
        [hub.gate_table.table_arn],
        conditions={"ForAllValues:StringEquals": executions},
    )
    permissions.allow(
        ["s3:PutObject", "s3:AbortMultipartUpload"],
        [hub.results_bucket.arn_for_objects(f"{names.own_prefix(gate_id)}{migration.COPIES}*")],
        wildcard="The copy holds every file of the old gate's folder.",
    )
    permissions.allow_key(hub.results_bucket.encryption_key, write=True)


def _allow_reaching_old_gate(permissions: Permissions, old_id: str) -> None:
    arns, folder = permissions.arns, names.own_prefix(old_id)
    permissions.allow(["ssm:GetParameter"], [arns.parameter(names.gate_parameter(old_id))])
    permissions.allow(["dynamodb:ListTables"], ["*"], wildcard=_ANY_HUB)
    partitions = [old_id, places_partition(old_id), stops_partition(old_id), baseline_partition(old_id)]
    permissions.allow(
        ["dynamodb:GetItem", "dynamodb:Query"],
        [arns.of("dynamodb", "table/*Gates*")],
        conditions={"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": partitions}},
        wildcard=_ANY_HUB,
    )
    own_record = {"dynamodb:LeadingKeys": [old_id], "dynamodb:Attributes": list(GATEKEEPER_ATTRIBUTES)}
    permissions.allow(
        ["dynamodb:UpdateItem"],
        [arns.of("dynamodb", "table/*Gates*")],
        conditions={"ForAllValues:StringEquals": own_record},
        wildcard=_ANY_HUB,
    )
    tables = ["verdicts", *(names.row_table(old_id, kind) for kind in names.ROW_TABLES)]
    permissions.allow(
        ["glue:GetDatabases", "glue:GetTable"],
        data_access.table_arns(permissions, [CatalogTable("*", name) for name in tables]),
        wildcard=_ANY_HUB,
    )
    permissions.allow(
        ["s3:ListBucket"],
        [arns.bucket("*")],
        conditions={"StringEquals": {"s3:prefix": folder}},
        wildcard=_ANY_HUB,
    )
    permissions.allow(["s3:GetObject"], [arns.bucket(f"*/{folder}*")], wildcard=_ANY_HUB)
