"""Reads `dqgate.yaml`, and the contracts of its folder as one environment has them."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from dqgate.contract import Contract
from dqgate.contract.contract import load
from dqgate.contract.document import Node, Problems, refuse
from dqgate.contract.kinds import TEXT, Key, Kind, read_keys, schema_of, spell_choices, unread, wrong
from dqgate.contract.reader import read_document, read_file
from dqgate.contract.rule_list import ReadFile
from dqgate.contract.variables import Variables, fill_variables
from dqgate.deployable.places import Dataset
from dqgate.errors import ContractError, Location
from dqgate.project import keys
from dqgate.project.keys import Construct
from dqgate.project.unfilled import refuse_unfilled
from dqgate_runtime import names
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.errors import InputError, did_you_mean
from dqgate_runtime.plan import DataFormat

FILE_NAME = "dqgate.yaml"
# Only a mapping, since a Makefile or a package.json may have a `deploy` too.
_DEPLOYS = re.compile(rb'^deploy: *(\{|(#.*)?\s*\n +\S)|"deploy"\s*:\s*\{|dqgateDeploy', re.MULTILINE)

# Short enough to leave a gate's id room for the contract's name.
_ENVIRONMENT_NAME = keys.matching(
    r"(?=.{1,20}$)[a-z0-9]+(-[a-z0-9]+)*",
    "at most 20 lower-case letters and digits, with hyphens between them",
)


def _read_variables(key: str, node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        wrong(key, node, "a mapping from names to values, such as `{LAKE: my-bucket}`")
    for name, entry in node.value.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            refuse(entry.place, "bad-value", f"`{name}` cannot name a variable. Use letters, digits and `_`.")
        if not isinstance(entry.value, str):
            wrong(name, entry, "text or a number", ' For empty text, write `""`.')
    return {name: str(entry.value) for name, entry in node.value.items()}


def _shared_keys() -> dict[str, Key]:
    """Returns the keys that the whole project can set, and an environment can set again."""
    variables = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}
    return {
        "variables": Key(Kind(_read_variables, variables), "The value of each ${NAME}."),
        "hub": Key(unread(keys.schema_with_nulls(keys.hub_keys())), "The hub's settings."),
        "bucket_keys": Key(keys.BUCKET_KEYS, "The KMS key of each bucket that has a key of your own."),
        "deploy": Key(
            unread(keys.schema_with_nulls(keys.default_keys())), "Defaults for every contract's `deploy`."
        ),
    }


def _environment_keys() -> dict[str, Key]:
    region = keys.matching("[a-z]{2,4}(-[a-z]+)+-[0-9]", "a region such as `eu-west-1`")
    return {
        "account": Key(
            keys.ACCOUNT,
            "The AWS account. Default: the one that you deploy to.",
        ),
        "region": Key(region, "The AWS region. Default: the one that you deploy to."),
        **_shared_keys(),
    }


def project_keys() -> dict[str, Key]:
    name = keys.matching(r"[A-Za-z][A-Za-z0-9-]{0,39}", "a letter, then up to 39 letters, digits and hyphens")
    environment = {"anyOf": [schema_of(_environment_keys()), {"type": "null"}]}
    return {
        "name": Key(name, "Begins the name of each stack.", "Add a line such as `name: lake`."),
        "contracts": Key(TEXT, "The folder of the contracts, from this file. Default: contracts/."),
        **_shared_keys(),
        "environments": Key(
            unread({"type": "object", "minProperties": 1, "additionalProperties": environment}),
            "Where the contracts are deployed. An environment's name begins its gates' ids.",
            "Add a line such as `environments: {prod: {region: eu-west-1}}`.",
        ),
    }


@dataclass(frozen=True)
class Environment:
    """One place that a project is deployed to."""

    name: str
    project: str
    """The project's name."""
    place: Location
    account: str | None = None
    region: str | None = None
    variables: Variables = field(default_factory=dict)
    hub: Mapping[str, Any] = field(default_factory=dict)
    """`notify`, and the props of the hub."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The props that a contract has unless its `deploy:` says otherwise."""
    bucket_keys: Mapping[str, keys.Spec] = field(default_factory=dict)
    hub_places: Mapping[str, Location] = field(default_factory=dict)
    """Where each key of `hub` is set."""
    default_places: Mapping[str, Location] = field(default_factory=dict)


