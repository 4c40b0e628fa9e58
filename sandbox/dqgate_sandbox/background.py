"""Keeps a sandbox up in a process of its own, one for each project folder. Run as a module, it is that process."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqgate_runtime.errors import DqgateError, InputError
from dqgate_sandbox import tools
from dqgate_sandbox.errors import SandboxError

_POLL_SECONDS = 0.05
_SECONDS_TO_END = 20


class BackgroundSandbox:
    """Starts, asks and stops the sandbox's process for the command line.

    The process holds a lock while it lives, so a stale process id is never signalled.
    """

    def __init__(self, project: Path) -> None:
        self._folder = tools.cache_folder() / "sandboxes" / hashlib.sha256(bytes(project)).hexdigest()[:16]
        self._state, self.log = self._folder / "state.json", self._folder / "log"

    @classmethod
    def running_here(cls) -> BackgroundSandbox | None:
        """Returns the sandbox that was brought up in the working folder, or in one above it."""
        return next((found for found in map(cls, (Path.cwd(), *Path.cwd().parents)) if found._is_up()), None)

    @classmethod
    def required(cls) -> BackgroundSandbox:
        if found := cls.running_here():
            return found
        raise InputError("No sandbox is up for this folder. Start one: dqgate sandbox up")

    def start(self, assembly: Path) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._state.unlink(missing_ok=True)
        with self.log.open("wb") as log:
            command = [sys.executable, "-P", "-u", "-m", __name__, str(self._folder), str(assembly)]
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            while not self._state.exists():
                if process.poll() is not None:
                    raise SandboxError(
                        f"The sandbox did not start.\n{self.log.read_text(errors='replace')[-2000:]}"
                    )
                time.sleep(_POLL_SECONDS)
        except BaseException:
            process.terminate()
            process.wait()
            raise

    def ask(self, method: str, *arguments: Any) -> Iterator[Any]:
        """Calls a method of the process's `LiveSandbox`, and yields what that yields or returns."""
        state = json.loads(self._state.read_bytes())
        with Client(("127.0.0.1", state["port"]), authkey=state["key"].encode()) as connection:
            connection.send((method, arguments))
            while (reply := connection.recv()) is not None:
                if isinstance(reply, DqgateError):
                    raise reply
                yield reply

    def stop(self) -> None:
        process_id = json.loads(self._state.read_bytes())["pid"]
        os.kill(process_id, signal.SIGTERM)
        try:
            with FileLock(self._folder / "lock", timeout=_SECONDS_TO_END):
                pass
        except Timeout:
            os.kill(process_id, signal.SIGKILL)  # its workers end with it
        shutil.rmtree(self._folder)
        with suppress(ProcessLookupError):  # it lets go of the lock a moment before it is gone
            for _ in range(40):
                os.kill(process_id, 0)
                time.sleep(_POLL_SECONDS)

    def _is_up(self) -> bool:
        try:
            if self._state.exists():
                with FileLock(self._folder / "lock", blocking=False):
                    pass
        except Timeout:
            return True
        return False


def _serve(folder: Path, assembly: Path) -> None:
    from dqgate_sandbox.live import LiveSandbox

    key = secrets.token_hex()
    with LiveSandbox(assembly) as sandbox, Listener(("127.0.0.1", 0), authkey=key.encode()) as listener:
        unfinished = folder / "state.tmp"
        unfinished.write_text(json.dumps({"pid": os.getpid(), "port": listener.address[1], "key": key}))
        unfinished.replace(folder / "state.json")
        while True:
            with suppress(AuthenticationError, EOFError, ConnectionError), listener.accept() as connection:
                _answer(sandbox, connection)


def _answer(sandbox: object, connection: Connection) -> None:
    method, arguments = connection.recv()
    try:
        result = getattr(sandbox, method)(*arguments)
        for item in result if isinstance(result, Iterator) else filter(None, [result]):
            connection.send(item)
    except Exception as error:
        connection.send(SandboxError(str(error) if isinstance(error, DqgateError) else repr(error)))
    connection.send(None)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _folder = Path(sys.argv[1])
    _lock = FileLock(_folder / "lock", timeout=5)
    _lock.acquire()  # until the process has gone
    _serve(_folder, Path(sys.argv[2]))
