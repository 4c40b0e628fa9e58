"""What is deployed. Each construct registers itself as one SSM parameter, which its stack owns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from dqgate_runtime import codec, names
from dqgate_runtime.aws import S3Uri, error_code
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.gate import predicates
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateSettings, utc_now
from dqgate_runtime.gate.table import GateTable
from dqgate_runtime.plan import Action, Owners, Plan

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_s3 import S3Client
    from types_boto3_ssm import SSMClient
    from types_boto3_ssm.type_defs import ParameterTypeDef

REGISTRATION_FORMAT = 2
"""That of a hub or a contract whose code keeps the gate's record in format 2."""
HALT_FORMAT = 1
_MAX_BATCH = 10

T = TypeVar("T")


@dataclass(frozen=True)
class HubRegistration:
    """A deployed hub."""

    hub_id: str
    stack: str
    gate_table: str
    database: str
    bucket: str
    topic_arn: str
    handler_name: str
    dead_letter_queue_url: str
    workflow_handler_name: str | None = None
    chat_topic_arn: str | None = None
    format: int = REGISTRATION_FORMAT

    def function(self, alias: str) -> str:
        """Names the function that answers a gate's users, under an alias that serves that gate alone."""
        return f"{self.workflow_handler_name}:{alias}"


@dataclass(frozen=True)
class TeamJobSettings:
    """The team's own Glue job that a `JobContract` is on."""

    name: str
    timeout_minutes: int
    evaluation_context: str | None = None
    """That of the job's own quality node, if the job does not call `enforce`."""
    run_arguments: Mapping[str, str] = field(default_factory=dict)
    """The arguments by which a run chooses this contract."""
    references: tuple[str, ...] = ()
    """The aliases for which `enforce` must be given a frame."""
    row_retention_days: int | None = None


@dataclass(frozen=True)
class GateRegistration:
    """A deployed contract."""

    gate_id: str
    contract: str
    kind: Literal["etl", "catalog", "job", "quality_node"]
    stack: str
    hub_id: str
    gate_table: str
    owners: Owners
    on_failure: Action
    terms: GateSettings
    plan_uri: str
    ruleset_name: str
    event_rule_name: str
    alarm_names: tuple[str, ...] = ()
    rule_metrics: bool = False
    is_named: bool = False
    """Whether it has a `gate_name`, and with that a function of its own."""
    has_function: bool = True
    """False for a named gate of a project that is not shared, and so has no Lambda function of its own."""
    ruleset_saved: bool = True
    """False if no ruleset is saved in Glue. `ruleset_name` is then only the job's evaluation context."""
    paths: Mapping[str, str] = field(default_factory=dict)
    """See `load_plan`."""
    starter_role_arn: str | None = None
    """The role with which the hub starts a catalog run, follows a team's job, or looks at an ETL job's source."""
    hub_starts: bool = False
    """Whether `dqgate run` asks the hub, since whoever starts a run directly could pass it anything."""
    evaluator_arn: str | None = None
    request: Mapping[str, Any] = field(default_factory=dict)
    """A catalog contract's StartDataQualityRulesetEvaluationRun request."""
    team_job: TeamJobSettings | None = None
    depends_on: tuple[str, ...] = ()
    """The ids of the gates directly above this one. Another account's is `ACCOUNT/GATE`."""
    chain_function: str | None = None
    """If the gate follows them, the function that tells its job and its readers how they read."""
    runs_after_upstream: bool = False
    """Whether the hub starts a run when one that it follows lands rows or reopens."""
    format: int = REGISTRATION_FORMAT

    @property
    def follows(self) -> tuple[str, ...]:
        """The gates directly above whose closing closes this one."""
        return self.depends_on if self.chain_function else ()

    @property
    def settings(self) -> GateSettings:
        """`terms`, together with what a catalog request or a team's job names, which synth may not know."""
        for source in self.request.get("DataSource", {}).values():
            table = ".".join(
                filter(None, (source.get(key) for key in ("CatalogId", "DatabaseName", "TableName")))
            )
            datasets = (source, *self.request.get("AdditionalDataSources", {}).values())
            read = [{key: value for key, value in one.items() if key != "ConnectionName"} for one in datasets]
            terms = self.terms.terms and codec.digest([self.terms.terms, read, self.paths])
            moves = predicates.moves_with_time(source.get("AdditionalOptions", {}).get("pushDownPredicate"))
            return replace(self.terms, subject=table, terms=terms, moves_with_time=moves)
        if job := self.team_job:
            return replace(self.terms, selector=codec.digest([job.evaluation_context, job.run_arguments]))
        return self.terms

    def gate(self, dynamodb: DynamoDBClient, clock: Callable[[], datetime] = utc_now) -> Gate:
        """Returns the gate by itself. `chain.gate_of` returns one that reads the gates above it too."""
        return Gate(GateTable(dynamodb, self.gate_table), self.gate_id, self.settings, clock)

    def plan(self, s3: S3Client) -> Plan:
        return load_plan(s3, self.plan_uri, self.paths)


