"""`dqgate check` against Deequ and Spark themselves. docs/rules.md lists each intended difference.

DQGATE_SEEDS=20 runs more tables than the usual two.
"""

import os
import random
from datetime import UTC, datetime, timedelta

import pytest

from dqgate.dqdl.rule_types import DATA_TYPES
from dqgate.local import check
from dqgate_runtime.plan import match_keys
from tests.job.rig.deequ import evaluate_with_deequ
from tests.unit.local.support import Bench, marks

COLUMNS = (
    "id BIGINT, n INTEGER, x DOUBLE, code VARCHAR, word VARCHAR, raw VARCHAR, day DATE, seen TIMESTAMPTZ"
)
WORDS = ["a", "b", "ab", "abc", "ab1", "A", "é", "éa", "", " ", "a b", "ab\n", "12"]
RAW = [
    "1",
    "-7",
    "1.5",
    " 3 ",
    "1e3",
    "true",
    "N",
    "2024-02-29",
    "2023-02-29",
    "2024-1-5 10:00",
    "31-12-2024",
    "x",
    "",
]
PATTERNS = [
    "[a-z]+",
    "[a-z]*",
    "a|b",
    r"\w+",
    r"\p{L}+",
    "(?i)a",
    r"(?!ab).+",
    r"(.)\1*",
    ".{2}",
    r"\d+|\s",
    r"a\b.*",
]
KEYWORDS = ["NULL", "EMPTY", "WHITESPACES_ONLY"]
NOTHING = "id > 1000"
# None is ever NULL: Deequ's row outcomes then contradict its own metric.
FILTERS = ["id < 9", "id % 2 = 0", "code = 'k1' OR code = 'k2'", NOTHING, "coalesce(n, 0) >= 1"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def table(self, size):
        now, gaps = datetime.now(UTC), [self.pick([0, 0, 0.2]) for _ in range(6)]

        def row(key):
            values = (
                self.random.randint(-1, 4), self.random.randint(-8, 40) / 4, self.pick(WORDS), self.pick(RAW),
                datetime(2024, 3, self.random.randint(1, 9), tzinfo=UTC).date(),
                now - timedelta(hours=self.random.randint(0, 70) + 0.5),
            )  # fmt: skip
            n, x, *rest = (
                None if self.random.random() < gap else value for value, gap in zip(values, gaps, strict=True)
            )
            return key, n, x, f"k{self.random.randint(1, 4)}", *rest

        return [row(key) for key in range(size)]

    def condition(self, values, extra=()):
        operator = self.pick([">", ">=", "<", "<=", "=", "!=", "between", "not between", "in", "not in"])
        chosen = sorted(self.random.sample(values, 2))
        if operator.endswith("between"):
            return f"{operator} {chosen[0]} and {chosen[1]}"
        if operator.endswith("in"):
            return f"{operator} [{', '.join(map(str, [*chosen, *extra[: self.pick([0, 1])]]))}]"
        return f"{operator} {self.pick(chosen)}"

    def filtered(self, rule):
        return rule + self.pick(["", "", f' where "{self.pick(FILTERS)}"'])

    def rules(self):
        pick, condition = self.pick, self.condition
        shares, numbers, days = (
            [0, 0.25, 0.5, 0.8, 1],
            [-2, -1, 0, 1, 2.5, 4, 10],
            [f'"2024-03-0{day}"' for day in (1, 3, 5, 9)],
        )

        def column():
            return f'"{pick(["id", "n", "x", "code", "word", "day"])}"'

        def number():
            return f'"{pick(["n", "x"])}"'

        often = [
            lambda: f"ColumnValues {number()} {condition(numbers, ['NULL'])}",
            lambda: f'ColumnValues "word" {pick(["in", "not in"])} ["a", "ab", {pick(KEYWORDS)}]',
            lambda: f'ColumnValues "word" {pick(["matches", "matches", "not matches"])} "{pick(PATTERNS)}"',
            lambda: f'ColumnValues "day" {condition(days, ["NULL"])}',
            lambda: (
                f'ColumnLength "{pick(["code", "word"])}" {pick([">", ">=", "<", "<=", "="])} {pick([1, 2, 3])}'
            ),
            lambda: f"Completeness {column()} {condition(shares)}",
            lambda: (
                f"{pick(['Mean', 'Sum', 'StandardDeviation'])} {number()} {condition([n + 0.01 for n in numbers])}"
            ),
        ]
        once = [
            f"RowCount {condition([0, 9, 12, 24])}",
            f"IsComplete {column()}",
            f"IsUnique {column()}",
            f"IsPrimaryKey {column()}",
            f"Uniqueness {column()} {condition(shares)}",
            f"UniqueValueRatio {column()} {condition(shares)}",
            f"DistinctValuesCount {column()} {condition([2, 4, 6, 9])}",
            f"Entropy {column()} > 1.3",
            'ColumnCorrelation "n" "x" > 0.01',
            f'ColumnDataType "raw" = "{pick(DATA_TYPES)}" with threshold > 0.2',
            f'DataFreshness "seen" {pick(["<=", ">"])} {pick(["24 hours", "3 days"])}',
        ]
        unfiltered = [
            f"ColumnCount {condition([7, 8, 9])}",
            f'ColumnExists "{pick(["word", "WORD", "words"])}"',
            f'ColumnNamesMatchPattern "{pick(["[a-z]+", "d"])}"',
            f'ReferentialIntegrity "code,n" "other.{{code,n}}" {condition(shares)}',
            f'DatasetMatch "other" "id" "code" {condition(shares)}',
            f'RowCountMatch "other" {condition(shares)}',
            'SchemaMatch "other" = 1',
            f'AggregateMatch "{pick(["sum", "avg"])}(x)" "avg(other.n)" > 1',
            f'CustomSql "select count(*) from primary where {pick(FILTERS)}" > 8',
            f'CustomSql "select id from primary where {pick(FILTERS)}" with threshold > 0.4',
            f'(ColumnValues "id" >= {pick([0, 5])}) {pick(["and", "or"])} (Completeness "code" > 0.5)',
        ]
        rules = [
            *(self.filtered(form()) for form in often for _ in range(4)),
            *map(self.filtered, once),
            *unfiltered,
        ]
        return list({match_keys(rule)[-1]: rule for rule in rules}.values())


def differs_on_purpose(rule, rows):
    """Where Glue's guide says one thing of NULL and Deequ does another."""
    word_has_null, day_has_null = (any(row[position] is None for row in rows) for position in (4, 6))
    on_word = rule.startswith('ColumnLength "word"') or (
        rule.startswith('ColumnValues "word" not in') and "NULL" not in rule
    )
    return (on_word and word_has_null) or (rule.startswith('ColumnValues "day" not between') and day_has_null)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DQGATE_SEEDS", "2"))))
def test_generated_rules_agree_with_deequ(spark, tmp_path, seed):
    bench, generator = Bench(tmp_path), Generator(seed)
    rows = generator.table(24)
    data, other = bench.table(COLUMNS, rows), bench.table(COLUMNS, generator.table(16))
    rules = [rule for rule in generator.rules() if not differs_on_purpose(rule, rows)]
    ours = bench.judge(rules, data, references={"other": other})

    frame, reference = (spark.read.parquet(str(path)).cache() for path in (data, other))
    outcomes, judged = evaluate_with_deequ(frame, bench.rules(*rules).read_text(), {"other": reference})
    theirs = {match_keys(outcome["Rule"])[-1]: outcome for outcome in outcomes}
    their_rows = sorted(judged.collect(), key=lambda row: row["id"])

    differences, compared = [], {"metrics": 0, "rows": 0}
    for rule, (report, our_marks) in ours.items():
        outcome = theirs[match_keys(report.rule)[-1]]
        if report.outcome != outcome["Outcome"]:
            differences.append(
                (rule, report.outcome, report.reason, outcome["Outcome"], outcome["FailureReason"])
            )
        for name, value in outcome["EvaluatedMetrics"].items():
            if name.endswith(".PatternMatch"):  # Deequ reports one pattern's share for all on a column
                continue
            compared["metrics"] += 1
            if report.metrics.get(name) != pytest.approx(value, nan_ok=True):
                differences.append((rule, name, report.metrics, value))
        their_marks = marks(their_rows, outcome["Rule"])
        if (
            "EMPTY" in rule or "WHITESPACES_ONLY" in rule
        ):  # Deequ fails the rule for a NULL, yet skips its row
            their_marks = their_marks.replace("-", "F")
        # Glue marks rows for some rules that Deequ does not. And when a filter leaves these no rows, Deequ
        # passes the rule and fails them all.
        if set(their_marks) != {"-"} and not (
            NOTHING in rule and ("matches" in rule or "ColumnLength" in rule)
        ):
            compared["rows"] += 1
            if our_marks != their_marks:
                differences.append((rule, our_marks, their_marks))
    assert not differences, "\n".join(map(str, differences))
    assert compared["metrics"] >= 25
    assert compared["rows"] >= 15


TEXTS = [
    *RAW, *WORDS, "+5", "007", "1.", ".5", "1,5", "1_000", "0x10", "1f", "2d", "2147483648",
    "9223372036854775808", "1e400", "NaN", "inf", "-Infinity", "TRUE", "yes", "0", "on", "2024", "2024-02",
    "2024-13-01", "2024/02/01", "20240201", "2024-02-01T10:00:00Z", "2024-02-01 23:30:00-02:00",
    "2024-02-01 10:00:00.1234567", "2024-02-01 24:00:00", "2024-02-01 10:00:00 Europe/Paris", "2024-02-01 x",
    "2024-02-01 10", "99.995", "a%", "a_b", "a\r", "É", None,
]  # fmt: skip
TYPES = ("int", "bigint", "double", "float", "boolean", "date", "timestamp", "decimal(4,2)")
PREDICATES = [
    *(f"cast(s as {kind}) is not null" for kind in TYPES), "try_cast(s as int) is not null", "cast(s as int) = 1",
    "cast(s as boolean)", "cast(s as decimal(4,2)) = 1.5", "cast(s as timestamp) > '2024-02-01 10:00:00'",
    "to_date(s) = '2024-02-01'", "to_date(s, 'dd-MM-yyyy') is not null",
    "to_timestamp(s) > timestamp '2024-02-01 09:30:00'", "s > 0", "s = 1", "s > 0.5", "s in (1, 12)",
    "s between 1 and 5", "s + 1 > 2", "n = '3'", "n / 2 = 1.5", "n / (n - 3) is null", "n % (n - 3) is null",
    "n div 2 = 1", "pmod(-n, 3) = 1", "cast(n / 2 as int) = 1", "round(n / 2) = 3", "floor(n / 4) = 1",
    "abs(n - 9) < 2", "power(n, 2) > 50", "sqrt(n) > 2", "ln(n) is null", "length(n) = 2", "n like '1%'",
    "s <=> null", "s = \\\"a\\\"", "s like 'a%'", r"s like 'a\\%'", r"s not like 'a\\_b'", "s ilike 'AB%'",
    "s rlike '^a.$'", r"s rlike '\\d{4}'", "s rlike '^(?!a)'", "s not rlike 'b$'",
    "regexp_extract(s, '([a-z])b', 1) = 'a'", "regexp_replace(s, '[0-9]', '') = ''",
    "regexp_replace(s, '(a)(b)', '$2$1') = 'ba'", "concat(s, 'x') is null", "concat_ws('-', s, 'x') = 'x'",
    "s || 'c' = 'abc'", "upper(s) = 'É'", "trim(s) = ''", "substr(s, 0, 1) = 'a'", "substring(s, -1) = 'b'",
    "substr(s, 1, 4) = 2024", "left(s, 1) = 'a'", "instr(s, 'b') = 2", "size(split(s, '-')) = 3",
    "split(s, '-')[1] = '02'", "lpad(s, 3, '0') = '001'", "startswith(s, 'a')", "contains(s, 'b')",
    "nvl(s, 'none') = 'none'", "isnull(s)", "if(n > 3, s, 'a') = 'a'", "case when n > 3 then true end",
    "greatest(n, null) > 3", "year(day) = 2024", "month(s) = 2", "dayofweek(day) = 1", "weekday(day) = 0",
    "datediff(day, '2024-02-25') = 3", "date_add(day, 1) = '2024-02-29'",
    "day + interval 1 day > '2024-03-05'", "add_months(day, 1) = '2024-03-29'",
    "date_format(day, 'yyyy-MM') = '2024-03'", "date_trunc('month', day) = '2024-02-01'",
    "day < current_date()", "unix_timestamp(day) > 1709251200",
    "unix_timestamp(cast(day as timestamp)) > 1709251200", "last_day(day) = day",
    "unix_timestamp(current_timestamp()) > unix_timestamp(day)", "day >= '2024-03-01'", "hour(s) = 10",
    "`S` = 'a' AND NOT n = 0",
]  # fmt: skip


def test_filters_choose_the_rows_that_spark_does(spark, tmp_path):
    bench, first = Bench(tmp_path), datetime(2024, 2, 20, tzinfo=UTC)
    rows = [(n, text, (first + timedelta(days=n)).date()) for n, text in enumerate(TEXTS)]
    data = bench.table("n INTEGER, s VARCHAR, day DATE", rows)
    ours = bench.judge(
        [f'IsComplete "n" where "{where}"' for where in PREDICATES], data, filtered_rows="skipped"
    )

    theirs = (
        spark.read.parquet(str(data))
        .selectExpr(*(where.replace('\\"', '"') for where in PREDICATES))
        .collect()
    )
    differences = {}
    for position, (predicate, (report, our_marks)) in enumerate(zip(PREDICATES, ours.values(), strict=True)):
        disputed = [
            row[1]
            for row, mark, them in zip(rows, our_marks, theirs, strict=True)
            if (mark == "P") != bool(them[position])
        ]
        if disputed or report.outcome == "Error":
            differences[predicate] = report.reason or disputed
    assert not differences, "\n".join(map(str, differences.items()))


def test_the_listed_differences_are_real(spark, tmp_path):
    """Should Deequ come round to the guide, its entry in the docs is out of date."""
    bench = Bench(tmp_path)
    data = bench.table(
        "id INTEGER, s VARCHAR, day DATE",
        [(1, "it's", "2024-03-01"), (2, "ab", "2024-03-01"), (3, None, None)],
    )
    ours_by_rule = {
        'ColumnValues "s" in ["ab"] with threshold > 0.3': "Passed",
        'ColumnValues "s" not in [EMPTY]': "Passed",
        'ColumnValues "s" in ["it\'s", "ab", NULL]': "Passed",
        'ColumnValues "day" not between "2030-01-01" and "2031-01-01"': "Failed",
        'ColumnLength "s" > 1': "Failed",
        'IsPrimaryKey "id" "s"': "Failed",
    }
    rules = bench.rules(*ours_by_rule)
    ours = {match_keys(result.rule)[-1]: result.outcome for result in check(rules, data).rules}
    outcomes, _ = evaluate_with_deequ(spark.read.parquet(str(data)), rules.read_text())
    assert list(ours.values()) == list(ours_by_rule.values())
    assert [
        theirs["Rule"] for theirs in outcomes if theirs["Outcome"] == ours[match_keys(theirs["Rule"])[-1]]
    ] == []