@dataclass(frozen=True)
class Member:
    """A contract with its `deploy:`, as one environment has it."""

    contract: Contract
    environment: Environment | None = None
    """None outside a project."""
    construct: Construct | None = None
    """None if the contract has no `deploy:`."""
    props: Mapping[str, Any] = field(default_factory=dict)
    """The keys of `deploy:` over their defaults, with the values that `dqgate.project.keys` gives them."""
    gate_id: str | None = None
    """None unless a project deploys it."""
    folder: str = ""
    """The sub-folder that makes its stack. Empty for a file directly in the project's folder of contracts."""
    stack: str | None = None
    hub_stack: str | None = None
    upstream: tuple[str, ...] = ()
    """The names of the contracts directly above it. `members` fills this in."""
    places: Mapping[str, Location] = field(default_factory=dict)
    """Where each of `props` is set, in the contract or in dqgate.yaml."""

    @property
    def dataset(self) -> Dataset | None:
        """The data that the gate is about: the job's target, or the catalog table."""
        return self.props.get("target") or self.props.get("table")

    @property
    def loads(self) -> bool:
        """Whether dqgate's job loads it into a target."""
        return "target" in self.props

    @property
    def reads_files(self) -> bool:
        """Whether that job reads a folder of files that no other contract writes."""
        source = self.props.get("source")
        return isinstance(source, Dataset) and bool(source.location) and not source.table

    @property
    def target_options(self) -> Mapping[str, Any]:
        """What `deploy:` says of the target besides its place, such as `mode`."""
        return self.props["target"].options if self.loads else {}

    @property
    def source_options(self) -> Mapping[str, Any]:
        """What `deploy:` says of the source besides its place, such as `pattern`."""
        source = self.props.get("source")
        return source.options if isinstance(source, Dataset) else {}

    @property
    def source_folder(self) -> str:
        """The `s3://` folder that the job reads. Empty if its source is no folder."""
        return str(self.props["source"].location) if self.reads_files else ""

    def reference_options(self, alias: str) -> Mapping[str, Any]:
        """What `deploy:` says of a reference besides its place."""
        reference = self.props.get("references", {}).get(alias)
        return reference.options if isinstance(reference, Dataset) else {}

    def reference_format(self, alias: str) -> str | None:
        """The format in which the job reads a reference. None unless `deploy:` gives it a folder of files."""
        reference = self.props.get("references", {}).get(alias)
        if not (isinstance(reference, Dataset) and reference.location) or reference.table:
            return None
        return "csv" if "csv" in reference.options else str(reference.options.get("format", "parquet"))

    @property
    def source_format(self) -> DataFormat | None:
        """How the job reads the source's files: as `deploy:` says, or else as the contract's `format` does."""
        promised, named = self.contract.format, self.source_options.get("format")
        if csv := self.source_options.get("csv"):
            return DataFormat("csv", CsvOptions(**csv.value))
        return DataFormat(named) if named and not (promised and promised.type == named) else promised


