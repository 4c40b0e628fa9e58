"""Builds and writes the rows of the hub's four result tables, which docs/formats.md describes.

The jobs of all contracts share them. A job's role reaches only the files of its own contract's partition, so every
read here names that partition.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark.sql import functions as F

from dqgate_glue.frames import small_frame
from dqgate_glue.journal.records import FATES, Batch, BatchDetails
from dqgate_glue.tables import schema_alignment
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_runtime.plan import Plan

# Every job can read the manifests, whose bounds would otherwise quote other contracts' results.
_BOUNDS = {
    "write.metadata.metrics.default": "counts",
    "write.metadata.metrics.column.gate_id": "full",
    "write.metadata.metrics.column.recorded_at": "full",
}

RESULT_FORMAT = 1

_COMMON = {
    **dict.fromkeys(("contract", "gate_id", "contract_version", "run_id", "batch_id"), "string"),
    "recorded_at": "timestamp",
    "format_version": "int",
}
SCHEMAS: Mapping[str, Mapping[str, str]] = {
    "rule_results": {
        **_COMMON,
        **dict.fromkeys(("rule_id", "rule", "kind", "scope", "severity", "outcome"), "string"),
        "waived": "boolean",
        "reason": "string",
        "metrics": "map<string,double>",
        "labels": "map<string,string>",
        "rows_failed": "bigint",
    },
    "statistics": {
        **_COMMON,
        **dict.fromkeys(("statistic", "column_name", "source", "scope"), "string"),
        "value": "double",
        "bin_edges": "array<string>",
        "bin_counts": "array<bigint>",
    },
    "observations": {
        **_COMMON,
        **dict.fromkeys(("statistic", "statistic_id", "profile_id", "description"), "string"),
        **dict.fromkeys(("actual", "expected", "lower_limit", "upper_limit"), "double"),
        "suggested_rules": "array<string>",
    },
    # Last, so that a batch with a verdict has all its other rows.
    "verdicts": {
        **_COMMON,
        **dict.fromkeys(("kind", "status", "gate", "on_failure"), "string"),
        "enforced": "boolean",
        "disposition": "string",
        "score": "double",
        **dict.fromkeys(("rules_total", "rules_failed"), "int"),
        **dict.fromkeys(("rows_total", "rows_loaded", "rows_quarantined"), "bigint"),
        "causes": "array<string>",
        "objects": "int",
        "started_at": "timestamp",
        "ordered_by": "string",
        **dict.fromkeys(("rows_held", "rows_repeated", "rows_outdated", "rows_filtered"), "bigint"),
    },
}

_STRING = r'"((?:[^"\\]|\\.)*)"'
_LABEL = re.compile(rf"{_STRING}\s*=\s*{_STRING}")
_LABELS = re.compile(rf"\blabels\s*=\s*\[((?:\s*{_LABEL.pattern}\s*,?)+)\s*\]")
_OF_COLUMN = re.compile(r"Column\.([^.]+)\.")

Row = dict[str, Any]


@dataclass
class ResultTables:
    catalog: IcebergCatalog
    database: str
    uri: str
    """Each table lies at {uri}{table}."""
    gate_id: str
    plan: Plan

    def existing(self) -> list[IcebergTable]:
        return [table for table in self._tables.values() if table.exists()]

    def write(self, batch: Batch, report: BatchDetails | None, *, again: bool = False) -> None:
        """Appends a decided batch's results. With `again`, it skips the tables that an earlier run has written."""
        # Even an empty table is made, so that a query on it works from the first verdict on.
        is_first = not self._tables["verdicts"].exists()
        for name, rows in rows_of(self.plan, self.gate_id, batch, report).items():
            table = self._tables[name]
            if (rows or is_first) and not (again and self._has(table, batch)):
                _append(table, rows, ",".join(f"{column}:{kind}" for column, kind in SCHEMAS[name].items()))

    @cached_property
    def _tables(self) -> dict[str, IcebergTable]:
        return {name: self.catalog.table(self.database, name, self.uri + name) for name in SCHEMAS}

    def _has(self, table: IcebergTable, batch: Batch) -> bool:
        same = (F.col("recorded_at") == batch.decided_at) & (F.col("run_id") == batch.run.id)
        own = (F.col("contract") == self.plan.name) & (F.col("gate_id") == self.gate_id)
        return table.exists() and not table.read().where(same & own).isEmpty()


