"""Random histories of writes, runs, crashes, lost events, dying Lambdas, people's decisions and deployments.

The oracle knows only which data is really bad, and what people have accepted. It never reads the gate's record.
GATE_SEEDS=0,2000 plays more histories.
"""

import os
import random
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import pytest

from dqgate_lambda.runners.base import StillRunning
from dqgate_runtime import GateClosed
from dqgate_runtime.errors import InputError
from tests.unit.gate.world import WHO, World

LONG_AGO = datetime.fromisoformat("2000-01-01T00:00Z")
QUALITIES = ("good", "good", "good", "odd", "bad", "ruined")


class Story:
    """What all kinds of contract share. A subclass adds its own moves, and says which data is bad."""

    action = "halt_downstream"

    def __init__(self, seed):
        self.world, self.random, self.trace = World(), random.Random(seed), [f"{type(self).__name__} {seed}"]
        self.clock, self.guarded = self.world.clock, self.random.random() < 0.5
        self.enforce, self.strict = True, False
        self.opened_until = self.waived_until = LONG_AGO
        self.behind, self.removed, self.tables = [], [], ["gates"]
        self.contract = self.deploy("orders", "gates")
        self.world.sweep()

    def deploy(self, gate_id, gate_table):
        contract = self.world.deploy(
            self.action,
            gate_id,
            gate_table=gate_table,
            enforce=self.enforce,
            strict=self.strict,
            **self.subject,
        )
        self.world.halts(contract, guarded=self.guarded)
        # Two layers below it, of which the first is on trial now and then.
        silver = self.world.deploy(
            "quarantine", "silver", target="silver", above=(gate_id,), enforce=not self.strict
        )
        self.gold = self.world.deploy("quarantine", "gold", target="gold", above=(silver.id,))
        self.layers = silver, self.gold
        return contract

    def is_bad(self, quality):
        return (
            quality == "ruined"
            or (quality == "odd" and self.strict)
            or (quality == "bad" and not self.is_waived)
        )

    @property
    def is_waived(self):
        return self.clock() < self.waived_until

    def check(self, holds, what):
        assert holds, f"{what}; the gate reads {self.contract.reads} after: {', '.join(self.trace)}"

    def check_is_good(self, what):
        excused = not self.enforce or self.clock() < self.opened_until
        self.check(excused or not self.bad_data(), f"{what} over {self.bad_data()}")

    def has_unseen_writes(self):
        return False

    def layers_load(self):
        before = len(self.gold.target)
        for layer in self.layers:
            layer.source[:] = ["good"]
            layer.run()
        if len(self.gold.target) > before and not self.has_unseen_writes():
            self.check_is_good("a job two layers below loaded")
        return str(len(self.gold.target))

    # AWS

    def calls_to_live(self):
        return self.random.randrange(30) if self.random.random() < 0.3 else None

    def event_arrives(self):
        """Late, in any order, twice or never. S3 promises at least one delivery, and Lambda tries again."""
        if not (mail := self.world.mail):
            return None
        event, fate = self.random.choice(mail), self.random.choice(("once", "once", "twice", "lost"))
        is_promised = event.get("event", {}).get("source") == "aws.s3"
        if fate != "twice":
            mail.remove(event)
        if fate != "lost" or is_promised:
            self.world.handle(event, None if is_promised else self.calls_to_live())
        return f"{event.get('detail-type', event.get('action'))[:12]} {fate}"

    def hub_wakes(self):
        calls, is_sweep = self.calls_to_live(), self.random.random() < 0.4
        self.world.sweep(calls) if is_sweep else self.world.stream(self.contract, calls)
        return f"{'sweep' if is_sweep else 'stream'} {calls}"

    def time_passes(self):
        self.end_all_runs()
        self.clock.advance(minutes=(minutes := self.random.choice((6, 20, 70, 400, 1700))))
        return f"{minutes}m"

    def execution_starts(self):
        arn = self.world.execution()
        if not self.guarded:
            self.world.mail.append(
                {"action": "execution_started", "gate": self.contract.id, "execution": arn}
            )
        with suppress(GateClosed, StillRunning):
            if self.guarded:
                self.world.step("require_open", self.contract, arn)
                if not any(event.get("event", {}).get("source") == "aws.s3" for event in self.world.mail):
                    self.check_is_good("require_open let a workflow through")
            self.behind.append(arn)
        return arn[-4:]

    # People

    def gatekeeper_overrides(self):
        kind, later = (
            self.random.choice(("open", "close", "waive", "clear", "clear")),
            self.clock() + timedelta(hours=3),
        )
        if kind == "clear":
            self.contract.gate.clear_overrides(**WHO)
            if not self.removed:  # which may hand theirs on
                self.opened_until = self.waived_until = LONG_AGO
        else:
            self.contract.override(kind, self.random.choice((None, 1, 30)) if kind == "close" else 3)
            self.check(
                kind == "waive" or self.contract.reads[0] == "open" or kind == "close", "it did not open"
            )
            self.opened_until = later if kind == "open" else self.opened_until
            self.waived_until = later if kind == "waive" else self.waived_until
        return kind

    def gatekeeper_releases(self):
        """Accepts a breach that the gate has shown."""
        if not (listed := self.contract.gate.state().landed_breaches):
            return None
        run_id = self.random.choice(listed).run_id
        with suppress(InputError):  # while its rows are loading
            self.contract.gate.release_landed_breach(batch_id=run_id, **WHO)
            self.accept(run_id)
        return run_id

    def team_deploys(self):
        change = self.random.choice(("again", "enforce", "tighten", "rename", "move", "revert"))
        self.end_all_runs()
        old = self.contract
        place = old.id, old.registration.gate_table
        if change == "revert" and self.removed:
            back = self.removed.pop()
            place = back.id, back.registration.gate_table
        elif change in ("rename", "move"):
            name = f"new-{len(self.trace)}"
            place = (name, place[1]) if change == "rename" else (old.id, name)
        self.enforce ^= change == "enforce"
        self.strict ^= change == "tighten"
        has_moved = place != (old.id, old.registration.gate_table)
        # CloudFormation updates a gate in place, or makes a renamed one before it removes the old.
        has_gap = self.random.random() < 0.5
        if has_gap:
            self.world.destroy(old)
            self.world.sweep()
            self.while_not_deployed()
        elif has_moved:
            self.let_waivers_end()
        if place[0] != old.id and change == "rename":
            self.rename_more()
        self.contract = self.deploy(*place)
        self.carry_on_from(old)
        if place[0] != old.id and not has_gap:
            self.world.deliver()
            self.world.destroy(old)
        if has_moved:
            self.removed.append(old)
        self.world.sweep()
        return change

    def gatekeeper_migrates(self):
        if not self.removed:
            return None
        self.end_all_runs()
        old = self.removed.pop(self.random.randrange(len(self.removed)))
        for _ in range(2):
            self.world.migrate(old, self.contract)
        return old.id

    def while_not_deployed(self):
        self.let_waivers_end()

    def let_waivers_end(self):
        pass

    def rename_more(self):
        pass

    def carry_on_from(self, old):
        pass

    # A history

    def play(self, length):
        moves = {self.event_arrives: 5, self.hub_wakes: 3, self.time_passes: 1.5, self.execution_starts: 2}
        moves |= {self.gatekeeper_overrides: 1, self.gatekeeper_releases: 2, self.team_deploys: 1.5}
        moves |= {self.gatekeeper_migrates: 1, self.layers_load: 1.5} | self.own_moves()
        while len(self.trace) < length:
            self.make(*self.random.choices(list(moves), list(moves.values())))
        self.make(self.time_passes)
        while self.make(self.gatekeeper_migrates):
            pass
        self.settle()
        self.follow_the_runbook()
        self.settle()
        return Counter(re.sub(r"(?<!team_deploys)\(.*", "", move) for move in self.trace[1:])

    def make(self, move, *arguments):
        if said := move(*arguments):
            self.trace.append(f"{move.__name__}({said})")
        for contract in (self.contract, self.gold):
            if contract.gate.status().open and not self.has_unseen_writes():
                self.check_is_good(f"{contract.id} is wrongly open")
        return said

    def settle(self):
        """Every event that is only sent as a best effort is lost, and one sweep must make up for them all."""
        world, gate = self.world, self.contract.gate
        world.mail[:] = [event for event in world.mail if event.get("event", {}).get("source") == "aws.s3"]
        world.deliver()
        self.clock.advance(minutes=16)
        world.sweep()
        self.trace.append("settle")
        status = gate.status()
        if status.open:
            self.check_is_good("wrongly open after a sweep")
        # Executions that an earlier gate let through and that was never migrated are not this gate's to know.
        if status.open or status.halts:
            wanted = "RUNNING" if status.open else "ABORTED"
            self.check(set(world.states(*self.behind)) <= {wanted}, "a halt or a resume was lost")
            told = [
                notice["MessageAttributes"]["gate"]["StringValue"]
                for notice in world.notices
                if self.is_own(notice)
            ]
            self.check(status.open or told[-1] == "closed", "the last notice calls a closed gate open")
        self.check(
            set(world.cloud.stops) <= set(self.behind), "an execution that was not past the gate was stopped"
        )
        everything_said = "".join(notice["Message"] for notice in world.notices)
        self.check(all(arn in everything_said for arn in world.cloud.stops), "a stop was not announced")

    def is_own(self, notice):
        return notice["MessageAttributes"]["gate_id"]["StringValue"] == self.contract.id

    def follow_the_runbook(self):
        self.contract.gate.clear_overrides(**WHO)
        for _ in range(40):
            gate, reason = self.contract.reads
            self.trace.append(f"runbook({reason})")
            if gate == "open":
                return
            self.make(self.gatekeeper_releases if reason == "breach_landed" else self.mend_and_run)
        self.check(False, "stuck shut")


