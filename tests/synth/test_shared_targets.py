"""Which contracts of an app may write to one target."""

import pytest
from aws_cdk import Aws, CfnParameter, Environment, Fn, Stage
from aws_cdk import aws_glue as glue
from aws_cdk import aws_s3 as s3

from dqgate_cdk import Source, Target, Transform
from dqgate_runtime.errors import InputError
from tests.support.apps import contract, new_app
from tests.synth.shop import Shop

HERE, THERE = (Environment(account=digit * 12, region="us-east-1") for digit in "12")
TRIAL = {"enforce": False}
CONTINUES = {"contract": contract(on_failure="continue")}


def table(bucket, name="orders", database="sales", **options):
    return Target.iceberg(database=database, table=name, bucket=bucket, **options)


def files(bucket):
    return Target.s3(bucket, "out/")


@pytest.mark.parametrize("target", [table, files])
@pytest.mark.parametrize("order", [("Lax", "Strict"), ("Strict", "Lax")])
@pytest.mark.parametrize(
    ("lax", "cause"), [(TRIAL, "is on trial"), (CONTINUES, "has `on_failure: continue`")]
)
def test_bad_rows_cannot_land_behind_another_contracts_open_gate(target, order, lax, cause):
    shop, props = Shop(), {"Lax": lax, "Strict": {}}
    shop.etl(order[0], target=target(shop.bucket), **props[order[0]])
    with pytest.raises(InputError, match=f"`Shop/Lax` {cause}, .* the open gate of `Shop/Strict`. Give it"):
        shop.etl(order[1], target=target(shop.bucket), **props[order[1]])


@pytest.mark.parametrize(
    ("first", "second"), [({}, {}), (TRIAL, TRIAL), (CONTINUES, CONTINUES), (TRIAL, TRIAL | CONTINUES)]
)
def test_contracts_that_promise_alike_can_share_a_target(first, second):
    shop = Shop()
    shop.etl("First", target=table(shop.bucket), **first)
    shop.etl("Second", target=table(shop.bucket), **second)


@pytest.mark.parametrize("prefix", ["in/", "in/eu/"])
def test_two_contracts_cannot_append_the_same_files(prefix):
    shop = Shop()
    shop.etl("First", source=Source.s3(shop.bucket, prefix), target=table(shop.bucket))
    with pytest.raises(InputError, match=r"`Shop/First` appends the same rows to `sales\.orders`"):
        shop.etl("Second", source=Source.s3(shop.bucket, "in/"), target=table(shop.bucket))


def test_two_contracts_cannot_append_the_same_table_by_its_contract_and_by_its_name():
    shop = Shop()
    shop.etl("First", source=shop.etl("Raw"), target=files(shop.bucket))
    with pytest.raises(InputError, match="loaded twice"):
        shop.etl("Second", source=shop.table("raw"), target=files(shop.bucket))


def test_two_contracts_can_each_append_their_own_share(tmp_path):
    shop, script = Shop(), tmp_path / "share.py"
    script.write_text("def transform(rows):\n    return rows\n")
    unknown = CfnParameter(shop, "Folder").value_as_string
    sources = [
        *(Source.s3(shop.bucket, "in/", pattern=pattern) for pattern in ("eu_*", "us_*")),
        *(Source.s3(shop.bucket, prefix) for prefix in ("more/", f"more/{unknown}/")),
        *(Source.table("raw", database="sales", bucket=shop.bucket, predicate=f"n = {n}") for n in (1, 2)),
    ]
    for number, source in enumerate(sources):
        shop.etl(f"Share{number}", source=source, target=table(shop.bucket))
    shop.etl(source=sources[0], target=table(shop.bucket), transform=Transform.from_file(script))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"prefix": "b/"}, "another folder"), ({"name": "other", "prefix": "a/"}, "another table")],
)
def test_two_targets_share_their_table_and_their_folder_or_neither(options, words):
    shop = Shop()
    shop.etl("First", target=table(shop.bucket, prefix="a/"))
    with pytest.raises(InputError, match=words):
        shop.etl("Second", target=table(shop.bucket, **options))


