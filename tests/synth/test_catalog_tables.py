"""Tables as teams name them: by Cfn construct, before they exist, and in another account."""

import json

import pytest
from aws_cdk import Aws, Environment
from aws_cdk import aws_glue as glue
from aws_cdk import aws_s3 as s3

from dqgate import DqgateError
from dqgate_cdk import ContractHub, Source, Target
from tests.support.apps import contract
from tests.support.environment import ACCOUNT, REGION
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("catalog-tables")

OTHER = "222222222222"
HERE = {"env": Environment(account=ACCOUNT, region=REGION)}


def imported(shop, account=OTHER, region=REGION):
    arn = f"arn:aws:glue:{region}:{account}:table/shared/parcels"
    return Source.table(glue.S3Table.from_table_arn(shop, "Parcels", arn), bucket=shop.bucket)


def request_of(assembly):
    return json.loads(assembly.one("AWS::SSM::Parameter", "Customers").properties["Value"])["request"]


@pytest.mark.parametrize("as_objects", [True, False])
def test_cfn_databases_tables_and_connections_are_taken(as_objects):
    shop = Shop()
    bucket = s3.Bucket(shop, "Files")
    database = glue.CfnDatabase(shop, "Sales", catalog_id=Aws.ACCOUNT_ID, database_input={"name": "sales"})
    storage = {"location": f"s3://{bucket.bucket_name}/people/", "columns": [{"name": "id", "type": "int"}]}
    definition = {"name": "people", "storageDescriptor": storage}
    if as_objects:
        storage = glue.CfnTable.StorageDescriptorProperty(**storage)
        definition = glue.CfnTable.TableInputProperty(name="people", storage_descriptor=storage)
    table = glue.CfnTable(
        shop, "People", catalog_id=Aws.ACCOUNT_ID, database_name=database.ref, table_input=definition
    )
    connection = glue.CfnConnection(
        shop, "Vpc", catalog_id=Aws.ACCOUNT_ID, connection_input={"connectionType": "NETWORK"}
    )
    ContractHub.configure(shop, results_database=database)
    shop.catalog(table=table, connection=connection)
    target = Target.iceberg(database=database, table="orders", bucket=bucket)
    shop.etl(source=table, target=target, connections=[connection])
    assembly = shop.assembly()

    connection_name = assembly.one("AWS::Glue::Connection").name
    read = {"DatabaseName": "sales", "TableName": "people", "ConnectionName": connection_name}
    assert request_of(assembly)["DataSource"] == {"GlueTable": read}
    assert assembly.one("AWS::Glue::Job").properties["Connections"] == {"Connections": [connection_name]}
    ruleset = assembly.one("AWS::Glue::DataQualityRuleset", "Customers")
    assert "People" in ruleset.definition["DependsOn"]
    statements = assembly.statements(assembly.one("AWS::IAM::Role", "CustomersRole").arn)
    assert f"{assembly.one('AWS::S3::Bucket', 'Files').arn}/people/*" in json.dumps(statements)
    with pytest.raises(DqgateError, match="no column `idd`"):
        shop.etl("Typo", source=table, contract=contract(rules=['IsComplete "idd"']))


def test_the_ruleset_of_a_table_that_is_only_named_deploys_without_it():
    shop = Shop()
    shop.catalog()
    assembly = shop.assembly()
    assert "TargetTable" not in assembly.one("AWS::Glue::DataQualityRuleset").properties
    assert request_of(assembly)["DataSource"]["GlueTable"]["TableName"] == "customers"


def test_a_catalog_contract_judges_the_table_of_the_other_account_and_not_a_local_one():
    shop = Shop(**HERE)
    shop.catalog(table=imported(shop), lake_formation=True)
    assembly = shop.assembly()

    assert request_of(assembly)["DataSource"]["GlueTable"]["CatalogId"] == OTHER
    assert "TargetTable" not in assembly.one("AWS::Glue::DataQualityRuleset").properties
    for role in ("CustomersRole", "CustomersStarter"):
        granted = json.dumps(assembly.statements(assembly.one("AWS::IAM::Role", role).arn))
        assert f":{OTHER}:table/shared/parcels" in granted
        assert f":{ACCOUNT}:table/shared/parcels" not in granted
    read = assembly.one("AWS::LakeFormation::PrincipalPermissions", "CustomersLakeFormationRead")
    assert read.properties["Resource"]["Table"]["CatalogId"] == OTHER


