"""Reads a script's arguments, with the quirks of Glue's own parser."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

# These are returned unasked, and asking for one makes argparse raise.
_ALWAYS = ("JOB_ID", "JOB_RUN_ID", "SECURITY_CONFIGURATION", "encryption-type", "enable-data-lineage")
_BOOKMARK = ("job-bookmark-option", "job-bookmark-from", "job-bookmark-to")
_TEMPORARY_FOLDERS = ("TempDir", "RedshiftTempDir")


class GlueArgumentError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GlueArgumentError(message)


def getResolvedOptions(args: Sequence[str], options: Sequence[str]) -> dict[str, str]:
    if reserved := [name for name in options if name in _BOOKMARK]:
        raise RuntimeError(f"Glue reserves the argument {reserved[0]}, and returns it unasked.")
    parser = _Parser(allow_abbrev=False, add_help=False)
    for name in (*_ALWAYS, *_BOOKMARK, *_TEMPORARY_FOLDERS):
        parser.add_argument(f"--{name}")
    for name in options:
        if name not in _TEMPORARY_FOLDERS:
            parser.add_argument(f"--{name}", required=True)
    parser.set_defaults(job_bookmark_option="job-bookmark-disable")
    found = vars(parser.parse_known_args(args[1:])[0])
    return found | dict.fromkeys(_TEMPORARY_FOLDERS, found["TempDir"] or found["RedshiftTempDir"])
