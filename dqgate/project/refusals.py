"""Finds what the constructs would refuse in a project, by giving its keys to the checks that they use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from dqgate.deployable import contracts, datasets, settings, targets
from dqgate.deployable.places import Dataset
from dqgate.errors import Finding, Location
from dqgate.project.keys import ContractName, with_defaults
from dqgate.project.project import Environment, Member
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.errors import InputError


class _Findings(list[Finding]):
    """Gathers what the checks say, each at the line of the key that it is about."""

    def __init__(self, place_of: Callable[[str], Location]) -> None:
        super().__init__()
        self._place_of = place_of

    def add(self, key: str, messages: Iterable[str]) -> None:
        self.extend(Finding("cannot-deploy", "error", message, self._place_of(key)) for message in messages)

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(key, [str(error)])

    def check(self, props: Mapping[str, Any], checks: Mapping[str, Callable[[Any], object]]) -> None:
        """Runs the check of each key that is set."""
        for key, check in checks.items():
            if props.get(key) is not None:
                with self.at(key):
                    check(props[key])


def hub_refusals(environment: Environment) -> list[Finding]:
    found = _Findings(environment.hub_places.__getitem__)

    def check_topic(topic: Any) -> None:
        settings.require_standard_topic(is_fifo=topic.value.endswith(".fifo"))

    checks: dict[str, Callable[[Any], object]] = {
        "sweep_interval": settings.check_sweep_interval,
        "hub_name": partial(settings.require_name, "hub_name"),
        "topic": check_topic,
        "chat_topic": check_topic,
    }
    found.check(environment.hub, checks)
    return found


def refusals(member: Member, environment: Environment, members: Mapping[str, Member]) -> list[Finding]:
    """Returns the findings about one of `members`, which `graph.linked` has checked against each other."""
    if member.construct is None:
        return []
    contract, props = member.contract, with_defaults(member.construct, member.props)
    found = _Findings(lambda key: member.places.get(key) or contract.location_of("deploy"))
    found.check(
        props, {"number_of_workers": settings.require_workers, "row_retention": settings.retention_days}
    )
    found.add("file_locations", contracts.unused_locations(contract, props["file_locations"] or ()))
    for named in (props["file_locations"] or {}).values():
        with found.at("file_locations"):
            _source_options(table_of(named, members))
    if props["role"] and not props.get("evaluation_context"):
        account = props["role"].value.split(":")[4]
        if environment.account not in (None, account):
            with found.at("role"):
                settings.refuse_role_of(account)
    if member.construct == "JobContract":
        _check_team_job(member, props, found)
        return found

    found.check(props, {"timeout": settings.timeout_minutes})
    found += contracts.unbound_aliases(contract, props["references"] or ())
    for named in (props["references"] or {}).values():
        with found.at("references"):
            reference = table_of(named, members)
            _source_options(reference).check_read_whole()
            if member.construct == "CatalogContract" and not reference.table:
                raise InputError(contracts.NEEDS_TABLE)
    if member.construct == "CatalogContract":
        _check_catalog(member, props, found)
    else:
        _check_job(props, found)
        _check_load(member, props, members, found)
    return found


def table_of(named: Dataset | ContractName, members: Mapping[str, Member]) -> Dataset:
    """Returns a reference as a dataset. The name of a contract stands for its table, within its predicate."""
    if isinstance(named, Dataset):
        return named
    dataset = members[named.name].dataset
    if not (dataset and dataset.table):
        raise InputError(
            f"`{named.name}` writes plain files. Give it a `table` as its target, to read it here."
        )
    # A target's options say how it is written, and mean nothing to a reader.
    return Dataset(dataset.location, dataset.table) if members[named.name].loads else dataset


def _check_team_job(member: Member, props: Mapping[str, Any], found: _Findings) -> None:
    calls_enforce = props["evaluation_context"] is None
    plan = member.contract.plan(enforce=props["enforce"], lands_rows=calls_enforce)
    found.check(props, {"timeout": settings.whole_minutes})
    found.add("job", contracts.text_problems(plan))
    found.add("job", contracts.enforce_problems(plan) if calls_enforce else contracts.node_problems(plan))
    if calls_enforce and not props["role"]:
        found.add("job", [contracts.NEEDS_ROLE])


def _check_catalog(member: Member, props: Mapping[str, Any], found: _Findings) -> None:
    plan = member.contract.plan(enforce=props["enforce"], lands_rows=False)
    results = contracts.CatalogResults(**(props["results"].value if props["results"] else {}))
    found += contracts.unsupported_in_catalog(member.contract)
    found.add("table", contracts.text_problems(plan))
    found.add("results", contracts.catalog_problems(plan, results, props["preprocessing_query"]))


def _check_job(props: Mapping[str, Any], found: _Findings) -> None:
    """Checks the settings of dqgate's own job."""

    def check_files(files: Iterable[Any]) -> None:
        for file in files:
            settings.local_file(file)

    def check_transform(transform: Any) -> None:
        given = transform.value
        if "file" in given:
            datasets.require_function(given["file"], given.get("function", "transform"))
        else:
            datasets.require_entry(given["folder"], given["entry"])

    checks: dict[str, Callable[[Any], object]] = {
        "arguments": settings.check_arguments,
        "jars": check_files,
        "python_modules": check_files,
        "transform": check_transform,
    }
    found.check(props, checks)
    if props["flex"]:
        with found.at("flex"):
            settings.require_flex_worker(props["worker_type"])


