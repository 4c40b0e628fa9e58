"""A project as stacks: in an app, in a pipeline, and as `dqgate synth` writes it."""

import json

import pytest
from aws_cdk import Stack, Stage, pipelines
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.cloudformation_include import CfnInclude
from cfnlint.api import ManualArgs, lint

from dqgate import ContractError, DqgateError
from dqgate_cdk import ContractHub, ContractSet
from dqgate_sandbox.cloudformation.assembly import read_assembly
from tests.support.apps import new_app, synthesized
from tests.support.projects import ORDERS, PROJECT, contract_text, dqgate, in_place, loaded, write_project
from tests.unit.project.test_refusals import ABOVE, REFUSED
from tools import deploy_keys

pytestmark = pytest.mark.xdist_group("contract-set")

ROLE = "arn:aws:iam::222222222222:role/nightly"
KEY = "arn:aws:kms:eu-west-1:222222222222:key/1234abcd-12ab-34cd-56ef-1234567890ab"
EVERY_KIND = {
    "sales/orders": ORDERS,
    "sales/clean": loaded(
        "clean",
        "{contract: orders}",
        """\
schedule: cron(0 6 * * ? *)
timeout: 90m
worker_type: g.2x
transform: tidy.py
arguments: {--day: 5}
notify_on_failed_rules: true
share_with: [333333333333]
shared: true
""",
    ),
    "files": contract_text(
        "files",
        """\
source: {location: "s3://${LAKE}/in", format: csv, csv: {delimiter: ";"}, max_files: 7}
target: {location: "s3://${LAKE}/out", format: json}
""",
    ),
    "reports/daily": in_place(
        "daily",
        "gold.daily",
        "depends_on: [clean, {gate: prod-fx}]\npredicate: day > 3\nresults: {rows: failed_only}",
    ),
    "reports/revenue": contract_text("revenue", f"job: nightly\nrole: {ROLE}"),
    "reports/studio": contract_text("studio", "job: drawn\nevaluation_context: node1").replace(
        "type: long, ", ""
    ),
}


def deployed(folder, contracts, project=PROJECT, **props):
    app = new_app()
    file = write_project(folder, contracts, project)
    (folder / "contracts/sales").mkdir(exist_ok=True)
    (folder / "contracts/sales/tidy.py").write_text("def transform(rows):\n    return rows\n")
    return ContractSet(app, "Lake", project=file, environment="prod", **props)


def templates(contracts):
    return {stack.name: stack.template for stack in read_assembly(synthesized(contracts.node.root).folder)}


def of_type(template, kind):
    return [resource["Properties"] for resource in template["Resources"].values() if resource["Type"] == kind]


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    contracts = deployed(
        tmp_path_factory.mktemp("lake"), EVERY_KIND, PROJECT + f"    bucket_keys: {{lake-prod: {KEY}}}"
    )
    people = Stack(contracts.node.root, "People", env={"account": "222222222222", "region": "eu-west-1"})
    contracts["orders"].grant_override(iam.Role(people, "OnCall", assumed_by=iam.AccountRootPrincipal()))
    return templates(contracts)


def test_every_prop_has_its_key_and_the_schemas_are_current():
    for path, content in deploy_keys.FILES.items():
        assert json.loads(path.read_text()) == content(), "Run `python -m tools.deploy_keys`."


def test_each_key_reaches_its_resource(every_kind):
    hub, sales, reports = (every_kind[f"lake-prod-{name}"] for name in ("hub", "sales", "reports"))
    jobs = {job["Name"]: job for job in of_type(sales, "AWS::Glue::Job")}
    clean = jobs["dqgate-prod-clean"]
    assert (clean["GlueVersion"], clean["WorkerType"], clean["Timeout"]) == ("5.1", "G.2X", 90)
    assert clean["DefaultArguments"]["--day"] == "5"
    assert ".zip," in clean["NonOverridableArguments"]["--extra-py-files"]  # the library, then the transform
    assert "cron(0 6 * * ? *)" in [
        rule.get("ScheduleExpression") for rule in of_type(sales, "AWS::Events::Rule")
    ]
    assert KEY in json.dumps(of_type(sales, "AWS::IAM::Policy"))
    assert all(
        text in json.dumps(reports)
        for text in ("prod-clean", "prod-fx", "day > 3", "FAILED_ONLY", "drawn", "node1")
    )
    assert [each["Endpoint"] for each in of_type(hub, "AWS::SNS::Subscription")] == ["data@example.com"]
    assert "dqgate-prod-orders" in json.dumps(every_kind["People"])


