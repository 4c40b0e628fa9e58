"""Synth stops, naming the cause."""

import json

import pytest
from aws_cdk import Aws, Duration, Environment, aws_glue, aws_glue_alpha
from aws_cdk import aws_sns as sns
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk.assertions import Annotations, Match

from dqgate import DqgateError
from dqgate_cdk import CatalogResults, ContractHub, Source, Target
from tests.support.apps import contract, new_app
from tests.support.environment import ACCOUNT, REGION
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("refusals")


def table_contract(**keys):
    return contract(**({"on_failure": "halt_downstream"} | keys))


def glue_table(shop, glue):
    database = glue.Database(shop, "Sales", database_name="sales")
    return database, glue.S3Table(
        shop,
        "Table",
        database=database,
        columns=[glue.Column(name="id", type=glue.Schema.BIG_INT)],
        partition_keys=[glue.Column(name="day", type=glue.Schema.STRING)],
        data_format=glue.DataFormat.PARQUET,
    )


def imported_machine(shop, name, region=REGION):
    arn = f"arn:aws:states:{region}:{ACCOUNT}:stateMachine:{name}"
    return sfn.StateMachine.from_state_machine_arn(shop, "Imported", arn)


CASES = {
    "a rule that can never pass": (
        lambda shop: shop.etl(contract=contract(rules=['Completeness "id" > 95'])),
        "95",
    ),
    "a timeout of part of a minute": (lambda shop: shop.etl(timeout=Duration.seconds(90)), "whole minutes"),
    "an alias with no dataset": (
        lambda shop: shop.etl(
            contract=contract(rules=['RowCountMatch "customer" > 0.5']),
            references={"customers": shop.table("c")},
        ),
        "reads `customer`.*Did you mean `customers`",
    ),
    "an alias in SQL": (
        lambda shop: shop.etl(contract=contract(rules=['CustomSql "select count(*) from rates" > 0'])),
        "reads `rates`",
    ),
    "a column that the table lacks": (
        lambda shop: shop.catalog(
            contract=table_contract(rules=['IsComplete "idd"']), table=glue_table(shop, aws_glue)[1]
        ),
        "idd.*Did you mean `id`",
    ),
    "an Express machine": (
        lambda shop: shop.etl().halts(shop.machine(state_machine_type=sfn.StateMachineType.EXPRESS)),
        "Shop/Reports is an Express state machine",
    ),
    "an alias of a machine": (
        lambda shop: shop.etl().halts(imported_machine(shop, "reports:live")),
        r"version or an alias.*stateMachine:reports instead",
    ),
    "a token in a rule": (lambda shop: shop.etl(contract=contract(description=Aws.REGION)), "CDK token"),
    "a dynamic reference in a rule": (
        lambda shop: shop.etl(contract=contract(rules=['ColumnValues "a" = "{{resolve:ssm:secret}}"'])),
        "resolve:",
    ),
    "a mapping that no rule uses": (
        lambda shop: shop.etl(file_locations={"s3://partner": shop.bucket}),
        "s3://partner/",
    ),
    "a score of 80": (lambda shop: shop.etl().on_score_below("Low", 80), "between 0 and 1"),
    "a FIFO topic": (lambda shop: ContractHub(shop, "Hub", topic=sns.Topic(shop, "T", fifo=True)), "FIFO"),
    "a sweep in seconds": (
        lambda shop: ContractHub(shop, "Hub", sweep_interval=Duration.seconds(30)),
        "whole minutes",
    ),
    "files for a catalog run": (
        lambda shop: shop.catalog(table=Source.s3(shop.bucket, "x")),
        "only catalog tables",
    ),
    "a row cap without rows": (lambda shop: shop.catalog(results=CatalogResults(max_rows=5)), "needs `rows`"),
    "an unknown kind of rows": (
        lambda shop: shop.catalog(results=CatalogResults(rows="FAILED")),
        "FAILED_ONLY",
    ),
    "observations without anomalies": (
        lambda shop: shop.catalog(results=CatalogResults(observations=True)),
        "anomalies",
    ),
    "a query too long to register": (lambda shop: shop.catalog(preprocessing_query="x" * 9000), "Shorten"),
}


@pytest.mark.parametrize(("build", "message"), CASES.values(), ids=CASES)
def test_refused(build, message):
    with pytest.raises(DqgateError, match=message):
        build(Shop())


@pytest.mark.parametrize(
    ("keys", "what"),
    [
        ({"rules": ["RowCount > last()"]}, "a dynamic rule"),
        ({"analyzers": ["RowCount"]}, "analyzers"),
        ({"rules": ['RowCount > 0 labels=["team"="crm"]']}, "labels"),
        ({"filtered_rows": "skipped"}, "filtered_rows"),
        ({"columns": {"c": {"values": [f"value {n}" for n in range(300)]}}}, "a rule of 2048 characters"),
        *(
            ({"on_failure": action}, f"on_failure: {action}")
            for action in ("quarantine", "fail_without_loading", "fail_after_loading", "write_audit_publish")
        ),
    ],
)
def test_a_catalog_contract_points_to_etl_contract(keys, what):
    with pytest.raises(DqgateError, match=f"cannot have {what}.*Use EtlContract"):
        Shop().catalog(contract=table_contract(**keys))


