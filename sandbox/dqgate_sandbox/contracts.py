"""A deployed contract, as a test sees it: put files in, run it, look at what came out."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

from dqgate_glue.deployment import deployment_json
from dqgate_runtime import GateStatus, gate_status, names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.errors import did_you_mean
from dqgate_sandbox import runs
from dqgate_sandbox.arns import Env, Json
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.errors import SandboxError
from dqgate_sandbox.runs import FinishedRun
from dqgate_sandbox.services import Cloud

_BATCH_COLUMN = "dqgate_batch"


def find_contract(cloud: Cloud, name: str, account: str | None) -> SandboxContract:
    deployed = [
        (env, gate) for env, gate in cloud.registrations(names.GATES_PATH) if account in (None, env.account)
    ]
    found = [(env, gate) for env, gate in deployed if gate["gate_id"] == name]
    found = found or [(env, gate) for env, gate in deployed if gate["contract"] == name]
    if not found:
        known = sorted({gate["contract"] for _, gate in deployed})
        hint = did_you_mean(name, known) or f" It has: {', '.join(known) or 'none'}."
        raise SandboxError(f"The sandbox has no contract named {name}.{hint}")
    if len(found) > 1:
        choices = ", ".join(f"{gate['gate_id']} (account {env.account})" for env, gate in found)
        raise SandboxError(f"The contract {name} is deployed {len(found)} times. Name one gate: {choices}.")
    ((env, gate),) = found
    return SandboxContract(cloud, env, gate["gate_id"])


class SandboxContract:
    """A contract in a sandbox. It follows the contract through later deployments that keep its gate id.

    `Sandbox.contract()` makes it.

    :param gate_id: The id of its gate.
    """

    def __init__(self, _cloud: Cloud, _env: Env, gate_id: str) -> None:
        self._cloud, self._env, self._aws = _cloud, _env, _cloud.endpoint.admin(_env)
        self.gate_id = gate_id

    def put(self, key: str, body: str | bytes) -> None:
        """Uploads a file to the contract's source. In a partitioned table, it also registers the file's partition.

        :param key: The file's key, under the source's prefix or the table's location.
        :param body: Its content. Text is written as UTF-8.
        """
        folder, table = self._source()
        content = body.encode() if isinstance(body, str) else body
        self._owner_of(folder).s3.put_object(Bucket=folder.bucket, Key=folder.key + key, Body=content)
        if table and table.get("PartitionKeys"):
            self._add_partition(table, folder, key)

    def remove(self, key: str) -> None:
        """Deletes a file from the contract's source.

        :param key: As for `put`.
        """
        folder, _ = self._source()
        self._owner_of(folder).s3.delete_object(Bucket=folder.bucket, Key=folder.key + key)

    def run(
        self,
        arguments: Mapping[str, str] | None = None,
        *,
        kill_at: Callable[[AwsCall], bool] | None = None,
        **named_arguments: str,
    ) -> FinishedRun:
        """Runs the contract's job, or evaluates its table, and waits for the end. Events wait for `settle()`.

        :param arguments: Job arguments for this run, such as `{"--backfill": "day=1/"}`.
        :param kill_at: Sees each AWS call of the job, with its `service`, `operation` and `params`. At the
            first for which it returns True, the job is cut off from AWS, as if it had been killed. If Glue retries
            the run, the new attempt starts afresh.
        :param named_arguments: More job arguments, without their dashes.
        """
        gate, given = self._registration(), {**(arguments or {}), **named_arguments}
        if gate["kind"] == "catalog":
            return runs.run_evaluation(
                self._cloud, self._env, gate["evaluator_arn"], {"gate": self.gate_id, **given}
            )
        chooses_contract = (gate.get("team_job") or {}).get("run_arguments", {})
        return runs.run_job(self._cloud, self._env, self._job_name(), chooses_contract | given, kill_at)

    def rows(self, table: Literal["target", "quarantine", "holding"] = "target") -> list[dict[str, Any]]:
        """Returns a table's rows, in no set order. It is empty if no run has made the table yet.

        :param table: Which of the contract's tables to read. A catalog contract's target is the table that it judges.
        """
        gate = self._registration()
        if table in ("quarantine", "holding"):
            hub = json.loads(
                self._aws.ssm.get_parameter(Name=names.hub_parameter(gate["hub_id"]))["Parameter"]["Value"]
            )
            return runs.table_rows(
                self._cloud, self._env, hub["database"], names.row_table(self.gate_id, table)
            )
        if table != "target":
            raise SandboxError(f"A contract has no table {table!r}. Choose target, quarantine or holding.")
        if gate["kind"] == "catalog":
            return runs.table_rows(self._cloud, *self._catalog_table())
        target = self._deployment()["target"]
        if target.get("table"):
            return runs.table_rows(self._cloud, self._env, target["database"], target["table"])
        files = runs.file_rows(
            self._cloud, self._env, S3Uri.parse(target["uri"]), target.get("format", "parquet")
        )
        return [{name: value for name, value in row.items() if name != _BATCH_COLUMN} for row in files]

    def status(self) -> GateStatus:
        """Reads the contract's gate."""
        return gate_status(self.gate_id, session=self._aws.session)

    def _registration(self) -> Json:
        for env, gate in self._cloud.registrations(names.GATES_PATH):
            if (env, gate["gate_id"]) == (self._env, self.gate_id):
                return gate
        raise SandboxError(f"The gate {self.gate_id} is not deployed any more. Ask for the contract again.")

    def _job_name(self) -> str:
        team_job = self._registration().get("team_job")
        return str(team_job["name"]) if team_job else names.job_name(self.gate_id)

    def _deployment(self) -> Any:
        if self._registration()["kind"] != "etl":
            raise SandboxError(
                f"{self.gate_id} is a contract on a job of your own, so the sandbox does not know its source or "
                "its target. Use the sandbox's session, table_rows() or jdbc_rows()."
            )
        job = self._aws.glue.get_job(JobName=self._job_name())["Job"]
        return deployment_json(job.get("DefaultArguments", {}) | job.get("NonOverridableArguments", {}))

    def _catalog_table(self) -> tuple[Env, str, str]:
        """Returns the account, the database and the name of the table that the contract reads."""
        gate = self._registration()
        if gate["kind"] != "catalog":
            source = self._deployment()["source"]
            return self._env, source["database"], source["table"]
        (table,) = gate["request"]["DataSource"].values()
        return (
            self._env._replace(account=table.get("CatalogId", self._env.account)),
            table["DatabaseName"],
            table["TableName"],
        )

    def _source(self) -> tuple[S3Uri, Any]:
        """Returns the folder that the contract reads, and the table that lies there, if one does."""
        if self._registration()["kind"] != "catalog" and (uri := self._deployment()["source"].get("uri")):
            return S3Uri.parse(uri), None
        env, database, name = self._catalog_table()
        glue = self._cloud.endpoint.admin(env).glue
        try:
            table = glue.get_table(DatabaseName=database, Name=name)["Table"]
        except glue.exceptions.EntityNotFoundException as error:
            raise SandboxError(
                f"The app does not define the table {database}.{name}, so its location is not known. "
                'Create it first, with session.client("glue").create_table().'
            ) from error
        if "metadata_location" in table.get("Parameters", {}):
            raise SandboxError(
                f"{database}.{name} is an Iceberg table, which takes no loose files. Run the job that loads it."
            )
        return S3Uri.parse(table["StorageDescriptor"]["Location"].rstrip("/") + "/"), table

    def _owner_of(self, folder: S3Uri) -> Any:
        return self._cloud.endpoint.admin(self._cloud.endpoint.owner_of_bucket(folder.bucket) or self._env)

    def _add_partition(self, table: Json, folder: S3Uri, key: str) -> None:
        columns = [column["Name"] for column in table["PartitionKeys"]]
        folders = key.split("/")[:-1][: len(columns)]
        if len(folders) < len(columns):
            example = "/".join(f"{column}=..." for column in columns)
            raise SandboxError(
                f"The table {table['Name']} is partitioned, so Glue would not read {key}. Put it under {example}/."
            )
        partition: Any = {
            "Values": [name.rpartition("=")[2] for name in folders],
            "StorageDescriptor": table["StorageDescriptor"] | {"Location": f"{folder}{'/'.join(folders)}/"},
        }
        glue = self._cloud.endpoint.admin(self._catalog_table()[0]).glue
        with suppress(glue.exceptions.AlreadyExistsException):
            glue.create_partition(
                DatabaseName=table["DatabaseName"], TableName=table["Name"], PartitionInput=partition
            )
