"""How the commands open their FILE argument: a contract, an ODCS file or bare DQDL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dqgate.contract.contract import Contract
from dqgate.contract.reader import read_contract_file, read_file, read_rules_file
from dqgate.contract.rule_list import ReadFile
from dqgate_runtime.errors import InputError

_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".gz")


def is_bare_rules(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() not in (".yaml", ".yml", ".json")


def refuse_data_file(path: str | PathLike[str]) -> None:
    """Refuses a data file, which read as DQDL would give an error on every line."""
    if Path(path).suffix.lower() in _DATA_SUFFIXES:
        raise InputError(f"{path} is data, not a contract or DQDL. To check it: dqgate check CONTRACT {path}")


def load(
    path: str | PathLike[str],
    *,
    composite: str | None = None,
    filtered_rows: str | None = None,
    allow_rule_types: Sequence[str] = (),
    odcs_options: Mapping[str, Any] | None = None,
    read: ReadFile = read_file,
) -> Contract:
    """Opens a contract, an ODCS file or bare DQDL, which gets Glue's defaults and `fail_without_loading`.

    `composite` and `filtered_rows` override the file. `allow_rule_types` adds to the file's.
    `odcs_options` are the keywords of `Contract.from_file`.
    """
    refuse_data_file(path)
    if is_bare_rules(path):
        attributes = read_rules_file(Path(path), read, allow_rule_types)
    else:
        attributes = read_contract_file(Path(path), read, odcs_options or {}, allow_rule_types)
    overrides = {"composite": composite, "filtered_rows": filtered_rows}
    return Contract._of(attributes | {key: value for key, value in overrides.items() if value})
