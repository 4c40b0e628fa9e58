"""The process of one Lambda function."""

from __future__ import annotations

import importlib
import json
import logging
import os
import time
import traceback
import uuid
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dqgate_sandbox import clock
from dqgate_sandbox.workers.process import Parent, importing_from


class _Runtime:
    def invoke(
        self, handler: str, event: Any, arn: str, timeout: int, seconds_ahead: float
    ) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        context = SimpleNamespace(
            aws_request_id=str(uuid.uuid4()),
            function_name=arn.split(":")[6],
            function_version="$LATEST",
            invoked_function_arn=arn,
            memory_limit_in_mb="128",
            get_remaining_time_in_millis=lambda: max(0, int((deadline - time.monotonic()) * 1000)),
        )
        module, _, function = handler.replace("/", ".").rpartition(".")
        try:
            with clock.moved_by(seconds_ahead):
                result = getattr(importlib.import_module(module), function)(event, context)
            return {"result": json.loads(json.dumps(result))}
        except Exception as error:
            traceback.print_exc()
            return {"error": {"errorMessage": str(error), "errorType": type(error).__name__}}


if __name__ == "__main__":
    logging.basicConfig()
    task = Path(os.environ["LAMBDA_TASK_ROOT"])
    os.chdir(task)
    with importing_from([str(task), str(task.parent / "opt" / "python")]):
        Parent().serve(_Runtime())
