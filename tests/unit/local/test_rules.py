"""What each rule type means. All the cases on a table share one run."""

from datetime import UTC, datetime

import pytest

from dqgate.dqdl import RULE_TYPES
from dqgate.local import check
from tests.unit.local.support import Bench, read_parquet

pytestmark = pytest.mark.xdist_group("local-rules")

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
COLUMNS = "id INTEGER, size INTEGER, price DOUBLE, tag VARCHAR, raw VARCHAR, day DATE, seen TIMESTAMP"
ROWS = [
    (1, 2, 1.5, "red", "7", "2026-03-01", "2026-03-10 11:00"),
    (2, 2, 2.5, "Red", "7.9", "2026-03-05", "2026-03-10 02:00"),
    (3, 8, 8.0, "", "x", "2026-03-09", "2026-03-07 12:00"),
    (4, None, None, None, None, None, None),
    (5, None, 4.0, "  ", "02/29", "2026-03-10", "2026-03-10 23:00"),
]
OTHER = "id BIGINT, size INTEGER, tag VARCHAR", [(1, 2, "red"), (2, 3, "7"), (4, None, None), (9, 5, "x")]

# The rule, its outcome, its first metric, and its marks on the five rows.
CASES = [
    ("RowCount = 5", "Passed", 5, "-----"),
    ("RowCount between 5 and 6", "Failed", 5, "-----"),
    ("RowCount not between 5 and 6", "Passed", 5, "-----"),
    ("RowCount = (1 + 1) * 3 - 1", "Passed", 5, "-----"),
    ('RowCount = 0 where "id > 9"', "Passed", 0, "-----"),
    ("ColumnCount in [6, 7]", "Passed", 7, "-----"),
    ('ColumnExists "tag"', "Passed", 1, "-----"),
    ('ColumnExists "Tag"', "Failed", 0, "-----"),
    ('ColumnNamesMatchPattern "^.{3}$"', "Failed", 3 / 7, "-----"),
    ('IsComplete "TAG"', "Failed", 0.8, "PPPFP"),
    ('IsComplete "size" where "id <> 4"', "Failed", 0.75, "PPPPF"),
    ('IsComplete "size" where "price < 3"', "Passed", 1, "PPPPP"),
    ('IsComplete "size" where "id > 9"', "Passed", None, "PPPPP"),
    ('Completeness "size" > 0.5', "Passed", 0.6, "PPPFF"),
    ('IsUnique "id"', "Passed", 1, "PPPPP"),
    ('IsUnique "price"', "Passed", 1, "PPPPP"),
    ('IsUnique "size"', "Failed", 1 / 3, "FFPFF"),
    ('IsUnique "size" where "size IS NOT NULL"', "Failed", 1 / 3, "FFPPP"),
    ('IsUnique "size" where "id > 1 and id < 5"', "Passed", 1, "PPPPP"),
    ('IsPrimaryKey "price"', "Failed", 1, "PPPFP"),
    ('IsPrimaryKey "id" "size"', "Failed", 1, "PPPFF"),
    ('Uniqueness "size" "tag" = 1', "Passed", 1, "PPPPP"),
    ('UniqueValueRatio "size" = 0.5', "Passed", 0.5, "FFPFF"),
    ('DuplicateRowCount "size" = 2', "Passed", 2, "FFPFF"),
    ('DistinctValuesCount "size" = 3', "Passed", 3, "-----"),
    ('DistinctValuesCount "size" = 1 where "id < 3"', "Passed", 1, "-----"),
    ('Entropy "size" < 0.7', "Passed", 0.636514, "-----"),
    ('Entropy "size" = 0 where "id < 3"', "Passed", 0, "-----"),
    ('Mean "size" = 4', "Passed", 4, "-----"),
    ('Mean "size" > 99 where "id > 3"', "Passed", None, "-----"),
    ('Sum "price" != 16', "Failed", 16, "-----"),
    ('StandardDeviation "size" < 3', "Passed", 8**0.5, "-----"),
    ('Variance "size" > 7', "Passed", 8, "-----"),
    ('Skewness "size" > 0', "Passed", 0.5**0.5, "-----"),
    ('Kurtosis "size" < 0', "Passed", -1.5, "-----"),
    ('Range "size" = 6', "Passed", 6, "-----"),
    ('InterquartileRange "size" = 3', "Passed", 3, "-----"),
    ('ZerosCount "size" = 0', "Passed", 0, "-----"),
    ('ColumnCorrelation "id" "size" > 0.8', "Passed", 0.75**0.5, "-----"),
    ('ColumnValues "size" >= 2', "Failed", 0.6, "PPPFF"),
    ('ColumnValues "size" > 2.5 with threshold >= 0.2', "Passed", 0.2, "FFPFF"),
    ('ColumnValues "size" < 8 where "size is not null"', "Failed", 2 / 3, "PPFPP"),
    ('ColumnValues "price" between 1.5 and 8', "Failed", 0.4, "FPFFP"),
    ('ColumnValues "price" not between 1.5 and 8', "Failed", 0.4, "PFPFF"),
    ('ColumnValues "size" != 8', "Failed", 0.8, "PPFPP"),
    ('ColumnValues "size" not in [8, NULL]', "Failed", 0.4, "PPFFF"),
    ('ColumnValues "size" in [2, 8, NULL]', "Passed", 1, "PPPPP"),
    ('ColumnValues "size" = NULL', "Failed", 0.4, "FFFPP"),
    ('ColumnValues "size" != NULL', "Failed", 0.6, "PPPFF"),
    ('ColumnValues "raw" between 6 and 8', "Failed", 0.4, "PPFFF"),
    ('ColumnValues "tag" in ["red", EMPTY]', "Failed", 0.4, "PFPFF"),
    ('ColumnValues "tag" = "RED" with ignoreCase = "true"', "Failed", 0.4, "PPFFF"),
    ('ColumnValues "tag" not in [WHITESPACES_ONLY]', "Failed", 0.8, "PPPPF"),
    ("""ColumnValues "tag" != "x') OR ('1'='1\"""", "Passed", 1, "PPPPP"),
    ('ColumnValues "tag" matches "[a-z]*"', "Failed", 0.2, "PFFFF"),
    ('ColumnValues "tag" matches "(?!R).+"', "Failed", 0.4, "PFFFP"),
    ('ColumnValues "tag" not matches "r.d"', "Failed", 0.4, "FPFFP"),
    ('ColumnValues "day" > "2026-03-05"', "Failed", 0.4, "FFPFP"),
    ('ColumnValues "day" >= (now() - 1 days)', "Failed", 0.4, "FFPFP"),
    ('ColumnValues "seen" <= "2026-03-10"', "Failed", 0.8, "PPPFP"),
    ('ColumnValues "seen" < now()', "Failed", 0.2, "FFPFF"),
    ('ColumnValues "seen" > (now() - 2 hours)', "Failed", 0.4, "PFFFP"),
    ('ColumnLength "tag" < 3', "Failed", 0.6, "FFPPP"),
    ('ColumnLength "tag" in [0, 2, 3]', "Passed", 1, "PPPPP"),
    ('DataFreshness "seen" <= 10 hours', "Failed", 0.6, "PPFFP"),
    ('DataFreshness "day" < 2 days where "id in (3, 5)"', "Passed", 1, "PPPPP"),
    ('ColumnDataType "raw" = "Integer" with threshold >= 0.4', "Passed", 0.4, "-----"),
    ('ColumnDataType "raw" != "BOOLEAN"', "Passed", 1, "-----"),
    ('ColumnDataType "raw" = "DATE" with format = "MM/dd"', "Failed", 0.2, "-----"),
    ('CustomSql "select sum(price) from primary where id < 3" = 4', "Passed", 4, "-----"),
    ('CustomSql "select count(*) from primary where id < 3 limit 1" = 2', "Passed", 2, "-----"),
    ('CustomSql "select max(id) from primary where id > 9" = 0', "Passed", 0, "-----"),
    ('CustomSql "select percentile(price, 0.5) from primary" = 3.25', "Passed", 3.25, "-----"),
    ('CustomSql "select count(*) from primary p join other o on p.raw = o.tag" = 2', "Passed", 2, "-----"),
    ('CustomSql "with t as (select * from primary) select count(*) from t" = 5', "Passed", 5, "-----"),
    ('CustomSql "select datediff(current_date(), min(day)) from primary" = 9', "Passed", 9, "-----"),
    ('CustomSql "select id from primary where price > 2"', "Failed", 0.6, "FPPFP"),
    ('CustomSql "select size from primary where id in (1, 4)" with threshold > 0.7', "Passed", 0.8, "PPFPP"),
    ('ReferentialIntegrity "id" "other.id" >= 0.6', "Passed", 0.6, "PPFPF"),
    ('ReferentialIntegrity "size" "other.size" = 1', "Failed", 0.4, "PPFFF"),
    ('ReferentialIntegrity "id,size" "other.{id,size}" > 0', "Passed", 0.2, "PFFFF"),
    ('ReferentialIntegrity "raw" "other.tag" > 0', "Passed", 0.4, "PFPFF"),
    ('DatasetMatch "other" "id" "size,tag" = 1', "Failed", 0.4, "PFFPF"),
    ('DatasetMatch "other" "id->id" "raw->tag" > 0', "Passed", 0.2, "FFFPF"),
    ('RowCountMatch "other" > 1', "Passed", 1.25, "-----"),
    ('SchemaMatch "other" > 0', "Failed", 0, "-----"),
    ('AggregateMatch "sum(size)" "sum(other.size)" = 1.2', "Passed", 1.2, "-----"),
    ('(ColumnValues "id" < 4) or (ColumnValues "size" = NULL)', "Failed", 0.6, "PPPPP"),
    ('(RowCount > 9) or ((IsUnique "id") and (Mean "size" > 1))', "Passed", 5, "-----"),
]
ERRORS = [
    ('IsComplete "tags"', "no column `tags` in the data. Did you mean `tag`?"),
    ('Mean "raw" > 0', "needs a number, and `raw` is of type string"),
    ('ColumnValues "raw" > 0', "needs a number"),
    ('ColumnValues "id" > "2026-01-01"', "needs a date"),
    ('ColumnValues "day" > "2026-02-30"', "does not exist"),
    ('ColumnValues "id" matches "1"', "needs a string"),
    ('ColumnValues "tag" matches "(a"', "is never closed"),
    ('ColumnLength "id" = 1', "needs a string"),
    ('ColumnDataType "raw" = "STRING"', "no data type `STRING`"),
    ('IsComplete "id" where "nope > 1"', "The `where` clause cannot be run"),
    ('IsComplete "id" where "id + 1"', "not a condition"),
    ('IsComplete "id" where "factorial(id) > 0"', "`factorial`"),
    ('CustomSql "select id, size from primary" > 0', "one column"),
    ('CustomSql "select id from primary" > 0', "one row"),
    ('CustomSql "select count(*) from primary"', "must return columns of the data"),
    ('RowCountMatch "missing" = 1', "--reference missing=PATH"),
    ('DatasetMatch "other" "size" "tag" > 0', "not unique in the data"),
    ('DatasetMatch "other" "id" > 0', "no column `price` in `other`"),
    ("RowCount > index(last(3), 2)", "the history has 1"),
    ('(IsComplete "tags") and (RowCount > 0)', "no column `tags`"),
]


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("rules"))
    rules = [rule for rule, *_ in (*CASES, *ERRORS)]
    return bench.judge(rules, bench.table(COLUMNS, ROWS), references={"other": bench.table(*OTHER)}, now=NOW)