class Batches(Story):
    """The data is the batches in a target, each of which keeps the terms of its day."""

    def __init__(self, seed):
        self.action = ("halt_downstream", "fail_after_loading", "quarantine")[seed % 3]
        self.bad_batches = set()
        super().__init__(seed)

    def note_judged(self, run_id, files):
        """Returns the run's id if its bad rows go to the target, should it get as far as loading."""
        bad = set(filter(self.is_bad, files))
        lands = not self.enforce or (self.action == "halt_downstream" and "ruined" not in bad)
        return {run_id} if bad and lands else set()

    def bad_data(self):
        return self.bad_batches

    def accept(self, run_id):
        self.bad_batches.discard(run_id)

    def let_waivers_end(self):
        # A waiver does not follow a gate until it is migrated, so the oracle cannot tell whether one counts.
        self.clock.advance(hours=3)


class OwnJob(Batches):
    subject = {}  # noqa: RUF012

    def own_moves(self):
        return {self.job_works: 9, self.job_dies: 3, self.producer_mends: 3, self.gatekeeper_commands: 2}

    def job_works(self):
        job = self.contract
        if not job.stage:
            job.start(*self.random.sample(QUALITIES, self.random.choice((0, 1, 1, 1))))
        for _ in range(self.random.choice((1, 2, 3, 6, 6))):
            self.advance()
        return f"{job.source} {job.stage}"

    def advance(self):
        job, files = self.contract, list(self.contract.source)
        if job.stage:
            job.advance()
            if job.stage == "evaluated":
                self.loading = self.note_judged(job.run_id, job.source)
            elif job.stage == "committed" and files != job.source:
                self.bad_batches |= self.loading

    def job_dies(self):
        if stage := self.contract.stage:
            self.contract.kill(script_notices=self.random.random() < 0.4)
        return stage

    def producer_mends(self):
        job = self.contract
        if job.source and not job.stage and not job.pending:
            job.source[:] = self.random.choice(([], ["good"]))
            return str(job.source)
        return None

    def gatekeeper_commands(self):
        job, refusal = self.contract, self.contract.gate.state().refusal
        if job.stage or job.pending or not (refusal and refusal.batch_id):
            return None
        kind = self.random.choice(("release", "discard"))
        job.run(command=job.gate.give_command(kind, batch_id=refusal.batch_id, **WHO))
        return kind

    def end_all_runs(self):
        self.job_dies()

    def carry_on_from(self, old):
        new = self.contract
        new.source, new.target, new.refused, new.pending = old.source, old.target, old.refused, old.pending

    def mend_and_run(self):
        self.contract.source[:] = ["good"]
        self.contract.run()


