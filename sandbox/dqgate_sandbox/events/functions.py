"""Runs the app's Python Lambda functions, each in a process of its own and with its own role."""

from __future__ import annotations

import io
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from dqgate_sandbox import clock
from dqgate_sandbox.arns import Json, unqualified
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.cloudformation.stacks import Stacks
from dqgate_sandbox.errors import AwsError, NotEmulated
from dqgate_sandbox.resources import Resource
from dqgate_sandbox.workers.process import Worker, WorkerDied


class FunctionFailed(Exception):
    """A function raised. `details` is the error as Lambda reports it."""

    def __init__(self, details: Json) -> None:
        super().__init__(f"{details['errorType']}: {details['errorMessage']}")
        self.details = details


class Functions:
    def __init__(self, endpoint: Endpoint, stacks: Stacks, folder: Path) -> None:
        self._endpoint, self._stacks, self._folder = endpoint, stacks, folder
        self.logs: dict[str, str] = defaultdict(str)
        """What each function has printed, by its ARN."""
        self._started: list[Worker] = []
        self._idle: dict[str, list[Worker]] = defaultdict(list)

    def find(self, arn: str) -> Resource:
        for function in self._stacks.resources("AWS::Lambda::Function"):
            if function.arn == unqualified(arn) and self._has_qualifier(arn):
                return function
        raise AwsError("ResourceNotFoundException", f"Function not found: {arn}", 404)

    def _has_qualifier(self, arn: str) -> bool:
        qualifier = arn.removeprefix(unqualified(arn)).lstrip(":")
        aliases = self._stacks.resources("AWS::Lambda::Alias")
        return qualifier in ("", "$LATEST") or qualifier.isdigit() or any(one.arn == arn for one in aliases)

    def call(self, function: Resource, event: Any, invoked_arn: str | None = None) -> Any:
        """Returns the function's result, or raises FunctionFailed. `invoked_arn` may end in an alias."""
        idle = self._idle[function.arn]
        worker = idle.pop() if idle else self._start(function)
        try:
            outcome = worker.call(
                "invoke",
                handler=function.properties["Handler"],
                event=event,
                arn=invoked_arn or function.arn,
                timeout=int(function.properties.get("Timeout", 3)),
                seconds_ahead=clock.seconds_ahead(),
            )
            idle.append(worker)
        except WorkerDied as error:
            outcome = {"error": {"errorType": "Runtime.ExitError", "errorMessage": str(error)}}
        self.logs[function.arn] += worker.read_log()
        if "error" in outcome:
            self._endpoint.emulator.count(
                function.env, "AWS/Lambda", "Errors", 1, {"FunctionName": function.name}
            )
            raise FunctionFailed(outcome["error"])
        return outcome["result"]

    def stop(self) -> None:
        """Ends every function's process, so that its next call starts cold."""
        self._idle.clear()
        while self._started:
            self._started.pop().stop()

    def _start(self, function: Resource) -> Worker:
        properties = function.properties
        if not properties.get("Runtime", "").startswith("python"):
            raise NotEmulated(f"{function}, as only Python functions run")
        principal = self._endpoint.assume_for("lambda", properties["Role"], function.arn)
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        self._unpack(function, properties["Code"], folder / "task")
        for layer in self._stacks.resources("AWS::Lambda::LayerVersion"):
            if layer.arn in properties.get("Layers", ()):
                self._unpack(function, layer.properties["Content"], folder / "opt")
        variables = {
            **{name: str(value) for name, value in (function.find("Environment.Variables") or {}).items()},
            **self._endpoint.variables(principal, function.env.region),
            "AWS_LAMBDA_FUNCTION_NAME": function.name,
            "LAMBDA_TASK_ROOT": str(folder / "task"),
        }
        worker = Worker("dqgate_sandbox.workers.function", folder, variables)
        self._started.append(worker)
        return worker

    def _unpack(self, function: Resource, code: Json, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if "ZipFile" in code:
            (folder / "index.py").write_text(code["ZipFile"], encoding="utf-8")
        else:
            stored = self._endpoint.admin(function.env).s3.get_object(
                Bucket=code["S3Bucket"], Key=code["S3Key"]
            )
            zipfile.ZipFile(io.BytesIO(stored["Body"].read())).extractall(folder)
