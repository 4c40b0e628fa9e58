"""Lints files and folders of any kind, whether or not they can be read, in each environment of their project."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from dqgate import dqdl
from dqgate.contract.contract import is_bare_rules, load, refuse_data_file
from dqgate.contract.reader import read_file
from dqgate.errors import ContractError, Finding
from dqgate.lint.engine import all_findings, lint_contract
from dqgate.lint.silences import NOT_AS_WRITTEN
from dqgate.project import Environment, Member, Project, clashes, graph
from dqgate.project.finding import environments, find_project, looks_like_contract, project_file
from dqgate.project.project import FILE_NAME, read_member, yaml_files
from dqgate.project.refusals import hub_refusals, refusals
from dqgate.project.unfilled import literal_variables, misspelt_variables
from dqgate_runtime.errors import InputError


@dataclass(frozen=True)
class FileReport:
    file: str
    #: Syntax and rule signatures are sound.
    parsed: bool
    #: As AWS's parser prints them.
    rules: tuple[str, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Linked:
    """The contracts of one environment, checked against each other."""

    members: Mapping[str, Member]
    """Empty if they cannot be linked."""
    findings: Sequence[Finding]
    """What is wrong with the project as a whole."""


def files_in(paths: Sequence[str], odcs_options: Mapping[str, Any]) -> list[str]:
    """Replaces each folder, and each dqgate.yaml, with the files that it stands for."""
    found: list[str] = []
    for path in paths:
        if Path(path).is_dir():
            inside = list(_files_under(Path(path), odcs_options))
            if not inside:
                raise InputError(f"{path} holds no contract and no .dqdl file.")
            found += map(str, inside)
        else:
            found += [path, *map(str, _contracts_of(Path(path)) if Path(path).name == FILE_NAME else ())]
    return list({os.path.abspath(file): file for file in found}.values())  # noqa: PTH100


def _files_under(folder: Path, odcs_options: Mapping[str, Any]) -> Iterator[Path]:
    around = project_file(folder)
    held = {file.resolve() for file in _contracts_of(around)} if around else set()
    for file in yaml_files(folder):
        if file.name == FILE_NAME:
            yield from (file, *_contracts_of(file))
        elif is_bare_rules(file) or file.resolve() in held or _is_contract(file, odcs_options):
            yield file


def _is_contract(file: Path, odcs_options: Mapping[str, Any]) -> bool:
    """Tells whether a file is a contract, even one that lacks a required key, which lint then reports."""
    keys = set(re.findall(rb"^(name|owners|on_failure|columns|rules) *:", file.read_bytes(), re.MULTILINE))
    is_near = len(keys) >= 3 and bool(keys & {b"owners", b"on_failure"})
    return is_near or looks_like_contract(file, read_file, odcs_options)


def _contracts_of(file: Path) -> list[Path]:
    try:
        return Project.from_file(file).files()
    except InputError:  # Linting the file says why.
        return []


class Linter:
    """Lints files. It raises InputError only when one cannot be opened, or the options do not suit it."""

    def __init__(
        self,
        *,
        allow_rule_types: Sequence[str],
        composite: str | None,
        odcs_options: Mapping[str, Any],
        strict: bool,
        env: str | None,
    ) -> None:
        self._options: dict[str, Any] = {
            "allow_rule_types": allow_rule_types,
            "composite": composite,
            "odcs_options": odcs_options,
        }
        self._strict = strict
        self._env = env
        self._project_at = cache(lambda file: find_project(*filter(None, [file]), env=env))
        self._members: dict[tuple[Path, str], Member] = {}
        self._linked: dict[tuple[Path, str], _Linked] = {}

    def lint(self, file: str) -> FileReport:
        refuse_data_file(file)
        if is_bare_rules(file):
            return self._report(file, None, None)
        try:
            project = self._project_at(Path(file) if Path(file).name == FILE_NAME else project_file(file))
        except ContractError as error:
            return FileReport(file, False, (), error.findings)
        if project is None:
            return self._report(file, None, None)
        if Path(file).name == FILE_NAME:
            return FileReport(file, True, (), self._of_project(project))
        reports = {each.name: self._report(file, project, each) for each in environments(project, self._env)}
        findings = _labelled({name: report.findings for name, report in reports.items()})
        if project.holds(Path(file)):
            findings += self._of_project(project)
        parsed = all(report.parsed for report in reports.values())
        return replace(next(iter(reports.values())), parsed=parsed, findings=findings)

    def _report(self, file: str, project: Project | None, environment: Environment | None) -> FileReport:
        rules: Sequence[dqdl.AnyRule] | None = None
        try:
            # A contract's rules have lost dqgate's own labels, and bare DQDL is to be shown as it was written.
            if is_bare_rules(file):
                rules = dqdl.parse_file(file, allow_rule_types=self._options["allow_rule_types"]).rules
                member = Member(load(file, **self._options))
            elif project and environment:
                member = self._member(project, Path(file), environment)
            else:
                member = read_member(Path(file), None, **self._options)
        except ContractError as error:
            findings = list(error.findings)
        else:
            contract = member.contract
            # Bare DQDL may go to Glue as it is, through Terraform or a team's own job.
            findings = (
                all_findings(contract) if self._strict or is_bare_rules(file) else lint_contract(contract)
            )
            if self._strict:
                findings = [
                    replace(finding, level="error") if finding.code in NOT_AS_WRITTEN else finding
                    for finding in findings
                ]
            if project and environment and project.holds(Path(file)):
                findings += (
                    each for each in _in_project(member, environment) if each.code not in contract.lint_ignore
                )
                members = self._link(project, environment).members
                if linked := members.get(contract.name):
                    findings += refusals(linked, environment, members)
            rules = [rule.tree for rule in contract.rules] if rules is None else rules
        return FileReport(file, rules is not None, tuple(map(dqdl.canonical, rules or ())), tuple(findings))

    def _member(self, project: Project, file: Path, environment: Environment) -> Member:
        key = file, environment.name
        if key not in self._members:
            self._members[key] = project.member(file, environment, **self._options)
        return self._members[key]

    def _of_project(self, project: Project) -> tuple[Finding, ...]:
        each = environments(project, self._env)
        return _labelled({one.name: self._link(project, one).findings for one in each})

    def _link(self, project: Project, environment: Environment) -> _Linked:
        key = project.path, environment.name
        if key in self._linked:
            return self._linked[key]
        read = partial(self._member, project)
        readable, members = clashes.readable(project, environment, read), {}
        # With --env, the values of --var are that environment's alone.
        odcs = {**self._options["odcs_options"], "variables": {}}
        of_others: dict[str, Any] = {**self._options, "odcs_options": odcs}
        read_other = partial(project.member, **of_others) if self._env else read
        findings = [*hub_refusals(environment), *clashes.clashes(project, environment, readable, read_other)]
        try:
            members = graph.linked(readable)
        except ContractError as error:
            # A name that seems unknown may be that of a contract which could not be read.
            has_all = len(readable) == len(project.files())
            findings += (each for each in error.findings if has_all or each.code != "unknown-contract")
        return self._linked.setdefault(key, _Linked(members, findings))


def _in_project(member: Member, environment: Environment) -> Iterator[Finding]:
    contract = member.contract
    if member.construct is None:
        message = "This contract has no `deploy`, so the project does not enforce it. Say where its data is."
        yield Finding("not-deployed", "warning", message, contract.location_of())
    yield from literal_variables(contract, environment.variables, is_deployed=member.construct is not None)
    yield from misspelt_variables(Path(str(contract.path)), environment.variables)


def _labelled(by_environment: Mapping[str, Sequence[Finding]]) -> tuple[Finding, ...]:
    """Lists each finding once, and names its environments unless it is in them all."""
    seen_in: dict[Finding, list[str]] = defaultdict(list)
    for name, findings in by_environment.items():
        for finding in dict.fromkeys(findings):
            seen_in[finding].append(f"`{name}`")
    return tuple(
        finding
        if len(names) == len(by_environment)
        else replace(finding, message=f"In {' and '.join(names)}: {finding.message}")
        for finding, names in seen_in.items()
    )
