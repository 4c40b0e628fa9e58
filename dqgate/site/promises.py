"""Internal. Puts a contract's rules, and what a breach leads to, into plain words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from dqgate import dqdl
from dqgate.contract import Contract
from dqgate.dqdl.sql import identifier
from dqgate.errors import ContractError
from dqgate.terminal import counted
from dqgate_runtime.plan import Plan, PlanRule, Severity

# These are said of a column, whose name is left out where it is the heading. {1} is the second parameter.
_OF_A_COLUMN = {
    "IsComplete": "always has a value",
    "IsUnique": "never repeats",
    "IsPrimaryKey": "identifies the row: it always has a value, and never repeats",
    "ColumnExists": "is present",
    "ColumnValues": "{verb}",
    "ColumnLength": "is {amount} characters long",
    "ColumnDataType": "holds text whose type {verb}",
    "Completeness": "has a value in {share} of rows",
    "Uniqueness": "has a value of its own in {share} of rows",
    "UniqueValueRatio": "has {share} of its distinct values only once",
    "DistinctValuesCount": "has {amount} distinct values",
    "ZerosCount": "is zero in {amount} rows",
    "DataFreshness": "is {amount} old",
    "ReferentialIntegrity": "is found in {1} for {share} of rows",
    "Mean": "has an average of {amount}",
    "Sum": "adds up to {amount}",
    "StandardDeviation": "has a standard deviation of {amount}",
    "Variance": "has a variance of {amount}",
    "Entropy": "has an entropy of {amount}",
    "Skewness": "has a skewness of {amount}",
    "Kurtosis": "has a kurtosis of {amount}",
    "Range": "has a range of {amount}",
    "InterquartileRange": "has an interquartile range of {amount}",
}
_OF_THE_DATA = {
    "RowCount": "the number of rows {verb}",
    "ColumnCount": "the number of columns {verb}",
    "DuplicateRowCount": "the number of repeated rows {verb}",
    "ColumnCorrelation": "the correlation of {0} and {1} {verb}",
    "ColumnNamesMatchPattern": "every column's name matches the pattern {0}",
    "DetectAnomalies": "the {statistic} stays in line with earlier runs",
    "RowCountMatch": "there are {share} as many rows as in {0}",
    "SchemaMatch": "the columns match those of {0} to {share}",
    "DatasetMatch": "{share} of rows match those of {0}",
    "AggregateMatch": "the value of {0} is {share} of {1}",
    "FileFreshness": "each file's time of writing {verb}",
    "FileSize": "each file's size {verb}",
    "FileUniqueness": "{share} of the files are no copy of another",
    "FileMatch": "the files have the expected checksums",
}
_AMOUNTS = {
    "=": "exactly",
    "!=": "not",
    ">": "more than",
    ">=": "at least",
    "<": "less than",
    "<=": "at most",
}
_TIMES = {"=": "on", "!=": "not on", ">": "after", ">=": "on or after", "<": "before", "<=": "on or before"}
_FUNCTIONS = {"avg": "average", "min": "lowest", "max": "highest", "std": "standard deviation", "abs": "size"}
_KEYWORDS = {"NULL": "missing", "EMPTY": "empty", "WHITESPACES_ONLY": "blank"}
_TYPES = {
    "string": "text", "boolean": "true or false", "int": "a whole number", "long": "a whole number",
    "date": "a date", "timestamp": "a date and time", "float": "a number", "double": "a number",
}  # fmt: skip
_MAX_LISTED = 12

_REFUSED = "Nothing is loaded, and the gate closes."
_ON_BREACH = {
    "continue": "The owners are told. The data stays in use, and the gate stays open.",
    "halt_downstream": "The data stays in the table, and the gate closes, so that what reads it waits.",
    "quarantine": "The rows that broke a rule are set aside. The others are loaded, and the gate stays open.",
    "fail_without_loading": f"{_REFUSED} No row is copied anywhere.",
    "fail_after_loading": f"{_REFUSED} The batch is held for a person to look at.",
    "write_audit_publish": f"{_REFUSED} The batch waits on a branch that readers do not see.",
}


@dataclass(frozen=True)
class Promise:
    id: str
    """That of its rule, by which a verdict names it."""
    words: str
    rule: str
    severity: Severity
    column: str | None
    """The column that `words` are said of, if they are said of one."""
    description: str | None = None

    @property
    def under_heading(self) -> str:
        return self.words[:1].upper() + self.words[1:]


@dataclass
class Section:
    """The promises on one column, or with no `column` those on the data as a whole."""

    column: str | None
    description: str | None = None
    promises: list[Promise] = field(default_factory=list)


def sections(plan: Plan, contract: Contract | None) -> list[Section]:
    """Groups a plan's promises by column. The contract adds descriptions, and spares parsing its rules again."""
    described = {name: column.description for name, column in contract.columns.items()} if contract else {}
    described |= plan.column_descriptions
    in_order = (*(contract.columns if contract else plan.column_types), *described)
    found = {name.lower(): Section(name, described.get(name)) for name in in_order}
    whole = Section(None)
    written = {dqdl.emit(rule.tree): rule for rule in contract.rules} if contract else {}
    for rule in sorted(plan.rules, key=lambda rule: rule.kind != "type"):
        source = written.get(rule.text)
        column, words = _said(rule, plan, source.tree if source else None)
        section = found.setdefault(column.lower(), Section(column)) if column else whole
        description = source.description if source else None
        # dqgate checks types itself, so they have no DQDL.
        text = f"type: {plan.type_of(str(column))}" if rule.kind == "type" else rule.text
        section.promises.append(Promise(rule.id, words, text, rule.severity, column, description))
    return [section for section in (*found.values(), whole) if section.promises]


