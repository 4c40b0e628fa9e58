"""What a failure may say, and that the tables' documentation is true."""

import re
from datetime import UTC, datetime

import pytest
from pyspark.errors import AnalysisException

from dqgate import Contract
from dqgate_glue.failures import breach_message, without_values
from dqgate_glue.tables.results import SCHEMAS
from dqgate_runtime.gate.record import VerdictSummary
from dqgate_runtime.verdict import RowCounts, RuleOutcome, decide
from tests.support.environment import ROOT


def test_a_breach_names_the_contract_and_its_first_rules_and_none_of_glues_reasons():
    rules = [f"RowCount > {number}" for number in range(12)]
    plan = Contract(
        name="orders", owners={"gatekeeper": "us"}, on_failure="fail_without_loading", rules=rules
    ).plan()
    verdict = decide(
        plan, [RuleOutcome(rule, "Failed", reason="ana@example.com") for rule in rules], RowCounts(0)
    )

    message = breach_message(
        "orders", VerdictSummary.of(verdict, run_id="jr", at=datetime.now(UTC), batch_id="b1")
    )

    assert message.startswith("Contract orders is breached. Failed rules: RowCount > 0 (error); RowCount > 1")
    assert message.endswith("RowCount > 9 (error); and 2 more. No row was written (batch b1).")


def test_of_sparks_errors_only_the_kinds_are_told():
    text = (
        "An error occurred while calling o1.append.\n"
        ": org.apache.spark.SparkException: [TASK_WRITE_FAILED] Task failed on [ANA] ana.example.Error\n"
        "Caused by: software.amazon.awssdk.S3Exception: User: arn is not authorized to perform: s3:PutObject on x"
    )

    assert (
        without_values(RuntimeError(text))
        == "RuntimeError, S3Exception, TASK_WRITE_FAILED: s3:PutObject was denied"
    )
    assert without_values(KeyError("ana@example.com")) == "KeyError"


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (ModuleNotFoundError("No module named 'scipy'"), "ModuleNotFoundError: No module named 'scipy'"),
        (
            AnalysisException(
                "[UNRESOLVED_COLUMN] A column `amout` cannot be resolved. Did you mean [`Ana`]?;\nplan"
            ),
            "AnalysisException, UNRESOLVED_COLUMN: A column `amout` cannot be resolved.",
        ),
        (
            RuntimeError(
                "Job aborted on Ana\nCaused by: java.lang.OutOfMemoryError: Java heap space\n\tat x"
            ),
            "RuntimeError, OutOfMemoryError: Java heap space",
        ),
        (
            RuntimeError("Ana\nCaused by: java.io.IOException: No space left on device"),
            "RuntimeError, IOException: No space left on device",
        ),
        (
            RuntimeError('Caused by: java.lang.NumberFormatException: For input string: "Ana"'),
            "RuntimeError, NumberFormatException",
        ),
    ],
)
def test_a_cause_is_told_unless_it_could_quote_a_row(error, told):
    assert without_values(error) == told


def test_the_docs_list_every_column_of_the_hubs_tables():
    page = (
        (ROOT / "docs" / "formats.md").read_text().partition("## Row tables")[0].partition("## Hub tables")[2]
    )
    common, *sections = page.split("### ")

    def columns(text):
        return [
            name for cell in re.findall(r"^\| (`.*?) \|", text, re.M) for name in re.findall(r"\w+", cell)
        ]

    documented = {section.split("`")[1]: columns(common) + columns(section) for section in sections}
    assert documented == {table: list(schema) for table, schema in SCHEMAS.items()}
