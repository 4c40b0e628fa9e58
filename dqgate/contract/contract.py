"""The `Contract` class, and `load`, with which the commands open a file of any kind."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from dqgate.contract.document import Node, from_python
from dqgate.contract.parts import Column, ContractData, Rule, RuleFile
from dqgate.contract.planning import make_plan
from dqgate.contract.reader import read_contract, read_contract_file, read_file, read_rules_file
from dqgate.contract.rule_list import ReadFile
from dqgate.errors import Location
from dqgate_runtime.data.files import FileFormat
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Action, DataFormat, Owners, Plan

_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".gz")


@dataclass(frozen=True, init=False, eq=False)
class Contract(ContractData):
    """What is promised about a dataset, who owns it, and what happens when the promise breaks.

    The keywords are the keys of a contract file. Raises `ContractError` with all that is wrong with them.

    :param name: Names the contract in AWS and in notices.
    :param owners: The teams that answer for it.
    :param on_failure: What happens on a breach. There is no default.
    :param version: The contract's version. To loosen the contract, raise the first number.
    :param description: For readers. It changes nothing.
    :param max_quarantined: A share from 0 to 1. If more of a batch would be quarantined, nothing lands.
    :param min_score: A lower score is a critical breach, whichever rules failed.
    :param verdict_max_age: An older verdict does not open the gate. For example `"26h"`.
    :param composite: Whether `and` and `or` are judged on whole columns, or row by row.
    :param filtered_rows: How the rows outside a rule's `where` are marked.
    :param anomalies: The mode of Glue's anomaly detection.
    :param exclude_breached_runs: Keeps the statistics of breached runs out of what Glue learns.
    :param notify_on_anomaly: Notifies the owners when Glue observes an anomaly.
    :param allow_rule_types: Rule types newer than dqgate, to pass to Glue unchecked.
    :param lint_ignore: Lint codes to silence for the whole contract, each with its reason.
    :param columns: Shorthand by column, nested field (`address.city`) or array element (`items[].sku`).
    :param rules: DQDL rules and .dqdl files. As an attribute it holds every rule compiled, the shorthand's first.
    :param analyzers: DQDL analyzers, which gather statistics and judge nothing.
    :param format: How the data's files are written: `"parquet"`, or `{"type": "csv", "delimiter": ";"}`.
    :param extra_columns: What a column that the contract does not name leads to.
    :param metadata: Your own keys, which are shown and never judged.
    """

    def __init__(
        self,
        *,
        name: str,
        owners: Owners | Mapping[str, Any],
        on_failure: Action,
        version: str | None = None,
        description: str | None = None,
        max_quarantined: float = 0.5,
        min_score: float | None = None,
        verdict_max_age: timedelta | str | None = None,
        composite: Literal["column", "row"] = "column",
        filtered_rows: Literal["passed", "skipped"] = "passed",
        anomalies: Literal["off", "trend", "fixed"] = "off",
        exclude_breached_runs: bool = True,
        notify_on_anomaly: bool = False,
        allow_rule_types: Sequence[str] = (),
        lint_ignore: Mapping[str, str] | None = None,
        columns: Mapping[str, Column | Mapping[str, Any] | str] | None = None,
        rules: Sequence[str | Rule | RuleFile | Mapping[str, Any]] | str | PathLike[str] = (),
        analyzers: Sequence[str] = (),
        format: DataFormat | Mapping[str, Any] | FileFormat | None = None,
        extra_columns: Literal["allow", "warn", "fail"] = "allow",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        keys = {key: value for key, value in locals().items() if key != "self"}
        caller = sys._getframe(1)
        document = from_python(keys, Location(caller.f_code.co_filename, caller.f_lineno))
        vars(self).update(read_contract(document, Path(), read_file))

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        *,
        on_failure: Action | None = None,
        gatekeeper: str | None = None,
        table: str | None = None,
        allow_unsupported: Collection[str] = (),
        variables: Mapping[str, object] | None = None,
    ) -> Contract:
        """Reads a contract file, or an ODCS 3 file.

        Apart from `variables`, the keywords supply what an ODCS file may leave open.

        :param path: The file. The .dqdl files that it names are found from its folder.
        :param on_failure: What happens on a breach.
        :param gatekeeper: Who decides on stopping and on overrides.
        :param table: Which table to read, if the file has several.
        :param allow_unsupported: The names of the clauses that may go unenforced.
        :param variables: The values of the file's `${NAME}` variables.
        """
        options = {key: value for key, value in locals().items() if value and key not in ("cls", "path")}
        return cls._of(read_contract_file(Path(path), read_file, options))

    def replace(self, **changes: Any) -> Contract:
        """Returns a copy in which these keys are replaced whole, checked like a new contract.

        :param changes: Keywords of `Contract`. None removes a key. The .dqdl files of a contract that was read
            from a file are found from its folder.
        """
        assert self._document is not None  # Only bare DQDL, which the commands load, has none.
        caller = sys._getframe(1)
        changed = from_python(changes, Location(caller.f_code.co_filename, caller.f_lineno))
        assert isinstance(changed.value, dict)
        document = Node(self._document.entries | changed.value, self._document.location)
        attributes = read_contract(document, self.path.parent if self.path else Path(), read_file)
        return self._of(attributes | {"path": self.path, "clauses": self.clauses})

    @classmethod
    def _of(cls, attributes: Mapping[str, Any]) -> Contract:
        contract = object.__new__(cls)
        vars(contract).update(attributes)
        return contract

    def plan(
        self,
        *,
        enforce: bool = True,
        lands_rows: bool = True,
        rewrite_path: Callable[[str], str] | None = None,
    ) -> Plan:
        """Returns the contract as plain data, for the constructs and for `dqgate check`.

        :param enforce: False to record verdicts and stop nothing.
        :param lands_rows: False where Glue judges the data by itself, as in a catalog run. The rules then lose
            their labels, and nested fields are refused.
        :param rewrite_path: Maps each `s3://` path of a file rule to that of an environment.
        """
        return make_plan(self, enforce=enforce, lands_rows=lands_rows, rewrite_path=rewrite_path)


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
