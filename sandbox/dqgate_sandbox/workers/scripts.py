"""Runs a Glue job's script in this process."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

GLUE_LIBRARIES = str(Path(__file__).parent / "glue_libraries")

KeptRows = dict[tuple[str, str], list[dict[str, Any]]]
"""The rows for sinks that are not emulated, by the sink's connection type and its table."""


@dataclass
class RunNotes:
    """What the stand-in for Glue's library has to say of a run."""

    kept_rows: KeptRows = field(default_factory=dict)
    missing_in_threads: list[Exception] = field(default_factory=list)


run_notes = RunNotes()


def run_script(argv: Sequence[str], quality: Any) -> BaseException | None:
    """Runs the script that `argv` begins with, and returns the exception that ended it, if one did.

    As on Glue, `sys.exit(0)` is such an exception.
    `GLUE_LIBRARIES` must be on the import path. `quality` answers the script's calls of `EvaluateDataQuality`.
    """
    global run_notes
    run_notes, ending = RunNotes(), None
    try:
        with patch.object(sys, "argv", list(argv)), patch("awsgluedq.service", quality):
            runpy.run_path(argv[0], run_name="__main__")
    except (Exception, SystemExit) as error:
        ending = error
    if isinstance(ending, ImportError) and (ending.name or "").startswith(("awsglue", "gs_")):
        ending = ImportError(f"The sandbox's stand-in for Glue's library lacks this: {ending}")
    return next(iter(run_notes.missing_in_threads), ending)
