"""What `JobContract` adds to a team's job, and what it refuses."""

import json

import pytest
from aws_cdk import Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_glue_alpha as alpha
from aws_cdk import aws_iam as iam
from aws_cdk.assertions import Annotations, Match

from dqgate import Column, DqgateError
from dqgate_cdk import JobContract
from tests.support.apps import contract
from tests.synth.shop import Shop


def new_role(stack):
    return iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("glue.amazonaws.com"))


def cfn_job(stack, role, **props):
    defaults = {"command": {"name": "glueetl", "scriptLocation": "s3://code/job.py"}, "glue_version": "5.0"}
    return glue.CfnJob(stack, "Job", role=role.role_arn, **(defaults | props))


def arguments_of(shop):
    return shop.assembly().one("AWS::Glue::Job").properties["DefaultArguments"]


@pytest.mark.parametrize("module", [glue, alpha])
def test_an_l2_job_keeps_its_own_files_and_gets_the_library_once(module):
    shop = Shop()
    job = module.PySparkEtlJob(
        shop,
        "Job",
        role=new_role(shop),
        script=module.Code.from_bucket(shop.bucket, "job.py"),
        extra_python_files=[module.Code.from_bucket(shop.bucket, "helpers.zip")],
        default_arguments={"--datalake-formats": "delta", "--day": "1"},
        glue_version=module.GlueVersion.V5_0,
    )
    contracts = [
        JobContract(shop, name, contract=contract(name=name), job=job) for name in ("orders", "refunds")
    ]

    arguments = arguments_of(shop)
    library, own = arguments["--extra-py-files"].split(",")
    assert (own, library.endswith(".zip")) == ("s3://shop-lake/helpers.zip", True)
    assert (arguments["--datalake-formats"], arguments["--day"]) == ("iceberg,delta", "1")
    assert [arguments[f"--dqgate-{added.gate_id}"] for added in contracts] == ["orders", "refunds"]


def test_arguments_that_are_set_after_the_contract_are_merged_too():
    shop = Shop()
    role = new_role(shop)
    job = cfn_job(shop, role)
    JobContract(shop, "Orders", contract=contract(), job=job, role=role)
    job.default_arguments = {"--extra-py-files": "s3://code/late.zip"}
    job.non_overridable_arguments = {"--datalake-formats": "hudi"}

    properties = shop.assembly().one("AWS::Glue::Job").properties
    assert properties["DefaultArguments"]["--extra-py-files"].split(",")[1:] == ["s3://code/late.zip"]
    assert properties["NonOverridableArguments"] == {"--datalake-formats": "iceberg,hudi"}


@pytest.mark.parametrize(
    ("jar", "more", "formats"),
    [
        ("iceberg-spark-runtime-3.5_2.12-1.9.0.jar", {}, None),
        ("0f3a.jar", {"--conf": "spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog"}, None),
        ("postgresql.jar", {}, "iceberg"),
    ],
)
def test_a_job_with_its_own_iceberg_does_not_get_glues(jar, more, formats):
    shop = Shop()
    role = new_role(shop)
    own = {"--extra-jars": f"s3://code/{jar}", "--user-jars-first": "true", **more}
    job = cfn_job(shop, role, default_arguments=own)
    orders = JobContract(shop, "Orders", contract=contract(), job=job, role=role)
    assert arguments_of(shop).get("--datalake-formats") == formats
    assert orders.job_arguments.get("--datalake-formats") == formats


def test_synth_says_what_a_virtual_environment_and_a_bookmarked_node_need():
    shop = Shop()
    role = new_role(shop)
    own = {"--python-virtual-env": "s3://code/env.tar.gz", "--job-bookmark-option": "job-bookmark-enable"}
    job = cfn_job(shop, role, default_arguments=own)
    JobContract(shop, "Orders", contract=contract(), job=job, role=role)
    for name, rule in (("blind", 'IsComplete "id"'), ("counted", "RowCount > 0")):
        terms = contract(name=name, rules=[rule], on_failure="continue")
        JobContract(shop, name, contract=terms, job=job, evaluation_context=name)
    found = Annotations.from_stack(shop)
    found.has_warning("/Shop/Orders", Match.string_like_regexp("boto3, awsglue and awsgluedq"))
    found.has_warning("/Shop/blind", Match.string_like_regexp("RowCount > 0"))
    found.has_no_warning("/Shop/counted", Match.string_like_regexp("RowCount > 0"))


def test_those_who_annotate_a_jobs_results_may_do_so_on_the_job():
    shop = Shop()
    terms = contract(exclude_breached_runs=True, on_failure="continue")
    orders = JobContract(shop, "Orders", contract=terms, job_name="nightly", evaluation_context="node1")
    orders.grant_override(iam.Role(shop, "Keeper", assumed_by=iam.AccountRootPrincipal()))
    assembly = shop.assembly()
    for role in ("Keeper", "OrdersStarter"):
        statements = map(json.dumps, assembly.statements(assembly.one("AWS::IAM::Role", role).arn))
        assert any("ProfileAnnotation" in text and "job/nightly" in text for text in statements)


