"""A clock that tests move, and the verdicts that a job would write to a gate."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from dqgate_runtime.gate.record import FailedRule, Run, VerdictSummary
from dqgate_runtime.plan import PlanRule

RULE = PlanRule('IsComplete "id"', row_level=True)
_KINDS = {
    # kind: status, closes, disposition, rows loaded
    "pass": ("passed", False, "load", 10),
    "warn": ("warned", False, "load", 10),
    "quarantined": ("breached", False, "split", 8),
    "refused": ("breached", True, "hold", 0),
    "landed": ("breached", True, "load", 10),
    "bad_table": ("breached", True, "load", None),
}


class Clock:
    def __init__(self, now=datetime(2026, 3, 2, 3, 0, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **time):
        self.now += timedelta(**time)
        return self.now


def summary(kind, run_id, at):
    status, closes, disposition, loaded = _KINDS[kind]
    failed = (
        ()
        if kind == "pass"
        else (FailedRule(RULE.id, RULE.text, "warn" if kind == "warn" else "error", "Failed"),)
    )
    rows = {"rows_total": 10, "rows_loaded": loaded, "rows_quarantined": 2 * (kind == "quarantined")}
    return VerdictSummary(
        run_id,
        at,
        status,
        closes,
        disposition,
        0.5 if failed else 1.0,
        failed,
        len(failed),
        **(rows if loaded is not None else {}),
    )


def begin(gate, run_id=None):
    """Starts a run a minute from now, on a gate whose clock is a Clock."""
    now = gate.clock.advance(minutes=1)
    run = Run.starting(run_id or f"jr_{now:%d%H%M}", now, timedelta(hours=1))
    run = replace(run, terms=gate.settings.terms)
    gate.begin_run(run)
    return run


def run_to_verdict(gate, kind):
    """Does to the gate what a job run does."""
    run = begin(gate)
    verdict = summary(kind, run.id, gate.clock.advance(minutes=1))
    if kind == "landed":
        gate.close_before_load(run, verdict)
    gate.record_verdict(run, verdict)
    return run