@pytest.mark.parametrize(("rule", "outcome", "metric", "marks"), CASES, ids=[case[0] for case in CASES])
def test_meaning(judged, rule, outcome, metric, marks):
    report, found = judged[rule]
    assert (report.outcome, found) == (outcome, marks), report.reason
    assert next(iter(report.metrics.values()), None) == pytest.approx(metric, abs=1e-6)
    assert bool(report.reason) == (outcome == "Failed")


@pytest.mark.parametrize(("rule", "reason"), ERRORS, ids=[case[0] for case in ERRORS])
def test_what_cannot_be_evaluated_is_an_error(judged, rule, reason):
    report, _ = judged[rule]
    assert report.outcome == "Error"
    assert reason in report.reason


def test_every_rule_type_has_a_case():
    elsewhere = {"DetectAnomalies", *(name for name, rule_type in RULE_TYPES.items() if rule_type.file)}
    assert {name for name, rule_type in RULE_TYPES.items() if rule_type.rule} - elsewhere <= {
        case[0].split()[0] for case in CASES
    }


def test_metrics_have_glues_names(judged):
    assert judged['ColumnValues "size" >= 2'][0].metrics == {
        "Column.size.ColumnValues.Compliance": 0.6,
        "Column.size.Minimum": 2,
        "Column.size.Maximum": 8,
    }
    assert list(judged['Uniqueness "size" "tag" = 1'][0].metrics) == ["Multicolumn.size,tag.Uniqueness"]
    assert list(judged['RowCountMatch "other" > 1'][0].metrics) == ["Dataset.other.RowCountMatch"]


