"""What the steps of a run share in order to judge rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from dqgate_glue.engine.evaluator import GlueEvaluator
from dqgate_glue.frames import ARRIVAL
from dqgate_glue.write_mode import WriteMode
from dqgate_runtime.plan import Plan
from dqgate_runtime.verdict import Verdict


@dataclass(frozen=True)
class RulesInForce:
    plan: Plan
    references: Mapping[str, DataFrame]
    waived: Collection[str]
    evaluator: GlueEvaluator
    review_result: Callable[[Verdict, str], Mapping[str, Any]]
    """Takes a verdict and its batch's id, and returns what only Glue's stored result has."""


def version_columns(mode: WriteMode, rows: DataFrame) -> Sequence[str]:
    """Returns the columns that tell the versions of a key apart, which only a merge can take."""
    present = {name.lower() for name in rows.columns}
    return [
        name
        for name in (ARRIVAL, mode.sequence_by)
        if mode.kind == "merge" and name and name.lower() in present
    ]
