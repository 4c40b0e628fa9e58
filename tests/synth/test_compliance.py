"""cfn-lint and a consumer's own cdk-nag run, on the reference app and on a stack with every option."""

import json
from functools import cache

import pytest
from cdk_nag import AwsSolutionsChecks
from cfnlint.api import ManualArgs, lint

from stacks.reference import add_reference_stacks
from tests.support.apps import new_app, synthesized
from tests.support.environment import REGION
from tests.synth.every_option import add_every_option

pytestmark = pytest.mark.xdist_group("compliance")


@cache
def whole_app(recommended_flags):
    app = new_app(recommended_flags=recommended_flags)
    add_reference_stacks(app)
    add_every_option(app)
    app.synth()
    return app


@pytest.mark.parametrize("recommended_flags", [True, False])
def test_cdk_nag_finds_only_what_the_consumer_left_out(recommended_flags):
    app = whole_app(recommended_flags)
    violations = AwsSolutionsChecks().validate_scope(app).violations
    found = {
        (violation.rule_name, resource.construct_path)
        for violation in violations
        for resource in violation.violating_resources
    }
    # This test's own state machine has no logging or tracing, which shows that the checks ran.
    assert found == {(f"AwsSolutions-{rule}", "Workflows/Reports/Resource") for rule in ("SF1", "SF2")}


def test_cfn_lint_has_no_errors():
    for name, template in synthesized(whole_app(True)).templates.items():
        matches = lint(json.dumps(template), config=ManualArgs(regions=[REGION]))
        assert [
            str(match) for match in matches if match.rule.id.startswith("E") or match.rule.id == "W3037"
        ] == [], name


def test_each_state_fits_the_schema_of_the_states_language():
    """cfn-lint checks a definition only when it is an object, and CDK writes it as a joined string."""
    machines = synthesized(whole_app(True)).resources("AWS::StepFunctions::StateMachine")
    resources = {
        f"Machine{number}": {
            "Type": machine.type,
            "Properties": {
                "RoleArn": machine.properties["RoleArn"],
                "Definition": json.loads(machine.properties["DefinitionString"]),
            },
        }
        for number, machine in enumerate(machines)
    }
    assert len(resources) == 5
    matches = lint(json.dumps({"Resources": resources}), config=ManualArgs(regions=[REGION]))
    assert [str(match) for match in matches if match.rule.id.startswith("E")] == []