def test_row_mode_and_skipped_rows(bench):
    cases = {
        '(ColumnValues "id" < 4) or (ColumnValues "size" = NULL)': ("Passed", "PPPPP"),
        '(ColumnDataType "raw" = "DOUBLE") or (ColumnValues "raw" = NULL)': ("Failed", "PPFPF"),
        '(IsComplete "size" where "id = 4") and (IsUnique "id" where "id = 1")': ("Failed", "P--F-"),
        'IsComplete "size" where "price > 3"': ("Failed", "--P-F"),
        '(RowCount > 9) or (IsComplete "id")': ("Passed", "-----"),
        '(Completeness "id" > 0) or (IsComplete "id")': ("Error", "-----"),
    }
    judged = bench.judge(list(cases), bench.table(COLUMNS, ROWS), composite="row", filtered_rows="skipped")
    assert {rule: (report.outcome, marks) for rule, (report, marks) in judged.items()} == cases
    results = [row["DataQualityEvaluationResult"] for row in read_parquet(bench.folder / "rows.parquet")]
    assert results == ["Passed", "Passed", "Failed", "Failed", "Failed"]


def test_sql_on_arrays_and_dates_means_what_it_does_in_spark(bench):
    columns = "id INTEGER, items INTEGER[], pairs MAP(INTEGER, VARCHAR), raw VARCHAR, day DATE"
    rows = [(1, [7, 8], {"key": [0], "value": ["x"]}, "a b", "2026-03-09"), (2, None, None, None, None)]
    kept = {
        "items[0] = 7 and items[id] = 8 and items[-1] is null and element_at(items, 1) = 7": 1,
        "split(raw, ' ')[0] = 'a' and split(raw, ' ')[id] = 'b'": 1,
        "pairs[0] = 'x'": 1,
        "size(items) = -1 and array_size(items) is null": 2,
        "trunc(day, 'MM') = '2026-03-01' and date_trunc('YYYY', day) = '2026-01-01'": 1,
        "coalesce(raw, 0) = 0": 2,
    }
    rules = (f'Sum "id" > 0 where "{where}"' for where in kept)
    result = check(bench.rules(*rules), bench.table(columns, rows))
    assert [rule.metrics.get("Column.id.Sum", rule.reason) for rule in result.rules] == list(kept.values())


