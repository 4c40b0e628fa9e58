"""A child process whose functions its parent calls, and which imports deployed code as AWS would.

It ends when its parent does, however that happens.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

_SECONDS_TO_EXIT = 5
# The caller's credentials, and the settings of any other Spark on the machine.
_NOT_INHERITED = ("AWS_", "SPARK_", "PYSPARK_", "HADOOP_")

_INSTALLED = ("dqgate", "dqgate_cdk", "dqgate_glue", "dqgate_lambda", "dqgate_runtime")


class WorkerDied(Exception):
    """The process ended during a call."""


class WorkerFailed(Exception):
    """The function that was called raised. The message is its traceback."""


class Worker:
    """Starts and calls a child, which runs `module` in `folder` with none of the parent's AWS settings."""

    def __init__(self, module: str, folder: Path, variables: Mapping[str, str]) -> None:
        self._connection, childs_end = Pipe()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._log, self._log_position = folder / "worker.log", 0
        with childs_end, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, str(childs_end.fileno())],
                cwd=folder,
                env={**inherited, "TZ": "UTC", **variables},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[childs_end.fileno()],
                process_group=0,  # so that what it starts can be ended with it
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: str, *, answer: Callable[..., Any] | None = None, **arguments: Any) -> Any:
        """Returns the function's result. `answer` replies to what it asks meanwhile through `Parent.ask`."""
        try:
            self._connection.send((function, arguments))
            while (message := self._connection.recv())[0] == "question":
                assert answer
                try:
                    reply = answer(**message[1])
                except Exception as error:  # the child may not have this exception's class
                    reply = RuntimeError(str(error))
                self._connection.send(reply)
        except (EOFError, OSError) as error:
            self.stop()
            raise WorkerDied(f"Its process ended. It last printed:\n{self.read_log()[-2000:]}") from error
        if message[0] == "error":
            raise WorkerFailed(message[1])
        return message[1]

    def read_log(self) -> str:
        """Returns what the process has printed since this was last called."""
        with self._log.open("rb") as log:
            log.seek(self._log_position)
            text, self._log_position = log.read(), log.tell()
        return text.decode(errors="replace")

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Parent:
    """The child's connection to the process that started it."""

    def __init__(self) -> None:
        self._connection = Connection(int(sys.argv[1]))
        os.set_inheritable(self._connection.fileno(), False)
        self.before_exit: Callable[[], object] = lambda: None

    def serve(self, functions: object) -> None:
        """Calls the methods of `functions` as the parent asks."""
        watcher = threading.Thread(target=self._exit_with_parent, args=(os.dup(0),))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        watcher.start()
        with suppress(EOFError, OSError):
            while True:
                name, arguments = self._connection.recv()
                try:
                    self._connection.send(("result", getattr(functions, name)(**arguments)))
                except Exception:
                    self._connection.send(("error", traceback.format_exc()))

    def ask(self, **question: Any) -> Any:
        self._connection.send(("question", question))
        reply = self._connection.recv()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exit_with_parent(self, pipe: int) -> None:
        os.read(pipe, 1)  # returns when the parent closes its end, or dies
        try:
            self.before_exit()
        finally:
            os.killpg(0, signal.SIGKILL)


class _OnlyFrom:
    """Finds dqgate's packages in the deployed archives, or nowhere."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _INSTALLED:
            return None
        if spec := PathFinder.find_spec(name, self._paths):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def importing_from(paths: Sequence[str]) -> Iterator[None]:
    """Puts archives or folders first on the import path. What is imported from them is forgotten afterwards."""

    def is_shipped(module: ModuleType) -> bool:
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return any(place.startswith(tuple(paths)) for place in places)

    try:
        with (
            patch.object(sys, "path", [*paths, *sys.path]),
            patch.object(sys, "meta_path", [_OnlyFrom(list(paths)), *sys.meta_path]),
        ):
            yield
    finally:
        for name in [name for name, module in list(sys.modules.items()) if is_shipped(module)]:
            del sys.modules[name]