def _append(table: IcebergTable, rows: list[Row], fields: str) -> None:
    frame = small_frame(table.spark, rows, fields)
    if not table.exists():
        table.create(schema_alignment.storable(frame.schema), ["contract", "day(recorded_at)"])
    if not rows:
        return
    table.ensure_properties(_BOUNDS)
    # Jobs of different dqgate versions share the table, and the newer may know more columns.
    schema = table.schema()
    if any(schema_alignment.new_fields(schema, frame.schema)):
        table.add_columns(schema_alignment.widened(schema, frame.schema))
        schema = table.schema()
    if schema.names != frame.columns:
        columns = schema_alignment.align(frame.schema, schema)
        frame = frame.select(*(aligned.value.alias(name) for name, aligned in columns.items()))
    table.append(frame)


def rows_of(plan: Plan, gate_id: str, batch: Batch, report: BatchDetails | None) -> dict[str, list[Row]]:
    """Returns a batch's rows for each table. A command has no report, and so only a row in `verdicts`."""
    assert batch.decided_at
    common = {
        "contract": plan.name,
        "gate_id": gate_id,
        "contract_version": batch.summary.contract_version if batch.summary else plan.version,
        "run_id": batch.run.id,
        "batch_id": batch.id,
        "recorded_at": batch.decided_at.isoformat(),
        "format_version": RESULT_FORMAT,
    }
    tables = {
        "rule_results": _rule_results(report) if report else (),
        "statistics": _statistics(report) if report else (),
        "observations": _observations(report.findings) if report else (),
        "verdicts": [_verdict(plan, batch, report)],
    }
    return {table: [common | row for row in rows] for table, rows in tables.items()}


def _verdict(plan: Plan, batch: Batch, report: BatchDetails | None) -> Row:
    counted = report.verdict if report else batch
    row = {
        "kind": batch.kind,
        "on_failure": plan.on_failure,
        "enforced": plan.enforce,
        "rows_total": batch.rows_total,
        "rows_loaded": batch.rows_loaded,
        **{name: getattr(counted, name) or 0 for name in FATES if name != "rows_loaded"},
        "objects": len(batch.objects),
        "started_at": batch.run.started_at.isoformat(),
        "ordered_by": batch.command.by if batch.command else None,
    }
    if report is None:
        return row
    verdict = report.verdict
    return row | {
        "status": verdict.status,
        "gate": verdict.gate,
        "disposition": verdict.disposition,
        "score": verdict.score,
        "rules_total": len(verdict.results),
        "rules_failed": sum(result.failed for result in verdict.results),
        "causes": verdict.causes,
    }


def _rule_results(report: BatchDetails) -> Iterator[Row]:
    for result in report.verdict.results:
        rule = result.rule
        labels = _LABELS.search(rule.text)
        yield {
            "rule_id": rule.id,
            "rule": rule.text,
            "kind": rule.kind,
            "scope": rule.scope,
            "severity": result.severity,
            "outcome": result.outcome,
            "waived": result.waived,
            "reason": result.reason,
            "metrics": dict(result.metrics),
            "labels": dict(_LABEL.findall(labels[1])) if labels else {},
            "rows_failed": report.rows_failed.get(rule.id),
        }


def _statistics(report: BatchDetails) -> Iterator[Row]:
    # Two rules can measure the same thing, or under a `where`, different things by the same name.
    measured = [
        (name, "rule", result.rule.scope, value)
        for result in report.verdict.results
        for name, value in result.metrics.items()
    ]
    analyzers = report.findings.get("AnalyzerResults", ())
    measured += [
        (name, "analyzer", "batch", value)
        for analyzer in analyzers
        for name, value in analyzer.get("EvaluatedMetrics", {}).items()
    ]
    for name, source, scope, value in dict.fromkeys(measured):
        yield _statistic(name, source, scope) | {"value": value}
    for analyzer in analyzers:
        for name, bins in analyzer.get("EvaluatedDistributions", {}).items():
            yield _statistic(name, "analyzer", "batch") | {
                "bin_edges": bins.get("BinEdges"),
                "bin_counts": bins.get("Count"),
            }


def _statistic(name: str, source: str, scope: str) -> Row:
    match = _OF_COLUMN.match(name)
    return {"statistic": name, "column_name": match[1] if match else None, "source": source, "scope": scope}


def _observations(findings: Mapping[str, Any]) -> Iterator[Row]:
    for observation in findings.get("Observations", ()):
        metric = observation.get("MetricBasedObservation", {})
        values = metric.get("MetricValues", {})
        yield {
            "statistic": metric.get("MetricName"),
            "statistic_id": metric.get("StatisticId"),
            "profile_id": findings.get("ProfileId"),
            "description": observation.get("Description"),
            "actual": values.get("ActualValue"),
            "expected": values.get("ExpectedValue"),
            "lower_limit": values.get("LowerLimit"),
            "upper_limit": values.get("UpperLimit"),
            "suggested_rules": metric.get("NewRules", []),
        }
