"""Carries a team's frame into a Spark session of dqgate's own to be judged, and its good rows back."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from dqgate_glue.formats.conversion import as_text
from dqgate_glue.frames import column, data_columns
from dqgate_glue.session import SPARK_SETTINGS
from dqgate_runtime.data.reserved_columns import OUTCOME_COLUMNS, OWN_PREFIX

# Executors read this one while they compute the team's frame, so changing it would change the team's values.
_PARSER_POLICY = "spark.sql.legacy.timeParserPolicy"
# A date becomes a time, and a time a date, in the zone in which the team's block will read it.
_TIME_ZONE = "spark.sql.session.timeZone"
# `toDF()` makes a choice a struct, whose fields are named after their types.
_GLUE_TYPE_NAMES = {"integer": "int", "void": "null"}
_INTEGERS = {"byte", "short", "int", "long"}
_FIT_A_DOUBLE = {"byte", "short", "int", "double"}
_HIDDEN = {name.lower(): f"{OWN_PREFIX}their_{name.lower()}" for name in OUTCOME_COLUMNS}


class SideSession:
    """A copy of the team's session, with the settings of dqgate's own job. The two share one cache."""

    def __init__(self, team: SparkSession) -> None:
        self.team = team
        self.spark = SparkSession(team.sparkContext, team._jsparkSession.cloneSession())
        for name, value in SPARK_SETTINGS.items():
            if name not in (_PARSER_POLICY, _TIME_ZONE):
                self.spark.conf.set(name, value)

    def use_own_parser_policy(self) -> None:
        """Parses dates as dqgate's job does. The team's frame must have been computed by now."""
        self.spark.conf.set(_PARSER_POLICY, SPARK_SETTINGS[_PARSER_POLICY])

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes it this thread's active session, from which Spark takes the settings of new expressions."""
        sessions: Any = getattr(self.team._jvm, "org.apache.spark.sql.SparkSession")
        sessions.setActiveSession(self.spark._jsparkSession)
        try:
            yield
        finally:
            sessions.setActiveSession(self.team._jsparkSession)


def moved_to(session: SparkSession, frame: DataFrame) -> DataFrame:
    """Returns the same rows as a frame of another session.

    A union belongs to the session of its left side, and Spark drops that side because it is empty. A global
    view would do too, but makes Spark ask the Data Catalog for a database that the role may not be allowed.
    """
    columns = (
        F.lit(None).cast(field.dataType).alias(field.name, metadata=field.metadata) for field in frame.schema
    )
    return session.range(1).select(*columns).where(F.lit(False)).union(frame)


def choice_columns(dynamic_frame: Any) -> set[str]:
    """Returns the columns of a DynamicFrame in which values differ in type, at any depth."""
    return {field.name for field in dynamic_frame.schema() if _has_choice(field.dataType.jsonValue())}


def _has_choice(described: Any) -> bool:
    if isinstance(described, dict):
        return described.get("dataType") == "choice" or any(map(_has_choice, described.values()))
    return isinstance(described, list) and any(map(_has_choice, described))


def without_choices(frame: DataFrame, names: Collection[str]) -> DataFrame:
    """Gives each choice in these columns one type that holds all its values: a number if one does, or else text."""
    wanted = {name.lower() for name in names}
    fields = (field for field in frame.schema if field.name.lower() in wanted)
    found = {field.name: _resolved(column(field.name), field.dataType) for field in fields}
    resolved = {name: value for name, value in found.items() if value is not None}
    return frame.withColumns(resolved) if resolved else frame


def _resolved(value: Column, kind: T.DataType) -> Column | None:
    """Returns None for a value that holds no choice."""
    if isinstance(kind, T.ArrayType) and _resolved(value[0], kind.elementType) is not None:
        return F.transform(value, lambda element: _or_itself(element, kind.elementType))
    if isinstance(kind, T.MapType) and _resolved(value[0], kind.valueType) is not None:
        return F.transform_values(value, lambda _, entry: _or_itself(entry, kind.valueType))
    if not isinstance(kind, T.StructType):
        return None
    if len(kind) > 1 and all(field.name == _glue_name(field.dataType) for field in kind):
        names = set(kind.names) - {"null"}
        if number := "long" if names <= _INTEGERS else "double" if names <= _FIT_A_DOUBLE else None:
            return F.coalesce(*(value[name].cast(number) for name in kind.names))
        return F.coalesce(*(as_text(value[field.name], field.dataType) for field in kind))
    if all(_resolved(value[field.name], field.dataType) is None for field in kind):
        return None
    parts = (_or_itself(value[field.name], field.dataType).alias(field.name) for field in kind)
    return F.when(value.isNotNull(), F.struct(*parts))


def _or_itself(value: Column, kind: T.DataType) -> Column:
    resolved = _resolved(value, kind)
    return value if resolved is None else resolved


def _glue_name(kind: T.DataType) -> str:
    return _GLUE_TYPE_NAMES.get(kind.typeName(), kind.typeName())


def names_to_judge(frame: DataFrame) -> list[str]:
    """Lists the frame's columns, without the outcomes of an evaluation that the script has made itself."""
    return [name for name in frame.columns if name.lower() not in _HIDDEN]


def hiding_outcomes(frame: DataFrame) -> DataFrame:
    """Renames such outcome columns to notes, which no rule sees and which Glue's next outcomes do not replace."""
    return frame.toDF(*(_HIDDEN.get(name.lower(), name) for name in frame.columns))


def for_the_block(good_rows: DataFrame, given_columns: Sequence[str]) -> DataFrame:
    """Returns the rows without dqgate's notes, and with the outcome columns that they came with."""
    theirs = {_HIDDEN[name.lower()]: name for name in given_columns if name.lower() in _HIDDEN}
    shown = {name: name for name in data_columns(good_rows)} | theirs
    return good_rows.select(*(column(name).alias(shown[name]) for name in good_rows.columns if name in shown))


def frozen(frame: DataFrame, session: SparkSession) -> DataFrame:
    """Computes the rows now and forgets how. A cache would compute them again once their source is written."""
    stored = frame.localCheckpoint(eager=True)
    # Only the rows go on. The sort order that a checkpoint remembers can break Spark's cache after a rename.
    rows = session._jsparkSession.internalCreateDataFrame(_rows_of(stored), stored._jdf.schema(), False)
    return DataFrame(rows, session)


def release(frozen_frame: DataFrame) -> None:
    """Frees the rows of `frozen` ahead of Spark, which does so only once nothing refers to them."""
    _rows_of(frozen_frame).unpersist(False)


def _rows_of(stored: DataFrame) -> Any:
    return stored._jdf.queryExecution().analyzed().rdd()
