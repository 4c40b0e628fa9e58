"""Internal. Renders the result of a check as text or JUnit XML, and words the sentences that every format shares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from click import style

from dqgate.local.result import CheckResult, RuleReport, Sample
from dqgate.terminal import aligned, counted, number, printable, score

_COLOURS = {"passed": "green", "warned": "yellow", "breached": "red"}
_MAX_CELL_WIDTH = 60


_CONSEQUENCES = {
    "hold": "Nothing would land: the batch would be kept in the holding table.",
    "keep_branch": "Nothing would land: the batch would stay on its Iceberg branch.",
    "refuse": "Nothing would land: no row would be written anywhere.",
}


def as_text(result: CheckResult) -> str:
    """Renders a result for a terminal. Lines are never wrapped, so that a rule can be searched for."""
    sections = [
        _rules(result),
        *(_explanation(rule) for rule in result.rules if rule.outcome != "Passed" or not rule.judged),
        _analyzers(result),
        _anomalies(result),
        (f"Note: {printable(note)}" for note in result.notes),
        _verdict(result),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def sample_table(samples: Sequence[Sample]) -> list[str]:
    if not samples:
        return []
    several_files = len({sample.file for sample in samples}) > 1
    rows = [
        [*[printable(sample.file)] * several_files, str(sample.row), *map(_cell, sample.values.values())]
        for sample in samples
    ]
    title = [] if several_files else [f"in {printable(samples[0].file)}:"]
    return title + aligned([[*["file"] * several_files, "row", *map(printable, samples[0].values)], *rows])


def _rules(result: CheckResult) -> list[str]:
    rows = [
        [
            style(outcome(report), fg=_colour(report)),
            report.severity,
            measured(report),
            printable(report.rule),
        ]
        for report in result.rules
    ]
    return _table(["Outcome", "Severity", "Measured", "Rule"], rows) if rows else []


def _explanation(rule: RuleReport) -> Iterator[str]:
    yield f"{style(outcome(rule), fg=_colour(rule), bold=True)}: {printable(rule.rule)}"
    yield f"  {printable(rule.reason or '').removeprefix(f'{outcome(rule)}: ')}"
    yield from (f"    {line}" for line in sample_table(rule.samples))


def _analyzers(result: CheckResult) -> Iterator[str]:
    metrics = {name: value for analyzer in result.analyzers for name, value in analyzer.metrics.items()}
    rows = [[number(value), printable(name)] for name, value in metrics.items()]
    for column, distribution in result.distributions.items():
        if distribution.counts:
            bars = "".join(
                " ▁▂▃▄▅▆▇█"[-(-8 * count // max(1, *distribution.counts))] for count in distribution.counts
            )
            rows.append([bars, printable(f"Column.{column}.Distribution")])
    if rows:
        yield from _table(["Measured", "Analyzer"], rows)
    for analyzer in result.analyzers:
        if analyzer.reason:
            yield f"{style('Error', fg='yellow')}: {printable(f'{analyzer.analyzer}: {analyzer.reason}')}"


def _anomalies(result: CheckResult) -> Iterator[str]:
    if result.anomalies:
        yield style("Anomalies", fg="yellow", bold=True) + " (by an approximation of Glue's model)"
    for anomaly in result.anomalies:
        expected = f"{number(anomaly.lower)} to {number(anomaly.upper)}"
        yield f"  {printable(anomaly.metric)} is {number(anomaly.value)}; expected {expected}."


def _verdict(result: CheckResult) -> Iterator[str]:
    verdict = style(result.verdict.upper(), fg=_COLOURS[result.verdict], bold=True)
    yield f"{verdict} {printable(result.contract)}: {tally(result)}."
    yield from result.causes
    yield consequence(result)


def _colour(rule: RuleReport) -> str:
    if rule.outcome == "Passed":
        return "green" if rule.judged else "yellow"
    return "yellow" if rule.severity == "warn" else "red"


def _cell(value: str | None) -> str:
    shown = "NULL" if value is None else printable(value)
    if value is not None and (value != value.strip() or value in ("", "NULL")):
        shown = f'"{shown}"'
    return shown if len(shown) <= _MAX_CELL_WIDTH else shown[: _MAX_CELL_WIDTH - 3] + "..."


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    first, *rest = aligned([header, *rows])
    return [style(first, bold=True), *rest]


def as_junit(result: CheckResult) -> str:
    """Renders JUnit XML: a test case for each rule, and one for the verdict.

    A failed `warn` rule is shown as skipped, as it does not fail the command.
    """
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    contract = printable(result.contract)
    suites = Element("testsuites", name="dqgate")
    suite = SubElement(suites, "testsuite", name=contract, timestamp=f"{result.at:%Y-%m-%dT%H:%M:%S}")
    for rule in result.rules:
        case = SubElement(suite, "testcase", classname=contract, name=printable(rule.rule))
        if rule.outcome != "Passed" or not rule.judged:
            is_skipped = rule.severity == "warn" or not rule.judged
            tag = "skipped" if is_skipped else "error" if rule.outcome == "Error" else "failure"
            SubElement(case, tag, message=printable(rule.reason or "")).text = "\n".join(
                sample_table(rule.samples)
            )
        if rule.metrics:
            SubElement(case, "system-out").text = "\n".join(
                printable(f"{name} = {value}") for name, value in rule.metrics.items()
            )

    case = SubElement(suite, "testcase", classname=contract, name="Verdict")
    summary = " ".join([f"{tally(result)}.", *result.causes, consequence(result)])
    if not result:
        SubElement(case, "failure", message=summary)
    SubElement(case, "system-out").text = "\n".join([summary, *map(printable, result.notes)])

    for attribute, path in (
        ("tests", "."),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        for element in (suites, suite):
            element.set(attribute, str(len(suite.findall(f"testcase/{path}"))))
    indent(suites)
    # Character references read the same whatever encoding the output is redirected in.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="us-ascii").decode()}\n'


def consequence(result: CheckResult) -> str:
    """Says what the deployed contract would do with the rows and the gate."""
    rows = result.rows
    if result.disposition == "split":
        landing = f"{counted(rows.loaded, 'row')} would land and {rows.quarantined:,} would be quarantined."
    else:
        landing = _CONSEQUENCES.get(result.disposition, f"{counted(rows.loaded, 'row')} would land.")
    return f"{landing} The gate would {'be open' if result.gate == 'open' else 'close'}."


def tally(result: CheckResult) -> str:
    """Says how many rules passed. dqgate's own checks are counted apart, as Glue's score leaves them out."""

    def passed(reports: Sequence[RuleReport], noun: str) -> str:
        return f"{sum(report.outcome == 'Passed' for report in reports):,} of {counted(len(reports), noun)}"

    scored, own = ([report for report in result.rules if report.scored == wanted] for wanted in (True, False))
    noun = "type check" if all(rule.rule.startswith("ColumnType") for rule in own) else "other check"
    also = f" and {passed(own, noun)}" if own else ""
    rows = counted(result.rows.total, "row")
    return f"{passed(scored, 'rule')} (score {score(result.score)}){also} passed on {rows}"


def outcome(rule: RuleReport) -> str:
    return rule.outcome if rule.judged else "Not judged"


def measured(rule: RuleReport) -> str:
    """Formats the rule's first metric, which is the one that it judges."""
    return number(next(iter(rule.metrics.values()), None))
