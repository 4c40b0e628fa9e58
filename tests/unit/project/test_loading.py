from datetime import timedelta

import jsonschema
import pytest
from ruamel.yaml import YAML

from dqgate import ContractError
from dqgate.project import find_project, members
from dqgate.project.project import gate_id
from dqgate.project.schema import contract_schema, project_schema
from dqgate_runtime import names
from tests.support.projects import ORDERS, PROJECT, contract_text, in_place, loaded, write_project


def read(env="prod"):
    project = find_project()
    return members(project, project.environment(env))


def test_each_environment_has_its_own_values_and_gates(here, monkeypatch):
    hourly = loaded("clean", more="schedule: 1h\nglue_version: '6.0'\nenforce: true")
    write_project(
        here, {"sales/eu/orders": ORDERS, "clean": hourly, "daily": in_place("daily", "a.b"), "_old/x": "?"}
    )
    monkeypatch.chdir(here / "contracts" / "sales")
    dev, prod = read("dev"), read("prod")

    assert [(each["orders"].gate_id, each["orders"].contract.max_quarantined) for each in (dev, prod)] == [
        ("dev-orders", 0.9),
        ("prod-orders", 0.02),
    ]
    assert (prod["orders"].stack, prod["clean"].stack) == ("lake-prod-sales", "lake-prod-contracts")
    assert prod["orders"].props["source"].location == "s3://lake-prod/landing/orders/"
    assert (dev["orders"].props["enforce"], dev["orders"].props["glue_version"]) == (False, "5.1")
    assert [dev["clean"].props[key] for key in ("enforce", "glue_version", "schedule")] == [
        True,
        "6.0",
        timedelta(hours=1),
    ]
    assert "glue_version" not in dev["daily"].props  # A default applies only to the kinds that take it.


def test_contracts_come_after_those_above_them_whether_or_not_they_name_them(here):
    contracts = {
        "a": in_place("gold", "shop.gold", "depends_on: [audit, {gate: prod-fx}]"),
        "b": in_place("audit", "SHOP.silver"),
        "c": in_place("second-audit", "shop.silver"),
        "d": loaded("silver", "{contract: bronze}"),
        "e": loaded("bronze", '{table: shop.orders, location: "s3://${LAKE}/x"}'),
        "f": ORDERS,
    }
    write_project(here, contracts)
    assert [(name, member.upstream) for name, member in read().items()] == [
        ("orders", ()),
        ("bronze", ("orders",)),
        ("silver", ("bronze",)),
        ("audit", ("silver",)),
        ("second-audit", ("silver",)),
        ("gold", ("audit",)),
    ]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (loaded("x", "s3://${LAKES}/in/"), "x.yaml:6:11", "Did you mean `LAKE`"),
        (loaded("x", "{contract: order}"), "x.yaml:6:22", "Did you mean `orders`"),
        (loaded("x", more="depends_on: [nobody]"), "x.yaml:8:16", "has no contract `nobody`"),
        (loaded("x", "{contract: x}"), "x.yaml:6:22", "x -> x"),
        (loaded("orders"), "x.yaml:1:1", "already the name of contracts/orders.yaml:1:1"),
        (loaded("Orders"), "x.yaml:1:1", "both have the gate `prod-orders`"),
        (loaded("x", more="schedul: 1h"), "x.yaml:8:3", "Did you mean `schedule`"),
        (loaded("x", more="schedule: 90s"), "x.yaml:8:13", "whole minutes"),
        (loaded("x", more="worker_type: G.3X"), "x.yaml:8:16", "`G.1X`, `G.2X`"),
        (loaded("x", more="gate_name: My_Gate"), "x.yaml:8:14", "lower-case letters"),
        (loaded("x", more="job: nightly"), "x.yaml:5:1", "This one has several"),
        (loaded("x", more="schedule: cron(0 6 * * *)"), "x.yaml:8:13", "six fields"),
        (loaded("x", more="schedule: cron(0 6 * * MON *)"), "x.yaml:8:13", "six fields"),
        (loaded("x", more="schedule: rate(1 hours)"), "x.yaml:8:13", "whole minutes"),
        (loaded("x", "s3://lake/$STAGE/in/"), "x.yaml:6:11", "is written `${NAME}`"),
        (loaded("x", "s3://lake/${var.stage}/in/"), "x.yaml:6:11", "is written `${NAME}`"),
        (loaded("x", "s3://lake/a/${NONE:-}/in/"), "x.yaml:6:11", "Is a variable empty"),
        (loaded("x", "s3://lake/in/*.csv"), "x.yaml:6:11", "with `pattern`"),
        (loaded("x", "s3://lake/in/orders.csv"), "x.yaml:6:11", "the file's folder"),
        (in_place("x", "$DB.orders"), "x.yaml:6:10", "is written `${NAME}`"),
        (loaded("x", "lake/in"), "x.yaml:6:11", "an S3 folder"),
        (contract_text("x", "source: s3://abc/in"), "x.yaml:5:1", "`target` is required"),
        (contract_text("x", "table: shop.x"), "x.yaml:5:1", "`location` is required"),
        (in_place("x", "a.b", "glue_version: '5.0'"), "x.yaml:8:3", "not a key of `deploy`"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mistake_in_a_contract_has_its_place_and_its_fix(here, text, place, words):
    write_project(here, {"orders": ORDERS, "x": text})
    with pytest.raises(ContractError) as caught:
        read()
    (finding,) = caught.value.findings
    assert (str(finding.location), words in finding.message) == (f"contracts/{place}", True), finding


def test_a_contract_that_does_not_follow_its_upstream_closes_no_circle(here):
    files = contract_text("files", "source: {contract: cleaned}\ntarget: s3://${LAKE}/out/")
    write_project(here, {"files": files, "cleaned": loaded("cleaned", "s3://${LAKE}/out/eu/")})
    with pytest.raises(ContractError, match="above each other"):
        read()
    write_project(here, {"cleaned": loaded("cleaned", "s3://${LAKE}/out/eu/", "follow_upstream: false")})
    assert {name: member.upstream for name, member in read().items()} == {
        "cleaned": ("files",),
        "files": ("cleaned",),
    }


def test_a_circle_is_refused_with_its_path(here):
    write_project(here, {a: loaded(a, f"{{contract: {b}}}") for a, b in ("ab", "bc", "ca")})
    with pytest.raises(ContractError, match=r"a -> c -> b -> a|b -> a -> c -> b|c -> b -> a -> c"):
        read()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"111111111111"', "1111", "dqgate.yaml:6:14.*12 digits"),
        ("  dev:", "  Dev_1:", "dqgate.yaml:5:3.*lower-case"),
        ("{enforce: false}", "{source: 's3://abc/'}", "dqgate.yaml:9:14.*not a key of `deploy`"),
        ("MAX_BAD: 0.9", "MAX_BAD: [1]", "dqgate.yaml:8:.*text or a number"),
        ("notify", "notfy", "dqgate.yaml:2:7.*Did you mean `notify`"),
        (", MAX_BAD: 0.02", "", r"orders.yaml:5:18.*`\$\{MAX_BAD\}` has no value"),
    ],
)
def test_a_mistake_in_the_project_has_its_place_and_its_fix(here, old, new, words):
    write_project(here, {"orders": ORDERS}, PROJECT.replace(old, new))
    with pytest.raises(ContractError, match=words):
        read()


