"""An Airflow sensor that waits for a gate, and an operator that runs a contract. For Airflow 2 and 3."""

from __future__ import annotations

from typing import Any

import boto3
from airflow.exceptions import AirflowFailException

from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import UnfinishedError
from dqgate_runtime.gate.chain import gate_of
from dqgate_runtime.gate.client import closed_message, read_gate
from dqgate_runtime.gate.record import utc_now
from dqgate_runtime.gate.registry import Registry
from dqgate_runtime.gate.reports import status_report
from dqgate_runtime.runners.control import RunControl

try:
    from airflow.sdk import BaseOperator, BaseSensorOperator, PokeReturnValue
except ImportError:  # Airflow 2
    from airflow.models import BaseOperator
    from airflow.sensors.base import BaseSensorOperator, PokeReturnValue

__all__ = ["GateSensor", "RunContractOperator"]


class GateSensor(BaseSensorOperator):  # type: ignore[misc]
    """Waits until a contract's gate is open, and then pushes its status as an XCom.

    It frees its worker between checks unless you pass `mode="poke"`. The role needs the contract's `grant_read`.

    :param gate: A contract's name or a gate id. Templated.
    :param account: The account that shares the gate, which `gate` then names by its `gate_name`. Default: your own.
    :param aws_conn_id: A connection of Airflow's Amazon provider. Default: boto3's own credentials.
    :param region_name: Default: the connection's, or boto3's own.
    """

    template_fields = ("gate", "account", "aws_conn_id", "region_name")

    def __init__(
        self,
        *,
        gate: str,
        account: str | None = None,
        aws_conn_id: str | None = None,
        region_name: str | None = None,
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.gate = gate
        self.account = account
        self.aws_conn_id = aws_conn_id
        self.region_name = region_name

    def poke(self, context: Any) -> PokeReturnValue:
        """Reads the gate once, and has a changed table judged."""
        asked_at = getattr(context.get("ti"), "start_date", None) or utc_now()
        status = read_gate(self.gate, _session(self.aws_conn_id, self.region_name), self.account, asked_at)
        if not status.open:
            self.log.info("%s", closed_message(self.gate, status))
        return PokeReturnValue(status.open, status_report(status))


class RunContractOperator(BaseOperator):  # type: ignore[misc]
    """Runs a contract's job or evaluation to its end, and pushes the gate's status as an XCom.

    A run that gives no verdict fails the task, and Airflow may retry it. The role needs the contract's `grant_run`.

    :param gate: A contract's name or a gate id. Templated.
    :param fail_if_closed: Whether a gate that is closed after the run fails the task, with no retry, as the
        same data would breach again. Default: yes.
    :param aws_conn_id: A connection of Airflow's Amazon provider. Default: boto3's own credentials.
    :param region_name: Default: the connection's, or boto3's own.
    """

    template_fields = ("gate", "aws_conn_id", "region_name")

    def __init__(
        self,
        *,
        gate: str,
        fail_if_closed: bool = True,
        aws_conn_id: str | None = None,
        region_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.gate = gate
        self.fail_if_closed = fail_if_closed
        self.aws_conn_id = aws_conn_id
        self.region_name = region_name

    def execute(self, context: Any) -> dict[str, Any]:
        """Starts the run, waits for it, and returns the gate's status."""
        clients = Clients(_session(self.aws_conn_id, self.region_name))
        registration = Registry(clients.ssm).find(self.gate)
        asked_at = utc_now()
        run = RunControl(registration, clients).run_to_end(self.log.info)
        gate = gate_of(registration, clients)
        record = gate.record()
        status = gate.status(record, asked_at)
        # A job that refuses its batch fails too, but it has given a verdict.
        if run.state != "SUCCEEDED" and record.state.failure:
            raise UnfinishedError(f"Run {run.id} of {registration.contract} {record.state.failure.what}.")
        if self.fail_if_closed and not status.open:
            # A gate that halts nothing only waits for a verdict, so a retry may find it open.
            error = AirflowFailException if status.halts else UnfinishedError
            raise error(closed_message(registration.contract, status))
        return status_report(status)


def _session(aws_conn_id: str | None, region_name: str | None) -> boto3.Session:
    if aws_conn_id is None:
        return boto3.Session(region_name=region_name)
    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    # For a connection that does not exist, the hook would use the worker's own credentials, and so its account's gate.
    AwsBaseHook.get_connection(aws_conn_id)
    session: boto3.Session = AwsBaseHook(aws_conn_id).get_session(region_name=region_name)
    return session
