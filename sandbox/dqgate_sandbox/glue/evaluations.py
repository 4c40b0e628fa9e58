"""Glue's saved rulesets, and their evaluation runs on catalog tables."""

from __future__ import annotations

import secrets
import tempfile
import time
from functools import partial
from pathlib import Path

from botocore.validate import ParamValidator

from dqgate_runtime.errors import DqgateError
from dqgate_sandbox.arns import Env, Json, role_arn
from dqgate_sandbox.clock import iso_time
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.errors import AwsError, NotEmulated, SandboxError
from dqgate_sandbox.glue.engine import EngineRequest
from dqgate_sandbox.glue.results import EvaluationOrigin, ResultStore
from dqgate_sandbox.glue.spark import SparkDriver
from dqgate_sandbox.iam.statements import AccessRequest
from dqgate_sandbox.workers.process import WorkerDied, WorkerFailed

_RULE_TABLE_FIELDS = (
    "dq_result_id:string,ruleset_evaluation_run_id:string,catalog_id:string,database_name:string,table_name:string,"
    "ruleset_name:string,rule_name:string,rule_description:string,rule_result:string,evaluation_message:string,"
    "evaluated_metrics:map<string,double>,evaluated_rule:string,started_on:timestamp,completed_on:timestamp"
)


class Evaluations:
    """Answers Glue's calls on rulesets and evaluation runs, and carries out those runs."""

    def __init__(
        self, endpoint: Endpoint, scheduler: Scheduler, spark: SparkDriver, results: ResultStore
    ) -> None:
        self._endpoint, self._scheduler, self._spark, self._results = endpoint, scheduler, spark, results
        self._rulesets: dict[tuple[Env, str], Json] = {}
        self.runs: dict[tuple[Env, str], Json] = {}

    def create_data_quality_ruleset(self, call: AwsCall) -> Json:
        name = call.params["Name"]
        if (call.env, name) in self._rulesets:
            raise AwsError("AlreadyExistsException", f"The ruleset {name} already exists.")
        self._rulesets[call.env, name] = call.params | {
            "CreatedOn": time.time(),
            "LastModifiedOn": time.time(),
        }
        return {"Name": name}

    def get_data_quality_ruleset(self, call: AwsCall) -> Json:
        return self._ruleset(call.env, call.params["Name"])

    def update_data_quality_ruleset(self, call: AwsCall) -> Json:
        self.get_data_quality_ruleset(call).update(call.params, LastModifiedOn=time.time())
        return call.params

    def delete_data_quality_ruleset(self, call: AwsCall) -> Json:
        self._rulesets.pop((call.env, call.params["Name"]), None)
        return {}

    def list_data_quality_rulesets(self, call: AwsCall) -> Json:
        return {"Rulesets": [ruleset for (env, _), ruleset in self._rulesets.items() if env == call.env]}

    def start_data_quality_ruleset_evaluation_run(self, call: AwsCall) -> Json:
        glue = self._endpoint.admin(call.env).glue
        # The hub sends this request past its own boto3, so nothing has checked it yet.
        shape = glue.meta.service_model.operation_model(call.operation).input_shape
        if shape and (report := ParamValidator().validate(call.params, shape)).has_errors():
            raise AwsError("InvalidInputException", report.generate_report())
        token = call.params.get("ClientToken")
        for (env, run_id), run in self.runs.items():
            if token and (env, run.get("ClientToken")) == (call.env, token):
                return {"RunId": run_id}
        self._ruleset(call.env, call.params["RulesetNames"][0])
        table = _table(call.params["DataSource"])
        if ":" in table.get("CatalogId", ""):
            raise NotEmulated("S3 Tables")
        try:
            catalog = table.get("CatalogId", call.env.account)
            self._endpoint.admin(call.env._replace(account=catalog)).glue.get_table(
                DatabaseName=table["DatabaseName"], Name=table["TableName"]
            )
        except glue.exceptions.ClientError as error:
            raise AwsError("EntityNotFoundException", str(error)) from error
        run_id = f"dqrun-{secrets.token_hex(20)}"
        run = self.runs[call.env, run_id] = call.params | {
            "RunId": run_id,
            "Status": "RUNNING",
            "StartedOn": time.time(),
        }
        self._scheduler.add_run(partial(self._carry_out, call.env, run))
        return {"RunId": run_id}

    def get_data_quality_ruleset_evaluation_run(self, call: AwsCall) -> Json:
        if (call.env, call.params["RunId"]) not in self.runs:
            raise AwsError("EntityNotFoundException", f"There is no run {call.params['RunId']}.")
        return dict(self.runs[call.env, call.params["RunId"]])

    def cancel_data_quality_ruleset_evaluation_run(self, call: AwsCall) -> Json:
        if self.get_data_quality_ruleset_evaluation_run(call)["Status"] == "RUNNING":
            self.runs[call.env, call.params["RunId"]].update(Status="STOPPED", CompletedOn=time.time())
        return {}

    def _ruleset(self, env: Env, name: str) -> Json:
        if (env, name) not in self._rulesets:
            raise AwsError("EntityNotFoundException", f"There is no ruleset {name}.")
        return self._rulesets[env, name]

    def _carry_out(self, env: Env, run: Json) -> None:
        outcome: Json = {"Status": "FAILED", "ErrorString": "The sandbox failed."}
        denials = len(self._endpoint.denials)
        try:
            if run["Status"] == "RUNNING":
                # Glue needs seconds to start, so it never reads within the second in which it was asked.
                time.sleep(max(0, int(run["StartedOn"]) + 1 - time.time()))
                with tempfile.TemporaryDirectory(dir=self._spark.folder) as folder:
                    outcome = {"Status": "SUCCEEDED", "ResultIds": [self._evaluate(env, run, Path(folder))]}
        except SandboxError:
            raise
        except (AwsError, DqgateError, WorkerDied, WorkerFailed) as error:
            outcome["ErrorString"] = self._endpoint.with_denials(str(error), denials)
        finally:
            if run["Status"] == "RUNNING":
                run.update(outcome, CompletedOn=time.time())
            self._scheduler.wake_machines(retry=True)

    def _evaluate(self, env: Env, run: Json, folder: Path) -> str:
        (name,), table, options = (
            run["RulesetNames"],
            _table(run["DataSource"]),
            run.get("AdditionalRunOptions", {}),
        )
        ruleset_arn = env.arn("glue", f"dataQualityRuleset/{name}")
        principal = self._endpoint.assume_for("glue", role_arn(env.account, run["Role"]), ruleset_arn)
        self._endpoint.authorize(
            principal, AccessRequest("glue:GetDataQualityRuleset", ruleset_arn), env.region
        )
        references = {alias: _table(source) for alias, source in run.get("AdditionalDataSources", {}).items()}
        files = self._spark.perform(
            "save_tables", principal, env.region, tables={"": table, **references}, folder=folder
        )
        request = EngineRequest(
            ruleset=self._ruleset(env, name)["Ruleset"],
            data=files.pop(""),
            references=files,
            composite=options.get("CompositeRuleEvaluationMethod"),
            observation_scope=options.get("ObservationScope"),
            observation_mode=options.get("ObservationMode"),
        )
        catalog, database, table_name = (
            table.get("CatalogId", env.account),
            table["DatabaseName"],
            table["TableName"],
        )
        origin = EvaluationOrigin(
            principal,
            env,
            ruleset_name=name,
            result_fields={"DataSource": run["DataSource"], "RulesetEvaluationRunId": run["RunId"]},
            event_context={
                "contextType": "GLUE_DATA_CATALOG",
                "runId": run["RunId"],
                "catalogId": catalog,
                "databaseName": database,
                "tableName": table_name,
            },
            dimensions={"CatalogId": catalog, "Database": database, "Table": table_name, "Ruleset": name},
            sends_metrics=options.get("CloudWatchMetricsEnabled", False),
        )
        _, result = self._results.evaluate(origin, request)
        if destination := options.get("DataQualityRuleResults", {}).get("CatalogTableConfig"):
            rows = [_rule_row(origin, result, rule) for rule in result["RuleResults"]]
            self._spark.perform(
                "append", principal, env.region, table=destination, rows=rows, fields=_RULE_TABLE_FIELDS
            )
        return str(result["ResultId"])


def _table(data_source: Json) -> Json:
    (table,) = data_source.values()
    return dict(table)


def _rule_row(origin: EvaluationOrigin, result: Json, rule: Json) -> Json:
    return {
        "dq_result_id": result["ResultId"],
        "ruleset_evaluation_run_id": result["RulesetEvaluationRunId"],
        "catalog_id": origin.dimensions["CatalogId"],
        "database_name": origin.dimensions["Database"],
        "table_name": origin.dimensions["Table"],
        "ruleset_name": origin.ruleset_name,
        "rule_name": rule["Name"],
        "rule_description": rule["Description"],
        "rule_result": rule["Result"],
        "evaluation_message": rule.get("EvaluationMessage"),
        "evaluated_metrics": rule["EvaluatedMetrics"],
        "evaluated_rule": rule["Description"],
        "started_on": iso_time(result["StartedOn"]),
        "completed_on": iso_time(result["CompletedOn"]),
    }
