"""Finds the old and the new contracts to compare, in files, folders and git revisions, for each environment."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules, load
from dqgate.contract.odcs.translation import tables_to_read
from dqgate.contract.reader import is_odcs, read_document, read_file
from dqgate.project import Member, Project
from dqgate.project.finding import find_project, looks_like_contract, project_file
from dqgate.project.graph import linked
from dqgate.project.project import FILE_NAME, read_member, yaml_files
from dqgate.review.changes import KINDS, Change, Review
from dqgate.review.compare import review_of
from dqgate.review.deployment import (
    TRANSFORM_CODE,
    ByEnvironment,
    compare_environments,
    compare_newcomers,
    compare_settings,
)
from dqgate.review.revisions import Revision
from dqgate_runtime.errors import InputError


@dataclass(frozen=True)
class Options:
    odcs: Mapping[str, Any]
    env: str | None = None
    """None to compare every environment."""


class _Side:
    """The files as they are now, or as they were at a revision.

    A `forgiving` side leaves out an environment that has errors, as long as it can read the contract in another.
    """

    def __init__(
        self, options: Options, revision: Revision | None = None, *, forgiving: bool = False
    ) -> None:
        self.left_out: dict[Contract, dict[str, Change]] = {}
        """By contract, what to say of each environment that was left out."""
        self._forgiving = forgiving
        self._options = options
        self._revision = revision
        self.read = revision.read if revision else read_file
        self.has: Callable[[Path], bool] = revision.has if revision else Path.is_file
        self._has_project = cache(self.has)
        self._project_at = cache(lambda file: Project.from_file(file, self.read, forgiving=forgiving))
        self._contracts_in = cache(self._read_contracts)
        self._links_of = cache(self._read_links)

    def project(self, file: Path) -> Project | None:
        found = project_file(file.parent, exists=self.is_project)
        return self._project_at(found) if found else None

    def project_files(self, file: Path) -> list[Path]:
        """Returns the contracts of the project that this dqgate.yaml describes."""
        project = self._project_at(file)
        inside = self._revision.files_under(project.folder) if self._revision else yaml_files(project.folder)
        return [path for path in inside if project.holds(path) and self.has(path)]

    def is_contract(self, file: Path) -> bool:
        with suppress(InputError):  # A dqgate.yaml with errors is reported with its contracts.
            if (project := self.project(file)) and project.holds(file):
                return True
        return looks_like_contract(file, self.read, self._options.odcs)

    def contracts(self, file: Path) -> list[ByEnvironment]:
        """Returns a file's contract, each table of an ODCS file, or each contract of a dqgate.yaml."""
        if is_bare_rules(file):
            return [{None: Member(load(file, read=self.read))}]
        if file.name == FILE_NAME:
            return [contract for path in self.project_files(file) for contract in self.contracts(path)]
        found, project = self._contracts_in(file), self.project(file)
        links = self._links_of(project.path) if project and project.holds(file) else {}
        return [
            {env: replace(one, upstream=links.get((env, one.contract.name), ())) for env, one in each.items()}
            for each in found
        ]

    def readable(self, project: Path) -> list[ByEnvironment]:
        """Returns those contracts of a dqgate.yaml that have no errors."""
        contracts: list[ByEnvironment] = []
        with suppress(InputError):
            for file in self.project_files(project):
                with suppress(InputError):
                    contracts += self._contracts_in(file)
        return contracts

    def _read_links(self, project: Path) -> dict[tuple[str | None, str], tuple[str, ...]]:
        """Returns the contracts directly above each, by environment and name. Lint says what cannot be linked."""
        contracts = self.readable(project)
        links: dict[tuple[str | None, str], tuple[str, ...]] = {}
        for env in self._project_at(project).environments:
            with suppress(InputError):
                members = linked(each[env] for each in contracts if env in each)
                links |= {(env, name): member.upstream for name, member in members.items()}
        return links

    def _read_contracts(self, file: Path) -> list[ByEnvironment]:
        odcs = self._options.odcs
        if not is_odcs(document := read_document(file, self.read)):
            return [self._members(file, {"variables": odcs.get("variables", {})})]
        return [
            self._members(file, {"table": table, **odcs})
            for table in tables_to_read(document, odcs.get("table"))
        ]

    def _members(self, file: Path, odcs: Mapping[str, Any]) -> ByEnvironment:
        project = self.project(file)
        if project is None:
            return {None: self._with_code(read_member(file, None, odcs_options=odcs, read=self.read))}
        errors = {name: error for name, error in project.broken.items() if self._options.env in (None, name)}
        found: dict[str | None, Member] = {}
        for name, environment in project.environments.items():
            try:
                if self._options.env in (None, name):
                    found[name] = self._with_code(project.member(file, environment, odcs_options=odcs))
            except InputError as error:
                errors[name] = error
        if errors and not (self._forgiving and found):
            raise next(iter(errors.values()))
        if errors:
            self.left_out[_any(found)] = {name: self.not_compared(error) for name, error in errors.items()}
        return found

    def not_compared(self, error: InputError) -> Change:
        """Tells of an old version that has errors. Refusing it would block the very change that mends it."""
        assert self._revision
        reason = self._revision.name, str(error).splitlines()[0]
        return Change("changed", "The version at {} has errors, so nothing was compared: {}", reason)

    def _with_code(self, member: Member) -> Member:
        """Adds the text of a member's transform, which can change while the contract does not."""
        if "transform" not in member.props:
            return member
        given = member.props["transform"].value
        code = []
        with suppress(InputError):  # Lint says what is wrong with it.
            for file in [given["file"]] if "file" in given else self._shipped_from(given["folder"]):
                with suppress(InputError):  # It is not text, or not on this side.
                    code.append(self.read(file))
        return replace(member, props={**member.props, TRANSFORM_CODE: sorted(code)})

    def _shipped_from(self, folder: Path) -> Iterator[Path]:
        """Yields the files of a transform's folder that the job gets, which may be SQL or mappings too."""
        for file in self._revision.files_under(folder) if self._revision else folder.rglob("*"):
            if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(folder).parts):
                yield file

    def is_project(self, file: Path) -> bool:
        try:
            return self._has_project(file)
        except InputError:  # It is above the git repository, and so has only one version.
            return False