NAMESPACE = "s3tablescatalog/depot/sales"
GLUE = f"arn:aws:glue:{REGION}:{ACCOUNT}"
IN_S3_TABLES = {
    "path": lambda shop: Source.table("parcels", database=NAMESPACE),
    "path with account": lambda shop: Source.table("parcels", database=f"{ACCOUNT}:{NAMESPACE}"),
    "table": lambda shop: glue.S3Table.from_table_arn(shop, "T", f"{GLUE}:table/{NAMESPACE}/parcels"),
    "database": lambda shop: Source.table(
        "parcels", database=glue.Database.from_database_arn(shop, "D", f"{GLUE}:database/{NAMESPACE}")
    ),
}


@pytest.mark.parametrize("named_by", IN_S3_TABLES)
def test_a_catalog_contract_judges_a_table_in_s3_tables(named_by):
    shop = Shop(**HERE)
    shop.catalog(table=IN_S3_TABLES[named_by](shop), lake_formation=True)
    assembly = shop.assembly()

    catalog_id = f"{ACCOUNT}:s3tablescatalog/depot"
    read = {"CatalogId": catalog_id, "DatabaseName": "sales", "TableName": "parcels"}
    assert request_of(assembly)["DataSource"] == {"GlueTable": read}
    assert "TargetTable" not in assembly.one("AWS::Glue::DataQualityRuleset").properties
    for role in ("CustomersRole", "CustomersStarter"):
        statements = assembly.statements(assembly.one("AWS::IAM::Role", role).arn)
        for resource in ("catalog/s3tablescatalog/depot", f"table/{NAMESPACE}/parcels", "bucket/depot"):
            assert f'{ACCOUNT}:{resource}"' in json.dumps(statements)
        assert ":table/sales/parcels" not in json.dumps(statements)
        (rows,) = (found for found in statements if "s3tables:GetTableData" in found["Action"])
        assert set(rows["Condition"]["StringEquals"].values()) == {"sales", "parcels"}
    grant = assembly.one("AWS::LakeFormation::PrincipalPermissions", "CustomersLakeFormationRead")
    assert grant.properties["Resource"]["Table"]["CatalogId"] == catalog_id


def test_dqgates_own_job_refuses_s3_tables():
    shop = Shop()
    table = Source.table("parcels", database=NAMESPACE)
    target = Target.iceberg(database=NAMESPACE, table="parcels", bucket=shop.bucket)
    for number, props in enumerate([{"source": table}, {"references": {"p": table}}, {"target": target}]):
        with pytest.raises(DqgateError, match=r"sales\.parcels is in S3 Tables.*JobContract"):
            shop.etl(f"Orders{number}", **props)
    with pytest.raises(DqgateError, match="s3tablescatalog/BUCKET/NAMESPACE"):
        Source.table("parcels", database="s3tablescatalog/depot")


def other_database(shop):
    return glue.Database.from_database_arn(shop, "Theirs", f"arn:aws:glue:{REGION}:{OTHER}:database/shared")


@pytest.mark.parametrize(
    "build",
    [
        lambda shop: shop.etl(source=imported(shop)),
        lambda shop: shop.etl(references={"parcels": imported(shop)}),
        lambda shop: shop.etl(
            target=Target.iceberg(database=other_database(shop), table="orders", bucket=shop.bucket)
        ),
        lambda shop: shop.catalog(table=imported(shop, ACCOUNT, "eu-west-1")),
        lambda shop: ContractHub(shop, "Hub", results_database=other_database(shop)),
    ],
    ids=["source", "reference", "target", "region", "results"],
)
def test_a_catalog_that_would_be_mistaken_for_the_local_one_is_refused(build):
    with pytest.raises(DqgateError, match=f"is in ({OTHER}|eu-west-1), and the stack is not"):
        build(Shop(**HERE))


def test_a_stack_with_no_environment_deploys_only_where_its_table_is():
    shop = Shop()
    shop.catalog(table=imported(shop))
    rule = shop.assembly().templates["Shop"]["Rules"][f"DqgateDeployedIn{OTHER}"]
    assert rule["Assertions"][0]["Assert"] == {"Fn::Equals": [{"Ref": "AWS::AccountId"}, OTHER]}