def on_breach(plan: Plan) -> Iterator[str]:
    """Yields sentences on what a broken promise leads to."""
    if not plan.enforce:
        yield "This contract is on trial: breaches are recorded, and nothing is stopped. Once it is enforced:"
    yield _ON_BREACH[plan.on_failure]
    if plan.on_failure == "quarantine":
        limit = plan.max_quarantined
        too_many = f"more than {limit * 100:g}% of a batch is" if limit and limit < 1 else "every row is"
        yield (
            f"If {'any row is' if limit == 0 else too_many} bad, or a broken promise is not about single rows, "
            "nothing is loaded and the gate closes."
        )
    severities = {rule.severity for rule in plan.rules}
    if "critical" in severities and plan.on_failure in ("continue", "quarantine"):
        yield "A broken critical promise always closes the gate."
    if "warn" in severities:
        yield "A promise that only warns stops nothing."
    if plan.min_score:
        yield f"The gate closes if fewer than {plan.min_score * 100:g}% of the rules pass."
    if plan.verdict_max_age_seconds:
        yield f"The gate also closes after {span(timedelta(seconds=plan.verdict_max_age_seconds))} without a check."


def span(length: timedelta) -> str:
    """Writes a length of time in the largest unit that divides it."""
    seconds = int(length.total_seconds())
    units = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
    return next(counted(seconds // size, unit) for size, unit in units if seconds % size == 0)


def _said(rule: PlanRule, plan: Plan, tree: dqdl.AnyRule | None) -> tuple[str | None, str]:
    """Returns the column that a rule is about, if it is about one, and its words."""
    if rule.kind == "type":
        declared = str(plan.type_of(str(rule.column)))
        return rule.column, f"is {_TYPES.get(declared, 'a decimal number')}"
    if rule.kind == "extra_columns":
        return None, "there is no column but those that the contract names"
    try:
        tree = tree or dqdl.parse_rule(rule.text)
    except ContractError:  # a type of rule that is newer than this dqgate
        return None, "the rule beside this holds"
    across = ", across the whole table" if rule.scope == "table" else ", within a batch" * rule.batch_only
    if isinstance(tree, dqdl.Rule) and tree.type in _OF_A_COLUMN and len(columns := dqdl.columns(tree)) == 1:
        return columns[0], _leaf(tree) + across
    return None, _sentence(tree) + across


def _sentence(tree: dqdl.AnyRule, *, nested: bool = False) -> str:
    if isinstance(tree, dqdl.Composite):
        parts = f", {tree.operator} ".join(_sentence(part, nested=True) for part in tree.operands)
        return f"({parts})" if nested else f"{'either' if tree.operator == 'or' else 'both'} {parts}"
    if tree.type not in _OF_A_COLUMN:
        return _leaf(tree)
    columns = dqdl.columns(tree)
    return f"{'the combination of ' * (len(columns) > 1)}{_listed(columns, 'and')} {_leaf(tree)}"


def _leaf(rule: dqdl.Rule) -> str:
    template = _OF_A_COLUMN.get(rule.type) or _OF_THE_DATA.get(rule.type, "the rule beside this holds")
    if rule.type == "CustomSql":
        template = "the result of a query {verb}" if rule.condition else "rows pass a query"
    condition = rule.condition
    words = template.format(
        *rule.arguments,
        statistic=_statistic(rule.arguments) if rule.type == "DetectAnomalies" else "",
        verb=_verb(condition) if condition else "",
        amount=_amount(condition) if condition else "",
        share=_amount(condition, percent=True) if condition else "",
    )
    if rule.threshold:
        words += (
            f", for {_amount(rule.threshold, percent=True)} of {'files' if 'File' in rule.type else 'rows'}"
        )
    if rule.where in [f"{identifier(column)} IS NOT NULL" for column in rule.arguments[:1]]:
        return f"{words}, if it has a value"
    return f"{words}, in rows where {rule.where}" if rule.where else words


def _statistic(arguments: Sequence[str]) -> str:
    """Turns `StandardDeviation`, `amount` into `standard deviation of amount`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", arguments[0]).lower()
    return f"{name} of {_listed(arguments[1:], 'and')}" if arguments[1:] else name


def _verb(condition: dqdl.Condition) -> str:
    if condition.operator in ("matches", "not matches") and isinstance(
        text := condition.operands[0], dqdl.Text
    ):
        # The shorthand puts a group around the pattern that was written.
        inner = text.value.removeprefix("(?:").removesuffix(")")
        pattern = inner if text.value == f"(?:{inner})" and "(?:" not in inner else text.value
        return f"{'matches' if condition.operator == 'matches' else 'does not match'} the pattern {pattern}"
    return f"is {_amount(condition)}"


def _amount(condition: dqdl.Condition, *, percent: bool = False) -> str:
    values = [
        f"{(operand.value * 100).normalize():f}%"
        if percent and isinstance(operand, dqdl.Number)
        else _value(operand)
        for operand in condition.operands
    ]
    operator = condition.operator
    if operator.endswith("between"):
        return f"{operator.replace('between', 'strictly between')} {values[0]} and {values[1]}"
    if operator.endswith("in"):
        return f"{'not ' * (operator == 'not in')}{_listed(values, 'or')}"
    return f"{(_TIMES if condition.kind == 'date' else _AMOUNTS).get(operator, operator)} {values[0]}"


def _value(operand: dqdl.Operand) -> str:
    match operand:
        case dqdl.Text():
            return f"“{operand.value}”"
        case dqdl.Keyword():
            return _KEYWORDS[operand.name]
        case dqdl.Duration():
            return counted(operand.amount, operand.unit[:-1])
        case dqdl.Size():
            return f"{operand.amount:,} {operand.unit}"
        case dqdl.Now(offset=dqdl.Duration() as offset):
            return f"{_value(offset)} {'ago' if operand.sign == '-' else 'from now'}"
        case dqdl.Now():
            return "now"
        case dqdl.Call(name="last"):
            runs = "".join(map(_value, operand.arguments))
            return "the last run's" if runs in ("", "1") else f"the last {runs} runs"
        case dqdl.Call(name="index"):
            return "entry {1} of {0}".format(*map(_value, operand.arguments))
        case dqdl.Call():
            return f"the {_FUNCTIONS.get(operand.name, operand.name)} of {_value(operand.arguments[0])}"
        case dqdl.Arithmetic():
            return _arithmetic(operand)
    return operand.text


def _arithmetic(whole: dqdl.Arithmetic) -> str:
    """Spells out an arithmetic expression.

    DQDL works from left to right, so each step but the last gets its brackets.
    """
    first, *rest = (
        f"({_value(part)})" if isinstance(part, dqdl.Arithmetic) else _value(part) for part in whole.operands
    )
    for step, (operator, value) in enumerate(zip(whole.operators, rest, strict=True)):
        first = f"{f'({first})' if step else first} {operator.replace('*', '×').replace('/', '÷')} {value}"
    return first


def _listed(items: Sequence[str], joint: str) -> str:
    if len(items) > _MAX_LISTED:
        items = [*items[: _MAX_LISTED - 2], f"{len(items) - _MAX_LISTED + 2:,} others"]
    return f" {joint} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
