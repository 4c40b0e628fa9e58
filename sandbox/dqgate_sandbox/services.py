"""The sandbox's services put together, and the look-ups in what is deployed to them."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dqgate_runtime import names
from dqgate_runtime.errors import did_you_mean
from dqgate_sandbox.arns import Env, Json
from dqgate_sandbox.cloud.emulator import Emulator
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.cloudformation.providers import gaps_of
from dqgate_sandbox.cloudformation.stacks import CloudFormationApi, Stacks
from dqgate_sandbox.errors import SandboxError
from dqgate_sandbox.events.delivery import Events, announce_change
from dqgate_sandbox.events.functions import Functions
from dqgate_sandbox.glue.evaluations import Evaluations
from dqgate_sandbox.glue.jobs import JobRuns, gaps_of_job
from dqgate_sandbox.glue.partitions import Partitions
from dqgate_sandbox.glue.results import ResultStore
from dqgate_sandbox.glue.spark import SparkDriver
from dqgate_sandbox.iam.policies import Policies
from dqgate_sandbox.resources import Resource
from dqgate_sandbox.stepfunctions.api import StepFunctionsApi

# The tables that Glue can write for a catalog evaluation, besides that of the rules' results.
_UNWRITTEN_RESULTS = ("RowLevelResults", "ProfilingResults", "ObservationResults", "ResultsS3Prefix")


class Cloud:
    """Empty accounts behind one loopback endpoint."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dqgate-sandbox-", ignore_cleanup_errors=True)
        folder = Path(self._folder.name)
        self.scheduler = scheduler = Scheduler()
        self.endpoint = endpoint = Endpoint(Emulator())
        self.stacks = Stacks(endpoint.admin)
        self.functions = Functions(endpoint, self.stacks, folder)
        self.events = endpoint.emulator.listener = Events(endpoint, scheduler, self.stacks, self.functions)
        self.machines = StepFunctionsApi(endpoint, scheduler, self.events, self.functions)
        self.spark = SparkDriver(endpoint, folder)
        self.results = ResultStore(endpoint, self.events)
        self.jobs = JobRuns(endpoint, scheduler, self.events, self.spark, self.results)
        self.evaluations = Evaluations(endpoint, scheduler, self.spark, self.results)
        endpoint.after_success = partial(announce_change, self.events)
        apis: dict[str, list[object]] = {
            "cloudformation": [CloudFormationApi(self.stacks)],
            "events": [self.events],
            "glue": [self.jobs, self.evaluations, self.results, Partitions(endpoint)],
            "lambda": [self.events],
            "states": [self.machines],
        }
        for service, parts in apis.items():
            for api in parts:
                endpoint.add_api(service, api)

    def apply_stacks(self) -> None:
        """Puts into effect the policies and functions that the stacks hold."""
        resources = self.stacks.resources()
        self.endpoint.policies = Policies([*self.stacks.retained, *resources])
        self.stacks.outside.ensure_named_by(resources)
        self.functions.stop()

    def registrations(self, path: str) -> Iterator[tuple[Env, Json]]:
        """Yields what the stacks register under an SSM path, and where."""
        for parameter in self.stacks.resources("AWS::SSM::Parameter"):
            if parameter.name.startswith(f"{path}/"):
                yield parameter.env, json.loads(parameter.properties["Value"])

    def find(self, path: str, kind: str | None = None) -> Resource:
        """Returns the resource with this construct path or name, or the only one of its type inside that construct."""
        resources = self.stacks.resources(kind)
        found = [
            resource
            for resource in resources
            if path in (resource.construct_path, resource.path, resource.name)
        ]
        found = found or [resource for resource in resources if kind and resource.path.startswith(f"{path}/")]
        if len(found) == 1:
            return found[0]
        if found:
            raise SandboxError(f"{path} could be any of: {', '.join(map(str, found))}.")
        known = sorted(resource.construct_path for resource in resources)
        hint = did_you_mean(path, known) or (f" It has: {', '.join(known) or 'none'}." if kind else "")
        raise SandboxError(f"The sandbox has no {kind or 'resource'} at {path}.{hint}")

    def sweep_rules(self) -> list[Resource]:
        """Returns the scheduled rules that `settle()` fires."""
        wanted = {
            (env, names.rule_name(hub["hub_id"], "sweep")) for env, hub in self.registrations(names.HUBS_PATH)
        }
        rules = self.stacks.resources("AWS::Events::Rule")
        # Another account renews its halts as often as a hub sweeps.
        renewals = [rule for rule in rules if '"register_halt"' in (rule.find("Targets[0].Input") or "")]
        return [*renewals, *(rule for rule in rules if (rule.env, rule.name) in wanted)]

    def gaps(self) -> Iterator[tuple[Resource, str]]:
        """Yields each resource that the sandbox does not wholly emulate, and what is missing."""
        for resource in self.stacks.resources():
            yield from ((resource, gap) for gap in gaps_of(resource))
            if resource.type == "AWS::Glue::Job":
                yield from ((resource, gap) for gap in gaps_of_job(resource.properties))
                for sink in self.jobs.kept_rows:
                    if (sink.env, sink.job_name) == (resource.env, resource.name):
                        kept = f'sink_rows("{sink.table}") has its rows'
                        yield resource, f"its {sink.connection_type} sink is not emulated, and {kept}"
            elif resource.type == "AWS::SSM::Parameter" and resource.name.startswith(names.GATES_PATH):
                asked = (name for name in _UNWRITTEN_RESULTS if f'"{name}"' in resource.properties["Value"])
                yield from ((resource, f"its evaluations do not write {name}") for name in asked)

    def close(self) -> None:
        self.scheduler.stop(self._interrupt)
        self.functions.stop()
        self.endpoint.close()
        self._folder.cleanup()

    def _interrupt(self) -> None:
        self.functions.stop()
        self.spark.interrupt()
