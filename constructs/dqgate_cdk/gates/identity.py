"""Chooses a gate's id, and keeps a named gate's resources in place when its construct is renamed."""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from aws_cdk import CfnElement, Stack, Stage, Token
from constructs import IConstruct

from dqgate.deployable.settings import require_name
from dqgate_cdk.core.naming import path_hash, short_hash
from dqgate_cdk.core.props import refusing_at
from dqgate_runtime import names
from dqgate_runtime.errors import InputError

SHARED_GATES = "dqgate:shared-gates"
"""A context key that lists the named gates which other apps use. Without it, all may be."""

_ENDS_IN_HASH = re.compile(r".+-[0-9a-f]{8}")
# For each stage: the path of the contract that has taken a gate name in an account and region.
_TAKEN: WeakKeyDictionary[IConstruct, dict[tuple[str, str, str], str]] = WeakKeyDictionary()


class GateIdentity:
    """The id of one contract's gate: `gate_name`, or else one made from the construct's path."""

    def __init__(self, contract: IConstruct, contract_name: str, gate_name: str | None) -> None:
        self._contract = contract
        generated = f"{names.slug(contract_name)}-{path_hash(contract)}"
        self.gate_id = generated if gate_name is None else gate_name
        self.is_named = gate_name is not None
        if self.is_named:
            with refusing_at(contract.node.path):
                require_name("gate_name", self.gate_id)
            self._take_name()
        shared = contract.node.try_get_context(SHARED_GATES)
        self.has_function = self.is_named and (shared is None or self.gate_id in shared)
        """Whether the other apps of its account can ask it, through a function of its own."""

    @property
    def event_rule_name(self) -> str:
        """The end of the name of the rule on Glue's event.

        A chosen name gets a suffix, as a gate called `sweep` or `x-schedule` would clash with another rule.
        """
        return self.gate_id if _ENDS_IN_HASH.fullmatch(self.gate_id) else f"{self.gate_id}-glue"

    def pin_logical_ids(self, scope: IConstruct) -> None:
        """Derives the logical ids under `scope` from the gate's name, and not from the construct's path.

        Under new logical ids CloudFormation would create the job and the rules a second time, and fail on
        their names. A name that merely repeats the generated id leaves the deployed logical ids alone.
        """
        if self.gate_id.endswith(path_hash(self._contract)):
            return
        for element in scope.node.find_all():
            if isinstance(element, CfnElement):
                path = self.gate_id + element.node.path.removeprefix(self._contract.node.path)
                words = re.findall(r"[A-Za-z0-9]+", path.removesuffix("/Resource"))
                readable = "".join(word[0].upper() + word[1:] for word in words)
                element.override_logical_id(readable + short_hash(path).upper())

    def _take_name(self) -> None:
        contract, stack = self._contract, Stack.of(self._contract)
        taken = _TAKEN.setdefault(Stage.of(contract) or stack, {})
        # Two stacks with no `env` may go to different accounts.
        account = stack.node.path if Token.is_unresolved(stack.account + stack.region) else stack.account
        holder = taken.setdefault((account, stack.region, self.gate_id), contract.node.path)
        if holder != contract.node.path:
            raise InputError(
                f"{contract.node.path}: gate_name={self.gate_id!r} is taken by {holder}. "
                "Each gate of an account and region needs a name of its own."
            )


def gate_hash(gate_id: str) -> str:
    """Returns eight characters that stand for a gate in a name that has no room for its id."""
    return gate_id[-8:] if _ENDS_IN_HASH.fullmatch(gate_id) else short_hash(gate_id)
