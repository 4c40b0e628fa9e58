"""`dqgate status`. Its text is printed from its JSON, and adds no facts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click
from click import style

from dqgate.cli.deployed.operating import (
    ON_CALL,
    READER,
    account_option,
    common_options,
    connect,
    print_json,
    report_shared_gate,
)
from dqgate.cli.deployed.page import Page, short_execution, short_run, span, when
from dqgate.terminal import counted, printable
from dqgate_runtime.errors import UnfinishedError

if TYPE_CHECKING:
    from dqgate.operate.account import Json

_READER_HERE = f"{READER} (for another account's gate, pass --account)"

_LISTED = 5
_GOOD_REASONS = ("passed", "released")
_KEPT_IN = {
    "holding_table": "A copy is in the holding table",
    "branch": "They are on the target's unpublished branch",
    "source": "They are only in the source",
}
_OVERRIDES = {"open": "opened", "close": "closed", "waive": "waived"}
_CHANGES = {
    "clear_overrides": "Cleared",
    "override_open": "Opened",
    "override_close": "Closed",
    "override_waive": "Waived",
    "order_release": "Release started",
    "order_discard": "Discard started",
    "order_replay": "Replay started",
    "order_rollback": "Rollback started",
    "rollback": "Rolled back",
    "undone": "Found rolled back",
    "order_migrate": "Migration started",
    "migrate": "Migrated",
    "pause": "Paused",
    "unpause": "Pause ended",
    "resume": "Resumed",
    "release": "Released",
    "discard": "Discarded",
    "replay": "Replayed",
}


@click.command("status")
@click.argument("gate", required=False)
@click.option(
    "--history", type=click.IntRange(min=0), default=10, show_default=True, metavar="N",
    help="How many of one gate's changes to show.",
)  # fmt: skip
@click.option("--tree", is_flag=True, help="Draw every gate under the gates above it.")
@account_option
@common_options
def command(
    gate: str | None,
    history: int,
    tree: bool,
    owner: str | None,
    output: str,
    profile: str | None,
    region: str | None,
) -> None:
    """Show every gate, or why one is closed and what to do.

    GATE is a contract's name, a gate id or DATABASE.TABLE. Exits with 1 if a gate that is shown is closed.
    """
    if tree and gate:
        raise click.UsageError("--tree draws every gate. Leave out the name, or --tree.")
    if owner:
        if gate is None:
            raise click.UsageError("With --account, name the gate. Another account's gates cannot be listed.")
        report_shared_gate(gate, owner, output, profile, region)

    from dqgate.operate import status

    page = Page(profile, region)
    with connect(profile, region, grant=ON_CALL if gate is None else _READER_HERE) as account:
        contracts = account.contracts(gate)
        gates = status.overview(contracts) if gate is None else [status.details(contracts[0], history)]
    if output == "json":
        print_json(gates if gate is None else gates[0])
    elif gate is None:
        (_print_tree if tree else _print_overview)(page, gates, account.region)
    else:
        _print_details(page, gates[0], account.region)

    states = [report["gate"] for report in gates]
    if "closed" in states:
        raise click.exceptions.Exit(1)
    if "unknown" in states:
        raise UnfinishedError(f"{counted(states.count('unknown'), 'gate')} could not be read.")


def _print_overview(page: Page, gates: Sequence[Json], region: str) -> None:
    names = _names(gates).values()
    rows = [
        [
            printable(name),
            _gate(gate),
            _why(gate),
            _score(gate),
            "-" if gate["age_seconds"] is None else span(gate["age_seconds"]),
        ]
        for name, gate in zip(names, gates, strict=True)
    ]
    owners = [
        ", ".join(dict.fromkeys(filter(None, (gate["owners"]["gatekeeper"], gate["owners"]["producer"]))))
        for gate in gates
    ]
    page.table(rows, owners, ("Contract", "Gate", "Why", "Score", "Age", "Gatekeeper, producer"))
    _tally(page, gates, region)


def _print_tree(page: Page, gates: Sequence[Json], region: str) -> None:
    """Draws each gate under those above it. One with several is drawn whole once, and named under the others."""
    by_id, names, drawn = {gate["gate_id"]: gate for gate in gates}, _names(gates), set()
    below = defaultdict(list)
    for gate in sorted(gates, key=lambda gate: names[gate["gate_id"]]):
        for above in gate["upstream"]:
            below[above].append(gate["gate_id"])

    def branches(gate_id: str, lead: str, margin: str) -> Iterator[tuple[list[str], str]]:
        gate = by_id.get(gate_id)
        name = lead + printable(names.get(gate_id, gate_id))
        if gate_id in drawn:
            yield [name, "", ""], "(as above)"
            return
        drawn.add(gate_id)
        if gate is None:
            yield [name, "", ""], "of another account" if "/" in gate_id else "not deployed"
        else:
            only_shown = " (does not follow)" * bool(gate["upstream"] and not gate["follows_upstream"])
            yield [name + only_shown, _gate(gate), _why(gate)], gate["subject"] or ""
        for child in below[gate_id]:
            is_last = child == below[gate_id][-1]
            yield from branches(
                child, margin + ("└─ " if is_last else "├─ "), margin + ("   " if is_last else "│  ")
            )

    tops = [gate_id for gate_id in (*by_id, *below) if not by_id.get(gate_id, {}).get("upstream")]
    # Gates in a circle have no top, and come last.
    lines = [line for top in (*tops, *by_id) if top not in drawn for line in branches(top, "", "")]
    page.table(
        [cells for cells, _ in lines], [text for _, text in lines], ("Contract", "Gate", "Why", "Data")
    )
    _tally(page, gates, region)


def _names(gates: Sequence[Json]) -> dict[str, str]:
    """Returns by gate id the contract's name, or the id itself for a contract that is deployed more than once."""
    deployments = Counter(gate["contract"] for gate in gates)
    return {
        gate["gate_id"]: gate["contract" if deployments[gate["contract"]] == 1 else "gate_id"]
        for gate in gates
    }


