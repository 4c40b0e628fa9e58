"""A project: `dqgate.yaml`, and a folder of contracts that each say how they are deployed. It needs no CDK.

    find_project(*near, env=None)      the nearest dqgate.yaml as a `Project`, or None
    members(project, environment)      every contract as a `Member`, each after those above it
    open_member(file, env=None)        one contract, in its project if it has one

Mistakes raise `dqgate.errors.ContractError`, with their places. The package is internal.
"""

from dqgate.project.finding import find_project, open_member
from dqgate.project.graph import members
from dqgate.project.project import Environment, Member, Project

__all__ = ["Environment", "Member", "Project", "find_project", "members", "open_member"]
