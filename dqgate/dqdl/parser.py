"""Parses text or a file into a syntax tree, or raises a ContractError that lists every mistake.

A document has settings at its top, and then its sections. Each rule is parsed on its own, so that one mistake does
not hide the next.
"""

from __future__ import annotations

import bisect
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dqgate.dqdl import limits, strings
from dqgate.dqdl.grammar import ParseTree, parse_tokens
from dqgate.dqdl.nodes import NOWHERE, Analyzer, AnyRule, Keyword, Ruleset, Text
from dqgate.dqdl.operands import Constant
from dqgate.dqdl.printer import emit
from dqgate.dqdl.rule_types import RULE_TYPES
from dqgate.dqdl.source import Edit, SourceText, Unreadable, shorten
from dqgate.dqdl.statements import StatementBuilder
from dqgate.dqdl.tokens import Token, closer_of, split_at_commas, tokenize
from dqgate.dqdl.words import classify, terminal_of, type_named
from dqgate.errors import ContractError, Finding, Location
from dqgate_runtime.errors import InputError, did_you_mean

_MAX_BYTES = 1024 * 1024

EntryT = TypeVar("EntryT", bound=AnyRule | Analyzer)

_SECTIONS = {"rules": "Rules", "analyzers": "Analyzers", "anomalyrules": "AnomalyRules"}
_SHAPE = "Write `Rules = [ ... ]`, with commas between the rules."

_SETTINGS = {"metadata": "Metadata", "datasources": "DataSources", "defaultlabels": "DefaultLabels"}
_KEYS = {"Metadata": ("Version",), "DataSources": ("Primary", "AdditionalDataSources")}


def parse(text: str, *, file: str = "<rules>", allow_rule_types: Iterable[str] = ()) -> Ruleset:
    """Reads a document: `Rules = [ ... ]` and whatever goes with it."""
    source = SourceText(text, Location(file), frozenset(allow_rule_types))
    ruleset = read_document(source)
    _raise_errors(source)
    check_limits(ruleset)
    return ruleset


def parse_file(path: str | os.PathLike[str], *, allow_rule_types: Iterable[str] = ()) -> Ruleset:
    """Reads a .dqdl file."""
    text, _ = read_text(path)
    return parse(text, file=os.fspath(path), allow_rule_types=allow_rule_types)


def parse_rule(text: str, *, at: Location = NOWHERE, allow_rule_types: Iterable[str] = ()) -> AnyRule:
    """Reads one rule, whose text starts at `at`."""
    source = SourceText(text, at, frozenset(allow_rule_types))
    rule = read_rule(source)
    _raise_errors(source)
    assert rule is not None
    return rule


def parse_analyzer(text: str, *, at: Location = NOWHERE, allow_rule_types: Iterable[str] = ()) -> Analyzer:
    """Reads one analyzer, whose text starts at `at`."""
    source = SourceText(text, at, frozenset(allow_rule_types))
    analyzer = read_analyzer(source)
    _raise_errors(source)
    assert analyzer is not None
    return analyzer


def check_limits(ruleset: Ruleset) -> None:
    """Raises ContractError if Glue would refuse the emitted ruleset for its size."""
    if len(ruleset.rules) > limits.MAX_RULES:
        raise ContractError(
            [limits.too_large(limits.TOO_MANY_RULES, ruleset.rules[limits.MAX_RULES].location)]
        )
    if len(emit(ruleset)) > limits.MAX_CHARACTERS:
        last = (ruleset.analyzers or ruleset.rules)[-1]
        raise ContractError([limits.too_large(limits.TOO_LONG, last.location)])


