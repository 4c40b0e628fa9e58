import pickle
from datetime import timedelta

import pytest

from dqgate_runtime import GateClosed
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import GateSettings, Run, RunFailure, VerdictSummary
from dqgate_runtime.plan import Owners, Plan, PlanRule
from dqgate_runtime.verdict import RowCounts, RuleOutcome, decide
from tests.support.gates import RULE, begin, run_to_verdict, summary
from tests.unit.gate.memory import new_gate

WHO = {"by": "arn:aws:sts::123456789012:assumed-role/gatekeeper/on-call", "reason": "known upstream fault"}


def reading(gate):
    status = gate.status()
    return "open" if status.open else "closed", status.reason


def after(*kinds, **settings):
    gate = new_gate(**settings)
    for kind in kinds:
        run_to_verdict(gate, kind)
    return gate


def override(gate, kind, hours=2, **more):
    gate.override(kind, expires_at=hours and gate.clock() + timedelta(hours=hours), **WHO, **more)


def complete_command(gate, kind):
    command = gate.give_command(kind, **WHO)
    gate.complete_command(begin(gate), command)
    return command


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ((), ("closed", "no_verdict")),
        (("pass",), ("open", "passed")),
        (("warn",), ("open", "warned")),
        (("quarantined",), ("open", "tolerated")),
        (("pass", "refused"), ("closed", "breached")),
        (("refused", "pass"), ("open", "passed")),
        (("landed", "pass"), ("closed", "breach_landed")),
        (("bad_table", "pass"), ("open", "passed")),
    ],
)
def test_the_gate_after_a_series_of_runs(kinds, expected):
    assert reading(after(*kinds)) == expected


def test_a_verdict_goes_stale_and_a_run_with_no_new_data_does_not_freshen_it():
    gate = after("pass", verdict_max_age_seconds=3600)
    gate.clock.advance(minutes=58)
    gate.end_run(begin(gate), recovered=True)
    assert reading(gate) == ("open", "passed")
    gate.clock.advance(minutes=2)
    assert reading(gate) == ("closed", "stale")


def test_a_run_that_never_reports_closes_the_gate_when_its_lease_ends_with_no_write():
    gate = after("pass")
    begin(gate)
    assert reading(gate) == ("open", "passed")
    gate.clock.advance(hours=1)
    assert reading(gate) == ("closed", "run_failed")


def test_a_run_that_finds_a_live_lease_knows_that_its_holder_died():
    gate = after("pass")
    begin(gate)
    run = begin(gate)
    assert reading(gate) == ("closed", "run_failed")
    gate.record_verdict(run, summary("pass", run.id, gate.clock.advance(minutes=1)))
    assert reading(gate) == ("open", "passed")


def test_evaluations_of_a_table_may_overlap():
    gate = after("pass")
    first = begin(gate)
    gate.begin_run(Run.starting("second", gate.clock.advance(minutes=1), timedelta(hours=1)), exclusive=False)
    assert reading(gate) == ("open", "passed")
    gate.record_verdict(first, summary("bad_table", first.id, gate.clock()))
    assert reading(gate) == ("closed", "breached")


def test_a_job_that_fails_on_purpose_after_its_verdict_is_no_failure():
    gate = new_gate()
    run = run_to_verdict(gate, "refused")
    gate.record_failure(RunFailure(run.id, gate.clock.advance(seconds=20), "failed"))
    assert reading(gate) == ("closed", "breached")


def test_glues_event_cannot_open_a_gate():
    gate = after("refused")
    run = begin(gate)
    gate.warn_of_breach(gate.clock(), summary("warn", run.id, gate.clock()))
    assert reading(gate) == ("closed", "breached")


def test_releasing_a_landed_breach_opens_the_gate_but_not_over_a_later_refusal():
    gate = after("landed")
    gate.release_landed_breach(**WHO)
    assert reading(gate) == ("open", "released")

    gate = after("landed", "refused")
    gate.release_landed_breach(**WHO)
    assert reading(gate) == ("closed", "breached")
    complete_command(gate, "discard")
    assert reading(gate) == ("open", "released")


def test_discarding_restores_the_verdict_from_before_all_the_refused_attempts():
    gate = after("warn", "refused", "refused")
    complete_command(gate, "discard")
    assert reading(gate) == ("open", "warned")


def test_discarding_the_very_first_batch_leaves_no_verdict():
    gate = after("refused")
    complete_command(gate, "discard")
    assert reading(gate) == ("closed", "no_verdict")


def test_a_released_batch_stays_breached_and_its_command_is_spent():
    gate = after("refused")
    command = complete_command(gate, "release")
    status = gate.status()
    assert (status.open, status.verdict.status, status.verdict.released_by) == (True, "breached", WHO["by"])
    assert gate.record().pending_command(command.id) is None


def test_an_override_opens_until_it_expires():
    gate = after("landed")
    override(gate, "open")
    assert reading(gate) == ("open", "overridden")
    gate.clock.advance(hours=2)
    assert reading(gate) == ("closed", "breach_landed")


