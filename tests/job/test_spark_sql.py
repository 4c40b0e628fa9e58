"""Each function that `dqgate check` accepts gives Spark's values, of Spark's type."""

import re
from datetime import UTC, datetime

import pytest

from dqgate import Contract
from dqgate.local import check
from dqgate.local.database import open_database, text
from dqgate.local.dataset import Dataset, Field
from dqgate.local.patterns import Patterns
from dqgate.local.spark_sql import SparkSql
from dqgate.local.transpile.functions import SCALARS
from dqgate.local.transpile.functions.aggregates import AGGREGATES
from dqgate.local.transpile.functions.arrays import WITH_LAMBDA
from tests.job.spark_sql_cases import COLUMNS, EXPRESSIONS, QUERIES, ROWS
from tests.support.environment import ROOT
from tests.unit.local.support import Bench, write_parquet

SETTINGS = {"spark.sql.ansi.enabled": "false", "spark.sql.legacy.timeParserPolicy": "CORRECTED"}
SPARK_NAMES = {"INTEGER": "int", "VARCHAR": "string"}

# The path, the column that stands in for its derived column, and its shorthand.
NESTED = [
    ("a.x", "x", {"type": "double", "required": True, "min": 0.5, "max": 1e50}),
    ("a.f", "f", {"type": "float", "max": 0.1}),
    ("a.s", "s", {"min": 1.5, "values": [12, 1000], "max_length": 3, "pattern": r"\d+|a.*"}),
    ("a.at", "at", {"type": "timestamp", "min": "2024-02-29", "max": "2024-03-31"}),
    ("a.numbers[]", "numbers", {"type": "int", "required": True, "min": 3}),
    (
        "a.words[]",
        "words",
        {"values": ["it's", "${env:HOME}", "a"], "min_length": 2, "pattern": "(?i)[a-z]+"},
    ),
]


def nested_conditions():
    columns = {path: shorthand for path, _, shorthand in NESTED} | {"x": {"min": 0}}
    plan = Contract(name="c", owners={"gatekeeper": "g"}, on_failure="quarantine", columns=columns).plan()
    stand_ins = {
        field.derived_column: column for field, (_, column, _) in zip(plan.nested_fields, NESTED, strict=True)
    }
    conditions = (rule.fails_when for rule in plan.all_rules if rule.fails_when)
    return [
        re.sub(r"dqgate_field_\w+", lambda name: stand_ins[name[0]], condition) for condition in conditions
    ]


def plain(value, *, from_spark):
    if isinstance(value, float):
        return f"{value + 0:.12g}"
    if isinstance(value, datetime) and from_spark:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, dict):
        return plain(list(value.values()), from_spark=from_spark)
    return (
        [plain(item, from_spark=from_spark) for item in value] if isinstance(value, list | tuple) else value
    )


def spark_answers(spark, data):
    """The types and the rows of each expression and query."""
    session = spark.newSession()
    for name, value in SETTINGS.items():
        session.conf.set(name, value)
    table = session.read.parquet(str(data))
    table.withColumn("at", table["at"].cast("timestamp")).createTempView("primary")
    expressions = [*EXPRESSIONS, *nested_conditions()]
    frame = session.table("primary").selectExpr("id", *expressions)
    rows = plain(frame.collect(), from_spark=True)
    answers = {
        expression: (["int", frame.dtypes[position][1]], [[row[0], row[position]] for row in rows])
        for position, expression in enumerate(expressions, start=1)
    }
    for query in QUERIES:
        frame = session.sql(query)
        answers[query] = [kind for _, kind in frame.dtypes], plain(frame.collect(), from_spark=True)
    return answers


def spark_type(duckdb_type):
    if duckdb_type.endswith("[]"):
        return f"array<{spark_type(duckdb_type[:-2])}>"
    return SPARK_NAMES.get(duckdb_type, duckdb_type.lower())


def differences(answers, data):
    with open_database() as db:
        table = db.store(f"FROM {text(str(data))}")
        fields = tuple(Field(*column) for column in db.describe(f"FROM {table}"))
        sql = SparkSql(
            db,
            {"primary": Dataset("data", str(data), relation=table, fields=fields)},
            Patterns(db),
            datetime.now(UTC),
        )
        for case, (types, rows) in answers.items():
            try:
                query = sql.query(case if case in QUERIES else f"select id, {case} from primary")
                our_rows = sorted(plain(db.rows(query), from_spark=False), key=repr)
            except Exception as error:
                yield case, repr(error)
                continue
            for (_, ours), theirs in zip(db.describe(query), types, strict=True):
                if spark_type(ours) != theirs and "(" not in ours.replace("DECIMAL(", ""):
                    yield case, f"is {ours}, and in Spark {theirs}"
            if our_rows != (rows := sorted(rows, key=repr)):
                yield case, [pair for pair in zip(our_rows, rows, strict=False) if pair[0] != pair[1]][:3]


def test_values_and_types_are_sparks(spark, tmp_path):
    data = write_parquet(tmp_path / "data.parquet", COLUMNS, ROWS)
    assert list(differences(spark_answers(spark, data), data)) == []


@pytest.mark.parametrize(
    ("where", "named"),
    [
        ("levenshtein(s, 'a') = 1", "`levenshtein`"),
        ("size(split(s, 'a', 2)) = 1", "`split`"),
        ("get_json_object(s, '$.a[*]') = 'a'", "`get_json_object`"),
        ("date_format(s, 'QQQ') = 'a'", "`QQQ`"),
        (" || ".join("s" * 200) + " = 'a'", "nested more than"),
        ("cast(s as binary) is null", "`BINARY`"),
        ("regexp_replace(s, 'b$', '') = 'a'", "line break"),
    ],
)
def test_anything_else_is_an_error_that_names_it(tmp_path, where, named):
    bench = Bench(tmp_path)
    (rule,) = check(bench.rules(f'RowCount > 0 where "{where}"'), bench.table("s VARCHAR", [("ab\n",)])).rules
    assert rule.outcome == "Error"
    assert named in rule.reason


def test_every_accepted_function_is_compared_and_documented():
    called = set(re.findall(r"(\w+)\(", " ".join([*EXPRESSIONS, *QUERIES])))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "rules.md").read_text()))
    assert {*SCALARS, *AGGREGATES, *WITH_LAMBDA} - (called & documented) == set()
