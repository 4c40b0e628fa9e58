"""`dqgate override`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from dqgate.cli.deployed.operating import (
    GATEKEEPER,
    confirm,
    connect,
    decision_options,
    duration,
    report_outcome,
)
from dqgate.cli.deployed.page import Page
from dqgate.terminal import counted

if TYPE_CHECKING:
    from dqgate.operate.decisions import Change, Decision


@click.command("override")
@click.option(
    "--open",
    "open_",
    is_flag=True,
    help="Open the gate over what is known now. A new breach closes it again.",
)
@click.option(
    "--waive", multiple=True, metavar="RULE", help="Let a rule fail, by its id or text. Can be repeated."
)
@click.option("--close", is_flag=True, help="Close the gate, whatever the verdict.")
@click.option("--clear", is_flag=True, help="End every override, or with --rule, one waiver.")
@click.option("--rule", metavar="RULE", help="With --clear: the rule whose waiver ends.")
@click.option(
    "--for", "span", callback=duration, metavar="TIME", help="How long it lasts, such as 90m, 2h or 7d."
)
@decision_options
def command(
    gate: str,
    open_: bool,
    waive: Sequence[str],
    close: bool,
    clear: bool,
    rule: str | None,
    span: timedelta | None,
    reason: str,
    yes: bool,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Open or close a gate by hand, or waive a rule.

    GATE is a contract's name or a gate id. --open and --waive need --for.
    """
    from dqgate.operate.decisions import Decision

    if sum((open_, bool(waive), close, clear)) != 1:
        raise click.UsageError("Give one of --open, --waive, --close and --clear.")
    if span is None and (open_ or waive):
        raise click.UsageError("Say how long it lasts, such as --for 2h.")
    if span is not None and clear:
        raise click.UsageError("--clear takes effect at once, so it has no --for.")
    if rule is not None and not clear:
        raise click.UsageError("--rule goes with --clear. To waive a rule, write --waive RULE.")

    with connect(profile, region, grant=GATEKEEPER) as account:
        decision = Decision(account.find(gate), reason)
        if clear:
            change, action, done = _clearing(decision, rule)
        elif waive and span:
            change, action, done = _waiving(decision, waive, span)
        else:
            change, action, done = _by_hand(decision, span, opens=open_)
        if change:
            confirm(
                Page(profile, region, err=True), decision.contract, action, decision.preview(change), yes=yes
            )
            # Only what lets data through has to be weighed against the newest run.
            change(decision.guarded_gate() if open_ or waive else decision.contract.gate)
        report_outcome(Page(profile, region), decision.contract, output, done)


def _by_hand(decision: Decision, span: timedelta | None, *, opens: bool) -> tuple[Change, str, str]:
    now = decision.contract.gate.clock()
    closings = [old for old in decision.record.decisions.overrides if old.kind == "close"]
    standing = [old for old in closings if span and old.active(now + span)]
    rest = (
        f" The earlier closing then stands until it ends or is cleared: {standing[-1].reason}"
        if standing
        else ""
    )
    if opens:
        action = f"This opens it {_lasting(span)}, or until the next breach. Consumers will read the data as it is."
        return decision.override("open", span), action + rest, f"Opened {_lasting(span)}.{rest}"
    lasting = f"{_lasting(span)}.{rest}"
    return decision.override("close", span), f"This closes it {lasting}", f"Closed {lasting}"


def _waiving(decision: Decision, wanted: Sequence[str], span: timedelta) -> tuple[Change, str, str]:
    rules = list(dict.fromkeys(map(decision.rule, wanted)))
    what = f"{'; '.join(rule.text for rule in rules)} {_lasting(span)}."
    action, done, verdict = (
        f"This waives {what}",
        f"Waived {what}",
        decision.record.state.refusal or decision.record.state.verdict,
    )
    if decision.contract.runner.has_row_tables:
        action += " Rows that break a waived rule will land."
        if verdict and verdict.refused:
            done += " The refused batch stays out until the job runs again."
        elif verdict and verdict.rows_quarantined:
            done += " Quarantined rows stay out until they are replayed."
    return decision.waive(rules, span), action, done


def _clearing(decision: Decision, wanted: str | None) -> tuple[Change | None, str, str]:
    active = [
        override
        for override in decision.record.decisions.overrides
        if override.active(decision.contract.gate.clock())
    ]
    if wanted is None:
        rule_id, what = None, counted(len(active), "override")
    else:  # a waiver can outlive its rule
        rule_id = (
            next(
                (override.rule_id for override in active if wanted in (override.rule_id, override.rule)), None
            )
            or decision.rule(wanted).id
        )
        active, what = (
            [override for override in active if override.rule_id == rule_id],
            f"the waiver of rule {rule_id}",
        )
    if not active:
        return None, "", "There was nothing to clear."
    return decision.clear(rule_id), f"This ends {what}.", f"Ended {what}."


def _lasting(span: timedelta | None) -> str:
    from dqgate.contract.kinds import spell_seconds

    return f"for {spell_seconds(int(span.total_seconds()))}" if span else "until it is cleared"
