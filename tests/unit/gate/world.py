"""A hub, its contracts and a stand-in for their job, on the real handlers and the in-memory cloud."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from unittest.mock import patch

from dqgate_lambda import gate_function, handler, workflow
from dqgate_lambda.runners.base import RunFailed
from dqgate_lambda.services import Services
from dqgate_runtime import codec, names
from dqgate_runtime.gate import migration, rollbacks
from dqgate_runtime.gate.record import GateSettings, Run, RunFailure, Upstream, VerdictSummary
from dqgate_runtime.gate.registry import GateRegistration, HaltRegistration, HubRegistration, TeamJobSettings
from dqgate_runtime.plan import Owners, Plan, PlanRule
from dqgate_runtime.verdict import RowCounts, RuleOutcome, decide, quarantining_rules
from tests.support.environment import ACCOUNT, REGION
from tests.support.gates import Clock
from tests.unit.gate.cloud import Cloud, Killed

WHO = {"by": "on-call", "reason": "agreed with the producer"}
MAX_AGE, LEASE = timedelta(hours=26), timedelta(hours=1)
RULES = {
    "bad": PlanRule('IsComplete "id"', "error", row_level=True),
    "odd": PlanRule('IsComplete "email"', "warn", row_level=True),
    "ruined": PlanRule("RowCount > 0", "critical"),
}
"""By the name of the file that breaks it. A file of any other name is good."""


def machine_arn(machine):
    return f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:{machine}"


class World:
    def __init__(self, clock=None):
        self.clock = clock or Clock()
        self.cloud = Cloud(self.clock)
        self.deaths, self._streamed = 0, {}
        self.mail = []
        """AWS's events, until someone delivers them."""
        hub = HubRegistration(
            "hub", "Shop", "gates", "quality", "results", "notices", "handler", "queue", "workflow"
        )
        self.cloud.parameters[names.hub_parameter("hub")] = codec.dumps(hub)
        self.cloud.functions, self.other_account = self._answer, None

    def _answer(self, function, event):
        """Stands in for Lambda: the hub's two functions, and those of the gates that `other_account` shares."""
        if function == "handler":
            return handler.dispatch(self.services(), event)
        if function.startswith("workflow:"):
            workflow._require_permitted(event, f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{function}")
            return workflow.dispatch(self.services(), event)
        gate_id = function.partition(":dqgate-")[2].rpartition("-")[0]
        with (
            patch.dict(os.environ, GATE_ID=gate_id, HANDLER_ARN="handler"),
            patch.object(gate_function, "services_for", lambda _: self.other_account.services()),
        ):
            return gate_function.answer(event, None)

    def beside_another_account(self):
        self.other_account = World(self.clock)
        return self.other_account

    def deploy(
        self,
        action,
        gate_id="orders",
        *,
        table=None,
        job=None,
        enforce=True,
        gate_table="gates",
        strict=False,
        **more,
    ):
        """Deploys an ETL contract, or one on a catalog `table`, or on a team's `job`.

        Under a `strict` contract, odd data is bad. `more` has a catalog contract's `predicate` and settings.
        """
        above, on_arrival = more.pop("above", ()), more.pop("run_on_arrival", False)
        node, name, stack = more.pop("node", None), more.pop("name", "orders"), more.pop("stack", "Shop")
        arguments = more.pop("run_arguments", {})
        follows = above and more.pop("follow", True)
        owners, plan_uri = (
            Owners(gatekeeper=more.pop("gatekeeper", "platform")),
            f"s3://assets/{action}-{table}-{enforce}-{strict}.json",
        )
        rules = RULES | ({"odd": replace(RULES["odd"], severity="error")} if strict else {})
        rules |= {"key": more.pop("key")} if "key" in more else {}
        plan = Plan(
            "orders",
            owners,
            action,
            tuple(rules.values()),
            "",
            verdict_max_age_seconds=more.pop("max_age", int(MAX_AGE.total_seconds())),
            enforce=enforce,
            lands_rows=not table,
        )
        self.cloud.objects[plan_uri] = plan.to_json()
        ruleset = f"{gate_id}_sales_{table}" if table else gate_id
        options = (
            {"AdditionalOptions": {"pushDownPredicate": more.pop("predicate")}} if "predicate" in more else {}
        )
        source = {"GlueTable": {"DatabaseName": "sales", "TableName": table, **options}}
        request = {"DataSource": source, "Role": "role", "RulesetNames": [ruleset], "Timeout": 40}
        subject = f"job {job}" if job else f"sales.{table or more.pop('target', 'orders')}"
        settings = replace(GateSettings.of(plan, subject), terms=table and f"{action} {strict}", **more)
        kind = "catalog" if table else "quality_node" if node else "job" if job else "etl"
        registration = GateRegistration(
            gate_id, name, kind, stack, "hub", gate_table, owners,
            action, settings, plan_uri, ruleset, "rule", starter_role_arn="starter",
            request=request if table else {}, team_job=job and TeamJobSettings(job, 60, node, arguments),
            depends_on=above,
            chain_function=f"workflow:{names.read_alias(gate_id)}" if follows else None, runs_after_upstream=on_arrival,
        )  # fmt: skip
        for parameter in names.gate_parameters(gate_id, name):
            self.cloud.parameters[parameter] = codec.dumps(registration)
        for upper in above:
            self.cloud.parameters[f"{names.below_path(upper)}/{gate_id}"] = json.dumps({"gate_id": gate_id})
        self._post_registration(gate_id, "Create")
        return (CatalogTable if table else StudioJob if node else TeamJob if job else Job)(
            self, registration, plan
        )

    def destroy(self, contract):
        for name in list(self.cloud.parameters):
            is_own = name.endswith(f"/{contract.id}") or name.startswith(f"{names.halts_path(contract.id)}/")
            if is_own:
                del self.cloud.parameters[name]
        self._post_registration(contract.id, "Delete")

    def migrate(self, old, new):
        migration.begin(old.gate, new.gate)
        migration.finish(old.gate, new.gate, **WHO)

    def deliver(self):
        while self.mail:
            self.handle(self.mail.pop(0))

    def post(self, kind, detail, **fields):
        time = self.clock().replace(microsecond=0).isoformat()
        self.mail.append({"detail-type": kind, "time": time, "detail": detail, **fields})

    def _post_registration(self, gate_id, operation):
        self.post("Parameter Store Change", {"name": names.gate_parameter(gate_id), "operation": operation})

    def halts(self, contract, machine="reports", *, guarded=False, resume=True):
        halt = HaltRegistration(contract.id, machine_arn(machine), "halter", guarded, resume)
        self.cloud.parameters[f"{names.halts_path(contract.id)}/{machine}"] = codec.dumps(halt)

    def services(self):
        return Services("hub", self.cloud, self.clock)

    def handle(self, event, calls_to_live=None):
        self.cloud.calls_to_live = calls_to_live
        try:
            handler.dispatch(self.services(), event)
        except Killed:
            self.deaths += 1
        finally:
            self.cloud.calls_to_live = None

    def sweep(self, calls_to_live=None):
        self.handle({"action": "sweep"}, calls_to_live)

    def stream(self, contract, calls_to_live=None):
        self.handle({"Records": [{"dynamodb": {"Keys": {"pk": {"S": contract.id}}}}]}, calls_to_live)

    def drain_stream(self):
        """Invokes the hub for each gate that has been written since the last time, until none has."""
        while changed := [
            gate_id
            for (_, gate_id), items in list(self.cloud.partitions.items())
            if "gate" in items and self._streamed.get(gate_id) is not items["gate"]
        ]:
            self._streamed |= {
                key[1]: items["gate"] for key, items in self.cloud.partitions.items() if "gate" in items
            }
            for start in range(0, len(changed), 10):
                self.handle(
                    {
                        "Records": [
                            {"dynamodb": {"Keys": {"pk": {"S": one}}}} for one in changed[start : start + 10]
                        ]
                    }
                )

    def step(self, action, contract, execution="execution", **fields):
        state = {"Name": action, "EnteredTime": self.clock().isoformat()}
        event = {"action": action, "gate": contract.id, "execution": execution, "state": state, **fields}
        return workflow.dispatch(self.services(), event)

    def execution(self, machine="reports"):
        arn = f"arn:aws:states:{REGION}:{ACCOUNT}:execution:{machine}:{len(self.cloud.executions):04d}"
        self.cloud.executions[arn] = {
            "executionArn": arn,
            "machine": machine_arn(machine),
            "status": "RUNNING",
        }
        return arn

    def states(self, *executions):
        return [self.cloud.executions[arn]["status"] for arn in executions]

    @property
    def notices(self):
        return [message for message in self.cloud.published if "Subject" in message]

    @property
    def headlines(self):
        return [notice["Subject"].partition(": ")[2].partition(" (")[0] for notice in self.notices]


class _DeployedContract:
    def __init__(self, world, registration, plan):
        self.world, self.cloud, self.clock = world, world.cloud, world.clock
        self.registration, self.plan, self.id = registration, plan, registration.gate_id
        self.gate = registration.gate(self.cloud.client("dynamodb"), self.clock)
        self.gate.read_upstream = lambda asked_at: (
            world.services().chain(asked_at=asked_at).above(registration)
        )

    @property
    def reads(self):
        status = self.gate.status()
        return "open" if status.open else "closed", status.reason

    def override(self, kind, hours=None):
        until = hours and self.clock() + timedelta(hours=hours)
        self.gate.override(kind, expires_at=until, rule=RULES["bad"] if kind == "waive" else None, **WHO)

    def deliver(self):
        self.world.deliver()

    def _evaluate(self, files, run_id, started_at):
        """Stores Glue's result and posts its event. Returns the outcomes."""
        failed = {RULES[name].text for name in files if name in RULES}
        results = [
            {"Description": rule.text, "Result": "FAIL" if rule.text in failed else "PASS"}
            for rule in self.plan.rules
        ]
        results[-1]["EvaluatedMetrics"] = {"Dataset.*.RowCount": 0 if "ruined" in files else 10}
        self.cloud.results[run_id] = {"RuleResults": results, "StartedOn": started_at}
        if failed:
            detail = {
                "context": {"runId": run_id},
                "rulesetNames": [self.registration.ruleset_name],
                "resultId": run_id,
            }
            self._post("Data Quality Evaluation Results Available", detail)
        return [
            RuleOutcome(rule.text, "Failed" if rule.text in failed else "Passed") for rule in self.plan.rules
        ]

    def _post(self, kind, detail):
        self.world.post(kind, detail)

    def _judge(self, files, run_id):
        waived, outcomes = (
            self.gate.record().waived(self.clock()),
            self._evaluate(files, run_id, self.clock()),
        )
        counts = RowCounts(10 * len(files), len(quarantining_rules(self.plan, outcomes, waived=waived)))
        return decide(self.plan, outcomes, counts, waived=waived)


class CatalogTable(_DeployedContract):
    """A table that is partitioned by `day`. Once `commit` is called, it is an Iceberg table."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.name = self.registration.request["DataSource"]["GlueTable"]["TableName"]
        plain = {
            "StorageDescriptor": {"Location": f"s3://lake/{self.name}"},
            "PartitionKeys": [{"Name": "day"}],
        }
        self.table = self.cloud.tables.setdefault(self.name, plain)

    def start(self, **fields):
        self.clock.advance(seconds=30)
        return self.world.step("start_evaluation", self, **fields)["run_id"]

    def end(self, run_id, *data, polled=True):
        """Ends the run in Glue, and polls it. Each of `data` is a key of RULES, `good` or `crash`."""
        run = self.cloud.evaluations[run_id]
        run |= {"Status": "FAILED", "CompletedOn": self.clock.advance(seconds=30)}
        if "crash" not in data:
            self._evaluate(data, run_id, run["StartedOn"])
            run |= {"Status": "SUCCEEDED", "ResultIds": [run_id]}
        with suppress(RunFailed):
            return polled and self.world.step("finish_evaluation", self, run_id=run_id)

    def run(self, data, predicate=None):
        return self.end(self.start(predicate=predicate), data)

    def write(self, key):
        """Puts an object into the table's folder."""
        self.cloud.lake[f"{self.name}/{key}"] = self.clock.advance(seconds=2)
        detail = {"bucket": {"name": "lake"}, "object": {"key": f"{self.name}/{key}"}}
        if self.cloud.lake_sends_events:
            self.notify("Object Created", detail, "aws.s3")

    def commit(self, operation="append"):
        self.clock.advance(seconds=2)
        location = self.table.get("Parameters", {}).get("metadata_location")
        snapshots = json.loads(self.cloud.objects[location])["snapshots"] if location else []
        number = len(snapshots) + 1
        snapshots.append(
            {"snapshot-id": number, "parent-snapshot-id": number - 1, "summary": {"operation": operation}}
        )
        location = f"s3://lake/{self.name}/metadata/{number}.metadata.json"
        self.cloud.objects[location] = json.dumps({"current-snapshot-id": number, "snapshots": snapshots})
        self.table["Parameters"] = {"metadata_location": location}
        self.notify("Glue Data Catalog Table State Change", {"changedPartitions": []}, "aws.glue")

    def notify(self, kind, detail, source):
        """Posts an event through the rule of each contract that is deployed on the table."""
        for name, value in self.cloud.parameters.items():
            stored = json.loads(value)
            if name.startswith(names.GATES_PATH) and stored["terms"]["subject"] == f"sales.{self.name}":
                self.world.post(kind, detail, source=source)
                self.world.mail[-1] = {
                    "action": "data_changed",
                    "gate": stored["gate_id"],
                    "event": self.world.mail[-1],
                }


class TeamJob(_DeployedContract):
    """Reports to the gate as `enforce` does, and to the hub as Glue does. Its runs can overlap."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.name = self.registration.team_job.name
        self.runs = self.cloud.job_runs[self.name]
        if self.name not in self.cloud.jobs:
            self.edit_script()

    def edit_script(self):
        command = {"ScriptLocation": "s3://scripts/job.py"}
        self.cloud.jobs[self.name] = {"LastModifiedOn": self.clock.advance(seconds=10), "Command": command}

    def start(self, *, calls_enforce=True):
        number = sum(map(len, self.cloud.job_runs.values()))
        run = Run.starting(f"jr_{number}", self.clock.advance(seconds=10), LEASE)
        self.runs.insert(0, {"Id": run.id, "JobRunState": "RUNNING", "StartedOn": run.started_at})
        if calls_enforce:
            self.gate.begin_run(run, exclusive=False)
        return run

    def judge(self, run, data):
        """Does all that comes before the team's write. Returns the verdict."""
        verdict = self._judge([data], run.id)
        summary = VerdictSummary.of(
            verdict, run_id=run.id, at=self.clock.advance(seconds=10), batch_id=run.id
        )
        if summary.refused:
            self.gate.warn_of_breach(run.started_at, summary)
            self.gate.record_verdict(replace(run, started_at=self.clock()), summary)
            self.end(run, "FAILED")
        elif summary.landed:
            self.gate.close_before_load(run, summary)
        return summary

    def finish(self, run, summary):
        self.gate.record_verdict(run, replace(summary, at=self.clock.advance(seconds=10)))
        self.end(run, "SUCCEEDED")

    def end(self, run, state):
        (listed,) = (listed for listed in self.runs if listed["Id"] == run.id)
        listed |= {"JobRunState": state, "CompletedOn": self.clock.advance(seconds=10)}
        self.world.mail.append({"action": "poll", "gate": self.id})

    def run(self, data):
        if not (summary := self.judge(run := self.start(), data)).refused:
            self.finish(run, summary)


class StudioJob(TeamJob):
    """Tells the gate nothing. Its quality node only leaves a result in Glue."""

    def start(self):
        return super().start(calls_enforce=False)

    def publish(self, run, data):
        self._evaluate([data], run.id, run.started_at)
        self.cloud.results[run.id]["EvaluationContext"] = self.registration.team_job.evaluation_context

    def _post(self, kind, detail):
        self.world.mail.append({"action": "poll", "gate": self.id})

    def run(self, data, state="SUCCEEDED"):
        self.publish(run := self.start(), data)
        self.end(run, state)
        self.deliver()


@dataclass
class JudgedBatch:
    run: Run
    summary: VerdictSummary
    files: list


class Job(_DeployedContract):
    """Tells the gate what the real job tells it, in the same order, and can be killed between any two steps."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.source, self.target, self.log = [], [], []
        self.pending = self.removal = self.refused = self.stage = None

    def start(self, *files, command=None):
        self.source += files
        runs = self.cloud.job_runs[names.job_name(self.id)]
        if not (runs and runs[0]["JobRunState"] == "RUNNING"):  # or else the hub has started it
            self.clock.advance(seconds=30)
            self.cloud.start_job_run(names.job_name(self.id))
        self._glue_run, self._steps, self.stage = runs[0], self._script(runs[0]["Id"], command), "starting"

    @property
    def run_id(self):
        return self._glue_run["Id"]

    def advance(self):
        self.clock.advance(seconds=20)
        try:
            self.stage = next(self._steps)
        except StopIteration as end:
            self._end(end.value)

    def run_until(self, stage=None):
        while self.stage not in (None, stage):
            self.advance()

    def run(self, *files, command=None):
        self.start(*files, command=command)
        self.run_until()

    def kill(self, *, script_notices=False):
        if script_notices and self.stage != "starting":
            self.gate.record_failure(
                RunFailure(self._glue_run["Id"], self.clock.advance(seconds=1), "failed")
            )
        self._end("FAILED")

    def _end(self, state):
        self._glue_run |= {"JobRunState": state, "CompletedOn": self.clock.advance(seconds=5)}
        self._post(
            "Glue Job State Change",
            {"jobName": names.job_name(self.id), "jobRunId": self._glue_run["Id"], "state": state},
        )
        self.stage = None

    def _script(self, run_id, command):
        gate, run = self.gate, Run.starting(run_id, self.clock(), LEASE)
        assert gate.begin_run(run).state.lease == run
        yield "recovering"
        if self.pending:
            self._finish(self.pending)
        if self.removal:
            self._report_removal()
        if command and command.kind == "rollback":
            return (yield from self._roll_back(run, command))
        if command:
            if self.refused:
                del self.source[: len(self.refused.files)]
            self.refused = None
            gate.complete_command(run, command)
            self.log.append((command.kind, None))
            return "SUCCEEDED"
        if self.plan.enforce and (upstream := self._ask_hub()).roots:
            gate.turn_away(run, upstream)
            return "SUCCEEDED"
        if not (files := list(self.source)):
            gate.end_idle_run(run)
            self.log.append(("idle", None))
            return "SUCCEEDED"
        verdict = self._judge(files, run_id)
        yield "evaluated"
        summary = VerdictSummary.of(
            verdict, run_id=run_id, at=self.clock(), batch_id=f"batch-{run_id}", input_id=" ".join(files)
        )
        batch = JudgedBatch(run, summary, files)
        if summary.landed:
            gate.close_before_load(run, summary)
        elif summary.closes:
            gate.warn_of_breach(run.started_at, summary)
        self.log.append(("judged", batch))
        yield "loading"
        gate.require_lease(run)
        if verdict.rows_loaded:
            self.target.append(batch)
            del self.source[: len(files)]
            self.log.append(("loaded", batch))
        self.pending = batch
        yield "committed"
        self._finish(batch)
        return "FAILED" if summary.refused else "SUCCEEDED"

    def _roll_back(self, run, command):
        since = command.since
        taken = [
            one
            for one in self.target
            if (one.summary.at >= since if since else one.summary.batch_id in command.batches)
        ]
        if taken and self.refused:
            self.gate.end_run(run, recovered=False)
            return "FAILED"
        yield "removing"
        self.target[:] = [one for one in self.target if one not in taken]
        self.removal = run, command, taken
        yield "removed"
        self._report_removal()
        return "SUCCEEDED"

    def _report_removal(self):
        (run, command, taken), self.removal, refusal = self.removal, None, None
        if taken and not command.since:
            refusal = rollbacks.as_refusal(taken[-1].summary, command, run, 10)
            self.refused = JudgedBatch(run, refusal, [])
        batch_ids = {*command.batches, *(one.summary.batch_id for one in taken)}
        verdict = self.target[-1].summary if self.target else None
        self.gate.complete_rollback(
            run, command, batch_ids=batch_ids, refusal=refusal, verdict=verdict, were_gone=not taken
        )
        self.log.append(("rolled back", taken))

    def _ask_hub(self):
        if not self.registration.follows:
            return Upstream()
        return codec.decode(Upstream, self.world.step("read_upstream", self, catch_up=True))

    def _finish(self, batch):
        self.pending, self.refused = None, batch if batch.summary.refused else None
        self.gate.record_verdict(batch.run, batch.summary)
        self.log.append(("verdict", batch))