def test_a_variable_of_only_another_environment_is_missed_even_inside_a_string(here):
    rule = """rules: ['ColumnValues "id" != "${TESTER}"']\n"""
    write_project(here, {"x": loaded("x", extra=rule)}, PROJECT.replace("MAX_BAD: 0.9", "TESTER: bob"))
    assert read("dev")
    with pytest.raises(ContractError, match="TESTER"):
        read("prod")


def test_a_table_is_above_a_contract_that_loads_its_files(here):
    files = {"raw": in_place("raw", "a.raw"), "x": loaded("x", "s3://${LAKE}/tables/raw/"), "y": loaded("y")}
    write_project(here, files)
    assert {name: member.upstream for name, member in read().items()} == {"raw": (), "x": ("raw",), "y": ()}


def test_any_name_gives_a_gate_id_of_its_own():
    contracts = ("Web Orders", "a" * 60, "a" * 61, "заказы", "счета", "???")
    ids = [gate_id("production", name) for name in contracts]
    assert ids[0] == "production-web-orders"
    assert gate_id("dev", "caf\u00e9") == gate_id("dev", "cafe\u0301")
    assert len(set(ids)) == len(ids) and all(map(names.is_gate_id, ids))


@pytest.mark.parametrize(
    ("schema", "text", "wrong"),
    [
        (contract_schema, ORDERS, {"deploy": {"table": "a.b", "location": "s3://abc", "flex": True}}),
        (contract_schema, loaded("x", "{contract: y}", "enforce: ${ON}"), {"max_quarantined": "much"}),
        (project_schema, PROJECT, {"environments": {"dev": {"hub": {"dashbord": False}}}}),
    ],
    ids=["orders", "chained", "project"],
)
def test_an_editor_accepts_variables_and_flags_mistakes(schema, text, wrong):
    jsonschema.Draft7Validator.check_schema(schema())
    validator, document = jsonschema.Draft7Validator(schema()), YAML(typ="safe").load(text)
    validator.validate(document)
    assert not validator.is_valid(document | wrong)
