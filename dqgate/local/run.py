"""Internal. Runs one check: opens the data, evaluates the contract and saves the history."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dqgate.contract import Contract
from dqgate.contract.contract import is_bare_rules
from dqgate.dqdl import columns, leaves
from dqgate.local import history, rows
from dqgate.local.appending import without_copies
from dqgate.local.database import EvaluationError, open_database
from dqgate.local.dataset import FILE, Dataset
from dqgate.local.evaluation import ContractEvaluation
from dqgate.local.history import History, SavedRun
from dqgate.local.patterns import Patterns
from dqgate.local.progress import CheckProgress
from dqgate.local.reading import open_datasets
from dqgate.local.reading.data_files import TEXT_FORMATS, ReadOptions, changed_options
from dqgate.local.result import CheckResult, Rows
from dqgate.local.rules import analyzers
from dqgate.local.rules.base import Context
from dqgate.local.scan import Scanner
from dqgate.local.spark_sql import PRIMARY, SparkSql
from dqgate.local.storage import S3, Storage
from dqgate_runtime.data.csv_options import CsvOptions
from dqgate_runtime.data.files import is_data_file
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan
from dqgate_runtime.verdict import Verdict

if TYPE_CHECKING:
    import boto3

    from dqgate.project import Member

_MAX_CHARTS = 24


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `check`, and the few that only the command line has."""

    data: str
    references: Mapping[str, str] = field(default_factory=dict)
    now: datetime | None = None
    composite: str | None = None
    filtered_rows: str | None = None
    rows_out: Path | None = None
    quarantined_out: Path | None = None
    history: Path | None = None
    paths: Mapping[str, Path] = field(default_factory=dict)
    csv: Mapping[str, object] = field(default_factory=dict)
    merge: bool = False
    sequence_by: str | None = None
    memory_limit: str | None = None
    session: boto3.Session | None = None
    chart_columns: bool = False
    """Gather the distribution of each column that a rule names, for the HTML report."""
    progress: CheckProgress | None = None
    deployed: Member | None = None
    """The contract with its `deploy:`, if it was read from a file."""

    @property
    def pattern(self) -> str | None:
        """Which file names are data. None for all."""
        return self.deployed.source_options.get("pattern") if self.deployed else None

    @property
    def appends(self) -> bool:
        """Whether the rows are known to be appended to a target, which has its own way with keys."""
        if not (self.deployed and self.deployed.loads) or self.merge or self.sequence_by:
            return False
        return bool(self.deployed.target_options.get("mode", "append") == "append")


def as_deployed(member: Member, request: Request) -> tuple[Contract, Request]:
    """Adds what `deploy:` says of how the source is read, and of the target."""
    contract, target = member.contract, member.target_options
    return contract._of(vars(contract) | {"format": member.source_format}), replace(
        request,
        merge=request.merge or target.get("mode") == "merge",
        sequence_by=request.sequence_by or target.get("sequence_by"),
        deployed=member,
    )


