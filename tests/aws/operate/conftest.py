"""A deployment in moto, and a terminal on it. A command can do only what its role's grant allows."""

import functools
import json
import shlex
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from types import SimpleNamespace

import botocore.session
import pytest
from click.testing import CliRunner
from moto import mock_aws

from dqgate.cli import aws
from dqgate.cli.deployed import operating
from dqgate.cli.main import cli
from dqgate.operate.account import Account
from dqgate_runtime import names
from dqgate_runtime.aws import Clients
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.runners.base import Narrowing
from tests.aws.operate.app import add_stacks
from tests.aws.operate.cloud import Cloud
from tests.aws.operate.glue import OperatedGlue
from tests.support import gates, iam
from tests.support.apps import new_app, synthesized

_shared_loader = functools.cache(botocore.session.create_loader)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "operate":
            item.add_marker(pytest.mark.xdist_group("operate"))


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    calls: list

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """All that was printed, however its lines were wrapped."""
        return " ".join((self.out + self.err).split())


class Deployment:
    def __init__(self, cloud, glue, monkeypatch):
        self.cloud, self.assembly, self.glue, self.clock = cloud, cloud.assembly, glue, glue.clock
        self.account = Account(Clients(cloud.session), str)
        self.customers, self.orders = self.account.contracts()
        self.customers.gate.clock = self.orders.gate.clock = self.clock
        self.hub = self.orders.hub
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(cloud, "invoke", self._start_as_the_hub)

    def _start_as_the_hub(self, request):
        runner = (self.orders if request["gate"] == self.orders.id else self.customers).runner
        narrowing = Narrowing(request["predicate"], request["backfill"])
        return {"run_id": runner.start(self.account.clients, None, narrowing)}

    def run(self, line, *, role=None, answer=None, may_be_denied=False):
        """Runs a command as a role. With an `answer`, or a function that gives one, there is a terminal."""
        is_read = line.startswith(("status", "wait", "doctor", "anomalies")) and "clude" not in line
        statements = self._statements(role or ("OnCall" if is_read else "GatekeeperOfOrders"))
        calls = self.cloud.assume(statements)
        with self._monkeypatch.context() as patch:
            patch.setattr(aws, "_new_session", self.cloud.session_of_commands)
            patch.setattr(operating, "is_interactive", lambda: answer is not None)
            if callable(answer):
                patch.setattr("click.confirm", lambda *_, **__: answer())
            typed = f"{answer}\n" if isinstance(answer, str) else None
            result = CliRunner().invoke(
                cli,
                shlex.split(line),
                input=typed,
                env={"COLUMNS": "80", "DQGATE_DEBUG": "1"},
                catch_exceptions=False,
            )
        print(f"$ dqgate {line}\n{result.output}")
        if not may_be_denied:
            assert iam.denied(statements, calls) == []
            assert iam.denied(self._statements("GatekeeperOfAll"), calls) == []
        return Outcome(result.exit_code, result.stdout, result.stderr, calls)

    def _statements(self, role):
        return self.assembly.statements(self.assembly.resources("AWS::IAM::Role", role)[0].arn)

    def judge(self, kind, contract=None, **changes):
        """Does what a run does. An ETL run names its batch, and records the one that it refuses."""
        contract = contract or self.orders
        run = gates.begin(contract.gate)
        verdict = gates.summary(kind, run.id, self.clock.advance(minutes=1))
        verdict = replace(
            verdict, **{"batch_id": f"batch_{run.id[3:]}" if contract.runner.job_name else None, **changes}
        )
        contract.gate.record_verdict(run, verdict)
        if verdict.refused:
            files = [{"uri": f"s3://lake/in/orders/{number}.csv"} for number in range(7)]
            record = {"format": 1, "id": verdict.batch_id, "objects": files, "branch": None}
            self.put(names.own_prefix(contract.id) + "refused.json", json.dumps(record))
        return verdict

    def put(self, key, body):
        self.account.clients.s3.put_object(Bucket=self.hub.bucket, Key=key, Body=body)
        return f"s3://{self.hub.bucket}/{key}"

    def history(self, contract=None):
        contract = contract or self.orders
        return list(contract.gate.table.history(contract.id))


@pytest.fixture(scope="package")
def app(tmp_path_factory):
    app = new_app(tmp_path_factory.mktemp("cdk.out"))
    add_stacks(app)
    app.synth()
    return app


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """No waiting between tries, and botocore's models are loaded once."""
    for module in ("botocore.endpoint", "dqgate_runtime.runners.control"):
        monkeypatch.setattr(
            f"{module}.time", SimpleNamespace(sleep=lambda seconds: None, monotonic=time.monotonic)
        )
    monkeypatch.setattr(botocore.session, "create_loader", _shared_loader)


@pytest.fixture(scope="package")
def cloud(app):
    with mock_aws(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.session, "create_loader", _shared_loader)
        yield Cloud(synthesized(app))


@pytest.fixture
def deployed(cloud, monkeypatch):
    with OperatedGlue(gates.Clock(utc_now() - timedelta(hours=3))) as glue:
        monkeypatch.setenv("AWS_ENDPOINT_URL_GLUE", glue.url)
        deployment = Deployment(cloud, glue, monkeypatch)
        yield deployment
    cloud.reset(deployment.hub)
