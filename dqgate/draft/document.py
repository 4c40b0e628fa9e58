"""Internal. Holds a draft, and writes it as a commented contract file that lints."""

from __future__ import annotations

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dqgate.contract import Contract, Owners
from dqgate.contract.keys import ACTIONS
from dqgate.contract.yaml_file import write_yaml
from dqgate.dqdl.limits import MAX_CHARACTERS, MAX_RULES
from dqgate.errors import ContractError
from dqgate.lint import lint_contract
from dqgate_runtime.data.column_types import contract_type
from dqgate_runtime.plan import Severity

_WIDTH = 108
# A tenth of Glue's limits is left for the rules that the user will add.
_SHARE_OF_LIMITS = 0.9
_CHARACTERS_AROUND_A_RULE = 8
_PLAIN_WORD = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z]+")


@dataclass(frozen=True)
class DraftColumn:
    type: str
    """In Spark's or the catalog's words. A type that a contract cannot declare is left out."""
    comment: str = ""
    primary_key: bool = False
    required: bool = False
    epoch: str | None = None

    @property
    def keys(self) -> dict[str, object]:
        keys = {
            "type": contract_type(self.type),
            "epoch": self.epoch,
            "primary_key": self.primary_key,
            "required": self.required,
        }
        return {key: value for key, value in keys.items() if value}


@dataclass(frozen=True)
class DraftRule:
    text: str
    comment: str = ""
    severity: Severity = "error"

    @property
    def entry(self) -> str | dict[str, str]:
        return self.text if self.severity == "error" else {"rule": self.text, "severity": self.severity}

    @property
    def column(self) -> str:
        """The column that the rule names first, in lower case. Only rules on it can repeat or contradict this one."""
        return "".join(self.text.split('"')[1:2]).lower()


@dataclass
class ContractDraft:
    name: str
    notes: list[str]
    description: str | None = None
    columns: dict[str, DraftColumn] = field(default_factory=dict)
    rules: list[DraftRule] = field(default_factory=list)
    """Of each column's rules, the later ones are the first to be left out if there are too many."""
    format: Mapping[str, object] = field(default_factory=dict)
    warns_of_extra_columns: bool = False
    warnings: list[str] = field(default_factory=list)
    """Notes that the user must see even if the draft goes to a file."""


NOT_EMPTY = DraftRule("RowCount > 0", severity="critical")


def render(draft: ContractDraft, *, gatekeeper: str | None = None, on_failure: str | None = None) -> str:
    """Writes the contract file. What lint objects to is kept as a comment, with the objection."""
    objections = {name: _objection({name: column.keys}) for name, column in draft.columns.items()}
    columns = {name: column.keys for name, column in draft.columns.items() if not objections[name]}
    # Without its type, a column's rules could not be evaluated.
    left_out = {name.lower() for name in draft.columns if objections[name]}
    wanted = [rule for rule in draft.rules if rule.column not in left_out]
    rules = _within_limits(wanted, [name for name, keys in columns.items() if keys.keys() != {"type"}])

    lines = [line for note in (*draft.notes, *draft.warnings) for line in _comment(note)]
    lines += _yaml({"name": draft.name, "version": "0.1.0", "description": draft.description})
    lines += [
        "owners:",
        "  # Who decides on stopping and on overrides. `producer` and `consumers` go here too.",
    ]
    lines += _yaml({"gatekeeper": gatekeeper or "your-team"}, "  ")
    lines += ["", "# What happens when a promise breaks is for you to choose. There is no default:"]
    lines += [f"# {' | '.join(ACTIONS)}", f"on_failure: {on_failure or ''}".rstrip()]
    if draft.format:
        lines += [
            "",
            "# How the files are written. `dqgate check` and Source.s3 both read them so.",
            f"format: {_inline(draft.format)}",
        ]
    if draft.warns_of_extra_columns and not any(objections.values()):
        lines += ["# What a column that is not listed below does: allow | warn | fail", "extra_columns: warn"]

    lines += ["", "columns:" if columns else "# No column could be declared."]
    for name, column in draft.columns.items():
        if name in columns:
            lines += [*_comment(column.comment, "  "), *_column(name, columns[name])]
        else:
            lines += _comment(f"Left out: {objections[name]}", "  ")

    lines += ["", "rules:"]
    if dropped := len(wanted) - len(rules):
        lines += _comment(
            f"{dropped:,} more rules were left out, as Glue takes {MAX_CHARACTERS:,} characters.", "  "
        )
    has_objections = _objection(
        columns, [rule.entry for rule in rules]
    )  # one lint is faster than one for each rule
    declared = {name.lower(): {name: keys} for name, keys in columns.items()}
    kept: dict[str, list[str | Mapping[str, str]]] = defaultdict(list)
    for rule in rules:
        related = [*kept[rule.column], rule.entry]
        if has_objections and (objection := _objection(declared.get(rule.column, {}), related)):
            lines += [*_comment(f"Left out: {objection}", "  "), f"  # - {_one_line(rule.text)}"]
        else:
            kept[rule.column].append(rule.entry)
            lines += [*_comment(rule.comment, "  "), *_yaml([rule.entry])]
    return "\n".join(lines) + "\n"


