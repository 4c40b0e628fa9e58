"""No role of the reference app, and no grant on one of its contracts, reaches another contract."""

from itertools import permutations

import pytest
from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import ContractBase, Gate
from dqgate_runtime import names
from stacks.reference import add_reference_stacks
from tests.support.apps import contract, new_app, synthesized
from tests.support.environment import ACCOUNT, REGION
from tests.support.iam import denied
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("isolation")


def new_role(scope, id):
    return iam.Role(scope, id, assumed_by=iam.AccountRootPrincipal())


def holders_of(people, deployed):
    """Every role that the contract makes, and one for each thing that it can grant."""
    roles = [child for child in deployed.node.children if isinstance(child, iam.Role)] + [deployed.role]
    for grant in ("grant_read", "grant_run", "grant_override"):
        roles.append(new_role(people, f"{deployed.node.id}{grant}"))
        getattr(deployed, grant)(roles[-1])
    for step in ("require_open", "run_task"):
        state = getattr(deployed, step)(people, f"{deployed.node.id} {step}")
        body = sfn.DefinitionBody.from_chainable(state)
        roles.append(sfn.StateMachine(people, f"{deployed.node.id}{step}", definition_body=body).role)
    return roles


def statements_of(assembly, role):
    logical_id = Stack.of(role).resolve(role.node.default_child.logical_id)
    return assembly.statements(assembly.one("AWS::IAM::Role", logical_id).arn)


def calls_on(assembly, deployed):
    """One call of each kind that reads or changes what is a contract's own."""
    gate, name = deployed.gate_id, deployed.contract.name
    table = assembly.one("AWS::DynamoDB::Table").name
    bucket = assembly.one("AWS::S3::Bucket", "DqgateHubResults").name
    function = assembly.one("AWS::Lambda::Function", "DqgateHubWorkflowHandler").name
    evaluator = assembly.one("AWS::StepFunctions::StateMachine", "DqgateHubEvaluator").arn
    execution = f"{evaluator.replace(':stateMachine:', ':execution:')}:{gate}-0123456789ab"
    keys = [f"contracts/{gate}/quarantine/data/0.parquet"]
    keys += [f"tables/{result}/data/contract={name}/day/0.parquet" for result in names.HUB_TABLES]
    aliases = (names.ask_alias(gate), names.run_alias(gate), names.EVALUATOR_ALIAS, "$LATEST", None)
    return [
        *(
            ("dynamodb", operation, {"TableName": table, "Key": {"pk": {"S": gate + part}}})
            for operation in ("GetItem", "UpdateItem", "DeleteItem")
            for part in ("", "#stops", "#places", "#baseline")
        ),
        *(
            ("s3", operation, {"Bucket": bucket, "Key": key})
            for operation in ("GetObject", "PutObject", "DeleteObject")
            for key in keys
        ),
        *(("lambda", "Invoke", {"FunctionName": function, "Qualifier": alias}) for alias in aliases),
        ("glue", "StartJobRun", {"JobName": names.job_name(gate)}),
        ("states", "StartExecution", {"stateMachineArn": evaluator}),
        ("states", "DescribeExecution", {"executionArn": execution}),
    ]


def test_each_role_of_the_reference_app_is_denied_every_other_contract():
    app = new_app()
    add_reference_stacks(app)
    people = Stack(app, "People")
    contracts = [child for child in app.node.find_all() if isinstance(child, ContractBase)]
    roles = {deployed.gate_id: holders_of(people, deployed) for deployed in contracts}
    assembly = synthesized(app)
    statements = {gate: [statements_of(assembly, role) for role in held] for gate, held in roles.items()}
    calls = {deployed.gate_id: calls_on(assembly, deployed) for deployed in contracts}

    def allowed(holder, owner):
        return [call for call in calls[owner] if any(not denied(one, [call]) for one in statements[holder])]

    assert len(contracts) >= 5
    assert all(allowed(gate, gate) for gate in roles), "the calls do name what the policies name"
    for one, other in permutations(contracts, 2):
        if one.role.node.path != other.role.node.path:  # two contracts on one job share its role
            assert allowed(one.gate_id, other.gate_id) == [], f"{one.gate_id} reaches {other.gate_id}"


@pytest.mark.parametrize(("name", "folder"), [("a b/c~é", "a+b%2Fc%7E%C3%A9"), ("orders*", "orders?")])
def test_a_contracts_name_is_granted_as_iceberg_spells_it(name, folder):
    shop = Shop()
    orders = shop.etl(contract=contract(name=name))
    assert f"/tables/*/data/contract={folder}/*" in str(statements_of(shop.assembly(), orders.role))


def test_a_run_can_change_the_users_own_arguments_and_no_others():
    shop = Shop()
    shop.etl(python_modules="pandas==2.2.3", arguments={"--tenant": "eu", "--extra-files": "s3://code/a.txt"})
    job = shop.assembly().one("AWS::Glue::Job").properties

    assert job["DefaultArguments"] == {"--tenant": "eu"}
    code = {"--scriptLocation", "--extra-py-files", "--extra-files", "--additional-python-modules", "--conf"}
    assert job["NonOverridableArguments"].keys() >= {"--plan", "--deployment", *code}


def test_the_reader_of_an_imported_gate_reads_only_tables_that_a_hub_has_tagged():
    shop = Shop()
    reader = new_role(shop, "Reader")
    Gate.from_gate_name(shop, "Orders", "orders").grant_read(reader)
    statements = statements_of(shop.assembly(), reader)

    for table in ("Settings", "Shop-FeatureGates0A1B2C3D-XYZ"):
        assert denied(
            statements, [("dynamodb", "GetItem", {"TableName": table, "Key": {"pk": {"S": "orders"}}})]
        )


@pytest.mark.parametrize("mutable", [True, False])
def test_only_an_immutable_grantee_is_warned_of(mutable):
    shop = Shop()
    role = new_role(shop, "Reader")
    orders = shop.etl()
    orders.grant_read(role if mutable else role.without_policy_updates())
    warnings = [entry for entry in orders.node.metadata if "immutable" in str(entry.data)]
    assert bool(warnings) != mutable


def test_a_halt_can_decrypt_only_what_its_own_machine_encrypted():
    shop = Shop()
    orders, key = shop.etl(), kms.Key(shop, "Key")
    encrypted = shop.machine(
        "Secret", encryption_configuration=sfn.CustomerManagedEncryptionConfiguration(key)
    )
    arn = f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:theirs"
    machines = (shop.machine(), encrypted, sfn.StateMachine.from_state_machine_arn(shop, "Theirs", arn))
    roles = [orders.halts(machine, resume=True) for machine in machines]
    assembly = shop.assembly()

    plain, (own,), (imported,) = (
        [statement for statement in statements_of(assembly, role) if statement["Action"] == "kms:Decrypt"]
        for role in roles
    )
    assert plain == []
    assert own["Resource"] == assembly.one("AWS::KMS::Key", "Key").arn
    assert imported["Condition"] == {
        "StringEquals": {"kms:EncryptionContext:aws:states:stateMachineArn": arn}
    }
