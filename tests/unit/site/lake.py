"""Made-up lakes of any size, as a project's files and as the entries of a live site."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dqgate.site.entries import Reading
from dqgate_runtime.gate.record import FailedRule, HistoryEntry, VerdictSummary
from dqgate_runtime.gate.status import GateStatus

NOW = datetime(2026, 3, 31, 9, 30, tzinfo=UTC)
TEAMS = ("checkout", "billing", "crm", "logistics", "growth", "support")
SUBJECTS = ("orders", "payments", "customers", "shipments", "sessions", "tickets", "refunds", "invoices")
CONTRACT = """\
name: {name}
version: 1.2.0
description: One row for each of the {subject} that {team} records.
owners: {{producer: {team}, consumers: [finance-bi], gatekeeper: data-platform}}
on_failure: quarantine
max_quarantined: 0.2
verdict_max_age: 26h
{format}columns:
  id: {{type: long, primary_key: true, description: Given by the shop.}}
  customer_id: {{type: long, required: true}}
  status: {{type: string, required: true, values: [NEW, PAID, SHIPPED]}}
  amount: {{type: double, min: 0, max: {limit}}}
  email: {{type: string, pattern: '[^@]+@[^@]+', severity: warn}}
rules:
  - RowCount > avg(last(5)) * 0.5
  - {{rule: 'Completeness "email" >= 0.9', severity: critical}}
deploy:
  source: {source}
  target: {{table: {layer}.{table}, location: "s3://${{LAKE}}/{layer}/{table}/"}}
  depends_on: [{others}]
  schedule: 1h
"""


def write_project(folder, count, *, tangled=False, per_folder=None):
    """Writes chains of bronze, silver and gold tables. If `tangled`, most of them are joined into one."""
    chance = random.Random(count)
    (folder / "contracts").mkdir(parents=True)
    (folder / "dqgate.yaml").write_text("name: lake\nenvironments: {prod: {variables: {LAKE: acme}}}\n")
    silver = []
    for number in range(count):
        group, place = divmod(number, 6)
        layer = ("bronze", "bronze", "silver", "silver", "gold", "gold")[place]
        subject = SUBJECTS[(2 * group + place % 2) % len(SUBJECTS)]
        suffix = f"_{group // 4}" if group > 3 else ""
        name, table = f"{layer}_{subject}{suffix}", subject + suffix
        above = {"silver": "bronze", "gold": "silver"}.get(layer)
        others = {silver[-1]} if place == 4 else set()
        if tangled and layer == "gold" and chance.random() < 0.5:
            others.add(chance.choice(silver))
        silver += [name] if layer == "silver" else []
        source = f"{{contract: {above}_{table}}}" if above else f"s3://${{LAKE}}/landing/{table}/"
        text = CONTRACT.format(
            name=name, subject=subject, team=chance.choice(TEAMS), limit=10_000 + number, source=source,
            format="" if above else "format: csv\n", layer=layer, table=table, others=", ".join(sorted(others)),
        )  # fmt: skip
        file = folder / "contracts" / (f"team{number // per_folder}" if per_folder else "") / f"{name}.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    return folder


def as_live(entries, breached):
    """Gives each entry a month of runs. Those named are closed, and so is all below them. Takes them top down."""
    roots, live = {}, []
    for entry in entries:
        history = _month(entry, entry.name in breached)
        last, causes = history[0], tuple(sorted({root for above in entry.above for root in roots[above]}))
        status = GateStatus(last.open, last.reason, last.explanation, last.recorded)
        if causes and last.open:
            status = GateStatus(False, "upstream_closed", "A gate above it is closed.", closed_by=causes)
        roots[entry.id] = causes if last.open else (entry.id,)
        live.append(replace(entry, reading=Reading(status, history)))
    return live


def _month(entry, ends_breached):
    chance = random.Random(entry.name)
    failed = {
        word: FailedRule(rule.id, rule.text, rule.severity, "Failed")
        for word in ("matches", "SHIPPED", ">= 0 ")
        for rule in entry.plan.rules
        if word in rule.text
    }
    stories = {
        "passed": ("passed", "Every rule passed.", (), 0),
        "warned": ("warned", "Only rules of severity warn failed.", ("matches",), 0),
        "tolerated": (
            "breached",
            "The data breaches the contract. Its bad rows were quarantined.",
            (">= 0 ",),
            1,
        ),
        "breached": ("breached", "The batch was refused.", ("SHIPPED", ">= 0 "), 0),
    }
    history = []
    for days in range(30):
        reason = chance.choices(list(stories), (20, 2, 3, 1 if days else 0))[0]
        reason = "breached" if ends_breached and not days else reason
        status, explanation, words, splits = stories[reason]
        at, is_open = NOW - timedelta(days=days, minutes=chance.randrange(200)), reason != "breached"
        verdict = VerdictSummary(
            f"run-{days}", at, status, not is_open, "split" if splits else "load" if is_open else "hold",
            1 - len(words) / len(entry.plan.rules), tuple(failed[word] for word in words), len(words),
            rows_total=chance.randrange(38_000, 52_000) // (2 if days % 7 < 2 else 1),
            rows_quarantined=splits * chance.randrange(40, 900),
        )  # fmt: skip
        history.append(
            HistoryEntry(
                30 - days, at, "record_verdict", is_open, reason, explanation, reason, "", verdict, verdict
            )
        )
    return history
