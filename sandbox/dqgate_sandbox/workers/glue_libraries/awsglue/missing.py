"""Names what a script asks for and the stand-in lacks."""

from __future__ import annotations

import threading
from typing import Any

from dqgate_sandbox.workers import scripts


class MissingFromLibrary(AttributeError):
    """The script used a part of Glue's library that the sandbox lacks."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The sandbox's stand-in for Glue's library has no {what}.")
        # Studio's router only prints what its threads raise, and goes on with an empty frame.
        if threading.current_thread() is not threading.main_thread():
            scripts.run_notes.missing_in_threads.append(self)


class Partial:
    """A class that has only some of the real one's methods, and names any other that is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # a library's probe, such as pickle's
            raise AttributeError(name)
        raise MissingFromLibrary(f"{type(self).__name__}.{name}")