def _tally(page: Page, gates: Sequence[Json], region: str) -> None:
    page.line()
    if not all(gate["enforced"] for gate in gates):
        page.say("* Not enforced: open whatever the verdict.")
    for problem in dict.fromkeys(gate["explanation"] for gate in gates if gate["gate"] == "unknown"):
        page.advise(problem)
    closed = sorted(
        (gate for gate in gates if gate["gate"] == "closed"), key=lambda gate: bool(gate["closed_by"])
    )
    tally = f"{counted(len(gates), 'gate')} in {region}, {len(closed) or 'none'} closed."
    page.advise(f"{tally} To see why: dqgate status {closed[0]['gate_id']}" if closed else tally)


def _print_details(page: Page, gate: Json, region: str) -> None:
    page.line(f"{style(printable(gate['contract']), bold=True)}: {_gate(gate)} ({_why(gate)})")
    page.say(gate["explanation"])
    if not gate["enforced"]:
        page.say("* The contract is not enforced, so its gate is open whatever the verdict.")
    page.line()
    facts = _facts(gate, region)
    page.table([[name] for name in facts], list(facts.values()), indent="  ")
    for section in (
        _failed_rules,
        _failed_run,
        _overrides,
        _landed_breaches,
        _held_batches,
        _halted,
        _history,
    ):
        section(page, gate)
    for title, texts in (("Left out", gate["notes"]), ("What to do", gate["next_steps"])):
        if texts:
            page.heading(title)
        for text in texts:
            page.advise(text, "  ")


def _gate(gate: Json) -> str:
    if gate["gate"] == "closed":
        return style("CLOSED", fg="red", bold=True)
    mark = "" if gate.get("enforced", True) else "*"
    return style(gate["gate"] + mark, fg="green" if gate["reason"] in _GOOD_REASONS else "yellow")