class TeamsJob(Batches):
    subject = {"job": "nightly"}  # noqa: RUF012

    def __init__(self, seed):
        self.going, self.has_unjudged_rows = [], False
        super().__init__(seed)

    def own_moves(self):
        return {self.run_judges: 6, self.run_ends: 6, self.script_loses_enforce: 0.7}

    def bad_data(self):
        return self.bad_batches or self.has_unjudged_rows

    def has_unseen_writes(self):
        return self.has_unjudged_rows

    def rename_more(self):
        if self.random.random() < 0.5:
            self.subject = {"job": f"nightly-{len(self.trace)}"}
            self.trace.append("job_is_renamed(too)")

    def run_judges(self, quality=None):
        if len(self.going) > 2:
            return None
        quality, run = quality or self.random.choice(QUALITIES), self.contract.start()
        summary = self.contract.judge(run, quality)
        if not summary.refused:
            self.going.append((run, summary, self.note_judged(run.id, [quality])))
        # Only a verdict is asked of a script that has changed. The rows from before it are the team's to check.
        self.has_unjudged_rows = False
        return f"{run.id} {quality}"

    def run_ends(self, fate=None):
        if not self.going:
            return None
        run, summary, bad = self.going.pop(self.random.randrange(len(self.going)))
        fate = fate or self.random.choice(("ends", "ends", "ends", "dies"))
        self.bad_batches |= bad  # a run that dies may have written its rows
        self.contract.finish(run, summary) if fate == "ends" else self.contract.end(run, "TIMEOUT")
        return f"{run.id} {fate}"

    def script_loses_enforce(self):
        self.end_all_runs()
        self.contract.edit_script()
        self.contract.end(self.contract.start(calls_enforce=False), "SUCCEEDED")
        self.has_unjudged_rows = True
        return "and runs"

    def end_all_runs(self):
        while self.run_ends():
            pass
        if self.has_unjudged_rows:
            self.world.sweep()

    def mend_and_run(self):
        self.run_judges("good")
        self.run_ends("ends")


