"""The policy that a contract adds to its role, and the role with which the hub starts its runs."""

from __future__ import annotations

from aws_cdk import Annotations, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from dqgate.deployable.settings import refuse_role_of
from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.core.props import refusing_at
from dqgate_cdk.hub.interface import HubBinding
from dqgate_cdk.iam.permissions import ROLE_PATH, Permissions, PolicyPermissions, is_attached


def attach_policy(contract: Construct, role: iam.IRole, gate_id: str) -> iam.Policy:
    """Gives the role a policy under the contract, so that a role of another stack does not depend on this one."""
    if known_to_differ(role.env.account, Stack.of(contract).account):
        with refusing_at(contract.node.path):
            refuse_role_of(role.env.account)
    policy = iam.Policy(contract, "Policy", policy_name=f"dqgate-{gate_id}")
    role.attach_inline_policy(policy)
    if not is_attached(policy):
        Annotations.of(contract).add_warning_v2(
            "dqgate:immutable-role",
            "The role is immutable, so it gets no policy, and runs fail until it has the statements of "
            "this contract's `policy.document`. Add them where the role is defined.",
        )
    return policy


def new_starter_role(
    contract: Construct, binding: HubBinding, policy_name: str, *, for_workflows: bool = True
) -> tuple[iam.Role, Permissions]:
    """Makes a role that the hub assumes to start and follow runs, so that its own policy need not grow."""
    document = iam.PolicyDocument()
    role = iam.Role(
        contract,
        "Starter",
        path=ROLE_PATH,
        assumed_by=binding.trusted(workflows=for_workflows),
        inline_policies={policy_name: document},
    )
    return role, PolicyPermissions(role, document)