def read_text(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Returns a file's text, with its line ends as they are, and its encoding: UTF-8, UTF-16 or UTF-32."""
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise ContractError([limits.too_large(f"The file is over 1 MB. {limits.TOO_LONG}", Location(name))])
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_utf8(name, error.object[: error.start].decode(encoding, "ignore")) from None
    if "\0" in text:
        raise _not_utf8(name, text[: text.index("\0")])
    return text, encoding


def _not_utf8(name: str, before: str) -> ContractError:
    location = SourceText(before, Location(name)).locate(len(before))
    return ContractError(
        [Finding("encoding", "error", "This is not UTF-8 text. Save the file as UTF-8.", location)]
    )


def _raise_errors(source: SourceText) -> None:
    errors = [finding for finding in source.findings if finding.level == "error"]
    if errors:
        raise ContractError(
            sorted(errors, key=lambda finding: (finding.location.line, finding.location.column))
        )


@dataclass(frozen=True)
class _Assignment:
    name: Token
    #: With its brackets.
    value: list[Token]


def read_document(source: SourceText) -> Ruleset:
    """Returns what could be read. It is sound only if `source.findings` has no error."""
    ruleset = Ruleset()
    with suppress(Unreadable):
        builder = StatementBuilder(source)
        sections: dict[str, _Assignment] = {}
        seen: set[str] = set()
        for assignment in _assignments(source, _tokens(source)):
            if assignment.name.is_word(*_SECTIONS) or sections:
                _add_section(source, assignment, sections)
            else:
                _refuse_misspelt_section(source, assignment)
                ruleset = apply_setting(ruleset, assignment.name, assignment.value, builder, seen)
        if "AnomalyRules" in sections:
            _refuse_anomaly_rules(source, sections["AnomalyRules"], sections.get("Rules"))
        bodies = {name: section.value[1:-1] for name, section in sections.items()}
        if not any(bodies.values()) and not source.findings:
            raise source.refuse("syntax", (0, 0), f"There are no rules or analyzers. {_SHAPE}")
        rules = _entries(source, bodies.get("Rules", []), builder.rule)
        analyzers = _entries(source, bodies.get("Analyzers", []), builder.analyzer)
        entries = _with_warnings(source, sorted([*rules, *analyzers], key=lambda entry: entry.span))
        ruleset = replace(
            ruleset,
            rules=tuple(entry for entry in entries if not isinstance(entry, Analyzer)),
            analyzers=tuple(entry for entry in entries if isinstance(entry, Analyzer)),
        )
    return ruleset


def read_rule(source: SourceText) -> AnyRule | None:
    return _read_one(source, StatementBuilder(source).rule)


def read_analyzer(source: SourceText) -> Analyzer | None:
    return _read_one(source, StatementBuilder(source).analyzer)


def _read_one(source: SourceText, build: Callable[[ParseTree], EntryT]) -> EntryT | None:
    with suppress(Unreadable):
        tokens = _tokens(source)
        if not tokens:
            raise source.refuse("syntax", (0, 0), "The rule is empty. Write one, such as `RowCount > 0`.")
        if tokens[0].is_word(*_SECTIONS):
            message = (
                f"Give one rule here, without `{tokens[0].text} = [ ]`. A whole ruleset goes in a .dqdl file."
            )
            raise source.refuse("syntax", tokens[0].span, message)
        entries = _entries(source, tokens, build)
        if len(entries) > 1:
            raise source.refuse(
                "syntax", entries[1].span, "This is a second rule. Give it an entry of its own."
            )
        if entries:
            return replace(_with_warnings(source, entries)[0], comments=tuple(source.comments))
    return None


def _tokens(source: SourceText) -> list[Token]:
    text = source.text.removeprefix("\ufeff")
    if len(text) - text.count("\r\n") > limits.MAX_CHARACTERS:
        raise source.refuse("too-large", (0, 0), limits.TOO_LONG)
    return tokenize(source)


def _assignments(source: SourceText, tokens: list[Token]) -> Iterator[_Assignment]:
    index, after_rules = 0, False
    while index < len(tokens):
        name, rest = tokens[index], tokens[index + 1 : index + 3]
        if name.text in (",", ";") and name.kind != "string" and index and (not rest or rest[-1].kind == "="):
            message = f"Glue stops reading at a `{name.text}` outside the brackets. Remove it."
            source.report("stray-text", name.span, message, Edit(name.span, ""))
            index += 1
            continue
        if name.kind != "word" or len(rest) < 2 or rest[0].kind != "=":
            if after_rules:
                message = "Glue ignores everything after the closing bracket. Move this inside, or remove it."
                source.report("stray-text", name.span, message)
                return
            message = f"Expected `Rules = [`, not `{source.excerpt(name.span)}`. {_SHAPE}"
            raise source.refuse("syntax", name.span, message)
        end = closer_of(tokens, index + 2)
        if name.is_word(*_SECTIONS) and rest[1].kind != "[":
            raise source.refuse("syntax", rest[1].span, f"Expected `[` after `{name.text} =`. {_SHAPE}")
        after_rules = after_rules or name.is_word(*_SECTIONS)
        yield _Assignment(name, tokens[index + 2 : end + 1])
        index = end + 1


def _add_section(source: SourceText, assignment: _Assignment, sections: dict[str, _Assignment]) -> None:
    token = assignment.name
    name = _SECTIONS.get(token.text.lower())
    if name is None:
        hint = did_you_mean(token.text, ("Rules", "Analyzers")) or " Move it above `Rules`, or remove it."
        source.report(
            "stray-text", token.span, f"Glue ignores `{token.text}` after the closing bracket.{hint}"
        )
    elif name in sections:
        source.report("stray-text", token.span, f"Glue ignores a second `{name}` section. Merge the two.")
    else:
        source.respell(token.span, name)
        sections[name] = assignment
        if name == "Rules" and "Analyzers" in sections:
            spans = [
                (section.name.span[0], section.value[-1].span[1])
                for section in (sections["Analyzers"], assignment)
            ]
            texts = [source.text[start:end] for start, end in spans]
            message = "Glue needs `Rules` before `Analyzers`. Swap the two sections."
            source.rewrite(token.span, message, Edit(spans[0], texts[1]), Edit(spans[1], texts[0]))


def _refuse_misspelt_section(source: SourceText, assignment: _Assignment) -> None:
    name, value = assignment.name, assignment.value
    if (
        len(value) > 2
        and value[0].kind == "["
        and value[1].kind == "word"
        and type_named(source, value[1].text)
    ):
        hint = did_you_mean(name.text, ("Rules", "Analyzers")) or f" {_SHAPE}"
        raise source.refuse("syntax", name.span, f"There is no section `{name.text}`.{hint}")


def _refuse_anomaly_rules(source: SourceText, invented: _Assignment, rules: _Assignment | None) -> None:
    message = 'Glue has no `AnomalyRules`. Put `DetectAnomalies "RowCount"` and the like under `Rules`.'
    runs = [run for run, _ in split_at_commas(invented.value[1:-1]) if run]
    # An entry that only names a metric first becomes a rule. The next round of repairs moves it.
    repair = [
        Edit(run[0].span, f'DetectAnomalies "{run[0].text}"')
        for run in runs
        if run[0].text in RULE_TYPES
        and RULE_TYPES[run[0].text].anomalies
        and all(token.kind == "string" or token.is_word("of", "and") for token in run[1:])
    ]
    if not repair and rules is None:
        repair = [Edit(invented.name.span, "Rules")]
    elif not repair and rules is not None:
        body = source.text[invented.value[0].span[1] : invented.value[-1].span[0]]
        last, closer = rules.value[-2], rules.value[-1]
        before = source.text[: closer.span[0]]
        if re.search(r"[\r\n][ \t]*\Z", before):
            body = re.sub(r"\A[ \t]*\r?\n", "", body)
        start = len(source.text[: invented.name.span[0]].rstrip(" \t"))
        end = re.compile(r"[ \t]*(\r?\n)?").match(source.text, invented.value[-1].span[1])
        repair = [
            Edit((last.span[1],) * 2, "," if runs and last.kind not in ("[", ",") else ""),
            Edit(closer.span, f"{body}]"),
            Edit((start, end.end() if end else start), ""),
        ]
    source.report("invented-syntax", invented.name.span, message, *repair)


def _entries(source: SourceText, tokens: list[Token], build: Callable[[ParseTree], EntryT]) -> list[EntryT]:
    runs = _runs(source, tokens)
    if len(runs) > limits.MAX_RULES:
        raise source.refuse("too-large", runs[limits.MAX_RULES][0].span, limits.TOO_MANY_RULES)
    entries = []
    for run in runs:
        for classified in classify(source, run):
            try:
                entries.append(build(parse_tokens(source, "RULE", classified)))
            except Unreadable:
                if source.findings[-1].code == "too-large":
                    raise
    return entries


def _with_warnings(source: SourceText, entries: list[EntryT]) -> tuple[EntryT, ...]:
    """Gives each warning to the entry that it stands in, so that it travels with the rule into a contract."""
    starts = [(entry.location.line, entry.location.column) for entry in entries]
    warnings: dict[int, list[Finding]] = {}
    for finding in source.findings:
        if finding.level == "warning":
            position = bisect.bisect_right(starts, (finding.location.line, finding.location.column))
            warnings.setdefault(max(position - 1, 0), []).append(finding)
    return tuple(
        replace(entry, warnings=tuple(warnings[index])) if index in warnings else entry
        for index, entry in enumerate(entries)
    )


def _runs(source: SourceText, tokens: list[Token]) -> list[list[Token]]:
    """Returns the tokens of each entry of a section."""
    runs: list[list[Token]] = []
    separator: Token | None = None
    for run, comma in split_at_commas(tokens):
        if not run and comma:
            source.report(
                "syntax", comma.span, "There is no rule before this comma. Remove it.", Edit(comma.span, "")
            )
        elif separator and runs and run[1:2] and run[1].kind == "=" and _continues(source, runs[-1], run[0]):
            runs[-1] += [Token("word", "with", separator.span), *run]
        else:
            runs.append(run)
        separator = comma
    if separator and runs:
        source.respell(separator.span, "")
    return runs


def _continues(source: SourceText, run: list[Token], name: Token) -> bool:
    """Tells whether `name = ...` is one more option of an analyzer, as in `with bins = 10, rebin = false`."""
    known = RULE_TYPES.get(type_named(source, run[0].text) or "")
    takes_options = run[0].text in source.allowed_types or (known is not None and not known.rule)
    return takes_options and any(token.is_word("with") for token in run) and not type_named(source, name.text)


def apply_setting(
    ruleset: Ruleset, token: Token, value: list[Token], builder: StatementBuilder, seen: set[str]
) -> Ruleset:
    source = builder.source
    tree = _parse(source, value)
    # A constant may be called `metadata`, so another letter case counts only when the value fits.
    name = _SETTINGS.get(token.text.lower(), token.text) if tree.name in ("mapping", "pairs") else token.text
    source.respell(token.span, name)
    if name in seen:
        raise source.refuse("constant", token.span, f"`{name}` is defined twice. Remove one.")
    seen.add(name)
    if name == "DefaultLabels":
        if tree.name != "pairs":
            raise source.refuse("label", tree.span, 'Write `DefaultLabels = ["key"="value"]`, or remove it.')
        builder.default_labels = builder.labels(tree)
        return replace(ruleset, default_labels=builder.default_labels)
    if name not in _KEYS:
        builder.operands.constants[name] = _constant(token, tree, builder)
        return ruleset
    entries = _mapping(source, name, tree)
    if name == "Metadata":
        return replace(ruleset, version=entries["Version"][0])
    return replace(
        ruleset,
        primary_source=entries.get("Primary", (None,))[0],
        additional_sources=entries.get("AdditionalDataSources", ()),
    )


def _parse(source: SourceText, value: list[Token]) -> ParseTree:
    tokens = []
    for token, following in zip(value, [*value[1:], None], strict=True):
        if token.kind == "," and following and following.kind in ("]", "}"):
            source.respell(token.span, "")
        else:
            is_keyword = token.is_word("null", "empty", "whitespaces_only")
            tokens.append(("KEYWORD" if is_keyword else terminal_of(token), token))
    return parse_tokens(source, "SETTING", tokens)


def _mapping(source: SourceText, name: str, tree: ParseTree) -> dict[str, tuple[str, ...]]:
    if tree.name != "mapping":
        raise source.refuse("syntax", tree.span, f'Write `{name} = {{ "{_KEYS[name][0]}": "..." }}`.')
    entries: dict[str, tuple[str, ...]] = {}
    for entry in tree.branches:
        key, value = entry.leaves("STRING")[0].text, entry.branches[0]
        if key not in _KEYS[name] or key in entries:
            hint = "" if key in entries else did_you_mean(key, _KEYS[name])
            message = f"`{name}` takes {' and '.join(_KEYS[name])}, once, and not `{shorten(key)}`.{hint}"
            raise source.refuse("syntax", entry.span, message)
        is_list = key == "AdditionalDataSources"
        items = [item.leaf("STRING") for item in (value.branches if is_list else [value])]
        if not items or not all(item and not strings.reads_as_date(item.text) for item in items):
            wanted = "a list of strings" if is_list else "a string that is not a date"
            raise source.refuse("syntax", value.span, f"`{key}` takes {wanted}.")
        entries[key] = tuple(strings.unquote(item.text) for item in items if item)
    return entries


def _constant(name: Token, tree: ParseTree, builder: StatementBuilder) -> Constant:
    source = builder.source
    if name.text[0] in "._":
        raise source.refuse("constant", name.span, "The name of a constant cannot start with `.` or `_`.")
    hint = did_you_mean(name.text, ("Rules", "Analyzers", *_SETTINGS.values()))
    message = (
        f"A constant is a string, or a list of strings. Write numbers and dates in the rule itself.{hint}"
    )
    if tree.name not in ("value", "list") or (tree.name == "list" and not tree.branches):
        raise source.refuse("constant", tree.span, message)
    values = []
    for item in tree.branches if tree.name == "list" else [tree]:
        value = builder.operands.operand(item)
        if not isinstance(value, Text | Keyword):
            raise source.refuse("constant", item.span, message)
        if item.leaf("CONSTANT") or (
            isinstance(value, Text) and re.search(r"\$[A-Za-z_]", value.written or "")
        ):
            raise source.refuse(
                "constant", item.span, "A constant cannot refer to another. Write the text out."
            )
        values.append(value)
    size = sum(len(value.value) + 2 if isinstance(value, Text) else len(value.name) for value in values)
    return Constant(tuple(values), tree.name == "list", size)
