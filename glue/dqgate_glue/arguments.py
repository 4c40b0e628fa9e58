"""Parses the job's arguments, which `deployment` describes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dqgate_glue.deployment import Deployment
from dqgate_runtime.errors import InputError


@dataclass(frozen=True)
class Arguments:
    job_name: str
    run_id: str
    plan_uri: str
    deployment: Deployment
    command_id: str | None = None
    predicate: str | None = None
    backfill: tuple[str, ...] = ()
    chain_function: str | None = None
    """The function that tells how the gates above read, if the job waits for any."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Arguments:
        given = named_arguments(argv)
        for name in ("--deployment", "--plan", "--JOB_NAME", "--JOB_RUN_ID"):
            if name not in given:
                raise InputError(f"The job was started without {name}. Deploy its stack again to restore it.")
        prefixes = given.get("--backfill", "").split(",")
        return cls(
            job_name=given["--JOB_NAME"],
            run_id=given["--JOB_RUN_ID"],
            plan_uri=given["--plan"],
            deployment=Deployment.from_arguments(given),
            chain_function=given.get("--deployment-chain"),
            command_id=given.get("--order"),
            predicate=given.get("--predicate"),
            backfill=tuple(prefix.strip() for prefix in prefixes if prefix.strip()),
        )


def named_arguments(argv: Sequence[str]) -> dict[str, str]:
    """Returns the arguments that have a value. Glue passes one whose value is empty as a bare flag."""
    given: dict[str, str] = {}
    for word, following in zip(argv, [*argv[1:], ""], strict=False):
        name, has_value, value = word.partition("=")
        if not has_value and not following.startswith("--"):
            value = following
        if name.startswith("--") and value.strip():
            first = given.setdefault(name, value.strip())
            # Glue fixes these by name, but a run could put `--plan=URI` in the value of another.
            if first != value.strip() and name.startswith(("--plan", "--deployment")):
                raise InputError(f"The run was given a {name} of its own. Start it without one.")
    return given
