"""`dqgate_cdk.testing.snapshot` changes with what is deployed, and with nothing else."""

import json

import pytest

from dqgate_cdk.core import assets
from dqgate_cdk.testing import snapshot
from tests.support.apps import contract, new_app
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("snapshot")


def shop_with(severity="error", context=()):
    app = new_app(recommended_flags=True)  # with these, CDK sorts the resources of a statement
    for key in context:
        app.node.set_context(key, True)
    shop = Shop(app, analytics_reporting=bool(context))
    shop.etl(contract=contract(rules=['IsComplete "id"', {"rule": "RowCount > 0", "severity": severity}]))
    return shop


def keys_that_the_job_reads(shop):
    assembly = shop.assembly()
    statements = assembly.statements(assembly.one("AWS::IAM::Role", "OrdersRole").arn)
    resources = (arn for statement in statements for arn in statement["Resource"])
    return [arn.rpartition("/")[2] for arn in resources if "cdk-" in arn]


@pytest.fixture(scope="module")
def plain():
    return snapshot(shop_with())


def test_a_changed_severity_shows(plain):
    assert snapshot(shop_with("warn")) != plain


def test_new_code_does_not_show(plain, monkeypatch):
    monkeypatch.setattr(assets, "runtime_archive", lambda package: assets.archive({}))
    assert snapshot(shop_with()) == plain


def test_it_does_not_matter_where_an_assets_hash_sorts(plain, monkeypatch):
    orders = []
    for zip_hash, script_hash in ("0f", "f0"):

        def object_arn(asset, digits={"zip": zip_hash, "py": script_hash}):  # noqa: B006
            suffix = asset.s3_object_key.rpartition(".")[2]
            return assets.arn_in_bucket_of(asset, digits[suffix] * 64 + f".{suffix}")

        monkeypatch.setattr(assets, "object_arn", object_arn)
        shop = shop_with()
        assert snapshot(shop) == plain
        orders.append([key.rpartition(".")[2] for key in keys_that_the_job_reads(shop)])
    assert orders[0] != orders[1]


def test_neither_local_paths_nor_the_version_of_node_show(plain):
    shop = shop_with(context=("aws:cdk:enable-asset-metadata", "aws:cdk:disable-asset-staging"))
    assert snapshot(shop) == plain
    assert {"aws:asset:path", "CDKMetadata"} <= set(json.dumps(shop.assembly().templates).split('"'))