def _within_limits(rules: Sequence[DraftRule], columns_with_rules: Sequence[str]) -> list[DraftRule]:
    """Keeps as many rules as a ruleset can hold: each column's first, then each column's second, and so on."""
    by_column = defaultdict(list)
    for rule in rules:
        by_column[rule.column].append(rule)
    ranks = {
        rule: rank * bool(column) for column, group in by_column.items() for rank, rule in enumerate(group)
    }
    characters = sum(len(f'IsPrimaryKey "{name}"') + _CHARACTERS_AROUND_A_RULE for name in columns_with_rules)
    kept: set[DraftRule] = set()
    for rule in sorted(rules, key=ranks.__getitem__):
        characters += len(rule.text) + _CHARACTERS_AROUND_A_RULE
        fullness = max(characters / MAX_CHARACTERS, (len(kept) + len(columns_with_rules)) / MAX_RULES)
        if fullness < _SHARE_OF_LIMITS or not kept:
            kept.add(rule)
    return [rule for rule in rules if rule in kept]


def _objection(
    columns: Mapping[str, Mapping[str, object]], rules: Sequence[str | Mapping[str, str]] = ()
) -> str | None:
    """Returns the first thing that lint says of a contract with just these columns and rules."""
    try:
        contract = Contract(
            name="draft",
            owners=Owners(gatekeeper="draft"),
            on_failure="continue",
            columns=columns,
            rules=rules,
        )
        findings = [finding for finding in lint_contract(contract) if finding.code != "cannot-stop"]
    except ContractError as error:
        findings = list(error.findings)
    return re.sub(r"^In `.*?`: ", "", findings[0].message) if findings else None


def _column(name: str, keys: Mapping[str, object]) -> list[str]:
    first, *_ = _yaml({name: {}}, "  ")
    if not first.endswith("{}"):  # a very long name takes a line of its own
        return _yaml({name: keys}, "  ")
    return [first.removesuffix("{}") + _inline(keys)]


def _inline(keys: Mapping[str, object]) -> str:
    """Writes a mapping on one line. JSON is YAML too, and is used for all but plain words."""
    entries = (
        f"{key}: {value if isinstance(value, str) and _PLAIN_WORD.fullmatch(value) else json.dumps(value)}"
        for key, value in keys.items()
    )
    return f"{{{', '.join(entries)}}}"


def _yaml(value: object, indent: str = "") -> list[str]:
    return [indent + line for line in write_yaml(value).rstrip("\n").split("\n")]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _comment(text: str, indent: str = "") -> Iterator[str]:
    # A value from the data must not be able to silence lint.
    text = _one_line(text).replace("dqgate:", "dqgate")
    lines = textwrap.wrap(text, _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False)
    return (f"{indent}# {line}" for line in lines)