def test_what_lies_in_another_account_or_region_than_its_hub_is_refused():
    app = new_app()
    shop = Shop(app, env=Environment(account=ACCOUNT, region=REGION))
    abroad = Shop(app, "Abroad", env=Environment(account=ACCOUNT, region="eu-west-1"))
    other = Shop(app, "Other", env=Environment(account="210987654321", region=REGION))
    orders = shop.etl()
    for build, message in (
        (
            lambda: abroad.etl(hub=orders.hub),
            "Abroad/Orders is in eu-west-1, and the hub Shop/DqgateHub in us",
        ),
        (lambda: orders.require_open(abroad, "Ok"), "Abroad is in eu-west-1"),
        (lambda: orders.halts(other.machine()), "Other/Reports is in 210987654321"),
        (lambda: orders.halts(imported_machine(other, "reports")), "Other/Imported is in 210987654321"),
        (lambda: orders.halts(imported_machine(shop, "reports", "eu-west-1")), "Imported is in eu-west-1"),
    ):
        with pytest.raises(DqgateError, match=message):
            build()


def test_lints_warnings_appear_at_synth():
    shop = Shop()
    shop.etl(contract=contract(rules=['Completeness "id" between 0.9 and 1']))
    Annotations.from_stack(shop).has_warning("/Shop/Orders", Match.string_like_regexp("dqgate:"))


@pytest.mark.parametrize("glue", [aws_glue, aws_glue_alpha], ids=["stable", "alpha"])
def test_tables_and_databases_of_either_glue_module_are_accepted(glue):
    shop = Shop()
    database, table = glue_table(shop, glue)
    imported = glue.S3Table.from_table_arn(
        shop, "Rates", "arn:aws:glue:us-east-1:123456789012:table/finance/rates"
    )
    hub = ContractHub(shop, "Hub", results_database=database)
    shop.catalog(
        contract=table_contract(rules=['IsComplete "day"']),
        table=table,
        references={"rates": Source.table(imported, bucket=shop.bucket)},
        hub=hub,
    )
    shop.etl(
        source=table, target=Target.iceberg(database=database, table="orders", bucket=shop.bucket), hub=hub
    )
    assembly = shop.assembly()

    ruleset, created = (
        assembly.one("AWS::Glue::DataQualityRuleset", "Customers"),
        assembly.one("AWS::Glue::Table", "Table"),
    )
    assert ruleset.properties["TargetTable"] == {"DatabaseName": "sales", "TableName": created.name}
    assert created.logical_id in ruleset.definition["DependsOn"]
    request = json.loads(assembly.one("AWS::SSM::Parameter", "Customers").properties["Value"])["request"]
    assert request["AdditionalDataSources"]["rates"]["GlueTable"] == {
        "DatabaseName": "finance",
        "TableName": "rates",
    }


def test_a_users_text_stays_text_in_a_registration():
    query = "SELECT '{{resolve:ssm:x}}', \"a\\b\", 'é' FROM customers"
    shop = Shop()
    shop.catalog(preprocessing_query=query)
    value = shop.assembly().one("AWS::SSM::Parameter", "Customers").properties["Value"]
    assert "{{" not in value
    assert json.loads(value)["request"]["DataSource"]["DataQualityGlueTable"]["PreProcessingQuery"] == query


@pytest.mark.parametrize("keys", [{"columns": {"weight": {"min": 0}}}, {"rules": ['Mean "weight" > 1']}])
def test_a_number_is_not_compared_with_an_untyped_csv_column(keys):
    shop = Shop()
    files = Source.s3(shop.bucket, "in", format="csv")
    with pytest.raises(DqgateError, match="In CSV, a column is text"):
        shop.etl(contract=contract(**keys), source=files)
    shop.etl("OnTrial", contract=contract(**keys), source=files, enforce=False)
    shop.etl(
        "Typed", contract=contract(**keys | {"columns": {"weight": {"type": "int", "min": 0}}}), source=files
    )
    shop.node.try_remove_child("Orders")
    Annotations.from_stack(shop).has_warning("/Shop/OnTrial", Match.string_like_regexp("In CSV"))


def test_two_hubs_that_are_lent_one_database_have_a_view_each():
    shop = Shop()
    database = aws_glue.Database(shop, "Quality", database_name="quality")
    hubs = [ContractHub(shop, id, results_database=database, results_bucket=shop.bucket) for id in "AB"]
    tables = [
        table.properties["TableInput"]["Name"] for table in shop.assembly().resources("AWS::Glue::Table")
    ]
    assert len(set(tables)) == 4 and {hub.gates_view for hub in hubs} < set(tables)
