"""What the construct tells the job about its environment. Synth imports this, so it needs no Spark.

The job's arguments:

    --plan          s3:// URI of the plan
    --deployment    a `Deployment` as base64 of JSON, since Glue does not pass nested JSON intact
    --deployment-N  a value of the deployment that is known only at deploy time, such as a bucket's name
    --order         optional: the id of the gatekeeper's command to carry out in place of a batch
    --predicate     optional: the partition predicate that selects this run's batch from a table
    --backfill      optional: comma-separated prefixes, under the source's, that make this run's batch
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dqgate_runtime import codec
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import FileFormat

DEPLOYMENT_FORMAT = 1


DEFAULT_MAX_FILES = 10_000
DEFAULT_MAX_BYTES = 20 * 1024**3

_ARGUMENT = "--deployment"
_REFERENCE = "$argument"


@dataclass(frozen=True, kw_only=True)
class S3SourceSettings:
    """The files under an S3 prefix."""

    kind: Literal["s3"] = "s3"
    uri: str
    """s3://bucket/prefix/"""
    format: FileFormat = "parquet"
    csv: CsvOptions | None = None
    pattern: str | None = None
    """Which file names are data, such as `*.csv`."""
    max_files: int = DEFAULT_MAX_FILES
    max_bytes: int = DEFAULT_MAX_BYTES
    date_prefix: str | None = None
    """How keys under `uri` begin, as a strftime pattern in UTC that sorts by time, such as `%Y/%m/%d/`."""
    lookback_hours: int = 48
    """With `date_prefix`, how far back a run lists. One run a day lists everything."""


@dataclass(frozen=True, kw_only=True)
class TableSourceSettings:
    """A table of the Data Catalog. The job asks the catalog whether it is Iceberg or plain files."""

    kind: Literal["table"] = "table"
    database: str
    table: str
    predicate: str | None = None
    max_files: int = DEFAULT_MAX_FILES
    max_bytes: int = DEFAULT_MAX_BYTES


@dataclass(frozen=True, kw_only=True)
class IcebergTargetSettings:
    """An Iceberg table of the Data Catalog."""

    kind: Literal["iceberg"] = "iceberg"
    uri: str
    """The table's location."""
    database: str
    table: str
    mode: Literal["append", "overwrite_partitions", "merge"] = "append"
    partition_by: tuple[str, ...] = ()
    """Column names, or year(c), month(c), day(c), hour(c), bucket(n, c) and truncate(n, c)."""
    new_columns: Literal["fail", "add", "ignore"] = "add"
    sequence_by: str | None = None
    """For a merge: the column whose highest value marks the latest version of a row."""
    delete_when: str | None = None
    """For a merge: a Spark SQL condition that marks a row as the deletion of its key."""
    earlier_files: Literal["keep", "require", "replace"] = "require"
    """For overwrite_partitions: what becomes of rows from a partition's earlier files."""
    upkeep: bool = False
    """Whether the job compacts the table and expires its snapshots, once a day."""


@dataclass(frozen=True, kw_only=True)
class S3TargetSettings:
    """Plain files, in a folder for each batch."""

    kind: Literal["s3"] = "s3"
    uri: str
    format: Literal["parquet", "json", "csv"] = "parquet"
    partition_by: tuple[str, ...] = ()


SourceSettings = S3SourceSettings | TableSourceSettings
TargetSettings = IcebergTargetSettings | S3TargetSettings


@dataclass(frozen=True)
class Deployment:
    """Everything about a deployed ETL contract that its plan does not say."""

    gate_id: str
    """Also the evaluation context, which with the job's name keys Glue's history."""
    hub_id: str
    gate_table: str
    results_database: str
    tables_uri: str
    """The hub's shared tables lie at {tables_uri}{table}."""
    own_uri: str
    """This contract's alone: its batch records and its row tables."""
    timeout_minutes: int
    source: SourceSettings
    target: TargetSettings
    references: Mapping[str, SourceSettings] = field(default_factory=dict)
    paths: Mapping[str, str] = field(default_factory=dict)
    """For `dqgate_runtime.gate.registry.load_plan`."""
    transform: str | None = None
    """`module:function`, importable in the job; it takes a DataFrame and returns one."""
    results_uri: str | None = None
    """Glue's `resultsS3Prefix`."""
    aggregated_metrics: bool = False
    rule_metrics: bool = False
    row_retention_days: int | None = None
    """None keeps quarantined and held rows until someone deals with them."""
    leaves_idle_note: bool = False
    """Whether the hub starts runs by itself, and so needs to know when one would be idle."""
    format: int = DEPLOYMENT_FORMAT

    @property
    def subject(self) -> str:
        """Names the target, which is what the gate is about."""
        target = self.target
        return (
            f"{target.database}.{target.table}" if isinstance(target, IcebergTargetSettings) else target.uri
        )

    def to_arguments(self, is_unresolved: Callable[[str], bool] = lambda _: False) -> dict[str, str]:
        """Returns the job arguments that carry this deployment.

        Text that CloudFormation has yet to fill in gets an argument of its own, so that the template
        needs no `Fn::Base64`, inside which some intrinsic functions fail.
        """
        names: dict[str, str] = {}

        def without_tokens(value: Any) -> Any:
            if isinstance(
                value, dict
            ):  # None is every optional field's default, and a template's size is limited
                return {key: without_tokens(item) for key, item in value.items() if item is not None}
            if isinstance(value, list):
                return [without_tokens(item) for item in value]
            if isinstance(value, str) and is_unresolved(value):
                return {_REFERENCE: names.setdefault(value, f"{_ARGUMENT}-{len(names) + 1}")}
            return value

        text = codec.dumps(without_tokens(codec.encode(self)))
        return {_ARGUMENT: base64.b64encode(text.encode()).decode()} | {
            name: value for value, name in names.items()
        }

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, str]) -> Deployment:
        """Reads what `to_arguments` wrote."""
        return codec.decode_stored(
            cls, deployment_json(arguments), DEPLOYMENT_FORMAT, f"The job's {_ARGUMENT}"
        )


def deployment_json(arguments: Mapping[str, str]) -> Any:
    """Returns the JSON that a job's arguments carry, with the deploy-time values filled in."""
    return json.loads(
        base64.b64decode(arguments[_ARGUMENT]),
        object_hook=lambda found: arguments[found[_REFERENCE]] if _REFERENCE in found else found,
    )