def test_no_rows(bench):
    cases = {
        "RowCount = 0": "Passed",
        'IsComplete "id"': "Failed",
        'IsUnique "id"': "Failed",
        'ColumnValues "id" > 0': "Failed",
        'Sum "id" >= 0': "Failed",
        'DataFreshness "day" < 1 days': "Passed",
        'IsComplete "id" where "id > 0"': "Passed",
    }
    judged = bench.judge(list(cases), bench.table(COLUMNS, []))
    assert {rule: report.outcome for rule, (report, _) in judged.items()} == cases


def test_nan_is_the_largest_number_and_is_null_in_json(bench):
    data = bench.table("x DOUBLE", [(1.0,), ("nan",)])
    result = check(bench.rules('ColumnValues "x" <= 5', 'Mean "x" > 0'), data)
    assert [rule.outcome for rule in result.rules] == ["Failed", "Failed"]
    assert result.to_dict()["rules"][1]["metrics"] == {"Column.x.Mean": None}


@pytest.mark.parametrize("keys", [[5, 6, 7], [-(2**63), 0, 2**63 - 1]], ids=["close", "far apart"])
def test_a_repeated_key_is_found_however_the_keys_are_spread(bench, keys):
    rules = bench.rules('IsUnique "k"')
    assert check(rules, bench.table("k BIGINT", [(key,) for key in keys]))
    (report,) = check(rules, bench.table("k BIGINT", [(key,) for key in [*keys, keys[1]]])).rules
    assert (report.metrics, [sample.row for sample in report.samples]) == (
        {"Column.k.Uniqueness": 0.5},
        [2, 4],
    )