@pytest.mark.parametrize("news", ["refused", "landed", "silence"])
def test_an_override_does_not_cover_news_that_came_after_it(news):
    gate = after("refused")
    override(gate, "open", hours=24)
    if news == "silence":
        begin(gate)
        gate.clock.advance(hours=1)
    else:
        run_to_verdict(gate, news)
    assert not gate.status().open


def test_a_waiver_shows_as_waived_and_lapses():
    gate = after("bad_table")
    override(gate, "waive", rule=RULE)
    status = gate.status()
    assert (status.open, status.reason, status.verdict.status) == (True, "waived", "breached")
    assert [failed.waived for failed in status.failed_rules] == [True]
    gate.clock.advance(hours=2)
    assert reading(gate) == ("closed", "breached")


def test_a_waiver_does_not_release_a_breach_that_landed():
    gate = after("landed")
    override(gate, "waive", rule=RULE)
    assert reading(gate) == ("closed", "breach_landed")


def test_a_gate_closed_by_hand_stays_closed_through_passes_until_it_is_cleared():
    gate = after("pass")
    override(gate, "close", hours=None)
    run_to_verdict(gate, "pass")
    assert reading(gate) == ("closed", "closed_by_hand")
    gate.clear_overrides(**WHO)
    assert reading(gate) == ("open", "passed")
    assert [(entry.change, entry.by) for entry in gate.table.entries if entry.by] == [
        ("override_close", WHO["by"]),
        ("clear_overrides", WHO["by"]),
    ]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("open", {"hours": None}, "expiry"),
        ("open", {"hours": -1}, "expiry"),
        ("waive", {}, "one rule"),
    ],
)
def test_an_override_that_is_not_whole_is_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        override(new_gate(), kind, **options)


def test_an_override_needs_a_reason():
    with pytest.raises(InputError, match="reason"):
        new_gate().override("close", by="someone", reason=" ", expires_at=None)


def test_a_contract_that_is_not_enforced_is_open_and_says_why_it_would_not_be():
    assert reading(new_gate(enforce=False)) == ("open", "no_verdict")


def test_gate_closed_survives_pickling_as_airflow_may_do():
    error = pickle.loads(pickle.dumps(GateClosed("orders", after("refused").status())))
    assert RULE.text in str(error)
    assert error.status.reason == "breached"


def test_discarding_does_not_restore_the_refused_runs_own_early_warning():
    gate = after("pass")
    run = begin(gate)
    gate.warn_of_breach(gate.clock(), summary("bad_table", run.id, gate.clock()))
    gate.record_verdict(run, summary("refused", run.id, gate.clock.advance(minutes=1)))
    complete_command(gate, "discard")
    assert reading(gate) == ("open", "passed")


def judged(gate, rules, failed, rows=None, **fields):
    plan = Plan(
        "orders",
        Owners(gatekeeper="platform"),
        rules=rules,
        ruleset="",
        lands_rows=rows is not None,
        **fields,
    )
    outcomes = [RuleOutcome(rule.text, "Failed" if rule in failed else "Passed") for rule in rules]
    run = begin(gate)
    gate.record_verdict(run, VerdictSummary.of(decide(plan, outcomes, rows), run_id=run.id, at=gate.clock()))
    return gate


def test_waivers_open_a_tables_gate_once_they_make_up_the_score():
    rules = tuple(PlanRule(f"RowCount > {number}", "warn") for number in range(5))
    gate = judged(new_gate(), rules, rules[:4], on_failure="continue", min_score=0.6)
    readings = []
    for rule in rules[:2]:
        override(gate, "waive", rule=rule)
        readings.append(reading(gate))
    assert readings == [("closed", "breached"), ("open", "waived")]


def test_under_continue_only_the_critical_rule_needs_a_waiver():
    critical = PlanRule("RowCount > 0", "critical")
    gate = judged(new_gate(), (RULE, critical), (RULE, critical), on_failure="continue")
    override(gate, "waive", rule=critical)
    assert reading(gate) == ("open", "waived")


@pytest.mark.parametrize(
    ("rows", "once_enforced"), [(None, ("closed", "breached")), (RowCounts(10), ("closed", "breach_landed"))]
)
def test_a_breach_on_trial_says_that_it_would_close_and_does_once_enforced(rows, once_enforced):
    gate = judged(
        new_gate(enforce=False), (RULE,), (RULE,), rows, on_failure="halt_downstream", enforce=False
    )
    assert reading(gate) == ("open", "breached")
    gate.settings = GateSettings(enforce=True)
    assert reading(gate) == once_enforced


def test_a_replay_does_not_open_a_gate_that_a_failed_run_closed():
    gate = after("quarantined")
    gate.record_failure(RunFailure(begin(gate).id, gate.clock(), "failed"))
    gate.clock.advance(minutes=5)
    complete_command(gate, "replay")
    assert reading(gate) == ("closed", "run_failed")