@dataclass(frozen=True)
class Project:
    """What a `dqgate.yaml` says."""

    path: Path
    name: str
    folder: Path
    """The folder of the contracts."""
    environments: Mapping[str, Environment]
    read: ReadFile = field(default=read_file, repr=False)
    broken: Mapping[str, InputError] = field(default_factory=dict)
    """What is wrong with each environment that a `forgiving` reading left out."""

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        read: ReadFile = read_file,
        variables: Variables | None = None,
        *,
        forgiving: bool = False,
    ) -> Project:
        """Reads a `dqgate.yaml`.

        `read` gives the text of each file, such as from a git revision. `variables` override every environment's.
        With `forgiving`, an environment that has errors is left out, and the others are still read.
        """
        path, problems = Path(path), Problems()
        document = read_document(path, read)
        values = read_keys(path.name, document, project_keys(), problems)
        problems.raise_any()
        folder = Path(os.path.normpath(path.parent / values.get("contracts", "contracts").replace("\\", "/")))
        # The commands find a contract's project by looking upward from the contract.
        if not folder.resolve().is_relative_to(path.parent.resolve()):
            message = f"The contracts must lie in or under the folder of {FILE_NAME}. Move it to a folder above them."
            refuse(document.entries.get("contracts", document).place, "bad-value", message)
        environments, broken = _read_environments(values, variables or {})
        if not forgiving:
            problems.findings += (finding for error in broken.values() for finding in error.findings)
            problems.raise_any()
        return cls(path, values["name"], folder, environments, read, broken)

    def environment(self, name: str | None = None) -> Environment:
        """Returns the environment of this name. The only one of a project needs no name."""
        if name is None and len(self.environments) == 1:
            return next(iter(self.environments.values()))
        known = spell_choices(self.environments)
        if name is None:
            raise InputError(f"{self.path} has several environments. Choose {known}, with --env.")
        if name not in self.environments:
            hint = did_you_mean(name, self.environments) or f" Choose {known}."
            raise InputError(f"{self.path} has no environment `{name}`.{hint}")
        return self.environments[name]

    def hub_stack_name(self, environment: Environment) -> str:
        return f"{self.name}-{environment.name}-hub"

    def stack_name(self, environment: Environment, folder: str) -> str:
        """Names the stack of a sub-folder. A name that does not suit a stack is simplified, and gets a hash."""
        if folder not in ("hub", "contracts") and re.fullmatch("[a-z0-9][a-z0-9-]{0,39}|", folder):
            return f"{self.name}-{environment.name}-{folder or 'contracts'}"
        return f"{self.name}-{environment.name}-{names.slug(unicodedata.normalize('NFC', folder))}-{_hash(folder)}"

    def holds(self, file: Path) -> bool:
        """Tells whether a file is one of the project's contracts: YAML in its folder, unless hidden by `.` or `_`."""
        whole, folder = Path(os.path.abspath(file)), Path(os.path.abspath(self.folder))  # noqa: PTH100
        return (
            whole.is_relative_to(folder)
            and file.suffix.lower() in (".yaml", ".yml")
            and file.name != FILE_NAME
            and not _is_hidden(whole.relative_to(folder))
        )

    def files(self) -> list[Path]:
        """Returns the files of the project's contracts."""
        if not self.folder.is_dir():
            raise InputError(
                f"{self.path}: the folder {self.folder} does not exist. Name yours under `contracts`."
            )
        top, inside = self.path.parent, self.folder.rglob("*")
        between = (top / above / FILE_NAME for above in Path(os.path.relpath(self.folder, top)).parents)
        for path in (*between, *(path for path in inside if not _is_hidden(path.relative_to(self.folder)))):
            self._refuse_if_passed_over(path)
        files = sorted(filter(self.holds, yaml_files(self.folder)))
        self._refuse_submodules(files)
        return files

    def _refuse_submodules(self, files: Iterable[Path]) -> None:
        """Refuses contracts that git keeps apart from dqgate.yaml. A review would take each for a new one."""
        top = Path(os.path.abspath(self.path.parent))  # noqa: PTH100
        if not any((folder / ".git").exists() for folder in (top, *top.parents)):
            return
        for folder in {folder for file in files for folder in Path(os.path.relpath(file, top)).parents[:-1]}:
            if (top / folder / ".git").exists():
                raise InputError(
                    f"{self.path.parent / folder} is a git repository of its own, such as a submodule, whose changes "
                    f"a review cannot see. Commit its contracts with {FILE_NAME}, as `git subtree` does."
                )

    def _refuse_if_passed_over(self, path: Path) -> None:
        """Refuses a file or a link that looks like part of the project, but would not be deployed with it."""
        if path.name == FILE_NAME and path.is_file() and not path.samefile(self.path):
            raise InputError(
                f"{path} would be taken for the project of contracts that {self.path} deploys. Remove it, or give "
                "each project a folder of its own."
            )
        if path.is_symlink() and path.is_dir():
            what = "is a link to a folder, whose changes a review cannot see. Move its contracts here"
        elif path.is_file() and path.suffix.lower() in ("", ".json") and _DEPLOYS.search(path.read_bytes()):
            what = "has `deploy`, and a project takes only .yaml and .yml files. Rename it"
        else:
            return
        raise InputError(f"{path} {what}, or begin its name with `_` to leave it out.")

    def member(self, file: Path, environment: Environment, **options: Any) -> Member:
        """Reads one contract, with no look at the others. `options` are those of `contract.load`."""
        member = read_member(file, environment, read=self.read, **options)
        if not self.holds(file):
            return replace(member, gate_id=None)
        parts = Path(os.path.relpath(file, self.folder)).parts
        folder = parts[0] if len(parts) > 1 else ""
        stack, hub_stack = self.stack_name(environment, folder), self.hub_stack_name(environment)
        return replace(member, folder=folder, stack=stack, hub_stack=hub_stack)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def yaml_files(folder: Path) -> Iterable[Path]:
    """Yields the YAML and DQDL files under a folder, except in hidden folders."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for name in sorted(files):
            if name.lower().endswith((".yaml", ".yml", ".dqdl")):
                yield Path(parent, name)


def read_member(
    file: Path,
    environment: Environment | None,
    *,
    odcs_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Member:
    """Reads a contract and its `deploy:`. The variables among `odcs_options` override the environment's."""
    given = dict(odcs_options or {})
    variables = {**(environment.variables if environment else {}), **given.get("variables", {})}
    contract = load(file, odcs_options=given | {"variables": variables}, **options)
    member = Member(contract, environment)
    deploy = contract._document.entries.get("deploy") if contract._document else None
    if deploy is None:
        return member
    construct = keys.construct_of(deploy)
    taken = keys.deploy_keys(construct)
    read = _read_props if environment else _read_known_props
    defaults = {
        name: value for name, value in (environment.defaults if environment else {}).items() if name in taken
    }
    props = _over(defaults, read("deploy", deploy, taken, variables))
    if construct == "CatalogContract":
        selection = {"predicate": props.pop("predicate")} if "predicate" in props else {}
        props["table"] = Dataset(props.pop("location"), props["table"], selection)
    if "gate_name" in props:
        keys.GATE_ID.read("gate_name", Node(props["gate_name"], deploy.entries["gate_name"].location))
    gate = props.pop("gate_name", None) or (environment and gate_id(environment.name, contract.name))
    places = {**(environment.default_places if environment else {}), **_places(deploy)}
    refuse_unfilled(contract, props, places, variables)
    return replace(member, construct=construct, props=props, gate_id=gate or None, places=places)