class Studio(Batches):
    """A job that knows nothing of the gate, and so goes on writing while none is deployed."""

    subject = {"job": "visual", "node": "node"}  # noqa: RUF012

    def __init__(self, seed):
        self.is_unseen = False
        super().__init__(seed * 3)  # its node can only halt what is downstream

    def own_moves(self):
        return {self.job_runs: 6}

    def has_unseen_writes(self):
        return self.is_unseen

    def job_runs(self, quality=None):
        quality, run = quality or self.random.choice(QUALITIES), self.contract.start()
        self.contract.publish(run, quality)
        self.contract.end(run, self.random.choice(("SUCCEEDED", "SUCCEEDED", "SUCCEEDED", "TIMEOUT")))
        # The hub may judge it later, under the terms and waivers of that time.
        self.bad_batches |= {run.id} if quality == "ruined" else set()
        self.is_unseen = True
        if self.random.random() < 0.7:
            self.end_all_runs()
        return f"{run.id} {quality}"

    def while_not_deployed(self):
        if self.random.random() < 0.5:
            self.trace.append(f"unwatched({self.job_runs()})")
        super().while_not_deployed()

    def end_all_runs(self):
        self.world.sweep()
        self.is_unseen = self.world.services().contract(self.contract.id) is None

    def mend_and_run(self):
        self.job_runs("good")
        self.end_all_runs()


