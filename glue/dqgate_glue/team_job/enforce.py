"""The `enforce` context manager."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from dqgate_runtime.errors import InputError

Frame = TypeVar("Frame")


@contextmanager
def enforce(contract: str, frame: Frame, *, references: Mapping[str, Any] | None = None) -> Iterator[Frame]:
    """Judges a frame by a contract, and gives the `with` block the rows that may be written.

    The gate opens only when the block has ended without an exception. Write the rows inside the block. They are
    never computed again, so what is written is what was judged.

    :param contract: The contract's name, or its gate id. The job must have a `JobContract` for it.
    :param frame: A PySpark DataFrame or a Glue DynamicFrame. The block gets the same kind, with the contract's
        column types and no choices.
    :param references: A frame for each alias that the rules use.
    :raises ContractBreached: Before the block, if no row of the batch may be written.
    """
    # Imported here, so that the package can be imported where there is no Spark, as it is at synth.
    from awsglue.context import GlueContext
    from awsglue.dynamicframe import DynamicFrame
    from pyspark.sql import DataFrame

    from dqgate_glue.arguments import named_arguments
    from dqgate_glue.team_job.enforcement import Enforcement
    from dqgate_glue.team_job.team_frames import SideSession, choice_columns, without_choices

    def as_data_frame(value: Any, what: str) -> DataFrame:
        if isinstance(value, DynamicFrame):
            return without_choices(value.toDF(), choice_columns(value))
        if not isinstance(value, DataFrame):
            raise InputError(
                f"enforce() takes a DataFrame or a DynamicFrame as {what}, not {type(value).__name__}."
            )
        return value

    given: Any = frame
    is_dynamic = isinstance(given, DynamicFrame)
    rows = as_data_frame(given, "the frame")
    others = {
        alias: as_data_frame(value, f"reference {alias}") for alias, value in (references or {}).items()
    }
    glue_context = given.glue_ctx if is_dynamic else GlueContext(rows.sparkSession.sparkContext)
    enforcement = Enforcement(
        contract, named_arguments(sys.argv), SideSession(rows.sparkSession), glue_context
    )
    with enforcement.around_write(rows, others) as good:
        result: Any = DynamicFrame.fromDF(good, glue_context, given.name) if is_dynamic else good
        yield result
