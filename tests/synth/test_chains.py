"""Which contracts of an app are above which."""

import pytest
from aws_cdk import Environment, Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_s3 as s3

from dqgate import DqgateError
from dqgate_cdk import CatalogContract, EtlContract, JobContract, Source, Target
from tests.support.apps import contract, new_app


class Lake(Stack):
    def __init__(self, app=None, name="Lake", bucket_name="lake", **props):
        super().__init__(app or new_app(), name, **props)
        self.bucket = s3.Bucket(self, "Bucket", bucket_name=bucket_name)

    def table(self, name, database="sales"):
        return Source.table(name, database=database, bucket=self.bucket)

    def etl(self, name, source, target=None, **props):
        target = target or Target.iceberg(database="sales", table=name, bucket=self.bucket)
        return EtlContract(self, name, contract=contract(name=name), source=source, target=target, **props)

    def catalog(self, name, table):
        return CatalogContract(self, name, contract=contract(name=name, on_failure="continue"), table=table)


def above(deployed):
    return [gate_id.rpartition("-")[0] for gate_id in deployed._registration.depends_on]


def test_edges_are_found_in_either_order_by_a_name_or_a_construct_and_a_reference_is_none():
    lake = Lake()
    database = glue.Database(lake, "Sales", database_name="sales")
    silver = lake.etl("silver", lake.table("bronze", database))
    bronze = lake.etl("bronze", Source.s3(lake.bucket, "in/"))
    audit, beside = (lake.catalog(name, lake.table("silver")) for name in ("audit", "beside"))
    export = lake.etl("export", lake.table("silver"), Target.s3(lake.bucket, "export/"))
    partner = lake.etl("partner", Source.s3(s3.Bucket.from_bucket_name(lake, "Same", "lake"), "export/eu/"))
    checked = contract(name="checked", rules=['ReferentialIntegrity "id" "known.id" = 1.0'])
    referring = EtlContract(
        lake,
        "Checked",
        contract=checked,
        source=Source.s3(lake.bucket, "exports/"),
        target=Target.s3(lake.bucket, "checked/"),
        references={"known": lake.table("silver")},
    )
    assert list(map(above, (bronze, silver, audit, beside, export, partner, referring))) == [
        [],
        ["bronze"],
        ["silver"],
        ["silver"],
        ["silver", "audit", "beside"],
        ["export"],
        [],
    ]


def test_a_stack_that_an_app_holds_twice_is_not_tied_to_its_twin():
    app = new_app()
    for lake in (Lake(app, "Dev", "dev-lake"), Lake(app, "Prod", "prod-lake")):
        bronze = lake.etl("bronze", Source.s3(lake.bucket, "in/"))
        assert lake.etl("silver", lake.table("bronze"))._registration.depends_on == (bronze.gate_id,)
    assert len(app.node.find_child("Dev").node.find_child("silver")._registration.depends_on) == 1


def test_a_circle_is_refused_with_its_path_unless_one_link_is_only_shown():
    lake = Lake()
    lake.etl("b", lake.etl("a", lake.table("c")))
    with pytest.raises(DqgateError, match="Lake/c -> Lake/b -> Lake/a -> Lake/c"):
        lake.etl("c", lake.table("b"))
    lake = Lake()
    assert above(lake.etl("b", lake.etl("a", lake.table("b")), follow_upstream=False)) == ["a"]


def test_what_cannot_be_followed_is_refused_with_the_way_to_do_it():
    app = new_app()
    here, there = (
        Lake(app, f"In{digit}", env=Environment(account=digit * 12, region="us-east-1")) for digit in "12"
    )
    with pytest.raises(DqgateError, match=r"share_with\(\) there"):
        here.etl("silver", there.etl("bronze", Source.s3(there.bucket, "in/")))
    promises = contract(on_failure="continue")
    job = JobContract(here, "Job", contract=promises, job_name="nightly", evaluation_context="node")
    with pytest.raises(DqgateError, match="the contract in depends_on="):
        here.etl("gold", job)
    with pytest.raises(DqgateError, match="run_on_arrival needs"):
        here.etl("loose", here.table("unknown"), run_on_arrival=True)


def test_a_reader_follows_the_writers_of_other_stacks_as_well_as_its_own():
    europe = Lake(name="Europe")
    america = Lake(europe.node.root, "America")
    for lake, name in ((europe, "eu"), (america, "us")):
        lake.etl(name, Source.s3(lake.bucket, f"in/{name}/"), Target.s3(lake.bucket, f"bronze/{name}/"))
    assert above(america.etl("all", Source.s3(america.bucket, "bronze/"))) == ["eu", "us"]


def test_a_table_is_above_a_contract_that_loads_its_files():
    lake = Lake()
    lake.catalog("raw", Source.table("raw", database="sales", bucket=lake.bucket, prefix="raw/"))
    lake.catalog("anywhere", lake.table("anywhere"))
    beside = lake.etl("beside", Source.s3(lake.bucket, "raw2/"))
    loader = lake.etl("loader", Source.s3(lake.bucket, "raw/eu/"))
    assert list(map(above, (beside, loader))) == [[], ["raw"]]