def compare_files(old: str, new: str, options: Options) -> list[Review]:
    """Compares two files. Either may be `REVISION:PATH`."""
    (old_side, old_file), (new_side, new_file) = _named(old, options), _named(new, options)
    if options.env:
        find_project(new_file, env=options.env)
    one_file = new_file.name != FILE_NAME
    sides = old_side.contracts(old_file), new_side.contracts(new_file)
    return _paired(*sides, {}, sides, one_file=one_file)


def compare_with_revision(name: str, paths: Sequence[Path], options: Options) -> list[Review]:
    """Compares the contracts under the paths. With none, those of the working folder and of its whole project."""
    revision = Revision(name, paths[0] if paths else Path())
    then, now = _Side(options, revision, forgiving=True), _Side(options)
    paths = paths or [Path(), *filter(None, [project_file(exists=then.is_project)])]
    found = [file for given in paths for file in _files(given, revision, then, now)]
    found += _of_moved_projects(found, revision, then, now)
    files = list({os.path.abspath(file): file for file in found}.values())  # noqa: PTH100
    if options.env:
        find_project(*files[:1], *paths, env=options.env)
    for project in {each.path: each for path in paths if (each := now.project(path / FILE_NAME))}.values():
        if project.folder.is_dir():
            project.files()  # refuses the contracts that git would not show
    old: list[ByEnvironment] = []
    new: list[ByEnvironment] = []
    unreadable = []
    for path in files:
        current = now.contracts(path) if now.has(path) else []
        try:
            old += then.contracts(path) if then.has(path) else []
            new += current
        except InputError as error:
            change = then.not_compared(error)
            unreadable += [review_of(None, _any(contract), [change]) for contract in current if contract]
            if not now.has(path):
                changes = Change("changed", "The file was removed."), change
                unreadable.append(
                    Review(path.stem, str(path), changes, dict.fromkeys(KINDS, ()), versioned=False)
                )
    old += _moved_in(_names(new) - _names(old), revision, then)
    # The contract whose target a new one joins has not changed, so it need not be among the paths.
    projects = {each.path for file in files if now.has(file) and (each := now.project(file))}
    before = [*old, *(contract for file in sorted(projects) for contract in then.readable(file))]
    after = [contract for file in sorted(projects) for contract in now.readable(file)]
    return _paired(old, new, then.left_out, (before, after), one_file=False) + unreadable


