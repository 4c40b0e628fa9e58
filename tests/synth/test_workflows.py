"""State machines in which a step could not work, and the state that `dqgate state` prints."""

import json

import pytest
from aws_cdk import Duration, Environment
from aws_cdk import aws_stepfunctions as sfn

from dqgate import DqgateError
from dqgate.operate.states import require_open_state
from dqgate_cdk import Gate
from tests.support.apps import new_app
from tests.support.environment import ACCOUNT, REGION
from tests.synth.shop import Shop

pytestmark = pytest.mark.xdist_group("workflows")

EXPRESS = {"state_machine_type": sfn.StateMachineType.EXPRESS}
JSONATA = {"query_language": sfn.QueryLanguage.JSONATA}


def distributed(shop, step, **props):
    return sfn.DistributedMap(shop, "Each", **props).item_processor(step)


def test_synth_names_each_machine_in_which_a_step_could_not_work():
    shop = Shop()
    orders, customers = shop.etl(), shop.catalog()
    shop.machine("Quick", orders.run_task(shop, "Load"), **EXPRESS)
    children = distributed(
        shop, customers.run_task(shop, "Check"), map_execution_type=sfn.StateMachineType.EXPRESS
    )
    shop.machine("Children", children)
    shop.machine("Literal", orders.run_task(shop, "Late", backfill="{% $states.input.day %}"))
    intrinsic = sfn.JsonPath.format("day={}", sfn.JsonPath.string_at("$.day"))
    shop.machine("Intrinsic", orders.run_task(shop, "Again", backfill=intrinsic), **JSONATA)
    shop.machine("Fine", orders.require_open(shop, "Ok"), **EXPRESS)

    with pytest.raises(RuntimeError, match="Validation failed") as raised:
        shop.assembly()

    for problem in (
        "Shop/Quick: run_task() Load is in an Express workflow",
        "Shop/Children: run_task() Check is in an Express workflow",
        "Shop/Literal: Late is given a JSONata expression",
        "Shop/Intrinsic: States.Format(",
    ):
        assert problem in str(raised.value)
    assert "Shop/Fine" not in str(raised.value)


def test_a_gate_that_is_asked_only_inside_a_distributed_map_cannot_tell_what_to_halt():
    shop = Shop()
    orders, customers = shop.etl(), shop.catalog()
    inside = orders.require_open(shop, "OrdersOk").next(customers.require_open(shop, "StillOk"))
    machine = shop.machine(chain=customers.require_open(shop, "CustomersOk").next(distributed(shop, inside)))

    customers.halts(machine)
    with pytest.raises(DqgateError, match="only inside a Distributed Map, in OrdersOk"):
        orders.halts(machine)


def test_the_printed_state_is_the_one_that_an_imported_gate_builds_and_it_needs_one_arn():
    shop = Shop(env=Environment(account=ACCOUNT, region=REGION))
    shop.machine(
        chain=Gate.from_gate_name(shop, "Orders", "orders").require_open(shop, "Ok", wait=Duration.hours(9))
    )
    assembly = shop.assembly()
    machine = assembly.one("AWS::StepFunctions::StateMachine").properties
    function = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:dqgate-orders-{ACCOUNT}"

    built = json.loads(machine["DefinitionString"])["States"]["Ok"]
    assert built == require_open_state(function, "orders", 9 * 3600) | {"End": True}
    assert [statement["Resource"] for statement in assembly.statements(machine["RoleArn"])] == [function]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda shop: shop.etl().share_with("222222222222"), 'pass gate_name="orders-'),
        (lambda shop: shop.etl(gate_name="orders").share_with("*"), "not an AWS account id"),
        (lambda shop: Gate.from_gate_name(shop, "G", "Orders"), "lower-case letters"),
        (
            lambda shop: Gate.from_gate_name(shop, "G", "orders", account="2" * 12).metric_score(),
            "metrics stay in",
        ),
    ],
)
def test_sharing_that_could_not_work_is_refused(build, message):
    with pytest.raises(DqgateError, match=message):
        build(Shop())


def test_a_gate_of_another_account_halts_fifty_machines_however_many_stacks_they_lie_in():
    app = new_app()
    stacks = [Shop(app, f"Finance{number}") for number in range(2)]
    gates = [Gate.from_gate_name(stack, "Orders", "orders", account="111111111111") for stack in stacks]
    for number in range(50):
        gates[number % 2].halts(stacks[number % 2].machine(f"Reports{number}"))
    with pytest.raises(DqgateError, match="at most 50"):
        gates[0].halts(stacks[0].machine("OneMore"))