def _check_load(
    member: Member, props: Mapping[str, Any], members: Mapping[str, Member], found: _Findings
) -> None:
    """Checks that the contract, its source and its target fit each other."""
    contract, source, target = member.contract, _source_of(member, members), props["target"]
    plan, file_format = contract.plan(enforce=props["enforce"]), None
    with found.at("source"):
        options = _source_options(source)
        if isinstance(options, datasets.FileSourceOptions) and not props["transform"]:
            file_format = options.format_for(contract)
        found.add("source", contracts.etl_problems(contract, plan, judges_files=file_format is not None))
    found.add("source", contracts.text_problems(plan))
    with found.at("target"):
        found.add("target", _target_options(target).problems(plan, reads_text=file_format in ("csv", "json")))
        for name in target.table.split(".") if target.table else ():
            datasets.require_iceberg_name(name)
    if file_format == "csv":
        found += contracts.untyped_csv_columns(contract, enforce=props["enforce"])
    found.add("target", targets.inside_source(source, target))
    has_gate_above = props["follow_upstream"] and (member.upstream or props["depends_on"])
    if props["run_on_arrival"] and source.table and not has_gate_above:
        found.add("run_on_arrival", [contracts.NOTHING_ARRIVES])


def _source_of(member: Member, members: Mapping[str, Member]) -> Dataset:
    """Returns what a job reads. Below another contract, that is the other's target or table."""
    source = member.props["source"]
    if isinstance(source, Dataset):
        return source
    above = members[source.name].dataset
    assert above
    options = {} if above.table else {"format": with_defaults("Target.s3", above.options)["format"]}
    return Dataset(above.location, above.table, options)


def _source_options(source: Dataset) -> datasets.SourceOptions:
    given = with_defaults("Source.table" if source.table else "Source.s3", source.options)
    if source.table:
        return datasets.SourceOptions(max_files=given["max_files"], max_bytes=given["max_bytes"])
    if given["csv"]:
        given["csv"] = CsvOptions(**given["csv"].value)
    return datasets.FileSourceOptions(**given)


def _target_options(target: Dataset) -> datasets.IcebergOptions | datasets.FileTargetOptions:
    if target.table:
        return datasets.IcebergOptions(**with_defaults("Target.iceberg", target.options))
    return datasets.FileTargetOptions(**with_defaults("Target.s3", target.options))