@pytest.mark.parametrize("prefixes", [("out/", "out/eu/"), ("out/eu/", "out/")])
def test_a_target_inside_one_of_plain_files_is_refused_in_either_order(prefixes):
    shop = Shop()
    first, second = (Target.s3(shop.bucket, prefix) for prefix in prefixes)
    shop.etl("First", target=first)
    shop.etl("Beside", target=Target.s3(shop.bucket, "outer/"))
    with pytest.raises(InputError, match="`s3://shop-lake/out/eu/` lies inside `s3://shop-lake/out/`"):
        shop.etl("Second", target=second)


def test_a_database_is_the_same_by_its_construct_and_by_its_name():
    shop = Shop()
    shop.etl("First", target=table(shop.bucket, database=glue.Database(shop, "Sales", database_name="sales")))
    shop.etl("Second", target=table(shop.bucket))
    with pytest.raises(InputError, match="is on trial"):
        shop.etl("Third", target=table(shop.bucket), **TRIAL)


def test_a_bucket_with_no_name_yet_is_the_same_in_another_stack():
    shop = Shop()
    bucket = s3.Bucket(shop, "Unnamed")
    shop.etl(target=files(bucket))
    with pytest.raises(InputError, match=r"would land in `s3://\.\.\./out/` behind"):
        Shop(shop.node.root, "Other").etl(target=files(bucket), **TRIAL)


def of_the_account(shop):
    return s3.Bucket.from_bucket_name(shop, "Own", f"lake-{Aws.ACCOUNT_ID}")


@pytest.mark.parametrize("target", [table, files])
@pytest.mark.parametrize(
    "bucket",
    [
        of_the_account,
        lambda shop: s3.Bucket(shop, "Own"),
        lambda shop: s3.Bucket(shop, "Own", bucket_name=f"{shop.stack_name.lower()}-lake"),
        lambda shop: s3.Bucket.from_bucket_name(shop, "Own", CfnParameter(shop, "Name").value_as_string),
    ],
)
def test_a_stack_can_be_held_twice_for_accounts_that_the_app_does_not_name(bucket, target):
    app = new_app()
    dev, prod = Shop(app, "Dev"), Shop(app, "Prod")
    dev.etl(target=target(bucket(dev)), **TRIAL)
    prod.etl(target=target(bucket(prod)))


def test_an_accounts_id_is_the_same_within_a_stack():
    shop = Shop()
    bucket = of_the_account(shop)
    shop.etl(target=files(bucket))
    with pytest.raises(InputError, match=r"`s3://lake-\.\.\./out/`"):
        shop.etl("Trial", target=files(bucket), **TRIAL)


def test_two_imports_of_one_export_are_one_bucket():
    shop = Shop()
    one, other = (s3.Bucket.from_bucket_name(shop, id, Fn.import_value("lake")) for id in "AB")
    with pytest.raises(InputError, match="inside the source"):
        shop.etl("Loop", source=Source.s3(one), target=files(other))
    shop.etl(target=files(one))
    with pytest.raises(InputError, match="is on trial"):
        shop.etl("Trial", target=files(other), **TRIAL)


def test_two_accounts_have_their_own_tables_and_the_same_folders():
    app = new_app()
    here, there = Shop(app, "Here", env=HERE), Shop(app, "There", env=THERE)
    here.etl()
    there.etl(**TRIAL)
    with pytest.raises(InputError, match="is on trial"):
        Shop(app, "AlsoHere", env=HERE).etl(**TRIAL)
    here.etl("Files", target=files(here.bucket))
    with pytest.raises(InputError, match="is on trial"):
        there.etl("Files", target=files(there.bucket), **TRIAL)


def test_two_definitions_of_one_deployed_stack_do_not_conflict():
    app = new_app()
    for stage in ("Direct", "Piped"):
        Shop(Stage(app, stage), stack_name="shop", env=HERE).etl()
