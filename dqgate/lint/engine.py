"""Runs every trap on a contract, and leaves out what the user has silenced."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple, replace

from dqgate.contract import Contract
from dqgate.contract.nested import field_of, nested_fields
from dqgate.dqdl import Rule, emit, leaves
from dqgate.dqdl.analysis.queries import required_parts
from dqgate.dqdl.parser import read_text
from dqgate.dqdl.source import NEEDS_REWRITE, shorten
from dqgate.errors import Finding
from dqgate.lint import bounds, columns, dynamic, embedded, enforcement, overlaps, vocabulary
from dqgate.lint.context import DeclaredColumn, LintContext, LintedRule, Problem, Problems, Statement
from dqgate.lint.silences import Silences, codes_in_comments, mistake_in
from dqgate_runtime.errors import InputError

# Glue can evaluate a rule with one of these errors, and it fails there by itself.
_MERELY_FAILS = ("contradiction", "never-passes")

_STATEMENT_TRAPS: tuple[Callable[[Statement, LintContext], Problems], ...] = (
    vocabulary.undocumented_type,
    vocabulary.tags,
    vocabulary.references,
    vocabulary.file_paths,
    columns.column_types,
    columns.untyped_columns,
    columns.comma_in_name,
)
_SQL_TRAPS = (embedded.sql_text, columns.unknown_columns)
_RULE_TRAPS: tuple[Callable[[Rule, LintContext], Problems], ...] = (
    bounds.threshold_range,
    bounds.exclusive_between,
    bounds.impossible_date,
    bounds.freshness_over_history,
    dynamic.functions,
    dynamic.misplaced_history,
    dynamic.precedence,
    embedded.idle_threshold,
    embedded.broken_pattern,
    embedded.doubled_backslash,
    embedded.ungrouped_alternatives,
    embedded.word_boundary,
    embedded.lost_character,
    vocabulary.data_types,
    vocabulary.anomaly_metric,
    vocabulary.checksums,
)
_CONTRACT_TRAPS: tuple[Callable[[LintContext], Problems], ...] = (
    overlaps.duplicates,
    overlaps.contradictions,
    enforcement.cannot_stop,
    enforcement.nothing_to_quarantine,
    enforcement.min_score,
    enforcement.unsupported_clauses,
)


def lint_contract(contract: Contract, *, schema: Mapping[str, str] | None = None) -> list[Finding]:
    """Returns the findings that are not silenced, in the order of their places.

    :param contract: The contract to check.
    :param schema: Maps every column of the table, partition keys included, to its Glue type. With it, a rule
        on any other column is an error.
    """
    # A contract's rules reach Glue rewritten, so how they are spelt does no harm.
    return [finding for finding in all_findings(contract, schema) if finding.code != NEEDS_REWRITE]


def all_findings(contract: Contract, schema: Mapping[str, str] | None = None) -> list[Finding]:
    """Returns what `lint_contract` does, and the spellings that Glue would refuse as they are written."""
    problems = lint(_context(contract, schema))
    return list(dict.fromkeys(_finding(problem, contract) for problem in problems))


def rule_errors(contract: Contract) -> dict[int, Finding]:
    """Returns the first error of each rule that Glue could not evaluate, by its index in `contract.rules`.

    SQL is not parsed: that is slow, and whoever runs it learns of its errors.
    """
    positions = {id(rule.tree): position for position, rule in enumerate(contract.rules)}
    errors: dict[int, Finding] = {}
    for problem in lint(replace(_context(contract, None), parses_sql=False)):
        finding = problem.finding
        if finding.level == "error" and finding.code not in _MERELY_FAILS and id(problem.about) in positions:
            errors.setdefault(positions[id(problem.about)], finding)
    return errors


def _finding(problem: Problem, contract: Contract) -> Finding:
    """Returns the finding. It names the rule of a contract written in Python, whose rules share one line."""
    finding = problem.finding
    if problem.about and contract.path is None and finding.location.file == contract.location_of().file:
        return replace(finding, message=f"In `{shorten(emit(problem.about))}`: {finding.message}")
    return finding


def _context(contract: Contract, schema: Mapping[str, str] | None) -> LintContext:
    columns = {
        name.lower(): DeclaredColumn(
            name,
            contract.location_of(f"columns.{name}"),
            column.type,
            bool(column.required or column.primary_key),
            column.severity,
        )
        for name, column in contract.columns.items()
    }
    fields = nested_fields(contract.columns)
    keys = ("on_failure", "min_score", *(f"lint_ignore.{code}" for code in contract.lint_ignore))
    return LintContext(
        contract.location_of(),
        tuple(
            LintedRule(
                rule.tree,
                rule.severity,
                rule.scope,
                rule.shorthand is not None,
                scored=not field_of(rule, fields),
            )
            for rule in contract.rules
        ),
        contract.analyzers,
        columns=columns,
        schema=None if schema is None else {name.lower(): kind for name, kind in schema.items()},
        is_csv=contract.format is not None and contract.format.type == "csv",
        extra_columns=contract.extra_columns,
        composite=contract.composite,
        on_failure=contract.on_failure,
        min_score=contract.min_score,
        keys={key: contract.location_of(key) for key in keys},
        allowed_types=frozenset(contract.allow_rule_types),
        ignored=contract.lint_ignore,
        unsupported=tuple(clause for clause in contract.clauses if clause.status == "unsupported"),
    )


def lint(context: LintContext, known: Mapping[str, Silences] | None = None) -> list[Problem]:
    """Returns the problems in the order of their places. Silences are read from each file, unless `known`."""
    ignored, mistakes = set(), []
    for code, reason in context.ignored.items():
        if mistake := mistake_in(code, reason, context.locate(f"lint_ignore.{code}")):
            mistakes.append(mistake)
        else:
            ignored.add(code)
    nodes = [*(entry.node for entry in context.rules), *context.analyzers]
    files = dict.fromkeys([context.location.file, *(node.location.file for node in nodes)])
    silences = {file: (known or {}).get(file) or _silences_in(file) for file in files}
    commented = {id(node): codes_in_comments(node.comments, node.location, mistakes) for node in nodes}

    def is_silenced(problem: Problem) -> bool:
        code, node = problem.finding.code, problem.about
        places = [problem.finding.location, *([node.location] if node else [])]
        in_file = any(
            place.file in silences and silences[place.file].covers(code, place.line) for place in places
        )
        return in_file or code in ignored or code in commented.get(id(node), ())

    problems = [problem for problem in _all_problems(context) if not is_silenced(problem)]
    # A comment inside a YAML block is seen twice, in the file and in its rule.
    in_files = [mistake for in_file in silences.values() for mistake in in_file.mistakes]
    said = {mistake.message for mistake in in_files}
    problems += map(Problem, in_files + [mistake for mistake in mistakes if mistake.message not in said])
    return sorted(problems, key=lambda problem: astuple(problem.finding.location))


def _all_problems(context: LintContext) -> Problems:
    optional = columns.optional_columns(context)
    for entry in context.rules:
        found = (
            _generated_problems(entry, context) if entry.generated else _problems(entry, context, optional)
        )
        yield from (replace(problem, about=entry.node) for problem in found)
    for analyzer in context.analyzers:
        yield from (Problem(finding, about=analyzer) for finding in analyzer.warnings)
        for statement_trap in _statement_traps(context):
            yield from (replace(problem, about=analyzer) for problem in statement_trap(analyzer, context))
    for column in context.columns.values():
        yield from columns.missing_column(column.name, column.location, context)
    for trap in _CONTRACT_TRAPS:
        yield from trap(context)


def _problems(entry: LintedRule, context: LintContext, optional: dict[str, str]) -> Problems:
    rule = entry.node
    yield from map(Problem, rule.warnings)
    yield from enforcement.composite_mode(rule, context)
    yield from columns.null_fails(rule, optional)
    needed = {id(leaf) for leaf in required_parts(rule)}
    for leaf in leaves(rule):
        # Under an `or`, the other side can still pass.
        is_needed = id(leaf) in needed
        if is_needed and entry.severity != "warn":
            yield from dynamic.first_run(leaf)
        for problem in bounds.fixed_outcome(leaf, context):
            yield problem if is_needed else Problem(replace(problem.finding, level="warning"))
        for trap in (*_statement_traps(context), *_RULE_TRAPS):
            yield from trap(leaf, context)


def _statement_traps(context: LintContext) -> tuple[Callable[[Statement, LintContext], Problems], ...]:
    return (*_STATEMENT_TRAPS, *_SQL_TRAPS) if context.parses_sql else _STATEMENT_TRAPS


def _generated_problems(entry: LintedRule, context: LintContext) -> Problems:
    """Checks what the user put into the shorthand. The rules that it compiles to are sound."""
    for leaf in leaves(entry.node):
        yield from embedded.broken_pattern(leaf, context)
        yield from columns.untyped_columns(leaf, context)


def _silences_in(file: str) -> Silences:
    # In Python source such a comment belongs to the string that it stands in, not to its line.
    if file.endswith(".py"):
        return Silences()
    try:
        return Silences.read(read_text(file)[0], file)
    except InputError:  # Such as `<stdin>`.
        return Silences()