def _places(mapping: Node) -> dict[str, Location]:
    return {key: node.place for key, node in mapping.entries.items()}


def gate_id(environment: str, contract_name: str) -> str:
    """Returns `prod-orders`. A name that is too long, or not in Latin letters, is cut and gets a hash."""
    unaccented = unicodedata.normalize("NFKD", contract_name).encode("ascii", "ignore").decode()
    whole = re.sub(r"[^a-z0-9]+", "-", f"{environment}-{unaccented}".lower()).strip("-")
    if len(whole) <= names.MAX_GATE_ID and contract_name.isascii() and whole != environment:
        return whole
    return f"{whole[: names.MAX_GATE_ID - 7].rstrip('-')}-{_hash(contract_name)}"


def _hash(text: str) -> str:
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode(errors="surrogateescape")).hexdigest()[:6]


def _read_environments(
    project: Mapping[str, Any], overrides: Variables
) -> tuple[dict[str, Environment], dict[str, ContractError]]:
    """Returns the sound environments, and the errors of the others."""
    listed = project["environments"]
    if not isinstance(listed.value, dict) or not listed.value:
        wrong(
            "environments", listed, "a mapping from names to settings, such as `{prod: {region: eu-west-1}}`"
        )
    unset = {
        variable: None
        for node in listed.value.values()
        for variable in node.entries.get("variables", Node(None, node.location)).entries
    }
    environments, broken = {}, {}
    for name, node in listed.value.items():
        try:
            _ENVIRONMENT_NAME.read("an environment's name", Node(name, node.place))
            own = {} if node.value is None else keys.read_all(name, node, _environment_keys())
            variables = unset | project.get("variables", {}) | own.get("variables", {}) | dict(overrides)
            environments[name] = _environment(name, node.place, project, own, variables)
        except ContractError as error:
            broken[name] = error
    return environments, broken