def test_only_a_shared_gate_costs_a_function(every_kind):
    folders = (template for name, template in every_kind.items() if name != "lake-prod-hub")
    functions = [
        each["FunctionName"] for template in folders for each in of_type(template, "AWS::Lambda::Function")
    ]
    assert sorted(name.removeprefix("dqgate-prod-clean-") for name in functions) == [
        "222222222222",
        "333333333333",
        "333333333333-halts",
    ]


def test_removing_contracts_drops_no_export_and_moving_one_keeps_its_resources(every_kind, tmp_path):
    fewer = templates(deployed(tmp_path, {"other/orders": ORDERS}))
    assert fewer["lake-prod-hub"]["Outputs"] == every_kind["lake-prod-hub"]["Outputs"]
    moved, before = fewer["lake-prod-other"], every_kind["lake-prod-sales"]
    assert moved["Resources"].keys() <= before["Resources"].keys()
    assert of_type(moved, "AWS::Glue::Job")[0]["Name"] == "dqgate-prod-orders"


def test_what_a_construct_refuses_is_told_at_the_contracts_line(tmp_path):
    with pytest.raises(ContractError, match=r"x\.yaml:8:3: error: Glue needs number_of_workers of 2"):
        deployed(tmp_path, {"x": loaded("x", more="number_of_workers: 1")})
    with pytest.raises(DqgateError, match="Did you mean `x`"):
        deployed(tmp_path, {"x": loaded("x")})["xx"]


def test_an_environment_is_refused_if_another_loads_its_target(tmp_path):
    with pytest.raises(ContractError, match="both write to `s3://lake/tables/x/`"):
        deployed(tmp_path, {"x": loaded("x").replace("${LAKE}", "lake")})


def test_the_constructs_refuse_what_lint_refuses(tmp_path):
    stack = Stack(new_app(), "Platform", env={"account": "222222222222", "region": "eu-west-1"})
    hub, project = ContractHub.of(stack), PROJECT.replace("hub: {notify: [data@example.com]}", "")
    for number, (text, _, words) in enumerate(REFUSED):
        above = {
            name: other for name, other in ABOVE.items() if f"contract: {name}" in text or f".{name}" in text
        }
        file = write_project(
            tmp_path / str(number),
            {**above, "x": text},
            project.replace("prod:", f"e{number}:").replace("lake-prod", f"lake-{number}"),
        )
        with pytest.raises(ContractError, match=words):
            ContractSet(stack.node.root, f"Lake{number}", project=file, environment=f"e{number}", hub=hub)


def test_an_app_can_lend_its_hub_and_its_bucket(tmp_path):
    app = new_app()
    stack = Stack(app, "Platform")
    file = write_project(tmp_path, {"x": loaded("x")}, "name: lake\nenvironments: {prod: }")
    variables = {"LAKE": s3.Bucket(stack, "Lake").bucket_name}
    contracts = ContractSet(app, "Lake", project=file, variables=variables, hub=ContractHub.of(stack))
    assert list(templates(contracts)) == ["Platform", "lake-prod-contracts"]


def test_a_pipeline_has_a_stage_for_each_environment(tmp_path):
    app, file = new_app(recommended_flags=True), write_project(tmp_path, {"sales/orders": ORDERS})
    stack = Stack(app, "Pipeline", env={"account": "999999999999", "region": "eu-west-1"})
    source = pipelines.CodePipelineSource.s3(s3.Bucket(stack, "Source"), "source.zip")
    pipeline = pipelines.CodePipeline(
        stack,
        "Pipeline",
        synth=pipelines.ShellStep("Synth", input=source, commands=["true"]),
        cross_account_keys=True,
    )
    for name in ("dev", "prod"):
        stage = Stage(stack, name)
        ContractSet(stage, "Lake", project=file, environment=name)
        pipeline.add_stage(stage)
    (definition,) = of_type(synthesized(app).templates["Pipeline"], "AWS::CodePipeline::Pipeline")
    actions = (action["Configuration"] for stage in definition["Stages"] for action in stage["Actions"])
    assert [
        action["StackName"] for action in actions if action.get("ActionMode") == "CHANGE_SET_EXECUTE"
    ] == [
        "lake-dev-hub",
        "lake-dev-sales",
        "lake-prod-hub",
        "lake-prod-sales",
    ]


def test_a_folder_that_outgrows_a_stack_is_told_to_split(tmp_path):
    many = {f"sales/t{n}": loaded(f"t{n}", more="schedule: 1h\nlake_formation: true") for n in range(40)}
    with pytest.raises(DqgateError, match=r"sales: its 40 contracts need 5\d\d resources.*Split it"):
        deployed(tmp_path, many)