def test_analyzers(bench):
    analyzers = ['AllStatistics "size"', 'ColumnValues "tag"', "Sum AllColumns", 'Mean "tag"']
    analyzers += [
        'CustomSql "select 7"',
        'Distribution "price" with bins = 2',
        'Distribution "size"',
        'Distribution "raw"',
    ]
    result = check(bench.rules(analyzers=analyzers), bench.table(COLUMNS, ROWS))
    everything, lengths, sums, broken, custom, *_ = result.analyzers
    assert {name.rpartition(".")[2] for name in everything.metrics} == {
        "RowCount", "ColumnCount", "Completeness", "Uniqueness", "Minimum", "Maximum", "Entropy", "Mean",
        "StandardDeviation", "Sum",
    }  # fmt: skip
    assert lengths.metrics == {"Column.tag.MinimumLength": 0, "Column.tag.MaximumLength": 3}
    assert sums.metrics == {"Column.id.Sum": 15, "Column.size.Sum": 12, "Column.price.Sum": 16}
    assert "needs a number" in broken.reason
    assert custom.metrics == {"Dataset.*.CustomSQL": 7}
    price, size, raw = result.distributions.values()
    assert (price.edges, price.counts, price.nulls) == ((1.5, 4.75, 8), (3, 1), 1)
    assert size.counts == (2, *[0] * 18, 1)
    assert raw.labels == ("02/29", "7", "7.9", "x")
    assert result.verdict == "passed"


@pytest.mark.parametrize(
    "rows", [[(2**62, float("nan")), (2**62, 1.5), (None, None)], [(1, 0.1), (2, 0.2)], []]
)
def test_an_aggregate_that_shares_the_scan_gives_what_the_translator_gives(bench, rows):
    queries = [
        f"select {function}({column}) from primary{where}"
        for function in ("count", "sum", "avg", "min", "max")
        for column in ("n", "d")
        for where in ("", " where d > 1")
    ]
    data = bench.table("n BIGINT, d DOUBLE", rows)

    def outcomes(comment):
        rules = bench.rules(*(f'CustomSql "{comment}{query}" > 0' for query in queries))
        return [(rule.outcome, str(list(rule.metrics.values()))) for rule in check(rules, data).rules]

    # A comment sends a query to the translator.
    assert outcomes("") == outcomes("/**/ ")
