"""Lake Formation grants, for accounts where IAM alone does not open the Data Catalog."""

from __future__ import annotations

import json
from typing import Any
from weakref import WeakKeyDictionary

from aws_cdk import RemovalPolicy, Stack, Stage, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lakeformation as lakeformation
from constructs import Construct, IConstruct

from dqgate_cdk.core.locations import CatalogTable
from dqgate_cdk.iam.permissions import Permissions

# For each stage: the grants made so far, by what they grant to whom.
_GRANTED: WeakKeyDictionary[IConstruct, dict[str, lakeformation.CfnPrincipalPermissions]] = (
    WeakKeyDictionary()
)


class LakeFormationGrants(Construct):
    """The grants of one contract. The `name` that each method takes goes into a construct id."""

    def __init__(self, scope: Construct, role: iam.IRole, permissions: Permissions) -> None:
        super().__init__(scope, "LakeFormation")
        self.needed: list[IConstruct] = []
        """The grants in this stack that the contract rests on, its own or another contract's."""
        self._role = role
        self._account = Stack.of(self).account
        permissions.allow(
            ["lakeformation:GetDataAccess"], ["*"], wildcard="GetDataAccess has no resource type."
        )

    def allow_reading(self, name: str, table: CatalogTable) -> None:
        self._grant(f"Read{name}", self._role, ["SELECT", "DESCRIBE"], table=self._resource(table))

    def allow_describing(self, name: str, table: CatalogTable, role: iam.IRole) -> None:
        """Lets another role see a table, but not its rows."""
        self._grant(f"Describe{name}", role, ["DESCRIBE"], table=self._resource(table))

    def allow_writing(self, name: str, database: str) -> None:
        """Lets the role create and write tables in a database."""
        resource = {"catalogId": self._account, "name": database}
        self._grant(f"CreateIn{name}", self._role, ["CREATE_TABLE", "DESCRIBE"], database=resource)
        # A grant cannot name a table that a run has yet to create. IAM still limits the role to its own.
        tables = {"catalogId": self._account, "databaseName": database, "tableWildcard": {}}
        writes = ["SELECT", "INSERT", "DELETE", "ALTER", "DESCRIBE"]
        self._grant(f"WriteIn{name}", self._role, writes, table=tables)

    def _resource(self, table: CatalogTable) -> dict[str, str]:
        return {
            "catalogId": table.catalog_id(self._account) or table.account or self._account,
            "databaseName": table.database,
            "name": table.name,
        }

    def _grant(self, construct_id: str, role: iam.IRole, granted: list[str], **resource: Any) -> None:
        """Grants once, however many contracts share the role. Lake Formation keeps no count of equal grants."""
        stack = Stack.of(self)
        made = _GRANTED.setdefault(Stage.of(self) or stack, {})
        key = json.dumps([_role_key(role), granted, _comparable(stack, resource)], sort_keys=True)
        if first := made.get(key):
            if first.node.scope is not self:
                # Removing the first contract would otherwise revoke what this one still needs.
                first.apply_removal_policy(RemovalPolicy.RETAIN)
                if first.stack is stack:
                    self.needed.append(first)
            return
        made[key] = lakeformation.CfnPrincipalPermissions(
            self,
            construct_id,
            principal={"dataLakePrincipalIdentifier": role.role_arn},
            resource=resource,
            permissions=granted,
            permissions_with_grant_option=[],
        )
        self.needed.append(made[key])


def _role_key(role: iam.IRole) -> list[str]:
    """Identifies a role. Two imports of one name are the same role only if they are known to share an account."""
    stack = Stack.of(role)
    if Token.is_unresolved(role.role_name):
        return [role.node.path]
    known = not Token.is_unresolved(stack.account + stack.region)
    return [role.role_name, *([stack.account, stack.region] if known else [stack.node.path])]


def _comparable(stack: Stack, value: Any) -> Any:
    """Resolves tokens, except references to resources, whose logical ids two stacks may share."""
    if isinstance(value, dict):
        return {key: _comparable(stack, item) for key, item in value.items()}
    resolved = stack.resolve(value)
    return resolved if isinstance(resolved, str) else value
