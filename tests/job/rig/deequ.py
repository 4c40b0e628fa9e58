"""Deequ, the engine under Glue Data Quality, through its DQDL entry point."""

from pyspark.sql import DataFrame

from dqgate import dqdl
from dqgate_runtime.plan import match_keys

# Deequ has no Error. These are the reasons that it gives when it could not evaluate a rule.
_ERRORS = ("Input data does not include column", "[")


def evaluate_with_deequ(frame, ruleset, references=None):
    """The rules' outcomes as dicts, and the rows with Glue's four columns."""
    spark, references = frame.sparkSession, references or {}
    rules = [dqdl.emit(dqdl.without_labels(rule)) for rule in dqdl.parse(ruleset).rules]
    for alias, dataset in {"primary": frame, **references}.items():
        dataset.createOrReplaceTempView(alias)
    others = spark._jvm.PythonUtils.toScalaMap({alias: dataset._jdf for alias, dataset in references.items()})
    engine = getattr(spark._jvm, "com.amazon.deequ.dqdl.EvaluateDataQuality")
    frames = engine.processRows(frame._jdf, f"Rules = [{', '.join(rules)}]", others)

    asked = {match_keys(rule)[-1] for rule in rules}  # it also reports the operands of a composite
    reported = (row.asDict() for row in DataFrame(frames.apply("ruleOutcomes"), spark).collect())
    outcomes = [outcome for outcome in reported if match_keys(outcome["Rule"])[-1] in asked]
    for outcome in outcomes:
        if (outcome["FailureReason"] or "").startswith(_ERRORS):
            outcome["Outcome"] = "Error"
    return outcomes, DataFrame(frames.apply("rowLevelOutcomes"), spark)
