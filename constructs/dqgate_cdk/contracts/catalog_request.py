"""The StartDataQualityRulesetEvaluationRun request of a catalog contract, built at synth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dqgate.deployable.contracts import CatalogResults
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.datasets.source import TableSourceKind
from dqgate_cdk.hub.interface import HubBinding
from dqgate_runtime import names
from dqgate_runtime.plan import Plan


@dataclass(frozen=True)
class OutputTable:
    table: CatalogTable
    folder: S3Folder


def output_tables(binding: HubBinding, gate_id: str, results: CatalogResults) -> dict[str, OutputTable]:
    """Returns the tables that Glue is asked to write, by their field of `CatalogResults`."""

    def inside(folder: S3Folder, name: str) -> OutputTable:
        return OutputTable(CatalogTable(binding.hub.database_name, name), folder.subfolder(name))

    tables = {
        kind: inside(binding.shared_tables, name)
        for kind, name in names.CATALOG_TABLES.items()
        if getattr(results, kind)
    }
    if results.rows:
        tables["rows"] = inside(binding.own_folder(gate_id), names.row_table(gate_id, "row_results"))
    return tables


def run_options(
    plan: Plan,
    results: CatalogResults,
    outputs: Mapping[str, OutputTable],
    *,
    results_uri: str | None,
    log_group_prefix: str | None,
) -> dict[str, Any]:
    """Builds the request's `AdditionalRunOptions`."""

    def output(kind: str, **fields: Any) -> dict[str, Any] | None:
        if kind not in outputs:
            return None
        table, folder = outputs[kind].table, outputs[kind].folder
        config = {"DatabaseName": table.database, "TableName": table.name, "S3Location": folder.uri}
        return without_none(CatalogTableConfig=config, **fields)

    return without_none(
        CloudWatchMetricsEnabled=True,  # without it, Glue sends no event either
        CompositeRuleEvaluationMethod=plan.composite.upper(),
        ObservationScope="NONE" if plan.anomalies == "off" else "ALL",
        ObservationMode="FIXED" if plan.anomalies == "fixed" else None,
        ResultsS3Prefix=results_uri,
        CustomLogGroupPrefix=log_group_prefix,
        DataQualityRuleResults=output("rules", WriteDataQualityRuleResultsEnabled=True),
        RowLevelResults=output("rows", ResultType=results.rows, MaxRowsToWrite=results.max_rows),
        ProfilingResults=output(
            "profiling",
            WriteProfilingResultsEnabled=True,
            DistributionResults=output("distributions", WriteDistributionResultsEnabled=True),
        ),
        ObservationResults=output("observations", WriteObservationResultsEnabled=True),
    )


def data_source(
    source: TableSourceKind, account: str, connection_name: str | None, query: str | None = None
) -> dict[str, Any]:
    """Builds the request's `DataSource`, or one of its `AdditionalDataSources`, for a run in `account`."""
    table = without_none(
        CatalogId=source.table.catalog_id(account),
        DatabaseName=source.table.database,
        TableName=source.table.name,
        ConnectionName=connection_name,
        AdditionalOptions={"pushDownPredicate": source.predicate} if source.predicate else None,
        PreProcessingQuery=query,
    )
    return {"DataQualityGlueTable" if query else "GlueTable": table}


def without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
