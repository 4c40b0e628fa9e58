"""`dqgate lint`: checks contracts and .dqdl files."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from dqgate.cli.authoring.odcs_options import env_option, odcs_options
from dqgate.errors import Finding
from dqgate.lint.report import FileReport, Linter, files_in
from dqgate.project.finding import project_file
from dqgate.project.project import FILE_NAME
from dqgate.terminal import counted, printable


@click.command()
@click.argument("paths", metavar="[FILE|FOLDER]...", nargs=-1, type=click.Path(exists=True))
@click.option("--fix", is_flag=True, help="Make the safe repairs in place, also in included .dqdl files.")
@click.option("--strict", is_flag=True, help="Fail on text that Glue would refuse as it is written.")
@click.option(
    "--format", "output", type=click.Choice(["text", "json", "github"]), default="text", show_default=True
)
@click.option(
    "--allow-rule-type",
    "allowed",
    metavar="NAME",
    multiple=True,
    help="Let through a rule type that is newer than dqgate. Can be repeated.",
)
@click.option(
    "--composite",
    type=click.Choice(["column", "row"]),
    help="How composite rules will be evaluated, for a .dqdl file, which cannot say so itself.",
)
@env_option
@odcs_options
def command(
    paths: Sequence[str],
    fix: bool,
    strict: bool,
    output: str,
    allowed: Sequence[str],
    composite: str | None,
    env: str | None,
    odcs: dict[str, Any],
) -> None:
    """Check contracts and .dqdl files for mistakes and known traps.

    With no argument, it checks the project of the nearest dqgate.yaml. A project's contracts are checked in
    every environment, unless --env names one. Exits with 1 if there is an error. Warnings alone exit with 0.
    """
    if not paths and not project_file():
        raise click.UsageError(f"Give a file or a folder. There is no {FILE_NAME} here or above.")
    files = files_in(paths or [str(project_file())], odcs)
    if fix:
        from dqgate.lint.fix import fix_file

        for file in files:
            for changed in fix_file(file, allow_rule_types=allowed):
                click.echo(f"Fixed {changed}", err=output == "json")
    linter = Linter(allow_rule_types=allowed, composite=composite, odcs_options=odcs, strict=strict, env=env)
    reports = [linter.lint(file) for file in files]
    # A .dqdl file may be named, and also be included by a contract.
    findings = list(dict.fromkeys(finding for report in reports for finding in report.findings))
    if output == "json":
        click.echo(json.dumps([_as_json(report) for report in reports], indent=2))
    else:
        for finding in findings:
            click.echo(_annotation(finding) if output == "github" else _line(finding))
        click.echo(_summary(findings, len(files)))
    if any(finding.level == "error" for finding in findings):
        raise click.exceptions.Exit(1)


def _as_json(report: FileReport) -> dict[str, object]:
    findings = [
        {
            "code": finding.code,
            "level": finding.level,
            "file": finding.location.file,
            "line": finding.location.line,
            "column": finding.location.column,
            "message": finding.message,
        }
        for finding in report.findings
    ]
    return {"file": report.file, "parsed": report.parsed, "rules": report.rules, "findings": findings}


def _line(finding: Finding) -> str:
    level = click.style(finding.level, fg="red" if finding.level == "error" else "yellow", bold=True)
    return f"{printable(str(finding.location))}: {level}: {printable(finding.message)} [{finding.code}]"


def _annotation(finding: Finding) -> str:
    """A workflow command, which GitHub Actions shows on the line in a pull request."""
    place = finding.location
    file = _escaped(Path(place.file).as_posix(), "%\r\n:,")
    properties = f"file={file},line={place.line},col={place.column},title={finding.code}"
    return f"::{finding.level} {properties}::{_escaped(printable(finding.message), '%')}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(char):02X}" if char in special else char for char in text)


def _summary(findings: Sequence[Finding], files: int) -> str:
    errors = sum(finding.level == "error" for finding in findings)
    counts = [counted(n, noun) for n, noun in ((errors, "error"), (len(findings) - errors, "warning")) if n]
    return f"{' and '.join(counts) or 'No problems'} in {counted(files, 'file')}."
