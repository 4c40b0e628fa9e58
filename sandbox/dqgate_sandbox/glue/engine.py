"""Stands in for Glue's closed rule engine, with the one behind `dqgate check`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import boto3
import duckdb

from dqgate import Contract
from dqgate.local import CheckResult, check
from dqgate.local.result import RuleReport
from dqgate_runtime.aws import Clients, S3Uri
from dqgate_sandbox.arns import Json
from dqgate_sandbox.workers.file_rules import with_file_paths

_INPUT_FILES = "s3://input-files/"
# For a frame with no columns, and so no rows, whose file has to have one column all the same.
_NO_COLUMNS = 'CustomSql "select count(*) as no_columns from primary"'
# Glue has no contract around its rules. This one adds nothing to them.
_CONTRACT = {
    "name": "ruleset",
    "owners": {"gatekeeper": "glue"},
    "on_failure": "continue",
    "rules": "rules.dqdl",
}


@dataclass(frozen=True)
class EngineRequest:
    """A ruleset, and the Parquet files to evaluate it on."""

    ruleset: str
    data: Path
    references: Mapping[str, Path]
    input_files: Sequence[str] = ()
    """The S3 objects from which the rows were read, if a file rule needs them."""
    has_columns: bool = True
    composite: str | None = None
    filtered_rows: str | None = None
    observation_scope: str | None = None
    observation_mode: str | None = None
    counts_rows: bool = False
    """Whether the result has Glue's aggregated metrics."""


@dataclass(frozen=True)
class EngineOutput:
    checked: CheckResult
    profile: Json
    """The statistics of this evaluation, as a run of `dqgate check --history` stores them."""
    row_outcomes: Path
    """A Parquet file with each row's number and Glue's four outcome columns."""
    rows_failed: int


def evaluate(request: EngineRequest, history: Sequence[Json], session: boto3.Session) -> EngineOutput:
    """Evaluates the rules. Dynamic rules go by the earlier profiles in `history`, and file rules use `session`."""
    folder = request.data.parent.parent
    ruleset = (
        request.ruleset if request.has_columns else re.sub(r"\bColumnCount\b", _NO_COLUMNS, request.ruleset)
    )
    (folder / "rules.dqdl").write_text(with_file_paths(ruleset, _INPUT_FILES), encoding="utf-8")
    _download(request.input_files, folder / "input", session)
    anomalies = (
        "off"
        if request.observation_scope != "ALL"
        else "fixed"
        if request.observation_mode == "FIXED"
        else "trend"
    )
    modes = {"composite": request.composite, "filtered_rows": request.filtered_rows}
    settings = {"anomalies": anomalies, **{key: mode.lower() for key, mode in modes.items() if mode}}
    (folder / "contract.yaml").write_text(json.dumps(_CONTRACT | settings), encoding="utf-8")
    profiles = folder / "history" / "ruleset"
    profiles.mkdir(parents=True)
    for number, profile in enumerate(history):
        (profiles / f"{number:08}.json").write_text(json.dumps(profile), encoding="utf-8")
    earlier = set(profiles.iterdir())

    checked = check(
        Contract.from_file(folder / "contract.yaml"),
        request.data,
        references=request.references,
        rows_out=folder / "rows.parquet",
        history=profiles.parent,
        paths={_INPUT_FILES: folder / "input"},
        session=session,
    )
    checked = replace(checked, rules=tuple(map(_as_written, checked.rules)))
    (latest,) = set(profiles.iterdir()) - earlier
    outcomes = "DataQualityRulesPass, DataQualityRulesFail, DataQualityRulesSkip, DataQualityEvaluationResult"
    with duckdb.connect() as database:
        rows = database.read_parquet(str(folder / "rows.parquet"))
        numbered = rows.select(f"row_number() OVER () - 1 AS dqgate_sandbox_row, {outcomes}")
        numbered.write_parquet(str(folder / "outcomes.parquet"))
        failed = len(rows.filter("DataQualityEvaluationResult = 'Failed'"))
    return EngineOutput(checked, json.loads(latest.read_bytes()), folder / "outcomes.parquet", failed)


def _as_written(report: RuleReport) -> RuleReport:
    text = report.rule.replace(f' "{_INPUT_FILES}"', "")
    if _NO_COLUMNS in text:
        return replace(
            report, rule=text.replace(_NO_COLUMNS, "ColumnCount"), metrics={"Dataset.*.ColumnCount": 0}
        )
    return replace(report, rule=text)


def _download(uris: Sequence[str], folder: Path, session: boto3.Session) -> None:
    aws = Clients(session)
    folder.mkdir()
    for number, (bucket, key) in enumerate(map(S3Uri.parse, uris)):
        stored = aws.s3.get_object(Bucket=bucket, Key=key)
        copy = folder / str(number) / key.rpartition("/")[2]
        copy.parent.mkdir()
        copy.write_bytes(stored["Body"].read())
        os.utime(copy, (stored["LastModified"].timestamp(),) * 2)
