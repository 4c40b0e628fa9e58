"""Finds which partition of a table each row belongs to, and the rows of a table that lie in some partitions."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.frames import column
from dqgate_glue.matching import within_range
from dqgate_runtime.data.column_names import partition_field

_TIME_PATTERNS = {"year": "yyyy", "month": "yyyy-MM", "day": "yyyy-MM-dd", "hour": "yyyy-MM-dd-HH"}
_LENGTHS = {"year": "366 DAYS", "month": "31 DAYS", "day": "1 DAY", "hour": "1 HOUR"}
_PARTITION = "dqgate_partition"


@dataclass(frozen=True)
class Partitioning:
    """A target's `partition_by`. The buckets of one partition count as one, as a restated row can change bucket."""

    partition_by: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, name, _ in self._fields))

    @property
    def has_buckets(self) -> bool:
        return len(self._fields) < len(self.partition_by)

    def values(self, rows: DataFrame) -> Column:
        """Returns a row's partition, as a list of texts."""
        return F.array(*(_value(rows, *field).cast("string") for field in self._fields))

    def rows_in(self, table: DataFrame, partitions: DataFrame) -> DataFrame:
        """Returns the table's rows in the partitions that other rows have, and reads little else."""
        for transform, name, _ in self._fields:
            if transform != "truncate":
                table = table.where(within_range(partitions, name, slack=_LENGTHS.get(transform)))
        return self._joined(table, partitions, "left_semi")

    def rows_outside(self, table: DataFrame, partitions: DataFrame) -> DataFrame:
        return self._joined(table, partitions, "left_anti")

    @property
    def _fields(self) -> list[tuple[str, str, tuple[int, ...]]]:
        return [field for field in map(partition_field, self.partition_by) if field[0] != "bucket"]

    def _joined(self, table: DataFrame, partitions: DataFrame, how: str) -> DataFrame:
        wanted = partitions.select(self.values(partitions).alias(_PARTITION)).distinct()
        return table.withColumn(_PARTITION, self.values(table)).join(wanted, _PARTITION, how).drop(_PARTITION)


def partition_name(values: Sequence[str | None]) -> str:
    """Names a partition for the ledger, by a hash, as its values are a row's."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _value(rows: DataFrame, transform: str, name: str, width: tuple[int, ...]) -> Column:
    value = column(name)
    if transform in _TIME_PATTERNS:
        return F.date_format(value, _TIME_PATTERNS[transform])
    if transform != "truncate":
        return value
    data_type = rows.select(value).schema[0].dataType
    if not isinstance(data_type, T.NumericType):
        return F.substring(value, 1, width[0])
    unscaled = value * 10**data_type.scale if isinstance(data_type, T.DecimalType) else value
    return unscaled - F.pmod(unscaled, F.lit(width[0]))
