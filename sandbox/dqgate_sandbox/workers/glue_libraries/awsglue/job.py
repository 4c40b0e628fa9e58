from __future__ import annotations

from typing import Any

from .missing import Partial


class Job(Partial):
    """The sandbox keeps no bookmarks, so a job reads all of its source on every run."""

    def __init__(self, glue_context_or_spark_session: Any) -> None:
        self._is_initialized = False

    def init(self, job_name: str, args: Any = None) -> None:
        self._is_initialized = True

    def isInitialized(self) -> bool:
        return self._is_initialized

    def commit(self) -> None:
        pass