def _of_moved_projects(files: Iterable[Path], revision: Revision, then: _Side, now: _Side) -> list[Path]:
    """Returns the old and new contracts of each project whose folder has moved.

    The paths that are compared name only the new place, so they would not show a contract that was left behind.
    """
    projects = {each.path: each for file in files if now.has(file) and (each := now.project(file))}
    found: list[Path] = []
    for project in projects.values():
        for file in [project.path] if then.is_project(project.path) else revision.files_gone():
            with suppress(InputError):
                was = then.project(file) if file.name == FILE_NAME else None
                is_same = was and (file == project.path or was.name == project.name)
                if was and is_same and was.folder.resolve() != project.folder.resolve():
                    found += (*then.project_files(file), *now.project_files(project.path))
    return found


def _names(contracts: Iterable[ByEnvironment]) -> set[str]:
    return {_any(contract).name for contract in contracts if contract}


def _moved_in(names: set[str], revision: Revision, then: _Side) -> list[ByEnvironment]:
    """Finds the old versions of contracts that look new, as they came from outside the paths that are compared."""
    found: dict[str, ByEnvironment] = {}
    for file in revision.files_gone() if names else ():
        if file.suffix.lower() in (".yaml", ".yml") and then.is_contract(file):
            with suppress(InputError):
                found |= {_any(contract).name: contract for contract in then.contracts(file) if contract}
    return [contract for name, contract in found.items() if name in names]


def _files(path: Path, revision: Revision, then: _Side, now: _Side) -> list[Path]:
    if now.has(path) or then.has(path):
        found = [path]
    else:
        inside = revision.files_under(path)
        if not inside and not path.is_dir():
            raise InputError(f"{path} exists neither now nor at {revision.name}.")
        found = [
            file
            for file in inside
            if file.suffix.lower() in (".yaml", ".yml")
            and (file.name == FILE_NAME or now.is_contract(file) or then.is_contract(file))
        ]
    for project in [file for file in found if file.name == FILE_NAME]:
        found.remove(project)
        found += now.project_files(project) if now.has(project) else ()
        with suppress(InputError):
            found += then.project_files(project)
    return found


def _named(argument: str, options: Options) -> tuple[_Side, Path]:
    revision, colon, name = argument.partition(":")
    if not (revision and colon) or Path(argument).exists() or Path(argument).drive:
        return _Side(options), Path(argument)
    side = _Side(options, Revision(revision, Path(name)))
    if not side.has(Path(name)):
        raise InputError(f"{Path(name)} does not exist at {revision}.")
    return side, Path(name)


def _any(contract: ByEnvironment) -> Contract:
    return next(iter(contract.values())).contract


def _paired(
    old: Iterable[ByEnvironment],
    new: Iterable[ByEnvironment],
    left_out: Mapping[Contract, Mapping[str, Change]],
    neighbours: tuple[Iterable[ByEnvironment], Iterable[ByEnvironment]],
    *,
    one_file: bool,
) -> list[Review]:
    """Pairs by file and name, then by name (the file moved), then by file or by gate (the contract was renamed).

    `neighbours` are the old and the new versions of the contracts whose targets or gates another may take up.
    """
    waiting = {_any(contract): contract for contract in old if contract}
    current = {_any(contract): contract for contract in new if contract}
    gates = {
        contract: {(member.hub_stack, member.gate_id) for member in members.values() if member.gate_id}
        for contract, members in (waiting | current).items()
    }
    matched: dict[Contract, ByEnvironment] = {}
    keys: list[Callable[[Contract], object]] = [
        lambda contract: (contract.path, contract.name),
        lambda contract: contract.name,
        lambda contract: one_file or contract.path,
        lambda contract: gates[contract] or contract,
    ]
    for key in keys:
        for contract in [unmatched for unmatched in current if unmatched not in matched]:
            if was := next((candidate for candidate in waiting if key(candidate) == key(contract)), None):
                matched[contract] = waiting.pop(was)
    pairs = [(matched.get(contract, {}), now) for contract, now in current.items()]
    pairs += [(was, {}) for was in waiting.values()]
    renamed = {_any(was).name: contract.name for contract, was in matched.items()}
    reviews = (
        compare_environments(was, now, renamed, left_out.get(_any(was), {}) if was else {})
        for was, now in pairs
    )
    return [*compare_settings(pairs), *reviews, *compare_newcomers(pairs, *neighbours)]
