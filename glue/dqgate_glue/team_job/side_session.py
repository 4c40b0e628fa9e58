"""A second Spark session for dqgate's work, so that the team's own keeps its settings and catalogs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from dqgate_glue.session import SPARK_SETTINGS

# Executors read this one while they compute the team's frame, so changing it would change the team's values.
_PARSER_POLICY = "spark.sql.legacy.timeParserPolicy"
# A date becomes a time, and a time a date, in the zone in which the team's block will read it.
_TIME_ZONE = "spark.sql.session.timeZone"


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
