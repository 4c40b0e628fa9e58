"""File rules, on a folder that stands in for S3 and on S3 itself."""

import hashlib
import os
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from moto import mock_aws

from dqgate.local import check
from dqgate_runtime.errors import InputError
from tests.support.apps import contract
from tests.unit.local.support import Bench

pytestmark = pytest.mark.xdist_group("local-files")

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
ONE, TWO = b"n\n1\n", b"n\n22\n"
# Each file's content, and its age in hours.
FILES = {
    "drop/a.csv": (ONE, 1), "drop/b.csv": (TWO, 30), "drop/old/a.tmp": (ONE, 100),
    "copy/a.csv": (ONE, 1), "copy/c.csv": (TWO, 2), "named/x/a.csv": (ONE, 1), "named/y/a.csv": (TWO, 1),
}  # fmt: skip
SHA_ONE, SHA_TWO = (hashlib.sha256(content).hexdigest() for content in (ONE, TWO))
CASES = {
    f'FileMatch "s3://b/drop/a.csv" in ["{SHA_ONE.upper()}"]': "Passed",
    f'FileMatch "s3://b/drop/a.csv" in ["{hashlib.md5(ONE).hexdigest()}"] with hashAlgorithm = "MD5"': "Passed",
    f'FileMatch "s3://b/drop/a.csv" in ["{hashlib.sha1(ONE).hexdigest()}"] with hashAlgorithm = "SHA-1"': "Passed",
    f'FileMatch "s3://b/drop/" in ["{SHA_ONE}"]': "Failed",
    f'FileMatch "s3://b/drop/" in ["{SHA_ONE}"] with recentFiles = 1': "Passed",
    f'FileMatch "s3://b/named/" in ["{SHA_ONE}", "{SHA_TWO}"]': "Passed",
    f'FileMatch "s3://b/named/" in ["{SHA_ONE}", "{SHA_TWO}"] with matchFileName = "true"': "Failed",
    f'FileMatch in ["{SHA_TWO}"]': "Passed",
    'FileMatch "s3://b/drop/b.csv" "s3://b/copy/c.csv"': "Passed",
    'FileMatch "s3://b/drop/a.csv" "s3://b/copy/c.csv"': "Failed",
    'FileMatch "s3://b/copy/" "s3://b/drop/"': "Failed",
    r'FileMatch "s3://b/drop/" "s3://b/copy/" with uriRegex = "\.csv$"': "Passed",
    'FileMatch "s3://b/drop/" "s3://b/copy/" with recentFiles = 2 with matchFileName = "true"': "Failed",
    'FileFreshness "s3://b/drop/" > (now() - 2 days)': "Failed",
    'FileFreshness "s3://b/drop/" > (now() - 2 days) with threshold > 0.6': "Passed",
    'FileFreshness "s3://b/drop/" > (now() - 2 days) with threshold > 0.6 with failFast = "true"': "Failed",
    r'FileFreshness "s3://b/drop/" > "2026-03-09" with uriRegex = "(?!.*\.tmp$).*"': "Passed",
    'FileFreshness "s3://b/copy/" between "9:30 AM" and "11:30"': "Passed",
    'FileFreshness "s3://b/copy/" > "9:30 AM" with timeZone = "America/New_York"': "Failed",
    'FileSize "s3://b/drop" between 3 B and 1 KB': "Passed",
    'FileSize "s3://b/drop/" > 4 B': "Failed",
    'FileSize "s3://b/drop/" > 4 B with recentFiles = 1 with uriRegex = "b.csv"': "Error",
    'FileSize "s3://b/drop/" > 4 B with recentFiles = 1 with uriRegex = "b.csv"'
    ' with filterOrder = ["uriRegex","recentFiles"]': "Passed",
    'FileSize "s3://b/nothing/" >= 0 B': "Error",
    "FileSize = 5 B": "Passed",
    'FileUniqueness "s3://b/drop/" > 0.5': "Failed",
    'FileUniqueness "s3://b/named/" = 1': "Passed",
    'FileUniqueness "s3://b/named/" = 1 with matchFileName = "true"': "Failed",
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("files"))
    for name, (content, hours) in FILES.items():
        modified = (NOW - timedelta(hours=hours)).timestamp()
        os.utime(bench.file(f"bucket/{name}", content), (modified, modified))
    return bench.judge(list(CASES), "s3://b/drop/b.csv", paths={"s3://b": bench.folder / "bucket"}, now=NOW)


