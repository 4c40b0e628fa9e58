"""Glue's jobs and their runs, and what the Spark worker needs to run a job's script."""

from __future__ import annotations

import secrets
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from dqgate_runtime.aws import Clients, S3Uri
from dqgate_runtime.errors import InputError
from dqgate_sandbox import jars
from dqgate_sandbox.arns import Env, Json, role_arn
from dqgate_sandbox.cloud.calls import AwsCall
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.events.delivery import Events
from dqgate_sandbox.glue.engine import EngineRequest
from dqgate_sandbox.glue.results import EvaluationOrigin, ResultStore
from dqgate_sandbox.glue.spark import SparkDriver
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.workers.process import WorkerDied, WorkerFailed

# Glue acts on these itself, and a script cannot count on seeing them.
_KEPT_BY_GLUE = ("--extra-py-files", "--extra-jars", "--extra-files", "--conf", "--additional-python-modules")


class KeptSink(NamedTuple):
    """A sink that a job wrote to and that is not emulated."""

    env: Env
    job_name: str
    connection_type: str
    table: str


class JobRuns:
    """Answers Glue's calls on jobs and runs, and has Spark run each script."""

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
            details = prepare(
                job, run, self._endpoint.clients(principal, env.region), self._spark, Path(folder)
            )
            failure, kept_rows = self._spark.perform(
                "run_job",
                principal,
                env.region,
                release=jars.release_for(glue_version(job)),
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


def glue_version(job: Json) -> str:
    return str(job.get("GlueVersion") or jars.DEFAULT_GLUE_VERSION)


def prepare(job: Json, run: Json, aws: Clients, spark: SparkDriver, folder: Path) -> Json:
    """Downloads the job's files with the job's own role, and returns the arguments of the worker's `run_job`."""
    arguments = {
        **job.get("DefaultArguments", {}),
        **run["Arguments"],
        **job.get("NonOverridableArguments", {}),
    }

    def download(uri: str) -> Path:
        bucket, key = S3Uri.parse(uri)
        return spark.stored(key.rpartition("/")[2], aws.s3.get_object(Bucket=bucket, Key=key)["Body"].read())

    def files(argument: str) -> list[Path]:
        return [download(uri) for uri in _items(arguments.get(argument, "")) if uri.startswith("s3://")]

    for file in files("--extra-files"):
        (folder / file.name).write_bytes(file.read_bytes())
    python_paths = [file.parent if file.suffix == ".py" else file for file in files("--extra-py-files")]
    for wheel in files("--additional-python-modules"):
        zipfile.ZipFile(wheel).extractall(wheel.parent)
        python_paths.append(wheel.parent)
    passed = {"--JOB_NAME": job["Name"], "--JOB_ID": f"j_{job['Name']}", "--JOB_RUN_ID": run["Id"]}
    passed |= {name: value for name, value in arguments.items() if name not in _KEPT_BY_GLUE}
    variables = _pairs(_items(arguments.get("--customer-driver-env-vars", "")))
    ansi = {"spark.sql.ansi.enabled": str(glue_version(job) >= "6.0").lower()}
    return {
        # Glue passes an argument with an empty value as a bare flag.
        "argv": [
            str(download(arguments.get("--scriptLocation", job["Command"]["ScriptLocation"]))),
            *(word for pair in passed.items() for word in pair if word),
        ],
        "python_paths": list(map(str, python_paths)),
        "jars": list(map(str, files("--extra-jars"))),
        "settings": ansi | _pairs(arguments.get("--conf", "").split("--conf")),
        "variables": {name: value for name, value in variables.items() if name.startswith("CUSTOMER_")},
        "may_exit": job["Command"]["Name"] == "pythonshell",  # in a Spark job, even sys.exit(0) fails the run
        "folder": folder,
    }


def gaps_of_job(job: Json) -> Iterator[str]:
    """Says in what ways a job will not run as it would on Glue."""
    arguments = job.get("DefaultArguments", {}) | job.get("NonOverridableArguments", {})
    version = glue_version(job)
    release = jars.release_for(version)
    if release != jars.GLUE_RELEASES.get(version):
        yield f"Glue {version} is stood in for by the installed Spark {release.spark}, with Iceberg {release.iceberg}"
    if packages := [
        name for name in _items(arguments.get("--additional-python-modules", "")) if "://" not in name
    ]:
        yield f"nothing is installed for it, so this Python must have {', '.join(packages)}"
    if arguments.get("--job-bookmark-option") == "job-bookmark-enable":
        yield "bookmarks are not kept, so every run reads all of its source"
    if "--enable-glue-datacatalog" in arguments:
        yield "Spark SQL does not see the catalog's Hive tables"


def _items(comma_separated: str) -> list[str]:
    return [item.strip() for item in comma_separated.split(",") if item.strip()]


def _pairs(assignments: list[str]) -> dict[str, str]:
    return dict(assignment.strip().split("=", 1) for assignment in assignments if "=" in assignment)
