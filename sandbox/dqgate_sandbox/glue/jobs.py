"""Glue's jobs and their runs."""

from __future__ import annotations

import secrets
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from dqgate_runtime.errors import InputError
from dqgate_sandbox import jars
from dqgate_sandbox.arns import Env, Json, role_arn
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.events.delivery import Events
from dqgate_sandbox.glue import launch
from dqgate_sandbox.glue.engine import EngineRequest
from dqgate_sandbox.glue.results import EvaluationOrigin, ResultStore
from dqgate_sandbox.glue.spark import SparkDriver
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.workers.process import WorkerDied, WorkerFailed


class KeptSink(NamedTuple):
    """A sink that a job wrote to and that is not emulated."""

    env: Env
    job_name: str
    connection_type: str
    table: str


class JobRuns:
    def __init__(
        self,
        endpoint: Endpoint,
        scheduler: Scheduler,
        events: Events,
        spark: SparkDriver,
        results: ResultStore,
    ) -> None:
        self._endpoint, self._scheduler, self._events = endpoint, scheduler, events
        self._spark, self._results = spark, results
        self._jobs: dict[tuple[Env, str], Json] = {}
        self.runs: dict[tuple[Env, str], list[Json]] = {}
        """Of each job, the newest first."""
        self.logs: dict[str, str] = {}
        """What each run printed, by its id."""
        self.kept_rows: dict[KeptSink, list[Json]] = {}
        self.under_way: Json | None = None

    # Jobs

    def create_job(self, call: AwsCall) -> Json:
        name = call.params["Name"]
        if (call.env, name) in self._jobs:
            raise AwsError("IdempotentParameterMismatchException", f"The job {name} already exists.")
        self._jobs[call.env, name], self.runs[call.env, name] = (
            call.params | {"LastModifiedOn": time.time()},
            [],
        )
        return {"Name": name}

    def update_job(self, call: AwsCall) -> Json:
        name = self._job(call)["Name"]
        self._jobs[call.env, name] = call.params["JobUpdate"] | {"Name": name, "LastModifiedOn": time.time()}
        return {"JobName": name}

    def delete_job(self, call: AwsCall) -> Json:
        self._jobs.pop((call.env, call.params["JobName"]), None)
        return {"JobName": call.params["JobName"]}

    def get_job(self, call: AwsCall) -> Json:
        return {"Job": self._job(call)}

    def get_jobs(self, call: AwsCall) -> Json:
        return {"Jobs": [job for (env, _), job in self._jobs.items() if env == call.env]}

    def list_jobs(self, call: AwsCall) -> Json:
        return {"JobNames": [name for env, name in self._jobs if env == call.env]}

    # Runs

    def start_job_run(self, call: AwsCall) -> Json:
        job = self._job(call)
        if job["Command"]["Name"] not in ("glueetl", "pythonshell") or job.get("DefaultArguments", {}).get(
            "--class"
        ):
            raise NotEmulated(f"the job {job['Name']}, as only Python batch jobs run")
        active = sum("CompletedOn" not in run for run in self.runs[call.env, job["Name"]])
        if active >= job.get("ExecutionProperty", {}).get("MaxConcurrentRuns", 1):
            raise AwsError("ConcurrentRunsExceededException", f"Concurrent runs exceeded for {job['Name']}")
        run_id = f"jr_{secrets.token_hex(32)}"
        self._queue(
            call.env, job, {"Id": run_id, "Attempt": 0, "Arguments": call.params.get("Arguments", {})}
        )
        return {"JobRunId": run_id}

    def get_job_run(self, call: AwsCall) -> Json:
        return {"JobRun": dict(self._run(call, call.params["RunId"]))}

    def get_job_runs(self, call: AwsCall) -> Json:
        runs, start = self.runs[call.env, self._job(call)["Name"]], int(call.params.get("NextToken", 0))
        end = start + call.params.get("MaxResults", 200)
        return {
            "JobRuns": list(map(dict, runs[start:end])),
            **({"NextToken": str(end)} if end < len(runs) else {}),
        }

    def batch_stop_job_run(self, call: AwsCall) -> Json:
        runs = [self._run(call, run_id) for run_id in call.params["JobRunIds"]]
        stopped = [run for run in runs if "CompletedOn" not in run]
        for run in stopped:
            if run is self.under_way:
                self._spark.cut_off()
            self._end(call.env, run, "STOPPED")
        return {
            "SuccessfulSubmissions": [{"JobName": run["JobName"], "JobRunId": run["Id"]} for run in stopped]
        }

    def _job(self, call: AwsCall) -> Json:
        if (call.env, call.params["JobName"]) not in self._jobs:
            raise AwsError("EntityNotFoundException", f"Job not found: {call.params['JobName']}")
        return self._jobs[call.env, call.params["JobName"]]

    def _run(self, call: AwsCall, run_id: str) -> Json:
        for run in self.runs[call.env, self._job(call)["Name"]]:
            if run["Id"] == run_id:
                return run
        raise AwsError("EntityNotFoundException", f"Job run not found: {run_id}")

    def _queue(self, env: Env, job: Json, run: Json) -> None:
        run |= {
            "JobName": job["Name"],
            "JobRunState": "RUNNING",
            "StartedOn": time.time(),
            "Timeout": job.get("Timeout", 480),
        }
        self.runs[env, job["Name"]].insert(0, run)
        self._scheduler.add_run(partial(self._carry_out, env, job, run))

    def _carry_out(self, env: Env, job: Json, run: Json) -> None:
        if "CompletedOn" in run:  # it was stopped before its turn
            return
        self.under_way, denials = run, len(self._endpoint.denials)
        failure: str | None = "The sandbox could not run the job."
        try:
            failure = self._run_script(env, job, run)
        except (AwsError, ClientError, InputError) as error:
            failure = f"LAUNCH ERROR | {error}"
        except (WorkerDied, WorkerFailed) as error:
            failure = f"Spark failed. {error}"
        finally:
            self.under_way = None
            self._end(
                env,
                run,
                "FAILED" if failure else "SUCCEEDED",
                failure and self._endpoint.with_denials(failure, denials),
            )
        if run["JobRunState"] == "FAILED" and (attempt := run["Attempt"] + 1) <= job.get("MaxRetries", 0):
            retry = {
                "Id": f"{run['Id'].partition('_attempt_')[0]}_attempt_{attempt}",
                "PreviousRunId": run["Id"],
            }
            self._queue(env, job, retry | {"Attempt": attempt, "Arguments": run["Arguments"]})

    def _run_script(self, env: Env, job: Json, run: Json) -> str | None:
        principal = self._endpoint.assume_for(
            "glue", role_arn(env.account, job["Role"]), env.arn("glue", f"job/{job['Name']}")
        )
        with tempfile.TemporaryDirectory(dir=self._spark.folder) as folder:
            details = launch.prepare(
                job, run, self._endpoint.clients(principal, env.region), self._spark, Path(folder)
            )
            failure, kept_rows = self._spark.perform(
                "run_job",
                principal,
                env.region,
                release=jars.release_for(launch.glue_version(job)),
                answer=partial(self._evaluate, principal, env, run),
                **details,
            )
        self.logs[run["Id"]] = self._spark.last_log
        for (kind, table), rows in kept_rows.items():
            self.kept_rows.setdefault(KeptSink(env, job["Name"], kind, table), []).extend(rows)
        return str(failure) if failure else None

    def _end(self, env: Env, run: Json, state: str, message: str | None = None) -> None:
        if "CompletedOn" in run:
            return
        run.update({"ErrorMessage": message} if message else {}, JobRunState=state, CompletedOn=time.time())
        run["ExecutionTime"] = round(run["CompletedOn"] - run["StartedOn"])
        detail = {
            "jobName": run["JobName"],
            "jobRunId": run["Id"],
            "state": state,
            "severity": "ERROR" if message else "INFO",
            "message": message or f"Job run {state.lower()}",
        }
        self._events.emit(env, "aws.glue", "Glue Job State Change", detail)
        self._scheduler.wake_machines(retry=True)

    def _evaluate(
        self,
        principal: Principal,
        env: Env,
        run: Json,
        publishing: Json,
        options: Mapping[str, str],
        **inputs: Any,
    ) -> tuple[list[Json], Path]:
        """Answers a script's call of `EvaluateDataQuality` with the rules' outcomes and those of the rows."""
        context, job_name = publishing.get("dataQualityEvaluationContext", "default_context"), run["JobName"]
        origin = EvaluationOrigin(
            principal,
            env,
            ruleset_name=context,
            result_fields={"JobName": job_name, "JobRunId": run["Id"], "EvaluationContext": context},
            event_context={
                "contextType": "GLUE_JOB",
                "jobName": job_name,
                "jobId": run["Id"],
                "evaluationContext": context,
            },
            dimensions={"JobName": job_name, "EvaluationContext": context},
            keeps_result=publishing.get("enableDataQualityResultsPublishing", True),
            sends_metrics=publishing.get("enableDataQualityCloudWatchMetrics", False),
        )
        request = EngineRequest(
            composite=options.get("compositeRuleEvaluation.method"),
            filtered_rows=options.get("rowLevelConfiguration.filteredRowLabel"),
            observation_scope=options.get("observations.scope"),
            observation_mode=options.get("observations.mode"),
            counts_rows=options.get("publishAggregatedMetrics.status") == "ENABLED",
            **inputs,
        )
        evaluated, _ = self._results.evaluate(origin, request)
        outcomes = [
            {
                "Rule": rule.rule,
                "Outcome": rule.outcome,
                "FailureReason": rule.reason,
                "EvaluatedMetrics": dict(rule.metrics),
                "EvaluatedRule": rule.rule,
            }
            for rule in evaluated.checked.rules
            if rule.scored
        ]
        return outcomes, evaluated.row_outcomes
