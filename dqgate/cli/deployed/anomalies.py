"""`dqgate anomalies`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from typing import Any

import click

from dqgate.cli.deployed.operating import GATEKEEPER, ON_CALL, common_options, connect, duration, print_json
from dqgate.cli.deployed.page import Page, short_run, when
from dqgate.terminal import counted, number

_RETRAINING = {
    "running": "Glue is retraining its model.",
    "succeeded": "Glue has retrained its model.",
    "failed": "Glue tried to retrain its model, and failed.",
    None: "Glue has not reported a retraining yet.",
}


@click.command("anomalies")
@click.argument("gate", required=False)
@click.option(
    "--since",
    default="14d",
    show_default=True,
    callback=duration,
    metavar="TIME",
    help="How far back to look.",
)
@click.option(
    "--exclude", multiple=True, metavar="RUN", help="Keep a run out of what Glue learns. Can be repeated."
)
@click.option(
    "--include", multiple=True, metavar="RUN", help="Let Glue learn from a run again. Can be repeated."
)
@click.option(
    "--statistic", metavar="NAME", help="Exclude or include only this statistic. Default: all of the run's."
)
@common_options
def command(
    gate: str | None,
    since: timedelta,
    exclude: Sequence[str],
    include: Sequence[str],
    statistic: str | None,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """List Glue's anomalies, or change what it learns from.

    Glue takes an anomaly for normal from then on, unless it is excluded. GATE is a contract's name or a
    gate id. RUN is a run's id, or the start of one.

    --statistic takes a name such as Column.amount.Mean, or an id. After a change, dqgate asks Glue to train
    its model again. CloudTrail records the change, and the gate's history does not.
    """
    from dqgate.operate import anomalies
    from dqgate.operate.account import in_parallel
    from dqgate_runtime.gate.record import utc_now

    runs, page, start = exclude or include, Page(profile, region), utc_now() - since
    if exclude and include:
        raise click.UsageError("Give --exclude or --include, not both.")
    if runs and gate is None:
        raise click.UsageError("Name the GATE whose run this is.")
    if statistic is not None and not runs:
        raise click.UsageError("--statistic goes with --exclude or --include.")

    with connect(profile, region, grant=GATEKEEPER if runs else ON_CALL) as account:
        contracts = account.contracts(gate)
        if runs:
            done = anomalies.annotate(
                contracts[0], runs, statistic, "EXCLUDE" if exclude else "INCLUDE", start
            )
            return print_json(done) if output == "json" else _print_done(page, done)
        by_contract = in_parallel(lambda contract: list(anomalies.observations(contract, start)), contracts)
        found = [observation for observations in by_contract for observation in observations]
        if output == "json":
            return print_json(found)
        if found:
            return _print_observations(page, found)
        is_off = gate is not None and contracts[0].plan.anomalies == "off"
        hint = " The contract does not ask for any: set `anomalies: trend` in it." if is_off else ""
        return page.say(f"Glue has observed no anomaly since {when(start.isoformat())} UTC.{hint}")


def _print_done(page: Page, done: dict[str, Any]) -> None:
    verb = "Excluded" if done["excluded"] else "Included"
    runs = ", ".join(map(short_run, done["run_ids"]))
    page.say(
        f"{verb} {counted(done['points'], 'point')} of {runs}. {_RETRAINING.get(done['retraining'], '')}"
    )


def _print_observations(page: Page, found: Sequence[dict[str, Any]]) -> None:
    for (gate_id, at, run_id), of_run in groupby(
        found, lambda seen: (seen["gate_id"], seen["at"], seen["run_id"])
    ):
        observations = list(of_run)
        page.line(click.style(f"{gate_id}  {when(at)} UTC  {short_run(run_id)}", bold=True))
        states = [
            ["excluded" if seen["excluded"] else click.style("learnt  ", fg="yellow")]
            for seen in observations
        ]
        page.table(states, list(map(_in_words, observations)), indent="  ")
        page.line()
    learnt = [seen for seen in found if not seen["excluded"]]
    tally = f"{counted(len(found), 'observation')}, {len(found) - len(learnt) or 'none'} excluded."
    if not learnt:
        page.say(tally)
        return
    exclude = f"dqgate anomalies {learnt[0]['gate_id']} --exclude {short_run(learnt[0]['run_id'])}"
    page.advise(f"{tally} Glue learns the others as normal. To exclude a run: {exclude}")


def _in_words(observation: dict[str, Any]) -> str:
    if None in (
        observation["statistic"],
        observation["actual"],
        observation["lower_limit"],
        observation["upper_limit"],
    ):
        return ": ".join(filter(None, (observation["statistic"], observation["description"])))
    actual, lower, upper = (number(observation[key]) for key in ("actual", "lower_limit", "upper_limit"))
    return f"{observation['statistic']} was {actual}; expected {lower} to {upper}"
