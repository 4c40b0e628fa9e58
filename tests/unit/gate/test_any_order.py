"""Events and job writes in any order, repeated or lost."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from dqgate_runtime.errors import InputError
from dqgate_runtime.gate.record import Run, RunFailure
from tests.support.gates import Clock, summary
from tests.unit.gate.memory import new_gate

KINDS = ("pass", "warn", "quarantined", "refused", "landed", "crash")
CLOSING = ("refused", "landed")
START = Clock().now


@dataclass(frozen=True)
class Message:
    what: str
    number: int
    kind: str

    def deliver(self, gate):
        def minute(offset):
            return START + timedelta(minutes=10 * self.number + offset)

        run = Run.starting(f"jr_{self.number}", minute(0), timedelta(days=1))
        match self.what:
            case "begin":
                gate.begin_run(run)
            case "glue_event":
                gate.warn_of_breach(minute(1), summary(self.kind, run.id, minute(2)))
            case "about_to_land":
                gate.close_before_load(run, summary(self.kind, run.id, minute(3)))
            case "verdict":
                gate.record_verdict(run, summary(self.kind, run.id, minute(4)))
            case "job_failed":
                gate.record_failure(RunFailure(run.id, minute(5), "failed"))
            case "release":
                with suppress(InputError):  # while the rows are loading
                    gate.release_landed_breach(by="gatekeeper", reason="mended")


def messages_of(number, kind):
    sent = ["begin", "job_failed"] if kind == "crash" else ["begin", "glue_event", "verdict"]
    sent += {"landed": ["about_to_land", "release"], "refused": ["job_failed"]}.get(kind, [])
    return [Message(what, number, kind) for what in sent]


deliveries = st.lists(st.sampled_from(KINDS), min_size=1, max_size=5).flatmap(
    lambda kinds: st.lists(
        st.sampled_from(
            [message for number, kind in enumerate(kinds) for message in messages_of(number, kind)]
        ),
        max_size=24,
    )
)


@settings(max_examples=400)
@given(deliveries)
def test_the_gate_rests_on_the_newest_verdict_and_is_never_open_over_a_breach(messages):
    gate = new_gate()
    gate.clock.advance(hours=1)
    judged, finished, crashed, landed, released = {}, set(), set(), set(), set()
    for message in messages:
        was_open = gate.status().open
        message.deliver(gate)
        number, what = message.number, message.what
        if what == "verdict" or (what in ("glue_event", "about_to_land") and message.kind in CLOSING):
            judged[number] = message.kind
        if what == "verdict":
            finished.add(number)
        if what in ("about_to_land", "verdict") and message.kind == "landed":
            landed.add(number)
        if what == "job_failed" and message.kind == "crash":
            crashed.add(number)
        if what == "release" and not gate.record().state.landed_breaches:
            released |= landed

        status = gate.status()
        if status.open:
            newest = max(judged)
            assert judged[newest] not in CLOSING or newest in released
            assert landed <= released
            assert all(number < newest for number in crashed)
            assert was_open or what in ("verdict", "release")


@settings(max_examples=150)
@given(deliveries)
def test_hearing_everything_again_writes_nothing_and_so_notifies_no_one(messages):
    gate = new_gate()
    gate.clock.advance(hours=1)
    news = [message for message in messages if message.what != "release"]
    for message in news:
        message.deliver(gate)
    written = len(gate.table.entries)
    for message in news:
        message.deliver(gate)
    assert gate.table.entries[written:] == []


@settings(max_examples=150)
@given(st.lists(st.sampled_from(KINDS), max_size=4), st.randoms())
def test_when_nothing_is_lost_a_last_pass_opens_the_gate_unless_a_breach_landed(kinds, random):
    gate = new_gate()
    gate.clock.advance(hours=1)
    messages = [
        message
        for number, kind in enumerate([*kinds, "pass"])
        for message in messages_of(number, kind)
        if message.what != "release"
    ]
    for message in random.sample(messages, len(messages)):
        message.deliver(gate)
    assert gate.status().open == ("landed" not in kinds)
