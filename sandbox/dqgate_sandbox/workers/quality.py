"""The Spark side of what stands in for Glue Data Quality. It hands the rows to the sandbox as Parquet."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_sandbox.workers.file_rules import with_file_paths

_OUTCOME_FIELDS = (
    "Rule:string,Outcome:string,FailureReason:string,EvaluatedMetrics:map<string,double>,EvaluatedRule:string"
)
_ROW = "dqgate_sandbox_row"
_ROW_OUTCOMES = (
    f"{_ROW} long, DataQualityRulesPass array<string>, DataQualityRulesFail array<string>, "
    "DataQualityRulesSkip array<string>, DataQualityEvaluationResult string"
)
# With these, every date and time comes back as it was written.
_LOSSLESS = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}


def constant_frame(spark: SparkSession, rows: Iterable[Mapping[str, Any]], fields: str) -> DataFrame:
    """Makes a frame without the Python worker that `createDataFrame` would start."""
    return spark.range(1).select(
        F.inline(F.from_json(F.lit(json.dumps(list(rows))), f"array<struct<{fields}>>"))
    )


def rule_outcomes(spark: SparkSession, outcomes: Iterable[Mapping[str, Any]]) -> DataFrame:
    return constant_frame(spark, outcomes, _OUTCOME_FIELDS)


class QualityClient:
    """Answers `EvaluateDataQuality`. `ask` reaches the sandbox's engine."""

    def __init__(self, folder: Path, ask: Callable[..., Any]) -> None:
        self._folder, self._ask = folder, ask

    def evaluate(
        self,
        frame: DataFrame,
        ruleset: str,
        references: Mapping[str, DataFrame],
        publishing: Mapping[str, Any],
        options: Mapping[str, str],
    ) -> dict[str, DataFrame]:
        spark, folder = frame.sparkSession, Path(tempfile.mkdtemp(dir=self._folder))
        has_columns, frame = bool(frame.columns), _storable(frame)
        data = save(frame, folder / "primary")
        outcomes, row_outcomes = self._ask(
            data=data,
            references={
                alias: save(_storable(rows), folder / str(number))
                for number, (alias, rows) in enumerate(references.items())
            },
            input_files=_input_files(frame) if with_file_paths(ruleset, "") != ruleset else [],
            ruleset=ruleset,
            has_columns=has_columns,
            publishing=dict(publishing),
            options=dict(options),
        )
        # The rows are read back from Spark's own file, so that their types and values are untouched.
        numbered = (
            spark.read.schema(frame.schema)
            .parquet(data.as_uri())
            .select("*", F.col("_metadata.row_index").alias(_ROW))
        )
        marks = spark.read.schema(_ROW_OUTCOMES).parquet(row_outcomes.as_uri())
        return {
            "ruleOutcomes": rule_outcomes(spark, outcomes),
            "rowLevelOutcomes": numbered.join(F.broadcast(marks), _ROW).drop(_ROW),
        }


def _input_files(frame: DataFrame) -> list[str]:
    return [unquote(uri) for (uri,) in frame.select(F.input_file_name()).distinct().collect() if uri]


def save(frame: DataFrame, folder: Path) -> Path:
    """Writes a frame as one Parquet file, and returns the file."""
    conf = frame.sparkSession.conf
    before = {name: conf.get(name, None) for name in _LOSSLESS}
    try:
        for name, value in _LOSSLESS.items():
            conf.set(name, value)
        frame.coalesce(1).write.parquet(folder.as_uri())
    finally:
        for name, earlier in before.items():
            conf.unset(name) if earlier is None else conf.set(name, earlier)
    return next(folder.glob("*.parquet"))


def _storable(frame: DataFrame) -> DataFrame:
    """Makes a frame fit for Parquet, which needs a column and has no type for the literal NULL."""
    if not frame.columns:
        return frame.select(F.lit("").alias("no_columns"))
    untyped = [name for name, kind in frame.dtypes if kind == "void"]
    return frame.withColumns(dict.fromkeys(untyped, F.lit(None).cast("string"))) if untyped else frame