@dataclass(frozen=True)
class HaltRegistration:
    """A state machine that a gate halts."""

    gate_id: str
    state_machine_arn: str
    role_arn: str
    guarded: bool
    """Whether the machine holds this contract's `require_open()` or `run_task()`."""
    resume: bool
    format: int = HALT_FORMAT


@dataclass(frozen=True)
class EdgeRegistration:
    """A gate that is directly below the one under whose path this is filed."""

    gate_id: str
    format: int = 1


def upgrade_advice(deployed: GateRegistration | HubRegistration) -> str | None:
    """Says which stack to deploy, if the code in it cannot read what this dqgate writes to a gate."""
    if deployed.format >= REGISTRATION_FORMAT:
        return None
    return f"Stack {deployed.stack} was deployed by an older dqgate. Upgrade dqgate in its CDK app, and deploy it."


def load_plan(s3: S3Client, uri: str, paths: Mapping[str, str]) -> Plan:
    """Reads a plan. A URI that ends in `#NAME` points into a file that holds several.

    `paths` gives this environment's S3 URI for each placeholder in the plan's file rules.
    """
    file, _, name = uri.partition("#")
    bucket, key = S3Uri.parse(file)
    content = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
    return Plan.from_json(codec.dumps(codec.parse(content, uri)[name]) if name else content).located(paths)


class _Stored(NamedTuple):
    """A registration whose format has not been checked. Every format keeps the keys by which it is picked."""

    what: str
    data: Mapping[str, Any]

    @classmethod
    def of(cls, parameter: ParameterTypeDef) -> _Stored:
        what = f"The parameter {parameter['Name']}"
        data = codec.parse(parameter["Value"], what)
        return cls(what, data if isinstance(data, dict) else {})

    def has(self, **having: str) -> bool:
        return having.items() <= self.data.items()