def test_a_jobs_stack_does_not_come_to_depend_on_the_contracts():
    shop = Shop()
    team = Stack(shop.node.root, "Team")
    role = new_role(team)
    JobContract(shop, "Orders", contract=contract(), job=cfn_job(team, role), role=role)
    assert "--extra-py-files" in arguments_of(shop)
    assert (team.dependencies, shop.dependencies) == ([], [team])


def test_a_job_that_the_app_does_not_own_gets_its_arguments_as_an_output():
    shop = Shop()
    role = iam.Role.from_role_name(shop, "Role", "nightly")
    orders = JobContract(shop, "Orders", contract=contract(), job_name="nightly", role=role, gate_name="prod")
    assert set(orders.job_arguments) == {"--extra-py-files", "--datalake-formats", "--dqgate-prod"}
    outputs = shop.assembly().templates["Shop"]["Outputs"]
    (output,) = (value for name, value in outputs.items() if "JobArguments" in name)
    assert all(name in json.dumps(output) for name in orders.job_arguments)


def test_four_contracts_fit_the_inline_policies_of_one_role():
    shop = Shop()
    role = new_role(shop)
    job = cfn_job(shop, role, name="nightly")
    for number in range(4):
        JobContract(shop, f"Table{number}", contract=contract(name=f"table{number}"), job=job, role=role)
    policies = shop.assembly().resources("AWS::IAM::Policy")
    ours = [
        policy.properties for policy in policies if policy.properties["PolicyName"].startswith("dqgate-table")
    ]
    assert len(ours) == 4
    assert sum(len(json.dumps(policy["PolicyDocument"], separators=(",", ":"))) for policy in ours) < 10_240


def test_a_job_that_is_left_unchanged_gets_no_argument_and_no_permission():
    shop = Shop()
    role = new_role(shop)
    job = cfn_job(shop, role, glue_version="4.0")
    terms = contract(on_failure="halt_downstream")
    orders = JobContract(shop, "Orders", contract=terms, job=job, role=role, evaluation_context="node1")
    assembly = shop.assembly()
    properties = assembly.one("AWS::Glue::Job").properties
    assert (orders.job_arguments, "DefaultArguments" in properties) == ({}, False)
    assert assembly.statements(properties["Role"]) == []


@pytest.mark.parametrize(
    ("job_props", "keys", "props", "message"),
    [
        ({"glue_version": "4.0"}, {}, {}, "is on Glue 4.0, and enforce.. runs on 5.0"),
        ({"glue_version": "auto"}, {}, {}, "is on Glue auto"),
        ({"glue_version": None}, {}, {}, "names no Glue version"),
        ({"command": {"name": "gluestreaming"}}, {}, {}, "only in a PySpark batch job"),
        ({}, {"on_failure": "write_audit_publish"}, {}, "your job does the writing"),
        ({}, {"rules": ["FileSize > 1 KB"]}, {}, "must name its s3:// path"),
        ({}, {}, {"role": None}, "Give `role`"),
        ({}, {}, {"job_name": "nightly"}, "either job=, or job_name="),
        ({}, {}, {"job": "nightly"}, "For a name, use job_name="),
        (
            {},
            {"on_failure": "fail_without_loading"},
            {"evaluation_context": "node1"},
            "Choose continue, halt_downstream, or quarantine",
        ),
        (
            {"default_arguments": {"--enable-lakeformation-fine-grained-access": "true"}},
            {},
            {},
            "cannot run under --enable-lakeformation",
        ),
        (
            {},
            {"on_failure": "continue", "columns": {"id": Column(type="long")}},
            {"evaluation_context": "node1"},
            "cannot evaluate ColumnType",
        ),
    ],
)
def test_refusals(job_props, keys, props, message):
    shop = Shop()
    role = new_role(shop)
    given = {"job": cfn_job(shop, role, **job_props), "role": role} | props
    with pytest.raises(DqgateError, match=message):
        JobContract(shop, "Orders", contract=contract(**keys), **given)


def test_a_version_that_is_changed_after_the_contract_is_an_error_too():
    shop = Shop()
    role = new_role(shop)
    job = cfn_job(shop, role)
    JobContract(shop, "Orders", contract=contract(), job=job, role=role)
    job.glue_version = "3.0"
    Annotations.from_stack(shop).has_error("/Shop/Orders", Match.string_like_regexp("is on Glue 3.0"))


def test_a_statement_can_be_added_to_the_role_of_an_unchanged_jobs_contract():
    shop = Shop()
    terms = contract(on_failure="continue")
    orders = JobContract(shop, "Orders", contract=terms, job_name="nightly", evaluation_context="node1")
    orders.role.add_to_principal_policy(iam.PolicyStatement(actions=["kms:Decrypt"], resources=["*"]))
    assembly = shop.assembly()
    assert "kms:Decrypt" in json.dumps(
        assembly.statements(assembly.one("AWS::IAM::Role", "OrdersStarter").arn)
    )
