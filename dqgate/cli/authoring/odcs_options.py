"""Internal. The options that supply what a contract leaves open: its environment, and what ODCS does not say."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from dqgate.contract.keys import ACTIONS


def _variables(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


env_option = click.option("--env", metavar="NAME", help="An environment of the nearest dqgate.yaml.")

_OPTIONS = {
    "on_failure": click.option(
        "--on-failure",
        type=click.Choice(ACTIONS),
        help="What happens on a breach, if the source is not a dqgate contract.",
    ),
    "gatekeeper": click.option("--gatekeeper", metavar="TEAM", help="Who decides on stopping, likewise."),
    "table": click.option("--table", metavar="NAME", help="ODCS: which table of the file."),
    "allow_unsupported": click.option(
        "--allow-unsupported", metavar="CLAUSE", multiple=True, help="ODCS: a clause that may go unenforced."
    ),
    "variables": click.option(
        "--var",
        "variables",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_variables,
        help="The value of a ${NAME} in the contract.",
    ),
}


def odcs_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the argument `odcs`, to pass to `dqgate.contract.contract.load` as `odcs_options`."""

    @functools.wraps(function)
    def with_odcs(*arguments: Any, **keywords: Any) -> None:
        given = {name: keywords.pop(name) for name in _OPTIONS}
        function(*arguments, odcs={name: value for name, value in given.items() if value}, **keywords)

    decorated: Callable[..., None] = with_odcs
    for option in reversed(_OPTIONS.values()):
        decorated = option(decorated)
    return decorated
