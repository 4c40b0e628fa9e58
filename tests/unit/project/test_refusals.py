"""What synth refuses, lint finds first. tests/synth/test_contract_set.py gives the same cases to the constructs."""

import json
from pathlib import Path

import pytest

from tests.support.projects import PROJECT, contract_text, dqgate, in_place, loaded, write_project

TABLE = "{table: raw.x, location: s3://lake/raw/}"
FILE_RULE = "rules: ['FileSize > 1 KB']\n"


def load(source="s3://lake/in/", target="table: a.b", more="", **keys):
    deploy = f'source: {source}\ntarget: {{location: "s3://${{LAKE}}/out/", {target}}}\n{more}'
    return contract_text("x", deploy, **keys)


def files(options):
    return f"{{location: s3://lake/in/, {options}}}"


ABOVE = {
    "csv": contract_text("csv", 'source: s3://lake/a/\ntarget: {location: "s3://${LAKE}/b/", format: csv}'),
    "merged": loaded("merged").replace("{table:", "{mode: merge, table:"),
}
# The contract, how the line of the finding begins, and words of its message.
REFUSED = [
    (load(more="number_of_workers: 1"), "number_of_workers", "2 or more"),
    (load(more="timeout: 90s"), "timeout", "whole minutes"),
    (load(more="timeout: 8d"), "timeout", "7 days"),
    (load(more="row_retention: 36h"), "row_retention", "whole days"),
    (load(more="flex: true\nworker_type: G.4X"), "flex", "G.1X or G.2X"),
    (load(more="arguments: {day: 5}"), "arguments", "begins with --"),
    (load(more="arguments: {--plan: x}"), "arguments", "sets --plan itself"),
    (load(more="jars: [gone.jar]"), "jars", "no file"),
    (load(more="python_modules: [mine.whl]"), "python_modules", "in S3"),
    (load(more="transform: gone.py"), "transform", "must be a Python file"),
    (load(more="transform: {folder: ., entry: tidy}"), "transform", "module:function"),
    (load(more="role: arn:aws:iam::999999999999:role/x"), "role", "in account 999999999999"),
    (load(more="file_locations: {s3://partner: s3://lake/p/}"), "file_locations", "no file rule"),
    (load(more=f"references: {{r: {files('max_files: 3')}}}"), "references", "read whole"),
    (load(more="references: {r: {contract: csv}}"), "references", "writes plain files"),
    (load(extra="""rules: ['RowCountMatch "r" > 0.5']\n"""), "rules", "under `references`"),
    (load(extra="""rules: ['ColumnValues "a" = "{{resolve:x}}"']\n"""), "source", "would replace"),
    (load(files("max_files: 0")), "source", "1 or more"),
    (load(files("pattern: a/*.csv")), "source", "name alone"),
    (load(files("format: json, csv: {header: false}")), "source", "no meaning"),
    (load(files("date_prefix: '%d/%m/'")), "source", "sort by time"),
    (load(files("lookback: 1d")), "source", "needs date_prefix"),
    (load("s3://${LAKE}/"), "target", "inside the source"),
    (load(TABLE, more="run_on_arrival: true"), "run_on_arrival", "needs a source of files"),
    (load(TABLE, extra=FILE_RULE), "source", "Give the rule a path"),
    (load("{contract: csv}", extra="""rules: ['Mean "weight" > 1']\n"""), "rules", "In CSV"),
    (load().replace("{id:", "{dqgate_id:"), "source", "a column named"),
    (load(target="table: a.B-1"), "target", "Iceberg takes only"),
    (load(target="table: a.b, sequence_by: at"), "target", "needs the mode `merge`"),
    (load(target="table: a.b, mode: overwrite_partitions"), "target", "needs partition_by"),
    (load(target="table: a.b, partition_by: [day(id)]"), "target", "date or timestamp"),
    (
        load(target="table: a.b, mode: merge").replace(", primary_key: true", ", min: 1"),
        "target",
        "needs a key",
    ),
    (load(target="partition_by: [day(at)]"), "target", "only names"),
    (load(target="format: json", on_failure="write_audit_publish"), "target", "needs a branch"),
    (
        loaded("merged")
        .replace("{table:", "{mode: merge, delete_when: gone, table:")
        .replace("merged", "x", 1),
        "target",
        "cannot share their deletes",
    ),
    (
        loaded("merged").replace("{table:", "{mode: merge, table:").replace("merged", "x", 1),
        "target",
        "the same sequence_by",
    ),
    (in_place("x", "a.b").replace("halt_downstream", "quarantine"), "on_failure", "catalog contract cannot"),
    (in_place("x", "a.b", "results: {max_rows: 5}"), "results", "needs `rows`"),
    (in_place("x", "a.b", "references: {r: s3://lake/r/}"), "references", "only catalog tables"),
    (contract_text("x", "job: nightly"), "job", "Give `role`"),
    (contract_text("x", "job: nightly\nevaluation_context: node"), "job", "not DQDL"),
]


def errors(*arguments):
    """Returns the line and the message of each error that lint finds."""
    reports = json.loads(dqgate("lint", "--format", "json", *arguments).output)
    found = {
        (finding["file"], finding["line"], finding["message"])
        for report in reports
        for finding in report["findings"]
        if finding["level"] == "error"
    }
    return [
        (Path(file).read_text().splitlines()[line - 1].strip(), message)
        for file, line, message in sorted(found)
    ]


@pytest.mark.parametrize(("text", "line", "words"), REFUSED, ids=[words for *_, words in REFUSED])
def test_lint_finds_it_at_its_line(here, text, line, words):
    write_project(here, {**ABOVE, "x": text})
    ((found_at, message),) = errors("--env", "prod")
    assert (found_at[: len(line)], words in message) == (line, True), message


def test_a_default_is_refused_once_where_it_is_set(here):
    write_project(here, ABOVE, PROJECT.replace("{enforce: false}", "{timeout: 90s}"))
    assert errors() == [
        ("deploy: {timeout: 90s}", "In `dev`: The timeout must be whole minutes, not 90 seconds.")
    ]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("sweep_interval: 2h", "1 to 60"),
        ("hub_name: Lake_1", "plain text"),
        ("topic: 'arn:aws:sns:eu-west-1:222222222222:t.fifo'", "FIFO"),
        ("hub_name: lake", "both have the hub_name `lake`"),
        ("results_database: quality", "both have the results_database `quality`"),
    ],
)
def test_the_hubs_settings_are_checked(here, setting, words):
    write_project(
        here, ABOVE, PROJECT.replace("hub: {", f"hub: {{{setting}, ").replace("111111111111", "222222222222")
    )
    assert [line[:4] for line, message in errors() if words in message] == ["hub:"]