class Table(Story):
    """The data is a table of three partitions, which others write."""

    subject = {"table": "customers"}  # noqa: RUF012

    def __init__(self, seed):
        self.rows, self.read_by, self.accepted = dict.fromkeys("123", ("good", 0)), {}, set()
        self.is_iceberg, self.has_committed = seed % 2 == 0, False
        super().__init__(seed)
        if self.is_iceberg:
            self.contract.commit()

    def own_moves(self):
        return {self.writer_writes: 5, self.run_starts: 4, self.glue_works: 9}

    def bad_data(self):
        return {
            day: row for day, row in self.rows.items() if self.is_bad(row[0]) and row not in self.accepted
        }

    def accept(self, run_id):
        self.accepted |= set(self.read_by[run_id])

    def has_unseen_writes(self):
        return self.has_committed or any(event.get("action") == "data_changed" for event in self.world.mail)

    def hub_wakes(self):
        if self.has_committed:  # Glue's event of it may have been lost
            self.world.sweep()
            self.has_committed = False
        return super().hub_wakes()

    def writer_writes(self, day=None, quality=None):
        day, quality = day or self.random.choice("123"), quality or self.random.choice(QUALITIES)
        self.rows[day] = quality, len(self.trace), day
        self.has_committed = self.is_iceberg
        self.contract.commit() if self.is_iceberg else self.contract.write(f"day={day}/part.json")
        return f"{day} {quality}"

    def while_not_deployed(self):
        if self.random.random() < 0.5:
            self.trace.append(f"unwatched({self.writer_writes()})")

    def run_starts(self):
        predicate = self.random.choice((None, None, "day = '1'", "day = '2'", "day IN ('2', '3')"))
        return len(self.going) < 3 and f"{self.contract.start(predicate=predicate)} {predicate}"

    @property
    def going(self):
        return [run for run in self.world.cloud.evaluations.values() if run["Status"] == "RUNNING"]

    def glue_works(self, may_crash=True):
        """A run first reads its partitions, and later ends. The hub's own runs are among them."""
        while self.world.cloud.asked_of_evaluator:
            if self.world.cloud.asked_of_evaluator.pop() == self.contract.id:
                self.contract.start()
        if not self.going:
            return None
        run = self.random.choice(self.going)
        run_id, options = run["RunId"], run["DataSource"]["GlueTable"].get("AdditionalOptions", {})
        if run_id not in self.read_by:
            self.clock.advance(seconds=2)
            days = re.findall(r"\d", options.get("pushDownPredicate", "123"))
            self.read_by[run_id] = [self.rows[day] for day in days]
            return f"{run_id} reads"
        found = (
            ["crash"]
            if may_crash and self.random.random() < 0.1
            else [row[0] for row in self.read_by[run_id]]
        )
        self.contract.end(run_id, *found, polled=not may_crash or self.random.random() < 0.8)
        return f"{run_id} {found}"

    def end_all_runs(self):
        while self.glue_works(may_crash=False):
            pass

    def mend_and_run(self):
        for day in "123":
            self.writer_writes(day, "good")
        self.world.deliver()
        self.contract.start()
        self.end_all_runs()


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("kind", [OwnJob, TeamsJob, Studio, Table])
def test_a_random_history_never_opens_the_gate_over_bad_data_and_loses_no_halt_resume_or_notice(kind):
    first, last = map(int, os.environ.get("GATE_SEEDS", "0,10").split(","))
    seen = sum((kind(seed).play(60) for seed in range(first, last)), Counter())
    deployments = {f"team_deploys({change})" for change in ("again", "tighten", "rename", "move")}
    assert deployments | {"gatekeeper_migrates", "layers_load"} <= set(seen)


@pytest.mark.slow
@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("kind", [OwnJob, TeamsJob, Studio, Table])
def test_many_more_histories(kind):
    for seed in range(10, 80):
        kind(seed).play(60)
