"""A deployed hub in moto. Every call that a handler makes is held to the synthesized policy of its role."""

import json
from collections import defaultdict

import boto3
import pytest
from moto import mock_aws

from dqgate_lambda import handler, workflow
from dqgate_lambda.services import Services
from dqgate_runtime.aws import Clients
from tests.aws.hub.app import add_stack
from tests.support import iam
from tests.support.apps import new_app, synthesized
from tests.support.gates import Clock
from tests.support.glue_stub import GlueStub
from tests.support.stores import deploy


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "hub" and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("hub"))


class RecordedClients(Clients):
    calls: list

    def _client(self, service):
        is_new = service not in self._clients
        client = super()._client(service)
        if is_new:
            iam.record_calls(client.meta.events, self.calls)
        return client


class RecordedServices(Services):
    def __init__(self, hub, role_arn):
        self._calls, self._role_arn = hub.calls, role_arn
        super().__init__(hub.hub_id, hub.session, hub.clock)

    def _new_clients(self, config, role_arn=None):
        clients = RecordedClients(self.session, config, role_arn and self._keys_of(role_arn))
        clients.calls = self._calls[role_arn or self._role_arn]
        return clients


class Hub:
    def __init__(self, assembly, session, glue):
        self.assembly, self.session, self.glue, self.clock = assembly, session, glue, glue.clock
        self.calls = defaultdict(list)
        self.function = assembly.one("AWS::Lambda::Function", "DqgateHubHandler").properties
        self.hub_id = self.function["Environment"]["Variables"]["HUB_ID"]
        self.services = RecordedServices(self, self.function["Role"])
        workflow_role = assembly.one("AWS::Lambda::Function", "DqgateHubWorkflowHandler").properties["Role"]
        self._workflow_services = RecordedServices(self, workflow_role)
        # The tests' own calls, which no policy limits.
        contracts = Services(self.hub_id, session, self.clock).contracts()
        self.contracts = {contract.registration.contract: contract for contract in contracts}
        self.states = session.client("stepfunctions")
        self._machines = {
            machine.logical_id[:-8]: machine
            for machine in assembly.resources("AWS::StepFunctions::StateMachine")
        }

    def gate(self, name):
        return self.contracts[name].gate

    def handle(self, event):
        handler.dispatch(self.services, event)

    def ask(self, action, name, execution="arn:aws:states:us-east-1:123456789012:execution:m:e", **fields):
        state = {"Name": action, "EnteredTime": self.clock().isoformat()}
        event = {
            "action": action,
            "gate": self.gate(name).id,
            "execution": execution,
            "state": state,
            **fields,
        }
        return workflow.dispatch(self._workflow_services, event)

    def changed(self, name):
        """Delivers the gate table's stream."""
        self.handle(
            {"Records": [{"dynamodb": {"Keys": {"pk": {"S": self.gate(name).id}, "sk": {"S": "gate"}}}}]}
        )

    def sweep(self):
        self.handle({"action": "sweep"})

    def glue_event(self, name, failed=(), run_id="jr_1"):
        self.clock.advance(minutes=1)
        contract = self.contracts[name]
        return self.glue.event(contract.registration, failed, run_id, plan=contract.plan())

    def machine_arn(self, machine):
        return self._machines[machine].arn

    def start(self, machine):
        return self.states.start_execution(stateMachineArn=self.machine_arn(machine))["executionArn"]

    def state_of(self, execution):
        return self.states.describe_execution(executionArn=execution)["status"]

    def made(self, operation):
        return [params for calls in self.calls.values() for _, name, params in calls if name == operation]

    def notices(self, name):
        return [
            notice
            for notice in self.made("Publish")
            if notice["MessageAttributes"]["contract"]["StringValue"] == name
        ]

    def events(self, kind):
        entries = (entry for call in self.made("PutEvents") for entry in call["Entries"])
        return [json.loads(entry["Detail"]) for entry in entries if entry["DetailType"] == kind]

    def metrics(self):
        data = (datum for call in self.made("PutMetricData") for datum in call["MetricData"])
        return {
            (datum["MetricName"], *(d["Value"] for d in datum["Dimensions"][1:])): datum["Value"]
            for datum in data
        }


@pytest.fixture(scope="package")
def assembly(tmp_path_factory):
    app = new_app(tmp_path_factory.mktemp("cdk.out"))
    add_stack(app)
    return synthesized(app)


@pytest.fixture(scope="package")
def session():
    """Shared, as loading botocore's models anew would take most of each test's time."""
    with mock_aws():
        return boto3.Session()


@pytest.fixture
def hub(assembly, session, monkeypatch):
    with mock_aws(config={"core": {"reset_boto3_session": False}}), GlueStub(Clock()) as glue:
        deploy(assembly, session)
        monkeypatch.setenv("AWS_ENDPOINT_URL_GLUE", glue.url)
        hub = Hub(assembly, session, glue)
        for name, value in hub.function["Environment"]["Variables"].items():
            monkeypatch.setenv(name, value)
        yield hub

    starts = glue.sent("StartDataQualityRulesetEvaluationRun")
    for role, calls in hub.calls.items():
        # What was sent counts, not the stand-in that the client was given to validate.
        sent = [
            (*call[:2], starts[0]) if call[1] == "StartDataQualityRulesetEvaluationRun" else call
            for call in calls
        ]
        assert iam.denied(assembly.statements(role), sent) == []
    said = json.dumps(
        [hub.made(operation) for operation in ("Publish", "PutEvents", "StopExecution", "TransactWriteItems")]
    )
    assert "a-private-value" not in said
