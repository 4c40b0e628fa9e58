"""Lends this process's one Spark to whichever sandbox needs it, with the permissions of the role that it acts for."""

from __future__ import annotations

import atexit
import hashlib
import secrets
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dqgate_sandbox import clock, jars, tools
from dqgate_sandbox.arns import DEFAULT_ENV
from dqgate_sandbox.cloud import sessions
from dqgate_sandbox.cloud.calls import Gateway, HttpRequest, HttpResponse, refusal
from dqgate_sandbox.cloud.endpoint import Endpoint
from dqgate_sandbox.errors import AwsError, SandboxError
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.workers.process import Worker, WorkerDied, WorkerFailed


@dataclass(frozen=True)
class _Borrower:
    endpoint: Endpoint
    principal: Principal
    region: str


class _SharedSpark:
    """The Spark that all sandboxes of this process take turns with.

    A JVM cannot change its endpoint or its key. So it has its own, which lead to the sandbox whose turn it is.
    """

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.borrower: _Borrower | None = None
        self.workers: dict[jars.GlueRelease, Worker] = {}
        self.folder = tempfile.TemporaryDirectory(prefix="dqgate-spark-", ignore_cleanup_errors=True)
        self._access_key = f"SPARK{secrets.token_hex(12).upper()}"
        self._gateway = Gateway(self._answer)
        atexit.register(self._close)

    def worker(self, release: jars.GlueRelease | None) -> Worker:
        """Returns a worker with this release's jars. With no release, any will do."""
        self.workers = {key: worker for key, worker in self.workers.items() if worker.is_alive}
        release = release or next(iter(self.workers), None) or jars.release_for(jars.DEFAULT_GLUE_VERSION)
        if release not in self.workers:
            class_path, folder = jars.glue_jars(release), Path(tempfile.mkdtemp(dir=self.folder.name))
            variables = sessions.aws_variables(self._gateway.url, self._access_key, DEFAULT_ENV.region)
            variables |= {
                "JAVA_HOME": str(tools.java_home()),
                "SPARK_CONF_DIR": str(folder),
                "TMPDIR": str(folder),
            }
            self.workers[release] = Worker("dqgate_sandbox.workers.spark", folder, variables)
            try:
                self.workers[release].call("start", jars=class_path)
            except (WorkerDied, WorkerFailed) as error:
                worker = self.workers.pop(release)
                worker.stop()
                raise SandboxError(f"Spark did not start. {error}\n{worker.read_log()[-2000:]}") from error
            self.workers[release].read_log()
        return self.workers[release]

    def stop(self) -> None:
        for worker in list(self.workers.values()):
            worker.stop()

    def _close(self) -> None:
        self.stop()
        self.folder.cleanup()

    def _answer(self, request: HttpRequest) -> HttpResponse:
        borrower, access_key = self.borrower, request.signature()[0]
        if borrower is None:
            return refusal(request, AwsError("AccessDeniedException", "The run has ended.", 403))
        if access_key != self._access_key:  # that of a role which the job has assumed
            return borrower.endpoint.answer_signed(request)
        return borrower.endpoint.answer(request, borrower.principal, borrower.region)


_shared = cache(_SharedSpark)


class SparkDriver:
    """One sandbox's use of Spark."""

    def __init__(self, endpoint: Endpoint, folder: Path) -> None:
        self._endpoint = endpoint
        self.folder = folder
        self.last_log = ""
        self._is_using = False

    def perform(
        self,
        task: str,
        principal: Principal,
        region: str,
        *,
        release: jars.GlueRelease | None = None,
        answer: Callable[..., Any] | None = None,
        **details: Any,
    ) -> Any:
        """Has the worker carry out one of its tasks. Raises WorkerFailed or WorkerDied if it cannot."""
        spark = _shared()
        with spark.turn:
            self._is_using = True
            try:
                worker = spark.worker(release)
                spark.borrower = _Borrower(self._endpoint, principal, region)
                try:
                    ahead = clock.seconds_ahead()
                    return worker.call(
                        "perform",
                        answer=answer,
                        task=task,
                        region=region,
                        seconds_ahead=ahead,
                        details=details,
                    )
                except KeyboardInterrupt:  # its reply would be taken for that of the next task
                    worker.stop()
                    raise
                finally:
                    self.last_log = worker.read_log()
            finally:
                spark.borrower, self._is_using = None, False

    def warm_up(self, release: jars.GlueRelease) -> None:
        """Starts Spark before it is needed."""
        with _shared().turn:
            _shared().worker(release)

    def cut_off(self) -> None:
        """Denies every further call of the task that is under way, which then dies as if it had been killed."""
        if self._is_using:
            _shared().borrower = None

    def interrupt(self) -> None:
        """Ends Spark if it is working for this sandbox."""
        if self._is_using:
            _shared().stop()

    def stored(self, name: str, content: bytes) -> Path:
        """Returns a file whose path depends on its content, so that no cache can confuse it with another."""
        path = Path(_shared().folder.name, hashlib.sha256(name.encode() + content).hexdigest()[:16], name)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        return path
