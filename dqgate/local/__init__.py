"""Runs a contract on local or S3 data, with no JVM and no Glue. Needs the `local` extra.

What `__all__` names is public. The modules are internal.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dqgate.local.result import CheckResult
from dqgate_runtime.errors import InputError

if TYPE_CHECKING:
    import boto3

    from dqgate.contract import Contract

__all__ = ["CheckResult", "check"]

_Path = str | os.PathLike[str]


def check(
    contract: Contract | _Path,
    data: _Path,
    *,
    env: str | None = None,
    references: Mapping[str, _Path] | None = None,
    now: date | str | None = None,
    composite: Literal["column", "row"] | None = None,
    filtered_rows: Literal["passed", "skipped"] | None = None,
    rows_out: _Path | None = None,
    quarantined_out: _Path | None = None,
    history: _Path | None = None,
    paths: Mapping[str, _Path] | None = None,
    csv: Mapping[str, object] | None = None,
    merge: bool = False,
    sequence_by: str | None = None,
    memory_limit: str | None = None,
    session: boto3.Session | None = None,
) -> CheckResult:
    """Predicts what the deployed contract would do with `data`. A breach is a result, not an exception.

    :param contract: A `Contract`, or the path of a contract file or of bare DQDL.
    :param data: A file, a folder, a glob, an `s3://` address, or an Iceberg table as `DATABASE.TABLE`.
    :param env: For the path of a project's contract: the environment. It is needed only if they differ.
    :param references: The same, for each alias that the rules use.
    :param now: The present, for rules on dates and for the history. Text is ISO 8601. Without a zone it is UTC.
    :param composite: Overrides the contract's `composite`.
    :param filtered_rows: Overrides the contract's `filtered_rows`.
    :param rows_out: A file to write every row to, in order, with Glue's four outcome columns. Its name says
        whether it is Parquet, CSV or JSON Lines.
    :param quarantined_out: The same for just the rows that would be quarantined.
    :param history: A folder that keeps each run's metrics, for dynamic rules and anomalies.
    :param paths: Local folders that stand in for `s3://` prefixes.
    :param csv: Keywords of `CsvOptions`. Those left out come from the contract's `format`, or else from the files.
    :param merge: Whether the target is a merge, for which a key may come once in each file.
    :param sequence_by: That of the merge, for which a key may come once for each sequence. It implies `merge`.
    :param memory_limit: Such as `"4GB"`. Beyond it, work spills to the temporary folder.
    :param session: The `boto3.Session` with which to read S3 and the Data Catalog.
    :raises dqgate.DqgateError: The contract or the data cannot be used, or the run could not finish.
    """
    from dqgate.local.run import Request, as_deployed, run
    from dqgate.project import open_member

    request = Request(
        data=os.fspath(data),
        references={alias: os.fspath(path) for alias, path in (references or {}).items()},
        now=None if now is None else _instant(now),
        composite=composite,
        filtered_rows=filtered_rows,
        rows_out=Path(rows_out) if rows_out else None,
        quarantined_out=Path(quarantined_out) if quarantined_out else None,
        history=Path(history) if history else None,
        paths={prefix: Path(path) for prefix, path in (paths or {}).items()},
        csv=csv or {},
        merge=merge,
        sequence_by=sequence_by,
        memory_limit=memory_limit,
        session=session,
    )
    if isinstance(contract, str | os.PathLike):
        contract, request = as_deployed(open_member(contract, env), request)
    elif env:
        raise InputError("env= needs the path of a contract, since a Contract has its variables filled in.")
    return run(contract, request)[0]


def _instant(now: date | str) -> datetime:
    try:
        return now if isinstance(now, datetime) else datetime.fromisoformat(str(now))
    except ValueError:
        raise InputError(f"now={now!r} is not a time. Write it like 2026-03-01T06:00:00Z.") from None