def run(contract: Contract, request: Request) -> tuple[CheckResult, History]:
    """Checks the data. Returns the result, and the history with this run at its end."""
    validate(request)
    modes = {"composite": request.composite, "filtered_rows": request.filtered_rows}
    if any(modes.values()):
        contract = Contract._of(vars(contract) | {key: mode for key, mode in modes.items() if mode})
    plan = contract.plan()
    now = request.now or datetime.now(UTC)
    now = now.astimezone(UTC) if now.tzinfo else now.replace(tzinfo=UTC)
    storage = Storage(request.paths, request.session)

    with open_database(request.memory_limit, request.progress) as db:
        expected = read_options(contract, plan, request)
        wanted = {PRIMARY: (request.data, expected), **references_to_open(request, expected)}
        datasets = open_datasets(db, storage, wanted)
        if request.appends:
            datasets[PRIMARY] = without_copies(db, datasets[PRIMARY], plan)
        data = datasets[PRIMARY]
        for path in filter(None, (request.rows_out, request.quarantined_out)):
            if any(file.local == path.resolve() for dataset in datasets.values() for file in dataset.files):
                raise InputError(f"{path} is one of the files being checked. Write the rows somewhere else.")

        batch = history.fingerprint(data.files)
        past = history.load(request.history, plan.name, now, batch) if request.history else History()
        sql, versions = SparkSql(db, datasets, Patterns(db), now), version_columns(request, plan, data)
        context = Context(plan, db, Scanner(db), datasets, sql, storage, past, now, versions)
        named = [
            column
            for name in expected.names
            if request.chart_columns and (column := data.find(name)) and column.kind != "nested"
        ]
        charts = {
            column.name: analyzers.prepare_distribution(db, context.scanner, data, column, analyzers.MAX_BINS)
            for column in named[:_MAX_CHARTS]
        }
        evaluation = ContractEvaluation(contract, context)
        if request.rows_out:
            evaluation.write_rows(request.rows_out)
        if request.quarantined_out:
            evaluation.write_rows(request.quarantined_out, only_quarantined=True)

        verdict, analyzed = evaluation.verdict, evaluation.distributions()
        result = CheckResult(
            contract=plan.name,
            data=request.data,
            at=now,
            verdict=verdict.status,
            gate=verdict.gate,
            disposition=verdict.disposition,
            score=verdict.score,
            rows=Rows(verdict.rows_total or 0, verdict.rows_loaded or 0, verdict.rows_quarantined or 0),
            causes=verdict.causes,
            rules=evaluation.rule_reports(),
            analyzers=evaluation.analyzer_reports(),
            anomalies=evaluation.anomalies(),
            distributions=analyzed | {name: read() for name, read in charts.items() if name not in analyzed},
            csv=data.csv_options or None,
            notes=(
                *_notes(contract, datasets, wanted),
                *_notes_on_references(request, datasets),
                *_notes_on_output(request, verdict),
                *deployment_notes(request, {data.format}),
            ),
        )
        this_run = SavedRun(
            now,
            batch,
            verdict.status,
            verdict.score,
            evaluation.statistics(),
            analyzed,
            past.would_keep(verdict),
        )
    if request.history:
        history.save(request.history, plan.name, this_run, past)
    return result, replace(past, runs=[*past.runs, this_run])


def validate(request: Request) -> None:
    if request.composite not in (None, "column", "row"):
        raise InputError(f"composite must be 'column' or 'row', not {request.composite!r}.")
    if request.filtered_rows not in (None, "passed", "skipped"):
        raise InputError(f"filtered_rows must be 'passed' or 'skipped', not {request.filtered_rows!r}.")
    if PRIMARY in map(str.lower, request.references):
        raise InputError(f"`{PRIMARY}` is the name of the data itself. Give the reference another alias.")
    for prefix, path in request.paths.items():
        if not prefix.startswith(S3) or not path.exists():
            raise InputError(
                f"Cannot map {prefix} to {path}: it takes an {S3} prefix and a path that exists."
            )
    for output in filter(None, (request.rows_out, request.quarantined_out)):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Name a file to write the rows to.")
        rows.output_format(output)


def version_columns(request: Request, plan: Plan, data: Dataset) -> list[str]:
    if not (request.merge or request.sequence_by):
        return []
    if not plan.primary_key:
        raise InputError("A merge needs a key. Mark the contract's key columns with `primary_key: true`.")
    try:
        return [FILE, *([data.require(request.sequence_by).sql] if request.sequence_by else [])]
    except EvaluationError as error:
        raise InputError(f"sequence_by cannot be used. {error}") from None


def read_options(contract: Contract, plan: Plan, request: Request) -> ReadOptions:
    promised = plan.data_format
    trees = [rule.tree for rule in contract.rules]
    named = [name for item in (*trees, *contract.analyzers) for name in columns(item)]
    on_text = [
        leaf
        for tree in trees
        for leaf in leaves(tree)
        if leaf.type == "ColumnLength" or (leaf.condition and leaf.condition.kind == "string")
    ]
    as_numbers = {
        leaf.arguments[0]
        for tree in trees
        for leaf in leaves(tree)
        if leaf.type == "ColumnValues" and leaf.condition and leaf.condition.kind == "number"
    }
    untyped = (name for name in plan.optional_columns if name not in plan.column_types)
    return ReadOptions(
        if_absent={name: "double" if name in as_numbers else "string" for name in untyped},
        types=plan.column_types,
        forms=plan.value_forms(sequence_by=request.sequence_by),
        nested_fields=plan.nested_fields,
        judges_schema=any(rule.about_schema for rule in plan.rules),
        format=promised.type if promised else None,
        names=list(dict.fromkeys([*contract.columns, *named])),
        csv={**(asdict(promised.csv or CsvOptions()) if promised else {}), **request.csv},
        pattern=request.pattern,
        source=request.deployed.source_folder if request.deployed else "",
        # Bare rules have nowhere to declare types.
        infer_types=contract.path is not None and is_bare_rules(contract.path),
        keep_as_text=[name for leaf in on_text for name in columns(leaf)],
    )