def _environment(
    name: str, place: Location, project: Mapping[str, Any], own: Mapping[str, Any], variables: Variables
) -> Environment:
    """Lays an environment's own settings over the project's."""
    problems = Problems()
    merged: dict[str, dict[str, Any]] = {"hub": {}, "deploy": {}}
    places: dict[str, dict[str, Location]] = {"hub": {}, "deploy": {}}
    for key, taken in (("hub", keys.hub_keys()), ("deploy", keys.default_keys())):
        for node in filter(None, (project.get(key), own.get(key))):
            places[key] |= _places(node)
            with problems:
                merged[key] = _over(merged[key], _read_props(key, node, taken, variables))
    problems.raise_any()
    return Environment(
        name,
        project["name"],
        place,
        own.get("account"),
        own.get("region"),
        variables,
        hub=merged["hub"],
        defaults=merged["deploy"],
        bucket_keys=project.get("bucket_keys", {}) | own.get("bucket_keys", {}),
        hub_places=places["hub"],
        default_places=places["deploy"],
    )


def _read_props(key: str, node: Node, taken: Mapping[str, Key], variables: Variables) -> dict[str, Any]:
    """Returns the value of each key that is written, which is None for a `null`."""
    problems = Problems()
    node = fill_variables(node, variables, problems, (key,), is_deployed=True)
    problems.raise_any()
    values = keys.read_all(key, node, taken)
    assert isinstance(node.value, dict)
    return dict.fromkeys(node.value) | values


def _read_known_props(key: str, node: Node, taken: Mapping[str, Key], variables: Variables) -> dict[str, Any]:
    """Reads a `deploy:` outside a project, as a producer does who lacks its variables.

    Only the values that need such a variable go unchecked. A place stays as it is written, and a setting is left out.
    """
    filling, reading = Problems(), Problems()
    filled = fill_variables(node, variables, filling, (key,), is_deployed=True)
    values = read_keys(key, filled, taken, reading)
    unknown = {each.location for each in filling.findings if each.code == "unknown-variable"}
    reading.findings = [
        each for each in (*filling.findings, *reading.findings) if each.location not in unknown
    ]
    reading.raise_any()
    for name, entry in node.entries.items():
        if unknown.isdisjoint(_locations(entry)):
            continue
        if name in ("source", "target"):
            values[name] = _dataset_as_written(name, entry, variables)
        elif name == "location":
            values[name] = _dataset_as_written("source", entry, variables).location
        elif name in ("table", "predicate", "job"):
            values[name] = entry.value
        else:
            values.pop(name, None)
    return values


def _locations(node: Node) -> Iterator[Location]:
    """Yields the place of a value, and of each one inside it."""
    yield node.location
    for part in node.value if isinstance(node.value, list) else node.entries.values():
        yield from _locations(part)


def _dataset_as_written(key: str, node: Node, variables: Variables) -> Dataset:
    """Keeps the variables in a source's or a target's place. Reads the options that decide how rows are judged."""
    signature, wanted = {
        "source": ("Source.s3", ("format", "csv", "pattern")),
        "target": ("Target.iceberg", ("mode", "sequence_by")),
    }[key]
    given = {name: entry for name, entry in node.entries.items() if name in wanted}
    options = _read_props("deploy", replace(node, value=given), keys.props(signature), variables)
    written = {name: str(entry.value) for name, entry in (node.entries or {"location": node}).items()}
    folder = written["location"].rstrip("/") + "/" if "location" in written else None
    return Dataset(folder, written.get("table"), options, is_target=key == "target")


def _over(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Lays props over their defaults. A mapping, such as `arguments`, is merged key by key. None unsets."""
    merged = {name: defaults.get(name, {}) | value for name, value in own.items() if isinstance(value, dict)}
    return {name: value for name, value in {**defaults, **own, **merged}.items() if value is not None}