def _why(gate: Json) -> str:
    return str(gate["reason"]).replace("_", " ") + (", paused" if gate["paused"] else "")


def _score(verdict: Json) -> str:
    score = verdict["score"]
    # One failed rule in a thousand must not read as a perfect score.
    return "-" if score is None else f"{min(score, 0.99) if score < 1 else 1:.2f}"


def _facts(gate: Json, region: str) -> dict[str, str]:
    owners, rows = gate["owners"], gate["rows"]
    roles = {
        "gatekeeper": owners["gatekeeper"],
        "producer": owners["producer"],
        "consumers": ", ".join(owners["consumers"]),
    }
    facts = {
        "Gate": f"{gate['gate_id']} (stack {gate['stack']}, {region})",
        "Data": gate["subject"],
        "Above": ", ".join(
            f"{above}{' (closed)' * (above in gate['closed_by'])}" for above in gate["upstream"]
        ),
        "Below": ", ".join(gate["downstream"]),
        "Action": gate["on_failure"],
        "Owners": "; ".join(f"{role} {name}" for role, name in roles.items() if name),
    }
    facts = {name: text for name, text in facts.items() if text}
    if gate["verdict"]:
        age = f"{when(gate['judged_at'])} UTC ({span(gate['age_seconds'])} ago)"
        facts |= {"Verdict": f"{gate['verdict']}, score {_score(gate)}, {age}", "Run": gate["run_id"]}
    if rows["total"] is not None:
        facts["Rows"] = (
            f"{rows['total']:,} read, {rows['loaded']:,} loaded, {rows['quarantined'] or 0:,} quarantined"
        )
    if len(trend := gate["score_trend"]) > 1:
        facts["Scores"] = f"{' '.join(map(_score, trend))} (oldest first, since {when(trend[0]['at'])} UTC)"
    for title, waiting in (("Quarantine", gate["quarantine"]), ("Held", gate["holding"])):
        if waiting and waiting["rows"]:
            # A team's job loads a refused batch by reading it again, and the copy stays.
            state = "kept as a copy" if (title, gate["kind"]) == ("Held", "job") else "waiting"
            facts[title] = f"{counted(waiting['rows'], 'row')} {state} in {waiting['table']}"
    if pause := gate["paused"]:
        facts["Paused"] = f"until {when(pause['until'])} UTC, by {_person(pause['by'])}: {pause['reason']}"
    if gate["anomalies"]:
        facts["Anomalies"] = ", ".join(gate["anomalies"])
    if running := gate["running"]:
        facts["Running"] = f"{short_run(running['run_id'])}, since {when(running['since'])} UTC"
    return facts


def _failed_rules(page: Page, gate: Json) -> None:
    rules = gate["failed_rules"]
    if not rules:
        return
    page.heading("Failed rules")
    rows = [[rule["id"], rule["severity"], _outcome(rule)] for rule in rules]
    page.table(rows, [rule["rule"] for rule in rules], ("Id", "Severity", "Outcome", "Rule"), indent="  ")
    _and_more(page, gate["failed_rule_count"] - len(rules))
    for cause in gate["causes"]:
        if cause not in gate["explanation"]:
            page.say(cause, "  ")


def _outcome(rule: Json) -> str:
    if rule["waived"]:
        return style("waived", fg="yellow")
    word = "failed" if rule["outcome"] == "Failed" else "could not run"
    return style(word, fg="yellow" if rule["severity"] == "warn" else "red")


def _failed_run(page: Page, gate: Json) -> None:
    if (run := gate["failed_run"]) and run["error"]:
        page.heading(f"Glue's message on the failed run, {when(run['at'])} UTC")
        page.say(run["error"], "  ")


