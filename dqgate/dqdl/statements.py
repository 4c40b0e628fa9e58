"""Builds rules and analyzers from the parse tree, and checks each against the table of rule types."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from dqgate.dqdl import strings
from dqgate.dqdl.grammar import ParseTree
from dqgate.dqdl.limits import MAX_LABEL_KEY, MAX_LABEL_VALUE, MAX_LABELS
from dqgate.dqdl.nodes import (
    Analyzer,
    AnyRule,
    Composite,
    Condition,
    Labels,
    Number,
    Parameter,
    Rule,
    Tag,
    Text,
    kind_of,
)
from dqgate.dqdl.operands import OperandBuilder
from dqgate.dqdl.rule_types import LIST_TAGS, RULE_TYPES, RuleType, Signature
from dqgate.dqdl.source import Edit, SourceText, Unreadable, shorten
from dqgate.dqdl.tokens import Token
from dqgate.dqdl.words import INVENTED, type_named
from dqgate_runtime.errors import did_you_mean

# Words that AWS's lexer never takes for a name, so a column called that needs its quotes.
_RESERVED = re.compile(
    r"Metadata|DataSources|Rules|Analyzers|DefaultLabels|labels|days|hours|minutes|[KMGT]?B"
    r"|null|NULL|empty|EMPTY|whitespaces_only|WHITESPACES_ONLY"
)
_CLAUSE_ORDER = ("parameter", "condition", "where", "labels", "tag")

# Names from other tools, too far from Glue's for a spelling match.
_SYNONYMS = {
    "isnotnull": "IsComplete",
    "notnull": "IsComplete",
    "isnonnegative": "ColumnValues",
    "min": "ColumnValues",
    "max": "ColumnValues",
    "minimum": "ColumnValues",
    "maximum": "ColumnValues",
    "average": "Mean",
    "avg": "Mean",
    "freshness": "DataFreshness",
    "iscontainedin": "ColumnValues",
    "size": "RowCount",
    "count": "RowCount",
}
_KINDS = {
    "number": "a number",
    "string": "a string",
    "date": "a date",
    "duration": "a duration",
    "size": "a size",
    "null": "NULL",
}
_UTC_OFFSET = re.compile(r"Z|UTC?|GMT|(UTC?|GMT)?[+-](\d|(0\d|1[0-8])(:?[0-5]\d){0,2})")


class StatementBuilder:
    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.operands = OperandBuilder(source)
        self.default_labels: Labels = ()

    def rule(self, tree: ParseTree) -> AnyRule:
        if tree.name == "statement":
            return _checked_rule(self._statement(tree), self.operands)
        place = self.source.place(tree.span)
        if tree.name == "bracketed":
            inner = self.rule(tree.branches[0])
            if len(tree.branches) == 1:
                return inner
            return replace(inner, labels=self.labels(tree.branches[1].branches[0], inner.labels))
        for operand in tree.branches:
            if operand.name == "statement":
                self._parenthesize(operand)
        operator: Literal["and", "or"] = "and" if tree.name == "all_of" else "or"
        return Composite(operator, tuple(map(self.rule, tree.branches)), **place)

    def analyzer(self, tree: ParseTree) -> Analyzer:
        if tree.name != "statement":
            message = "Analyzers cannot be joined or put in parentheses. Separate them with commas."
            raise self.source.refuse("signature", tree.span, message)
        return _checked_analyzer(self._statement(tree), self.source)

    def labels(self, tree: ParseTree, inherited: Labels = ()) -> Labels:
        labels = dict(inherited)
        for pair in tree.branches:
            key, value = (strings.unquote(token.text) for token in pair.leaves("STRING"))
            problem = None
            if key in labels:
                problem = f"The label `{shorten(key)}` is given twice. Remove one."
            elif not (0 < len(key) <= MAX_LABEL_KEY and 0 < len(value) <= MAX_LABEL_VALUE):
                problem = f"A key has 1 to {MAX_LABEL_KEY} characters, and a value 1 to {MAX_LABEL_VALUE}."
            elif strings.reads_as_date(key) or strings.reads_as_date(value):
                problem = "Glue cannot read a label that is only a date or a time. Add a word to it."
            if problem:
                raise self.source.refuse("label", pair.span, problem)
            labels[key] = value
        # AWS counts a default label even where the rule overrides it.
        if len(labels) + len(self.default_labels) > MAX_LABELS:
            message = f"A rule can have at most {MAX_LABELS} labels, counting `DefaultLabels`. Remove some."
            raise self.source.refuse("label", tree.span, message)
        return tuple(labels.items())

    def _parenthesize(self, operand: ParseTree) -> None:
        start, end = operand.span
        repair = (Edit((start, start), "("), Edit((end, end), ")"))
        if operand.branches and operand.branches[-1].name != "parameter":
            message = "Glue needs each side of `and` or `or` in parentheses. Add them."
            self.source.rewrite(operand.span, message, *repair)
            return
        message = (
            "Put each side of `and` or `or` in parentheses: Glue can take the next rule for more columns."
        )
        self.source.report("not-dqdl", operand.span, message, *repair, level="warning")

    def _statement(self, tree: ParseTree) -> Rule:
        word = tree.leaves("TYPE")[0]
        name = type_named(self.source, word.text) or word.text
        if name not in INVENTED:
            self.source.respell(word.span, name)
        clauses: dict[str, ParseTree] = {}
        for clause in tree.branches:
            if clause.name == "parameter":
                continue
            key = f"with {clause.leaves('WORD')[0].text.lower()}" if clause.name == "tag" else clause.name
            if key in clauses:
                hint = "Use `between`, or two rules." if key == "condition" else "Keep one."
                raise self.source.refuse("signature", clause.span, f"The rule has a second `{key}`. {hint}")
            clauses[key] = clause
        self._order_clauses(tree)
        threshold, where = clauses.pop("with threshold", None), clauses.get("where")
        return Rule(
            name,
            tuple(self._parameter(clause) for clause in tree.branches if clause.name == "parameter"),
            self.operands.condition(clauses["condition"]) if "condition" in clauses else None,
            strings.unquote(where.leaves("STRING")[0].text) if where else None,
            self._threshold(threshold) if threshold else None,
            self.labels(clauses["labels"].branches[0]) if "labels" in clauses else (),
            tags=tuple(self._tag(clause) for clause in clauses.values() if clause.name == "tag"),
            **self.source.place(tree.span),
        )

    def _order_clauses(self, tree: ParseTree) -> None:
        """Notes how to swap the clauses into Glue's order. Labels stay: AWS's sources disagree on them."""
        written = [clause for clause in tree.branches if clause.name != "labels"]
        ordered = sorted(written, key=lambda clause: _CLAUSE_ORDER.index(clause.name))
        if written != ordered:
            moves = (
                Edit(old.span, self.source.text[slice(*new.span)])
                for old, new in zip(written, ordered, strict=True)
            )
            first = next(old for old, new in zip(written, ordered, strict=True) if old is not new)
            message = "Glue needs the condition first, then `where`, then `with`. Put them in that order."
            self.source.rewrite(first.span, message, *moves)

    def _parameter(self, tree: ParseTree) -> Parameter:
        token = tree.leaves("STRING", "WORD", "CONSTANT")[0]
        connector = word.text if (word := tree.leaf("CONNECTOR")) else ""
        connector = connector if connector.isupper() else connector.lower()
        place = self.source.place(token.span)
        if token.kind == "constant":
            value = self.operands.single(token)
            text = (value.written or "") if isinstance(value, Text) else value.name
            return Parameter(strings.unquote(text), True, connector, token.text, **place)
        if strings.reads_as_date(token.text):
            message = "Glue reads this as a date or a time. Put a comparison such as `>=` before it."
            raise self.source.refuse("syntax", token.span, message)
        if token.kind == "word" and (_RESERVED.fullmatch(token.text) or not token.text.isascii()):
            self.source.respell(token.span, f'"{token.text}"')
            return Parameter(token.text, True, connector, **place)
        return Parameter(strings.unquote(token.text), token.kind == "string", connector, **place)

    def _threshold(self, tree: ParseTree) -> Condition:
        self.source.respell(tree.leaves("WORD")[0].span, "threshold")
        clause = tree.branches[0]
        condition = self.operands.condition(clause) if clause.name == "condition" else None
        if condition is None or condition.kind != "number":
            message = "A threshold compares a share of the rows with a number: `with threshold >= 0.95`."
            raise self.source.refuse("signature", clause.span, message)
        return condition

    def _tag(self, tree: ParseTree) -> Tag:
        name, clause = tree.leaves("WORD")[0], tree.branches[0]
        value, place = clause.branches[0], self.source.place(name.span)
        if clause.name == "listed" and name.text in LIST_TAGS:
            entries = [entry.leaf("STRING") for entry in value.branches]
            if entries and all(entries):
                return Tag(name.text, ",".join(entry.text for entry in entries if entry), **place)
        elif clause.leaf("EQUALS") and value.name == "value":
            if (word := value.leaf("WORD")) and word.is_word("true", "false"):
                # The guide writes Distribution's `rebin` bare, and every other boolean in quotes.
                tag = Tag(name.text, word.text.lower(), quoted=name.text != "rebin", **place)
                if tag.quoted:
                    self.source.reword(word.span, f'"{tag.value}"')
                return tag
            operand = self.operands.operand(value)
            if isinstance(operand, Text):
                return Tag(name.text, strings.unquote(operand.written or ""), **place)
            if isinstance(operand, Number):
                return Tag(name.text, operand.text, quoted=False, **place)
        raise _malformed_tag(self.source, name)


def _checked_rule(rule: Rule, operands: OperandBuilder) -> Rule:
    source = operands.source
    for condition in filter(None, (rule.condition, rule.threshold)):
        _check_operands(condition, source)
    if rule.where is not None and not rule.where.strip():
        raise source.refuse("signature", rule.span, "The `where` clause is empty. Fill it in, or remove it.")
    known = _rule_type(rule, source)
    if known is None:
        return rule
    if not known.rule:
        message = f"`{rule.type}` is an analyzer, and judges nothing. Move it to the analyzers."
        raise source.refuse("signature", rule.span, message)
    signature = _signature(rule, known, source)
    if rule.where is not None and not known.where:
        hint = "Put the filter in the query." if rule.type == "CustomSql" else "Remove it, or use CustomSql."
        raise source.refuse("signature", rule.span, f"`{rule.type}` takes no `where` clause. {hint}")
    if rule.threshold and not known.threshold:
        allowed = ", ".join(name for name, entry in RULE_TYPES.items() if entry.threshold)
        hint = " Use `Completeness` for a share." if rule.type == "IsComplete" else ""
        message = f"`{rule.type}` takes no threshold: only {allowed} do.{hint}"
        raise source.refuse("signature", rule.threshold.span, message)
    _check_time_zone(rule, source)
    if rule.condition and signature.conditions == ("size",):
        rule = replace(rule, condition=_in_bytes(rule.condition, operands))
    _check_condition(rule, known, signature, source)
    return rule


def _checked_analyzer(statement: Rule, source: SourceText) -> Analyzer:
    known = _rule_type(statement, source)
    if known and not known.analyzer:
        message = f"`{statement.type}` gathers no statistic, so it is not an analyzer. Move it to the rules."
        raise source.refuse("signature", statement.span, message)
    if known:
        _signature(statement, known, source)
    extras = (statement.condition, statement.where is not None, statement.threshold, statement.labels)
    if any(extras) or (statement.tags and known and (known.rule or not known.tags)):
        message = "An analyzer takes no condition or clause. Remove it, or move this to the rules."
        raise source.refuse("signature", statement.span, message)
    return Analyzer(statement.type, statement.parameters, tags=statement.tags, **source.place(statement.span))


def _malformed_tag(source: SourceText, name: Token) -> Unreadable:
    hint = did_you_mean(name.text, ["threshold"]) or f' Write `with {name.text} = "..."`.'
    return source.refuse("signature", name.span, f"The tag `{name.text}` needs `=` and one value.{hint}")


def _rule_type(rule: Rule, source: SourceText) -> RuleType | None:
    """Looks a rule type up. Returns None for one that the user lets through unchecked."""
    if rule.type in RULE_TYPES or rule.type in source.allowed_types:
        return RULE_TYPES.get(rule.type)
    if rule.type in INVENTED:
        raise _invented(rule, source)
    synonym = _SYNONYMS.get(rule.type.lower())
    documented = (name for name, entry in RULE_TYPES.items() if entry.documented)
    hint = f" Did you mean `{synonym}`?" if synonym else did_you_mean(rule.type, documented)
    name = shorten(rule.type)
    message = (
        f"There is no rule type `{name}`.{hint} If Glue has added it, allow it by name (`--allow-rule-type`)."
    )
    raise source.refuse("unknown-rule-type", rule.span, message)


def _invented(rule: Rule, source: SourceText) -> Unreadable:
    start = rule.span[0]
    repair = [Edit((start, start + len(rule.type)), INVENTED[rule.type])]
    advice = 'Write `DetectAnomalies` with the metric to watch, such as `DetectAnomalies "RowCount"`.'
    if rule.type == "IsPositive":
        advice = f'Write `ColumnValues "{shorten(rule.arguments[0]) if rule.arguments else "column"}" > 0`.'
        if len(rule.parameters) == 1 and rule.condition is None:
            repair.append(Edit((rule.parameters[0].span[1],) * 2, " > 0"))
        else:
            repair = []
    return source.refuse("invented-syntax", rule.span, f"Glue has no `{rule.type}`. {advice}", *repair)


def _signature(rule: Rule, known: RuleType, source: SourceText) -> Signature:
    signature = known.signature(len(rule.parameters))
    if signature is not None:
        return signature
    counts = sorted({len(form.parameters) for form in known.signatures})
    repeats = any(form.repeats for form in known.signatures)
    wanted = f"{counts[0]} or more" if repeats else " to ".join(map(str, sorted({counts[0], counts[-1]})))
    bare = [parameter.value for parameter in rule.parameters if not parameter.quoted]
    hint = "".join(did_you_mean(word, ("matches", "where", "between")) for word in bare[-1:])
    message = (
        f"`{rule.type}` takes {wanted} parameter{'' if wanted == '1' else 's'}, not {len(rule.parameters)}."
        f"{hint or f' For example: `{known.example}`.'}"
    )
    raise source.refuse("signature", rule.span, message)


def _check_operands(condition: Condition, source: SourceText) -> None:
    kinds = [kind for kind in map(kind_of, condition.operands) if kind != "null"]
    if len(set(kinds)) > 1:
        other = next(kind for kind in kinds if kind != kinds[0])
        advice = "Give every value the same kind" + (
            ", and a unit." if {"duration", "size"} & set(kinds) else "."
        )
        if set(kinds) == {"date", "string"}:
            advice = 'A date is "YYYY-MM-DD"; to keep one a string, write it like "2024\\-01-31".'
        message = f"This mixes {_KINDS[kinds[0]]} with {_KINDS[other]}. {advice}"
        raise source.refuse("signature", condition.span, message)
    if condition.kind in ("duration", "size") and len(kinds) < len(condition.operands):
        raise source.refuse("signature", condition.span, f"NULL is not {_KINDS[condition.kind]}. Remove it.")
    if condition.kind == "string" and condition.operator.endswith((">", "<", ">=", "<=", "between")):
        text = next((operand.value for operand in condition.operands if isinstance(operand, Text)), "")
        if re.fullmatch(r"-?[\d.]+", text):
            advice = "Write a number without quotes."
        elif text[:1].isdigit():
            advice = 'Write a date as "YYYY-MM-DD", and a time of day as "21:45", never both in one.'
        else:
            advice = "To compare two columns, or to order strings, use CustomSql."
        message = f"`{condition.operator}` needs a number or a date, not a string. {advice}"
        raise source.refuse("signature", condition.span, message)


def _in_bytes(condition: Condition, operands: OperandBuilder) -> Condition:
    sizes = (
        operands.quantity(operand.value, "B", operand.span, bare=True)
        if isinstance(operand, Number)
        else operand
        for operand in condition.operands
    )
    return replace(condition, operands=tuple(sizes))


def _check_condition(rule: Rule, known: RuleType, signature: Signature, source: SourceText) -> None:
    example = f"For example: `{known.example}`."
    if rule.condition is None:
        if signature.conditions and not signature.condition_optional:
            raise source.refuse("signature", rule.span, f"`{rule.type}` needs a condition. {example}")
        return
    kinds = {kind_of(operand) for operand in rule.condition.operands} - {"null"} or {"number"}
    if not signature.conditions:
        message = f"`{rule.type}` takes no condition here. {example}"
    elif not kinds <= set(signature.conditions):
        *others, last = (_KINDS[kind] for kind in signature.conditions)
        wanted = f"{', '.join(others)} or {last}" if others else last
        message = f"`{rule.type}` compares with {wanted}, not with {_KINDS[rule.condition.kind]}. {example}"
    else:
        return
    raise source.refuse("signature", rule.condition.span, message)


def _check_time_zone(rule: Rule, source: SourceText) -> None:
    tag = next((tag for tag in rule.tags if tag.name == "timeZone"), None)
    if tag is None or _UTC_OFFSET.fullmatch(tag.value):
        return
    import zoneinfo

    # Java refuses these abbreviations. A machine with no time zone database cannot tell, and lets all pass.
    zones = zoneinfo.available_timezones() - {"EST", "MST", "HST", "ROC", "Factory", "localtime"}
    if zones and tag.value not in zones:
        hint = did_you_mean(tag.value, sorted(zones)) or ' Use a name such as "Europe/Paris".'
        raise source.refuse("signature", tag.span, f"There is no time zone `{shorten(tag.value)}`.{hint}")
