"""What every deployed contract has, whichever of Glue's entry points evaluates it."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from aws_cdk import CfnOutput, Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct, IConstruct

from dqgate import Contract
from dqgate.deployable.contracts import unused_locations
from dqgate_cdk.contracts import chains, checks, job_permissions, roles
from dqgate_cdk.contracts.chains import Link
from dqgate_cdk.core.assets import StackPlans
from dqgate_cdk.core.environment import require_beside_hub
from dqgate_cdk.core.naming import path_hash, short_hash, top_stack
from dqgate_cdk.core.props import refuse_all
from dqgate_cdk.core.registration import register, registration_text, template_json
from dqgate_cdk.datasets.catalog import GlueTable
from dqgate_cdk.datasets.file_locations import FileLocations
from dqgate_cdk.datasets.source import Source, SourceKind, source_kind
from dqgate_cdk.datasets.target import TargetKind
from dqgate_cdk.gates.functions import Share, own_account_function
from dqgate_cdk.gates.identity import GateIdentity, gate_hash
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub import grants
from dqgate_cdk.hub.grants import allow_migrating
from dqgate_cdk.hub.hub import ContractHub
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.iam.lake_formation import LakeFormationGrants
from dqgate_cdk.iam.permissions import (
    GranteePermissions,
    Permissions,
    PolicyPermissions,
    is_attached,
)
from dqgate_cdk.workflows.halts import Halter, gatekeeper_id, send_started_execution
from dqgate_cdk.workflows.steps import GateSteps, new_alias
from dqgate_runtime import names
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import sharing
from dqgate_runtime.gate.registry import EdgeRegistration, GateRegistration
from dqgate_runtime.plan import Plan

Schedule = Duration | events.Schedule


class ContractBase(IGate):
    """The base of every kind of contract. It is public for type hints, not for subclassing.

    :ivar contract: The contract that is enforced.
    :ivar hub: The hub that keeps the gate.
    :ivar role: The role with which Glue evaluates the contract.
    :ivar policy: What the contract adds to that role.
    :ivar ruleset: The contract's rules, saved in Glue, unless `save_ruleset` is False.
    :ivar event_rule: The rule that sends Glue's event of a failed evaluation to the hub.
    :ivar rules_failed_alarm: The alarm on Glue's own count of failed rules.
    :ivar schedule_rule: The rule behind `schedule`, if that is set.
    """

    ruleset: glue.CfnDataQualityRuleset | None
    event_rule: events.CfnRule
    rules_failed_alarm: cloudwatch.Alarm
    schedule_rule: events.CfnRule | None
    _glue_dimensions: Mapping[str, str]
    _takes_references = True
    """False for a kind of contract whose own script passes the references."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        contract: Contract,
        references: Mapping[str, Source | GlueTable] | None,
        file_locations: Mapping[str, s3.IBucket | Source] | None,
        gate_name: str | None,
        hub: IContractHub | None,
        role: iam.IRole | None,
        enforce: bool,
        depends_on: Sequence[IGate],
        follow_upstream: bool,
        lands_rows: bool,
        schema: Mapping[str, str] | None,
    ) -> None:
        super().__init__(scope, id)
        self.contract = contract
        self._references = {alias: source_kind(dataset) for alias, dataset in (references or {}).items()}
        checks.check_contract(self, contract, self._references if self._takes_references else None, schema)
        self._files = FileLocations(file_locations or {})
        plan = contract.plan(enforce=enforce, lands_rows=lands_rows, rewrite_path=self._files.rewrite)
        plan = self._completed(plan)
        checks.check_plain_text(self, plan)
        refuse_all(self.node.path, unused_locations(contract, file_locations or {}))
        self._plan = plan.located(self._files.placeholders)

        self.hub = hub or ContractHub.of(self)
        self._binding = self.hub.bind(self)
        self._identity = GateIdentity(self, contract.name, gate_name)
        self.gate_id = self._identity.gate_id
        plans = StackPlans.of(self)
        self._plan_uri, self._plan_arn = plans.add(self.gate_id, plan), plans.object_arn
        self._binding.add_plans(self, plans.bucket_name)

        self._owns_role = role is None
        self.role: iam.IRole = role or self._default_role()
        self.policy = roles.attach_policy(self, self.role, self.gate_id)
        self._permissions = PolicyPermissions(self.policy, self.policy.document)
        self._files.allow_reading(self, self._permissions)
        self._before_registration: list[IConstruct] = [self.policy, *self._binding.functions]
        self._lake_grants: list[IConstruct] = []
        self._triggers: list[events.CfnRule] = []
        self._depends_on, self._follows_upstream = list(depends_on), follow_upstream
        self._gates_of_other_hubs: list[str] = []
        self._readers: list[Permissions] = []

    @property
    def grant_principal(self) -> iam.IPrincipal:
        """The contract's role, so that `bucket.grant_read(contract)` works."""
        return self.role.grant_principal

    def halts(
        self, state_machine: sfn.IStateMachine, *, resume: bool = False, guarded: bool | None = None
    ) -> iam.Role:
        require_beside_hub(state_machine, self.hub)
        require_beside_hub(state_machine, self.hub, state_machine.env)
        halter = Halter.of(state_machine, self._binding.key, self._binding.trusted(workflows=False))
        halt = halter.add(self.gate_id, resume=resume, guarded=guarded)
        halter.trust_gatekeeper(gatekeeper_id(self.hub.hub_id, self.gate_id))
        halter.register(halt)
        name = f"started-{path_hash(halter)}-{gate_hash(self.gate_id)}"
        pattern = halter.starts(only_redriven=halt.guarded)
        rule = self._binding.rules.add(halter, f"{self.gate_id}Started", name, pattern=pattern)
        send_started_execution(rule, {"action": "execution_started", "gate": self.gate_id})
        return halter.role

    def share_with(self, account: str) -> None:
        """Lets another account read this gate, receive its events and have it halt that account's state machines.

        That account uses `Gate.from_gate_name`. It can read no other gate, write no verdict and stop nobody
        else's executions. The contract needs a `gate_name`.

        :param account: The other account's id.
        """
        sharing.require_account(account)
        if not self._identity.is_named:
            raise InputError(
                f"{self.node.path}: another account finds a gate by its name. To keep the deployed gate, pass "
                f'gate_name="{self.gate_id}".'
            )
        if account == Stack.of(self).account:
            if not self.node.try_find_child("GateFunction"):
                self._identity.pin_logical_ids(own_account_function(self, self._binding, self.gate_id))
        elif not self.node.try_find_child(f"SharedWith{account}"):
            self._identity.pin_logical_ids(Share(self, self._binding, self.gate_id, account))

    def metric(self, metric_name: str, **props: Any) -> cloudwatch.Metric:
        dimensions = {"Hub": self.hub.hub_id, "Gate": self.gate_id}
        return self.hub.metric(metric_name, **({"dimensions_map": dimensions} | props))

    def metric_glue_rules_failed(self, **props: Any) -> cloudwatch.Metric:
        """Returns Glue's own count of failed rules, which includes warnings. AWS does not document its dimensions.

        :param props: Those of `cloudwatch.Metric`.
        """
        props = {
            "dimensions_map": self._glue_dimensions,
            "statistic": "Sum",
            "period": Duration.minutes(1),
            **props,
        }
        return cloudwatch.Metric(
            namespace=names.GLUE_METRIC_NAMESPACE, metric_name="glue.data.quality.rules.failed", **props
        )

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        return self._reader(grantee).grant

    def grant_read_rows(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allows `dqgate rows`, which shows the values of quarantined and held rows, and all that `grant_read` does.

        :param grantee: A role, user or group of the hub's account.
        """
        if not self._plan.lands_rows:
            raise InputError(
                f"{self.node.path}: this contract judges rows where they lie and sets none aside, so "
                "grant_read_rows has nothing to grant. Grant reading the table itself."
            )
        return self._reader(grantee, with_values=True).grant

    def grant_run(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allows starting a run, with `dqgate run` or from Airflow, and all that `grant_read` does.

        :param grantee: A role, user or group of the hub's account.
        """
        permissions = self._reader(grantee)
        self._allow_running(permissions)
        return permissions.grant

    def grant_override(self, grantee: iam.IGrantable) -> iam.Grant:
        """Makes the grantee this contract's gatekeeper, who can run the operating commands on it.

        :param grantee: A role, user or group of the hub's account.
        """
        permissions = GranteePermissions(grantee, self)
        self._allow_reading(permissions)
        self._allow_gatekeeping(permissions)
        return permissions.grant

    def grant_migrate(self, grantee: iam.IGrantable, *, from_gate_id: str) -> iam.Grant:
        """Allows `dqgate migrate` from an old gate to this one, and all that `grant_override` does.

        In any hub of the account, the grantee can read the old gate's state and rows, and write its record.

        :param grantee: A role, user or group of the hub's account.
        :param from_gate_id: The old gate's id. If only the hub has changed, that is this gate's own.
        """
        if not names.is_gate_id(from_gate_id):
            raise InputError(
                f"{self.node.path}: from_gate_id must be {names.GATE_ID_RULE}, not {from_gate_id!r}."
            )
        permissions = GranteePermissions(grantee, self)
        allow_migrating(permissions, self.hub, self.gate_id, from_gate_id)
        return permissions.grant.combine(self.grant_override(grantee))

    def _reader(self, grantee: iam.IGrantable, *, with_values: bool = False) -> GranteePermissions:
        permissions = GranteePermissions(grantee, self)
        self._allow_reading(permissions)
        if self._plan.lands_rows:
            grants.allow_row_tables(permissions, self.hub, self.gate_id, with_values=with_values)
        return permissions

    # What a kind of contract can extend

    @abstractmethod
    def _allow_running(self, permissions: Permissions) -> None:
        """Allows starting a run and following it to its end."""

    def _completed(self, plan: Plan) -> Plan:
        return plan

    def _as_source(self, reader: str) -> Source:
        """Returns the data that this contract vouches for, for a contract below it to read."""
        raise InputError(
            f"{reader}: {self.node.path} is on your own job, so dqgate does not know where its rows are. Pass "
            "the table or folder as source=, and the contract in depends_on=."
        )

    def _wait_for_upstream(self, chain_function: str) -> None:
        """Lets the contract's job ask how the gates above read, for a kind whose job loads rows."""

    def _default_role(self) -> iam.IRole:
        return iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("glue.amazonaws.com"))

    def _allow_reading(self, permissions: Permissions) -> None:
        grants.allow_reading_gate(permissions, self.hub, self.gate_id, self.contract.name)
        self._readers.append(permissions)
        if self.node.try_find_child("ReadAlias"):
            grants.allow_asking_hub(permissions, self.hub, self.gate_id)

    def _allow_gatekeeping(self, permissions: Permissions) -> None:
        grants.allow_gatekeeping(permissions, self.hub, self.gate_id)
        permissions.allow(["s3:GetObject"], [self._plan_arn])

    # What a kind of contract builds itself from. It calls `_register` last.

    def _steps(self, scope: Construct, *, runs: bool = True) -> GateSteps:
        require_beside_hub(scope, self.hub)
        return GateSteps(self.hub.workflow_handler, self.gate_id, alias=self._alias(runs=runs))

    def _alias(self, *, runs: bool) -> str:
        """Names the alias of the hub's function that serves this gate alone, and makes it on first use."""
        name = names.run_alias(self.gate_id) if runs else names.ask_alias(self.gate_id)
        construct_id = "RunAlias" if runs else "AskAlias"
        if not self.node.try_find_child(construct_id):
            self._identity.pin_logical_ids(new_alias(self, construct_id, self.hub.workflow_handler, name))
        return name

    def _allow_asking_for_run(self, permissions: Permissions) -> None:
        """Has `dqgate run` go through the hub. Only a contract with such a grant pays for the alias."""
        self._alias(runs=True)
        self._register_again(hub_starts=True)
        grants.allow_asking_for_run(permissions, self.hub, self.gate_id)

    def _allow_recording(self, job_name: str) -> None:
        """Lets a Glue job with the contract's role evaluate the contract and record the outcome."""
        job_permissions.allow_own_records(
            self._permissions, self._binding, self.gate_id, self.contract.name, job_name
        )
        if self._owns_role:
            self.role.add_managed_policy(job_permissions.hub_policy(self._binding))
        elif is_attached(self.policy):
            self.policy.node.add_dependency(job_permissions.role_policy(self, self._binding, self.role))
        else:
            job_permissions.allow_any_job(self._permissions, self._binding)

    def _results_uri(self, results_prefix: str | None) -> str | None:
        folder = self._binding.own_folder(self.gate_id).subfolder("glue-results")
        return folder.subfolder(results_prefix).uri if results_prefix else None

    def _save_ruleset(self, name: str) -> glue.CfnDataQualityRuleset:
        ruleset = glue.CfnDataQualityRuleset(
            self,
            "Ruleset",
            name=name,
            ruleset=self._plan.ruleset,
            description="Deployed by dqgate. Change the contract, not this ruleset.",
        )
        self._before_registration.append(ruleset)
        return ruleset

    def _watch_glue(
        self,
        *,
        event_filter: Mapping[str, Any],
        dimensions: Mapping[str, str],
        notify: bool,
        payload: str | None = None,
    ) -> None:
        """Makes the rule on Glue's event and the alarm on Glue's metric."""
        low_score = {"score": [{"numeric": ["<", self._plan.min_score or 1]}]}
        pattern = {
            "source": ["aws.glue-dataquality"],
            "detail-type": ["Data Quality Evaluation Results Available"],
            "detail": {**event_filter, "$or": [{"state": ["FAILED"]}, low_score]},
        }
        self.event_rule = self._binding.rules.add(
            self, "EventRule", self._identity.event_rule_name, pattern=pattern, payload=payload
        )
        self._glue_dimensions = dimensions
        self.rules_failed_alarm = self.metric_glue_rules_failed().create_alarm(
            self,
            "RulesFailed",
            alarm_description=f"A rule failed, perhaps only a warning. Run `dqgate status {self.gate_id}`.",
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        if notify:
            self._binding.notify_on(self.rules_failed_alarm)

    def _start_on(
        self, construct_id: str, *, schedule: Schedule | None = None, pattern: Any = None
    ) -> events.CfnRule:
        """Makes a rule that asks the hub for a run. The hub starts no second one while the first is going."""
        if isinstance(schedule, Duration):
            schedule = events.Schedule.rate(schedule)
        rule = self._binding.rules.add(
            self,
            construct_id,
            f"{self.gate_id}-{construct_id.lower()}",
            pattern=pattern,
            schedule=schedule.expression_string if schedule else None,
            payload=template_json({"action": "start", "gate": self.gate_id}),
        )
        self._triggers.append(rule)
        return rule

    def _grant_lake_formation(
        self, sources: Mapping[str, SourceKind], describer: iam.IRole | None = None
    ) -> LakeFormationGrants:
        """Grants reading these sources and the references, and writing the hub's database.

        `describer` is another role, which needs to see the tables but not their rows.
        """
        lake_grants = LakeFormationGrants(self, self.role, self._permissions)
        references = {f"Reference{alias}": reference for alias, reference in self._references.items()}
        for name, source in {**sources, **references}.items():
            if source.table:
                lake_grants.allow_reading(name, source.table)
                if describer:
                    lake_grants.allow_describing(name, source.table, describer)
                lake_grants.node.add_dependency(*source.dependencies)
        lake_grants.allow_writing("Hub", self.hub.database_name)
        self._lake_grants = lake_grants.needed
        return lake_grants

    def _register(
        self,
        *needed: IConstruct,
        reads: SourceKind | None = None,
        writes: TargetKind | None = None,
        **details: Any,
    ) -> None:
        """Publishes the contract once `needed` is deployed, and links it to the contracts above and below it.

        `details` are fields of `GateRegistration`.
        """
        plan = self._plan
        self._registration = registration = GateRegistration(
            gate_id=self.gate_id,
            contract=plan.name,
            stack=top_stack(self).stack_name,
            hub_id=self.hub.hub_id,
            gate_table=self.hub.gate_table.table_name,
            owners=plan.owners,
            on_failure=plan.on_failure,
            plan_uri=self._plan_uri,
            event_rule_name=str(self.event_rule.name),
            alarm_names=(self.rules_failed_alarm.alarm_name,),
            is_named=self._identity.is_named,
            has_function=self._identity.has_function,
            paths=self._files.placeholders,
            **details,
        )
        parameter, *copies = self._parameters = tuple(
            register(self, construct_id, name, registration)
            for construct_id, name in zip(
                ("Registration", "RegistrationByContract"),
                names.gate_parameters(self.gate_id, plan.name),
                strict=False,
            )
        )
        # The hub acts on a contract once it is registered, and drops a request for a run before then.
        parameter.node.add_dependency(*self._before_registration, *self._lake_grants, *needed)
        if registration.kind != "etl":  # only the hub can bring such a gate up to date
            self._let_readers_ask_hub()
        for later in (*copies, *self._triggers):
            later.node.add_dependency(parameter)
        if self._identity.has_function:
            own_account_function(self, self._binding, self.gate_id)
        for gate in self._depends_on:
            self._add_above(gate)
        read, written = (chains.dataset_of(dataset) if dataset else None for dataset in (reads, writes))
        link = Link(self, self._follows_upstream, self._add_above, read, written)
        chains.join(link, self._depends_on)
        CfnOutput(
            self, "GateId", value=self.gate_id, description=f"The gate id of contract {names.slug(plan.name)}"
        )
        self._identity.pin_logical_ids(self)

    def _add_above(self, gate: IGate) -> None:
        """Puts a gate above this one. A contract that is defined later may turn out to be one."""
        address, above = gate._as_upstream_of(self), self._registration.depends_on
        if address in above:
            return
        if address == self.gate_id:
            raise InputError(f"{self.node.path}: a contract cannot depend on its own gate.")
        edge_id = f"Below{short_hash(json.dumps(Stack.of(self).resolve(address)))}"
        if "/" not in address:
            register(
                self, edge_id, f"{names.below_path(address)}/{self.gate_id}", EdgeRegistration(self.gate_id)
            )
        chain_function = self._registration.chain_function
        if self._follows_upstream:
            chain_function = chain_function or self._chain_function()
            # A gate above that is not deployed yet would count as closed, and halt this one's workflows.
            if isinstance(gate, ContractBase) and Stack.of(gate) is Stack.of(self):
                self._parameters[0].node.add_dependency(gate._parameters[0])
            if getattr(gate, "hub", None) is not self.hub:
                self._hear_from(gate)
        self._register_again(depends_on=(*above, address), chain_function=chain_function)
        self._identity.pin_logical_ids(self)

    def _register_again(self, **changes: Any) -> None:
        self._registration = replace(self._registration, **changes)
        for parameter in self._parameters:
            parameter.value = registration_text(self, self._registration)

    def _let_readers_ask_hub(self) -> None:
        if not self.node.try_find_child("ReadAlias"):
            alias = new_alias(self, "ReadAlias", self.hub.workflow_handler, names.read_alias(self.gate_id))
            self._parameters[0].node.add_dependency(alias)
            for permissions in self._readers:
                grants.allow_asking_hub(permissions, self.hub, self.gate_id)

    def _chain_function(self) -> str:
        """Makes the alias of the hub's function that tells this gate's job and readers how the gates above read."""
        function, name = self.hub.workflow_handler, names.read_alias(self.gate_id)
        self._let_readers_ask_hub()
        if self._plan.lands_rows and self._plan.enforce:
            grants.allow_asking_hub(self._permissions, self.hub, self.gate_id)
            self._wait_for_upstream(f"{function.function_arn}:{name}")
        return f"{function.function_arn}:{name}"

    def _hear_from(self, gate: IGate) -> None:
        """Routes the events of a gate above to this gate's hub.

        A gate on another hub needs that, as a gate table streams only to its own hub.
        """
        self._gates_of_other_hubs.append(gate.gate_id)
        pattern = {"source": [names.EVENT_SOURCE], "detail": {"gate_id": self._gates_of_other_hubs}}
        rule = self.node.try_find_child("UpstreamChanged") or self._binding.rules.add(
            self,
            "UpstreamChanged",
            f"{self.gate_id}-upstream",
            pattern=pattern,
            payload=template_json({"action": "upstream_changed", "gate": self.gate_id}),
        )
        cast(events.CfnRule, rule).event_pattern = pattern