def _overrides(page: Page, gate: Json) -> None:
    if gate["overrides"]:
        page.heading("Overrides")
    for override in gate["overrides"]:
        until = (
            f"until {when(override['expires_at'])} UTC" if override["expires_at"] else "until it is cleared"
        )
        what = f"{override['rule_id']} {override['rule']}," if override["rule_id"] else "the gate,"
        lead = f"  {style(_OVERRIDES[override['kind']], fg='yellow')}  "
        overtaken = " A later breach or failed run has ended it." if override["overtaken"] else ""
        page.say(f"{what} {until}.{overtaken}", lead)
        page.say(f"By {_person(override['by'])}: {override['reason']}", " " * 10)


def _landed_breaches(page: Page, gate: Json) -> None:
    if not (breaches := gate["landed_breaches"]):
        return
    page.heading("Breaches in the target")
    rows = [
        [
            printable(breach["batch_id"] or breach["run_id"]),
            when(breach["at"]),
            _extent(breach),
        ]
        for breach in breaches
    ]
    rules = ["; ".join(breach["rules"]) for breach in breaches]
    page.table(rows, rules, ("Id", "Since (UTC)", "Data", "Broke"), indent="  ")
    files = list(dict.fromkeys(file for breach in reversed(breaches) for file in breach["files"]))
    for file in files[:_LISTED]:
        page.line(f"  from {printable(file)}")
    _and_more(page, max(len(files), breaches[-1]["file_count"]) - min(len(files), _LISTED))
    if earlier := breaches[0]["earlier_batches"]:
        page.say(f"The first also stands for {earlier:,} before it, which are released with it.", "  ")


def _extent(breach: Json) -> str:
    if breach["predicate"] is not None:
        return printable(breach["predicate"]) or "the whole table"
    if breach["rows"] is None and breach["batch_id"] is None and not breach["loading"]:
        return "lost rows" if breach["files"] else "all since"
    return "still loading" if breach["loading"] else counted(breach["rows"] or 0, "row")


def _held_batches(page: Page, gate: Json) -> None:
    for batch in filter(None, (gate["held_batch"], *gate["earlier_held_batches"])):
        page.heading(f"Held batch {batch['batch_id'] or '(not recorded yet)'}")
        rows = "Its rows" if batch["rows"] is None else counted(batch["rows"], "row")
        where = " ".join(filter(None, (_KEPT_IN[batch["kept_in"]], batch["name"])))
        gone = "" if batch is gate["held_batch"] else " Their files have gone from the source:"
        page.say(f"{rows} did not land. {where}.{gone}", "  ")
        for uri in batch["objects"][:_LISTED]:
            page.line(f"  {printable(uri)}")
        _and_more(page, len(batch["objects"]) - _LISTED)


def _halted(page: Page, gate: Json) -> None:
    halted = gate["halted_executions"]
    if not halted:
        return
    page.heading("Halted executions (UTC)")
    shown = halted[:_LISTED]
    rows = [
        [when(stop["stopped_at"]), "will resume" if stop["resumes"] else "resume by hand"] for stop in shown
    ]
    page.table(rows, [short_execution(stop["execution_arn"]) for stop in shown], indent="  ")
    _and_more(page, len(halted) - _LISTED)


def _history(page: Page, gate: Json) -> None:
    if entries := gate["history"]:
        page.heading("History (UTC)")
        page.table(
            [[when(entry["at"]), _gate(entry)] for entry in entries], list(map(_change, entries)), indent="  "
        )


def _change(entry: Json) -> str:
    if verdict := entry["recorded"]:
        batch = f", batch {verdict['batch_id']}" if verdict["batch_id"] else ""
        return f"Run {short_run(verdict['run_id'])} {verdict['verdict']}, score {_score(verdict)}{batch}"
    if entry["by"]:
        return f"{_CHANGES.get(entry['change'], entry['change'])} by {_person(entry['by'])}: {entry['note']}"
    return str(entry["note"] or entry["explanation"])


def _person(arn: str) -> str:
    """Returns `OnCall/ana` for `arn:aws:sts::111122223333:assumed-role/OnCall/ana`."""
    return arn.partition("/")[2] or arn


def _and_more(page: Page, count: int) -> None:
    if count > 0:
        page.line(f"  and {count:,} more")
