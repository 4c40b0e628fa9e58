"""Internal. Says what is known of a dataset before it is read."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dqgate_runtime.data.csv_options import CSV_DEFAULTS, CsvOptions, check_csv_options, parse_csv_option
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.data.text_values import ValueForms
from dqgate_runtime.plan import NestedField


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    types: Mapping[str, str] = field(default_factory=dict)
    if_absent: Mapping[str, str] = field(default_factory=dict)
    """Optional columns with no declared type, and the type of the NULLs that stand in if one is absent."""
    forms: ValueForms = field(default_factory=ValueForms)
    """Without the CSV options, which are known only once the files are open."""
    nested_fields: Sequence[NestedField] = ()
    names: Collection[str] = ()
    """The columns that rules name. They help to tell a CSV header from a title."""
    judges_schema: bool = False
    """Whether a rule asks which columns there are, which it then asks of each file."""
    format: FileFormat | None = None
    """The format that the contract promises. None lets the files decide."""
    pattern: str | None = None
    """Which file names in a folder are data. None for all."""
    csv: Mapping[str, object] = field(default_factory=dict)
    """The CSV options that are given. The others are worked out from the files."""
    infer_types: bool = False
    """Whether to guess the types of text columns, which the job never does."""
    keep_as_text: Collection[str] = ()
    """The columns whose types are not to be guessed."""

    def csv_options(self) -> dict[str, Any]:
        """Returns the CSV options that are given, each in its proper type."""
        options = {key: parse_csv_option(key, value) for key, value in self.csv.items()}
        check_csv_options(CsvOptions(**options))
        return options

    def forms_with(self, csv: Mapping[str, Any]) -> ValueForms:
        return replace(self.forms, csv=CsvOptions(**csv))


def changed_options(options: Mapping[str, object]) -> dict[str, object]:
    """Returns those of the CSV options that are not the defaults."""
    return {
        key: options[key] for key, default in CSV_DEFAULTS.items() if options.get(key, default) != default
    }