@pytest.mark.parametrize("rule", CASES)
def test_meaning(judged, rule):
    assert judged[rule][0].outcome == CASES[rule], judged[rule][0].reason


def test_metrics_and_the_files_at_fault(judged):
    size, uniqueness = (
        judged['FileSize "s3://b/drop/" > 4 B'][0],
        judged['FileUniqueness "s3://b/drop/" > 0.5'][0],
    )
    assert size.metrics == {
        "Dataset.*.FileSize.Compliance": 1 / 3,
        "Dataset.*.FileCount": 3,
        "Dataset.*.MinimumFileSize": 4,
        "Dataset.*.MaximumFileSize": 5,
    }
    assert uniqueness.metrics["Dataset.*.FileUniquenessRatio"] == 1 / 3
    assert uniqueness.reason.endswith("s3://b/drop/a.csv, s3://b/drop/old/a.tmp.")


@mock_aws
def test_on_s3(bench):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="lake")
    objects = {
        "in/": b"",
        "in/k=1/a.csv": ONE,
        "in/k=2/b.csv": TWO,
        "in/_SUCCESS": b"",
        "in-other/c.csv": ONE,
    }
    for key, content in objects.items():
        s3.put_object(Bucket="lake", Key=key, Body=content)
    rules = bench.rules(
        'Sum "n" = 23',
        'Sum "k" = 3',
        f'FileMatch in ["{SHA_ONE}", "{SHA_TWO}"]',
        'FileFreshness "s3://lake/in/" > (now() - 1 hours)',
        'FileSize "s3://no-such-bucket/" > 0 B',
    )
    for data in ("s3://lake/in", "s3://lake/in/*/*.csv"):
        result = check(rules, data)
        assert [rule.outcome for rule in result.rules] == ["Passed"] * 4 + ["Error"]
    assert "--map-path s3://no-such-bucket/=FOLDER" in result.rules[-1].reason
    with pytest.raises(InputError, match="no data file"):
        check(rules, "s3://lake/in/*.csv")


@pytest.mark.parametrize(
    ("marker", "location"),
    [
        ("_delta_log/0.json", "day=1"),
        ("_delta_log/0.json", "**/*.csv"),
        ("metadata/v1.metadata.json", "data"),
    ],
)
def test_a_part_of_a_tables_folder_is_refused_but_one_file_can_be_looked_at(tmp_path, marker, location):
    for name in (marker, "day=1/a.csv", "data/a.csv"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("id\n1\n")
    terms = contract(rules=["RowCount = 1"])

    with pytest.raises(InputError, match="is a table"):
        check(terms, tmp_path / location)
    assert check(terms, tmp_path / "day=1/a.csv").gate == "open"


@pytest.mark.parametrize(
    ("whole", "empty", "lacking"),
    [("id,note\n1,a", "id,note\n2,", "id\n3"), ('{"id":1,"note":"a"}', '{"id":2,"note":null}', '{"id":3}')],
)
def test_a_rule_about_columns_holds_for_each_file(tmp_path, whole, empty, lacking):
    terms = contract(rules=['ColumnExists "note"', "ColumnCount = 2"])
    (tmp_path / "a").write_text(whole)
    (tmp_path / "b").write_text(empty)
    assert check(terms, tmp_path).gate == "open"

    (tmp_path / "c").write_text(lacking)
    found = [(rule.outcome, rule.reason.partition(":")[0]) for rule in check(terms, tmp_path).rules]

    assert found == [("Failed", str(tmp_path / "c"))] * 2