@pytest.mark.slow
def test_two_hundred_contracts_in_five_folders_fit(tmp_path):
    hourly = "schedule: 1h"
    many = {
        f"team{n % 5}/t{n}": loaded(f"t{n}", more=hourly)
        if n % 4
        else in_place(f"t{n}", f"gold.t{n}", hourly)
        for n in range(200)
    }
    stacks = templates(deployed(tmp_path, many))
    assert len(stacks) == 6
    for template in stacks.values():
        assert len(template["Resources"]) < 500 and len(template["Outputs"]) < 200
        assert len(json.dumps(template, separators=(",", ":"))) < 1_000_000
    policies = of_type(stacks["lake-prod-hub"], "AWS::IAM::Policy")
    assert max(len(json.dumps(policy)) for policy in policies) < 10_240


def test_the_templates_for_terraform_need_no_bootstrap_and_have_every_asset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployed(tmp_path, EVERY_KIND, PROJECT.replace("hub: {", "hub: {removal_policy: destroy, "))
    out = tmp_path / "out"
    out.mkdir()
    (out / "main.tf").write_text("# mine")
    command = ("synth", "--env", "prod", "--for", "terraform", "--out", out)
    assert (dqgate(*command).exit_code, (out / "main.tf").read_text()) == (2, "# mine")
    (out / "main.tf").rename(out / "terraform.tfstate")
    assert dqgate(*command).exit_code == 0

    stacks = read_assembly(out)
    for stack in stacks:
        text = (out / f"{stack.name}.template.json").read_text()
        assert "bootstrap" not in text.lower() and "cdk-hnb659fds" not in text
        assert [
            str(m) for m in lint(text, config=ManualArgs(regions=["eu-west-1"])) if m.rule.id[0] == "E"
        ] == []
    keys = {asset.key for stack in stacks for asset in stack.assets if "template" not in asset.path.name}
    assert keys == {path.name for path in (out / "assets").iterdir()}
    module = (out / "main.tf").read_text()
    assert module.count("aws_cloudformation_stack.lake-prod-hub,") == 3
    reports = json.loads((out / "lake-prod-reports.template.json").read_text())
    (output,) = (name for name in reports["Outputs"] if "JobArguments" in name)
    assert f'"revenue" = jsondecode(aws_cloudformation_stack.lake-prod-reports.outputs["{output}"])' in module

    # This is the construct that a TypeScript app uses.
    including = new_app()
    for stack in stacks:
        CfnInclude(
            Stack(including, stack.name), "All", template_file=str(out / f"{stack.name}.template.json")
        )
    included = synthesized(including).templates
    assert all(
        included[stack.name]["Resources"].keys() == stack.template["Resources"].keys() for stack in stacks
    )

    (tmp_path / "contracts/files.yaml").rename(tmp_path / "contracts/sales/files.yaml")
    assert "so delete lake-prod-contracts first" in dqgate(*command).output
    assert not (out / "lake-prod-contracts.template.json").exists()
    assert (out / "terraform.tfstate").exists()


@pytest.mark.parametrize(
    ("contract", "variables"),
    [(ORDERS, {"LAKE": "lake-prod"}), (ORDERS.replace("${LAKE}/tables", "lake/tables"), {"MAX_BAD": 0.5})],
)
def test_variables_do_not_let_two_environments_load_one_target(tmp_path, contract, variables):
    file = write_project(tmp_path, {"orders": contract})
    with pytest.raises(ContractError, match="Two environments would both write"):
        ContractSet(new_app(), "Lake", project=file, environment="dev", variables=variables)


def test_a_project_file_that_a_review_would_not_find_is_refused(tmp_path):
    file = write_project(tmp_path, {"orders": ORDERS}).rename(tmp_path / "lake.yaml")
    with pytest.raises(DqgateError, match=r"named dqgate\.yaml"):
        ContractSet(new_app(), "Lake", project=file, environment="prod")


def test_synth_knows_its_module_without_the_file_that_git_ignores(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, {"orders": ORDERS}).parent)
    for _ in range(2):
        assert dqgate("synth", "--env", "prod", "--for", "terraform", "--out", "module").exit_code == 0
        (tmp_path / "module/cdk.out").unlink()


def test_a_catalog_contract_as_a_reference_gives_only_its_own_partitions(tmp_path):
    rule = 'rules: [\'ReferentialIntegrity "id" "known.id" = 1.0\']\n'
    contracts = {
        "sales/customers": in_place("customers", "crm.customers", "predicate: region = 'eu'"),
        "reports/daily": rule + in_place("daily", "gold.daily", "references: {known: {contract: customers}}"),
    }
    assert "region = 'eu'" in json.dumps(templates(deployed(tmp_path, contracts))["lake-prod-reports"])
