"""The hub's `gates` view in Athena, and the table of readings under it.

A table would go on saying `open` after the hub had stopped refreshing it. The view looks at the clock whenever
it is asked, and calls an old reading `unknown`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from aws_cdk import Duration, Fn, Stack
from aws_cdk import aws_glue as glue

from dqgate_cdk.hub.interface import IContractHub
from dqgate_runtime import readings

# As many as it takes for the alarm `sweep_silent` to fire.
_SWEEPS_TO_GO_STALE = 3


def create(hub: IContractHub, sweep_interval: Duration, *, owns_database: bool) -> str:
    """Returns the view's name. In a database that another hub may use too, the names end in the hub's id."""
    view, table = (
        name if owns_database else f"{name}_{hub.hub_id}" for name in (readings.VIEW, readings.TABLE)
    )
    folder = readings.key(hub.hub_id).rpartition("/")[0]
    _table(
        hub,
        "GateReadings",
        readings.COLUMNS,
        {
            "location": hub.results_bucket.s3_url_for_object(f"{folder}/"),
            "input_format": "org.apache.hadoop.mapred.TextInputFormat",
            "output_format": "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
            "serde_info": {"serialization_library": "org.openx.data.jsonserde.JsonSerDe"},
        },
        name=table,
        description=f"The hub's last reading of each gate, however old. Ask the view {view} instead.",
        table_type="EXTERNAL_TABLE",
        parameters={"EXTERNAL": "TRUE", "classification": "json"},
    )

    selected = _view_columns(int(_SWEEPS_TO_GO_STALE * sweep_interval.to_seconds()))
    columns = {name: (kind, comment) for name, (_, kind, comment) in selected.items()}
    values = ",\n  ".join(f"{value} AS {name}" for name, (value, _, _) in selected.items())
    # Athena keeps a view as Trino does: this document, in base 64, inside a comment.
    definition = {
        "originalSql": f"SELECT\n  {values}\nFROM {table}",
        "catalog": "awsdatacatalog",
        "schema": hub.database_name,
        "columns": [
            {"name": name, "type": kind.replace("string", "varchar")} for name, (kind, _) in columns.items()
        ],
    }
    _table(
        hub,
        "GatesView",
        columns,
        {"serde_info": {}},
        name=view,
        description="One row for each gate. Its data may be used only where state = 'open'.",
        table_type="VIRTUAL_VIEW",
        parameters={"presto_view": "true", "comment": "Presto View"},
        view_original_text=f"/* Presto View: {Fn.base64(json.dumps(definition))} */",
        view_expanded_text="/* Presto View */",
    )
    return view


def _view_columns(fresh_seconds: int) -> dict[str, tuple[str, str, str]]:
    """Returns the SQL, the type and the comment of each column."""

    def if_fresh(column: str, otherwise: str) -> str:
        is_fresh = f"to_unixtime(current_timestamp) - read_at_seconds <= {fresh_seconds}"
        return f"CAST(CASE WHEN {is_fresh} THEN {column} ELSE {otherwise} END AS varchar)"

    columns = {}
    for name, (kind, comment) in readings.COLUMNS.items():
        if name == "state_when_read":
            states = "open, closed, or unknown if the hub has not read the gate lately"
            columns["state"] = if_fresh(name, "'unknown'"), kind, states
        elif name == "read_at_seconds":
            when = "When the hub read the gate, in UTC"
            columns["read_at"] = f"CAST(from_unixtime({name}) AS timestamp)", "timestamp", when
        else:
            stale = {"reason": "'not_refreshed'", "explanation": "'The hub has not read this gate lately.'"}
            columns[name] = if_fresh(name, stale[name]) if name in stale else name, kind, comment
    return columns


def _table(
    hub: IContractHub,
    construct_id: str,
    columns: Mapping[str, tuple[str, str]],
    storage: Mapping[str, Any],
    **table: Any,
) -> None:
    described = [
        glue.CfnTable.ColumnProperty(name=name, type=kind, comment=comment)
        for name, (kind, comment) in columns.items()
    ]
    descriptor = glue.CfnTable.StorageDescriptorProperty(
        **{**storage, "serde_info": glue.CfnTable.SerdeInfoProperty(**storage["serde_info"])},
        columns=described,
    )
    glue.CfnTable(
        hub,
        construct_id,
        catalog_id=Stack.of(hub).account,
        database_name=hub.database_name,
        table_input=glue.CfnTable.TableInputProperty(**table, storage_descriptor=descriptor),
    )
