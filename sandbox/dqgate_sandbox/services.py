"""Puts the sandbox's services together."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from dqgate_sandbox.cloud.emulator import Emulator
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloud.scheduler import Scheduler
from dqgate_sandbox.cloudformation.stacks import CloudFormationApi, Stacks
from dqgate_sandbox.events.delivery import Events, announce_change
from dqgate_sandbox.events.functions import Functions
from dqgate_sandbox.glue.evaluations import Evaluations
from dqgate_sandbox.glue.jobs import JobRuns
from dqgate_sandbox.glue.partitions import Partitions
from dqgate_sandbox.glue.results import ResultStore
from dqgate_sandbox.glue.spark import SparkDriver
from dqgate_sandbox.iam.policies import Policies
from dqgate_sandbox.stepfunctions.api import StepFunctionsApi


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

    def close(self) -> None:
        self.scheduler.stop(self._interrupt)
        self.functions.stop()
        self.endpoint.close()
        self._folder.cleanup()

    def _interrupt(self) -> None:
        self.functions.stop()
        self.spark.interrupt()