def references_to_open(request: Request, primary: ReadOptions) -> dict[str, tuple[str, ReadOptions]]:
    """Returns each reference's path, with the `pattern` and the CSV dialect that `deploy:` gives it."""
    found = {}
    for alias, path in request.references.items():
        given = request.deployed.reference_options(alias) if request.deployed else {}
        csv = given["csv"].value if "csv" in given else {} if given.get("format") == "csv" else None
        dialect = {} if csv is None else asdict(CsvOptions(**csv))
        found[alias] = (
            path,
            ReadOptions(infer_types=primary.infer_types, pattern=given.get("pattern"), csv=dialect),
        )
    return found


def _notes(
    contract: Contract, datasets: Mapping[str, Dataset], wanted: Mapping[str, tuple[str, ReadOptions]]
) -> tuple[str, ...]:
    notes = []
    for alias, data in datasets.items():
        is_declared = contract.format if alias == PRIMARY else wanted[alias][1].csv
        if data.format == "csv" and not is_declared:
            entries = ", ".join(
                f"{key}: {json.dumps(value)}" for key, value in changed_options(data.csv_options).items()
            )
            in_contract = f"add `format: {{type: csv{entries and ', '}{entries}}}` to the contract, or pass "
            notes.append(
                f"Read {data.label} as CSV. Tell the job the same: {in_contract * (alias == PRIMARY)}"
                f"Source.s3(..., {_source_arguments(data.csv_options)})"
            )
        if data.inferred:
            guessed = ", ".join(f"{column}: {kind}" for column, kind in data.inferred.items())
            notes.append(
                f"Guessed types in {data.label} ({guessed}). The job does not guess: declare them in a contract."
            )
        if (pattern := wanted[alias][1].pattern) and not all(
            is_data_file(file.name, pattern) for file in data.files
        ):
            notes.append(f"The job would pass over {data.location}, as its name does not fit `{pattern}`.")
        if data.absent:
            notes.append(f"Not in {data.label}, and so NULL to the rules: {', '.join(data.absent)}.")
        notes += data.notes
    if any(rule.scope == "table" for rule in contract.rules):
        notes.append(
            "Rules with `scope: table` were judged on this data alone. The job adds the target's rows."
        )
    return tuple(notes)


def deployment_notes(request: Request, formats: Collection[str]) -> Iterator[str]:
    """Says where `deploy:` makes the deployed contract act otherwise. `formats` are those of the data."""
    if (member := request.deployed) is None:
        return
    given = {**member.props, **member.source_options, **(member.dataset.options if member.dataset else {})}
    for key in ("transform", "preprocessing_query", "predicate"):
        if key in given:
            yield f"`deploy` has a `{key}`, which was not applied, so the deployed contract may judge other rows."
    if given.get("enforce") is False:
        where = f" in `{member.environment.name}`" if member.environment else ""
        yield f"Judged as if enforced. With `enforce: false`{where}, every row lands and the gate stays open."
    if (table := getattr(member.props.get("source"), "table", None)) and set(formats) & set(TEXT_FORMATS):
        yield f"The job reads {table} by its SerDe and its column types, which were not applied."
    if member.reads_files and not member.source_format and set(formats) - {"parquet"}:
        yield "Neither the contract nor its source has a `format`, so the job reads Parquet, and fails on this data."


def _notes_on_references(request: Request, datasets: Mapping[str, Dataset]) -> Iterator[str]:
    """Says where the job would read a reference in another format than it has here."""
    for alias, data in datasets.items():
        declared = request.deployed and request.deployed.reference_format(alias)
        if declared and declared != data.format:
            yield f"The job reads {data.label} as {declared}, and fails on this data. Set its `format` under `deploy`."


def _notes_on_output(request: Request, verdict: Verdict) -> Iterator[str]:
    if request.quarantined_out and verdict.status == "breached" and verdict.disposition != "split":
        yield (
            f"{request.quarantined_out} has no rows, as this batch would not be split into good and bad ones. "
            "To see which rows broke which rules, use --rows-out."
        )


def _source_arguments(options: Mapping[str, object]) -> str:
    """Writes the options as the keyword arguments of `Source.s3`."""
    arguments = [
        f"{key}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"
        for key, value in changed_options(options).items()
    ]
    return 'format="csv"' + (f", csv=CsvOptions({', '.join(arguments)})" if arguments else "")
