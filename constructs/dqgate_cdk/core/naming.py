"""Names and ARNs that stay the same from one deployment of a stack to the next."""

from __future__ import annotations

import hashlib
import re
from functools import cache

from aws_cdk import CfnElement, Fn, Reference, Stack, Tokenization
from constructs import IConstruct

from dqgate_cdk.core.environment import known_to_differ

_TOKEN = re.compile(r"\$\{Token\[[^\]]+\]\}")


def top_stack(scope: IConstruct) -> Stack:
    """Returns the outermost stack around a construct. A nested stack's own name is not known at synth."""
    stack = Stack.of(scope)
    while parent := stack.nested_stack_parent:
        stack = parent
    return stack


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def path_hash(scope: IConstruct) -> str:
    """Hashes a construct's stack name and path, which no other construct in its account and region has."""
    stack = top_stack(scope)
    return short_hash(stack.stack_name + scope.node.path.removeprefix(stack.node.path))


class Arns:
    """Formats ARNs in a stack's environment, more briefly in the template than `Stack.format_arn`.

    With `stays_in_stack`, no other stack's template gets them, so they may name its resources by logical id.
    """

    def __init__(self, scope: IConstruct, *, stays_in_stack: bool = False) -> None:
        stack = Stack.of(scope)
        self._only_stack = stack if stays_in_stack else None
        self.partition, self.region, self.account = stack.partition, stack.region, stack.account

    def of(self, service: str, resource: str) -> str:
        if "${" in _TOKEN.sub("", resource):  # would be read as a variable
            return f"arn:{self.partition}:{service}:{self.region}:{self.account}:{resource}"
        return _in_this_account(service, resource, self._only_stack)

    def glue(self, resource: str, account: str | None = None) -> str:
        if account and known_to_differ(account, self.account):
            return f"arn:{self.partition}:glue:{self.region}:{account}:{resource}"
        return self.of("glue", resource)

    def parameter(self, name: str) -> str:
        return self.of("ssm", f"parameter{name}")

    def bucket(self, name: str) -> str:
        return f"arn:{self.partition}:s3:::{name}"


@cache
def _in_this_account(service: str, resource: str, stack: Stack | None) -> str:
    """Returns an ARN as one `Fn::Sub`. It is cached, so that a policy can recognise an ARN that it already has."""
    variables: dict[str, str] = {}
    for token in dict.fromkeys(_TOKEN.findall(resource)):
        name = _logical_id(token, stack)
        if name is None:
            name = f"V{len(variables)}"
            variables[name] = token
        resource = resource.replace(token, f"${{{name}}}")
    arn = f"arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{resource}"
    return Fn.sub(arn, variables or None)


@cache
def _logical_id(token: str, stack: Stack | None) -> str | None:
    """Returns the logical id of the element of `stack` that a token is the `Ref` of, if it is one."""
    found = Tokenization.reverse_complete_string(token)
    if isinstance(found, Reference) and found.display_name == "Ref":
        element = found.target
        if isinstance(element, CfnElement) and element.stack is stack:
            return element.logical_id
    return None