class Registry:
    """Reads the registrations of one account and region.

    An account's hubs are upgraded one by one, so a hub meets formats that are newer than its own. `having`
    picks registrations by their keys before their format is looked at.
    """

    def __init__(self, ssm: SSMClient) -> None:
        self._ssm = ssm
        self.listed: list[str] = []
        """A line for each gate that `gates` last came across, on whichever hub. It changes when the gate moves."""

    def hub(self, hub_id: str) -> HubRegistration:
        return _decoded(HubRegistration, self._get(names.hub_parameter(hub_id)))

    def hubs(self) -> list[HubRegistration]:
        return [_decoded(HubRegistration, stored) for stored in self._under(names.HUBS_PATH)]

    def gates(
        self, on_unreadable: Callable[[InputError], None] | None = None, /, **having: str
    ) -> list[GateRegistration]:
        """Lists the contracts. One that cannot be read raises, unless `on_unreadable` takes the error."""
        gates, self.listed = [], []
        for stored in self._under(names.GATES_PATH):
            self.listed.append(
                codec.dumps([stored.data.get(key) for key in ("gate_id", "gate_table", "terms")])
            )
            try:
                gates += [_decoded(GateRegistration, stored)] if stored.has(**having) else []
            except InputError as error:
                if on_unreadable is None:
                    raise
                on_unreadable(error)
        return gates

    def halts(self, gate_id: str) -> list[HaltRegistration]:
        return [_decoded(HaltRegistration, stored) for stored in self._under(names.halts_path(gate_id))]

    def gates_by_halted_machine(self) -> dict[str, list[str]]:
        """Returns gate ids by state machine ARN, whichever hub they belong to."""
        gates: dict[str, list[str]] = {}
        for _, halt in self._under(names.HALTS_PATH):
            gates.setdefault(halt["state_machine_arn"], []).append(halt["gate_id"])
        return gates

    def gate(self, gate_id: str, **having: str) -> GateRegistration | None:
        if not names.is_gate_id(gate_id):
            return None
        try:
            stored = self._get(names.gate_parameter(gate_id))
        except self._ssm.exceptions.ParameterNotFound:
            return None
        return _decoded(GateRegistration, stored) if stored.has(**having) else None

    def gates_with_ids(self, gate_ids: Sequence[str]) -> dict[str, GateRegistration]:
        """Returns those of these gates that are deployed and can be read, at ten to a call."""
        gates = {}
        for start in range(0, len(gate_ids), _MAX_BATCH):
            parameters = list(map(names.gate_parameter, gate_ids[start : start + _MAX_BATCH]))
            for parameter in self._ssm.get_parameters(Names=parameters)["Parameters"]:
                with suppress(InputError):
                    gate = _decoded(GateRegistration, _Stored.of(parameter))
                    gates[gate.gate_id] = gate
        return gates

    def below(self, gate_id: str) -> list[str]:
        """Returns the ids of the account's gates directly below one."""
        return sorted(stored.data["gate_id"] for stored in self._under(names.below_path(gate_id)))

    def find(self, name: str) -> GateRegistration:
        """Returns the gate with this id, or else the only deployment of the contract with this name."""
        nearby = self._nearby(name)
        if name in nearby:
            return _decoded(GateRegistration, nearby[name])
        found = [
            _decoded(GateRegistration, stored) for stored in nearby.values() if stored.has(contract=name)
        ]
        if len(found) > 1:
            choices = ", ".join(f"{gate.gate_id} (stack {gate.stack})" for gate in found)
            raise InputError(f"The contract {name} is deployed {len(found)} times. Name one gate: {choices}.")
        if not found:
            region = self._ssm.meta.region_name
            raise InputError(
                f"No contract or gate named {name} is deployed in {region}.{self._suggestion(name)}"
            )
        return found[0]

    def _suggestion(self, name: str) -> str:
        try:
            return did_you_mean(
                name, [known for gate in self.gates() for known in (gate.contract, gate.gate_id)]
            )
        except self._ssm.exceptions.ClientError:  # the caller may be allowed just its own contract
            return ""

    def _nearby(self, name: str) -> dict[str, _Stored]:
        """Returns, by gate id, what is registered in the folders where a gate or contract of this name lies."""
        by_id = (names.gate_folder(name),) if names.is_gate_id(name) else ()
        nearby: dict[str, _Stored] = {}
        denied = None
        for folder in dict.fromkeys((*by_id, *names.contract_folders(name))):
            try:
                nearby |= {stored.data.get("gate_id", ""): stored for stored in self._under(folder)}
            except self._ssm.exceptions.ClientError as error:
                # The caller may be allowed just the folder that holds its own gate.
                if error_code(error) != "AccessDeniedException":
                    raise
                denied = denied or error
            if name in nearby:
                break
        if denied and not nearby:
            raise denied
        return nearby

    def _get(self, name: str) -> _Stored:
        return _Stored.of(self._ssm.get_parameter(Name=name)["Parameter"])

    def _under(self, path: str) -> Iterator[_Stored]:
        for page in self._ssm.get_paginator("get_parameters_by_path").paginate(Path=path, Recursive=True):
            yield from map(_Stored.of, page["Parameters"])


def _decoded(kind: type[T], stored: _Stored) -> T:
    return codec.decode_stored(kind, stored.data, REGISTRATION_FORMAT, stored.what)
