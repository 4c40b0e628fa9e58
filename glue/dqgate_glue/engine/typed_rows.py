"""Gives a frame the contract's types, and remembers which columns the data itself had."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame

from dqgate_glue.engine.own_rules import OwnOutcomes, evaluate_own_rules
from dqgate_glue.formats.conversion import with_types
from dqgate_glue.frames import data_columns
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.plan import Plan


@dataclass(frozen=True)
class TypedRows:
    """Rows that have their declared types. A declared column that the data lacks is there, as NULLs."""

    plan: Plan
    frame: DataFrame
    absent: Sequence[str] = ()
    """The columns that have a type or are optional, and that the data lacks."""
    missing: Sequence[str] = ()
    """Those of `absent` that the data should have had."""
    extra: Sequence[str] = ()
    """The data's columns that the contract does not name."""

    @classmethod
    def of(
        cls,
        frame: DataFrame,
        plan: Plan,
        *,
        text_format: CsvOptions | None = None,
        sequence_by: str | None = None,
        catalog_types: Mapping[str, str] | None = None,
        has_header: bool = True,
        folder_columns: Collection[str] = (),
    ) -> TypedRows:
        """Converts the columns that the plan declares, and then those that only the catalog has a type for.

        :param sequence_by: The column that orders a merge. Like a key, it may not lose a digit.
        :param has_header: Whether the data lists its columns. In JSON, one that no record has is merely NULL.
        :param folder_columns: The columns that come from `key=value` folders, which are never extra.
        """
        present = {name.lower() for name in data_columns(frame)}
        listed = dict.fromkeys((*plan.column_types, *plan.optional_columns))
        absent = [name for name in listed if name.lower() not in present]
        missing = [name for name in absent if has_header and name not in plan.optional_columns]
        from_folders = {name.lower() for name in folder_columns}
        extra = plan.extra_columns(name for name in data_columns(frame) if name.lower() not in from_folders)

        undeclared = present - {name.lower() for name in plan.column_types}
        types = {name: kind for name, kind in (catalog_types or {}).items() if name.lower() in undeclared}
        if (
            has_header
        ):  # no file format can store NullType, and only JSON can wait for a value to tell the type
            untyped = (name for name, kind in frame.dtypes if kind == "void" and name.lower() in undeclared)
            types = dict.fromkeys(untyped, "string") | types
        typed = with_types(
            frame,
            {**types, **plan.column_types},
            plan.value_forms(text_format, sequence_by),
            plan.nested_fields,
        )
        return cls(plan, typed, absent, missing, extra)

    @cached_property
    def own_outcomes(self) -> OwnOutcomes:
        """Caches the rows while it evaluates them. Later steps use that cache, so what lands is what was judged."""
        return evaluate_own_rules(self.frame.persist(), self.plan, missing=self.missing, extra=self.extra)
