"""Writes the statements of one IAM policy, with a reason for each wildcard."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

from aws_cdk import Annotations, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Dependable, IConstruct

from dqgate_cdk.core.environment import known_to_differ
from dqgate_cdk.core.nag import Acknowledgments
from dqgate_cdk.core.naming import Arns
from dqgate_runtime.errors import InputError

Conditions = Mapping[str, Mapping[str, Any]]

ROLE_PATH = "/dqgate/"
"""The roles that the hub may assume lie under this path, and each names the hub in its trust policy."""


class Permissions(ABC):
    """What one principal may do. `holder` is the construct under which its policy lies."""

    def __init__(self, holder: IConstruct) -> None:
        self.arns = Arns(holder)
        self._accepted = Acknowledgments(holder)

    def allow(
        self,
        actions: Sequence[str],
        resources: Sequence[str],
        *,
        conditions: Conditions | None = None,
        wildcard: str | None = None,
    ) -> None:
        """Adds a statement. `wildcard` says why a resource has one: without it, cdk-nag reports the statement."""
        self._add(list(actions), list(resources), conditions)
        if wildcard:
            self._accepted.add("IAM5", wildcard, [f"Resource::{resource}" for resource in resources])

    def allow_key(self, key: kms.IKey | None, *, write: bool) -> None:
        if key is not None:
            self.allow(
                ["kms:Decrypt", *(["kms:GenerateDataKey", "kms:DescribeKey"] if write else [])], [key.key_arn]
            )

    def allow_on_any_ruleset(self, actions: Sequence[str]) -> None:
        self.allow(
            actions,
            [self.arns.glue("dataQualityRuleset/*")],
            wildcard="Glue's guide grants these on every ruleset, and documents no narrower resource for results.",
        )

    def allow_metrics(self, *namespaces: str) -> None:
        self.allow(
            ["cloudwatch:PutMetricData"],
            ["*"],
            conditions={"StringEquals": {"cloudwatch:namespace": list(namespaces)}},
            wildcard="PutMetricData has no resource type. A condition limits it to named namespaces.",
        )

    @abstractmethod
    def _add(self, actions: list[str], resources: list[str], conditions: Conditions | None) -> None: ...


class PolicyPermissions(Permissions):
    """Writes into a policy that dqgate owns. Statements with the same actions become one, to save room."""

    def __init__(self, holder: IConstruct, document: iam.PolicyDocument) -> None:
        super().__init__(holder)
        self.arns = Arns(holder, stays_in_stack=True)
        self._document = document
        self._statements: dict[str, iam.PolicyStatement] = {}

    def _add(self, actions: list[str], resources: list[str], conditions: Conditions | None) -> None:
        key = json.dumps([actions, conditions])
        if key in self._statements:
            self._statements[key].add_resources(*resources)
        else:
            self._statements[key] = iam.PolicyStatement(
                actions=actions, resources=resources, conditions=conditions
            )
            self._document.add_statements(self._statements[key])


class GranteePermissions(Permissions):
    """Grants to a role, user or group, in its own default policy."""

    def __init__(self, grantee: iam.IGrantable, granter: IConstruct) -> None:
        """Refuses a grantee outside the account of `granter`, the construct whose resources are granted."""
        super().__init__(cast(IConstruct, grantee) if hasattr(grantee, "node") else granter)
        self._grantee, self._granter = grantee, granter
        self._grants: list[iam.Grant] = []
        account = grantee.grant_principal.principal_account
        if account and known_to_differ(account, Stack.of(granter).account):
            raise InputError(
                f"{granter.node.path} cannot grant to a principal of account {account}. To let that account "
                f'read a gate, call contract.share_with("{account}") here, and there grant from '
                "Gate.from_gate_name(..., account=...)."
            )

    @property
    def grant(self) -> iam.Grant:
        """All that has been allowed so far, as one Grant."""
        grant = reduce(iam.Grant.combine, self._grants)
        # A role's grant names its policy only at synth, so the policy is looked for as well.
        principal = getattr(self._grantee.grant_principal, "node", None)
        if not (
            Dependable.of(grant).dependency_roots or (principal and principal.try_find_child("DefaultPolicy"))
        ):
            Annotations.of(self._granter).add_warning_v2(
                "dqgate:immutable-role",
                "The grantee is immutable, so it was granted nothing. Give it the Grant's principal_statements "
                "where it is defined.",
            )
        return grant

    def _add(self, actions: list[str], resources: list[str], conditions: Conditions | None) -> None:
        grant = iam.Grant.add_to_principal(
            grantee=self._grantee, actions=actions, resource_arns=resources, conditions=conditions
        )
        if not grant.success:
            raise InputError(
                f"{self._granter.node.path} cannot grant to a principal that has no policy of its own, such as "
                "an ArnPrincipal or an account. Pass a role, user or group: iam.Role.from_role_arn(...) imports one."
            )
        self._grants.append(grant)


def is_attached(policy: iam.Policy) -> bool:
    """Tells whether a role took the policy. An immutable role ignores the attempt."""
    return bool(Stack.of(policy).resolve(cast(iam.CfnPolicy, policy.node.default_child).roles))
