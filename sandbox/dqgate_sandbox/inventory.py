"""Finds deployed resources by their construct paths, and lists what is not emulated of them."""

from __future__ import annotations

from collections.abc import Iterator

from dqgate_runtime import names
from dqgate_runtime.errors import did_you_mean
from dqgate_sandbox.cloudformation.providers import gaps_of
from dqgate_sandbox.contracts import registrations
from dqgate_sandbox.errors import SandboxError
from dqgate_sandbox.glue.jobs import gaps_of_job
from dqgate_sandbox.resources import Resource
from dqgate_sandbox.services import Cloud

# The tables that Glue can write for a catalog evaluation, besides that of the rules' results.
_UNWRITTEN_RESULTS = ("RowLevelResults", "ProfilingResults", "ObservationResults", "ResultsS3Prefix")


def find(cloud: Cloud, path: str, kind: str | None = None) -> Resource:
    """Returns the resource with this construct path or name, or the only one of its type inside that construct."""
    resources = cloud.stacks.resources(kind)
    found = [
        resource for resource in resources if path in (resource.construct_path, resource.path, resource.name)
    ]
    found = found or [resource for resource in resources if kind and resource.path.startswith(f"{path}/")]
    if len(found) == 1:
        return found[0]
    if found:
        raise SandboxError(f"{path} could be any of: {', '.join(map(str, found))}.")
    known = sorted(resource.construct_path for resource in resources)
    hint = did_you_mean(path, known) or (f" It has: {', '.join(known) or 'none'}." if kind else "")
    raise SandboxError(f"The sandbox has no {kind or 'resource'} at {path}.{hint}")


def sweep_rules(cloud: Cloud) -> list[Resource]:
    wanted = {
        (env, names.rule_name(hub["hub_id"], "sweep")) for env, hub in registrations(cloud, names.HUBS_PATH)
    }
    rules = list(cloud.stacks.resources("AWS::Events::Rule"))
    # Another account renews its halts as often as a hub sweeps.
    renewals = [rule for rule in rules if '"register_halt"' in (rule.find("Targets[0].Input") or "")]
    return [*renewals, *(rule for rule in rules if (rule.env, rule.name) in wanted)]


def gaps(cloud: Cloud) -> Iterator[tuple[Resource, str]]:
    """Yields each resource that the sandbox does not wholly emulate, and what is missing."""
    for resource in cloud.stacks.resources():
        yield from ((resource, gap) for gap in gaps_of(resource))
        if resource.type == "AWS::Glue::Job":
            yield from ((resource, gap) for gap in gaps_of_job(resource.properties))
            for sink in cloud.jobs.kept_rows:
                if (sink.env, sink.job_name) == (resource.env, resource.name):
                    kept = f'sink_rows("{sink.table}") has its rows'
                    yield resource, f"its {sink.connection_type} sink is not emulated, and {kept}"
        elif resource.type == "AWS::SSM::Parameter" and resource.name.startswith(names.GATES_PATH):
            asked = (name for name in _UNWRITTEN_RESULTS if f'"{name}"' in resource.properties["Value"])
            yield from ((resource, f"its evaluations do not write {name}") for name in asked)
