"""Random histories of a lake in two accounts, in which bad rows flow down and are rolled back.

The oracle follows each row from table to table, and knows which are bad and who has accepted them. It never
reads a gate's record. GATE_SEEDS=0,2000 plays more histories.
"""

import os
import random
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from dqgate.operate import rollback
from dqgate.operate.account import Account
from dqgate_runtime.aws import Clients
from dqgate_runtime.errors import InputError
from tests.unit.gate.world import WHO, Job, TeamJob, World


class Row(str):
    """A file of one row. Its text says how a contract judges it, and its number which row it is."""

    def __new__(cls, quality, number):
        row = super().__new__(cls, quality)
        row.number = number
        return row


def name_of(contract):
    return contract.registration.contract


class Lake:
    def __init__(self, seed):
        self.random, self.trace, self.seen = random.Random(seed), [f"Lake {seed}"], Counter()
        self.home = World()
        self.abroad = World(self.home.clock)
        self.abroad.other_account, self.clock = self.home, self.home.clock
        self.numbers, self.bad, self.accepted, self.built = count(), set(), defaultdict(set), defaultdict(set)
        self.gates, self.above, self.apps, self.owed = {}, {}, {}, defaultdict(set)

        self.bronze = self.add("bronze", None)
        self.add("silver", "bronze", enforce=seed % 3 > 0)
        self.add("gold", "silver")
        self.add("mart", self.random.choice(("bronze", "silver")), table="mart")
        self.add("summary", "mart", **self.random.choice(({"table": "summary"}, {})))
        self.add("team", self.random.choice(("bronze", "gold")), job="nightly")
        shared = self.random.choice(("bronze", "silver", "mart"))
        self.add("far", shared, world=self.abroad, **self.random.choice(({"table": "far"}, {})))
        self.add("farther", "far", world=self.abroad)
        self.bronze.run(Row("good", next(self.numbers)))
        self.flow()

    def add(self, name, above, world=None, **settings):
        target = {} if {"table", "job"} & settings.keys() else {"target": name}
        self.above[name], self.apps[name] = above, (world or self.home, settings | target)
        return self.deploy(name, name)

    def deploy(self, name, gate_id):
        (world, settings), old, above = (
            self.apps[name],
            self.gates.get(name),
            self.gates.get(self.above[name]),
        )
        address = above and (above.id if above.world is world else f"222222222222/{above.id}")
        new = self.gates[name] = world.deploy(
            "halt_downstream", gate_id, name=name, above=(address,) if above else (), max_age=None, **settings
        )
        if isinstance(old, Job):
            new.target, new.source, new.refused = old.target, old.source, old.refused
        return new

    # The oracle

    def rows(self, name):
        contract = self.gates[name]
        if isinstance(contract, Job):
            return {row.number for batch in contract.target for row in batch.files}
        return self.built[name]

    def lineage(self, name):
        return [name, *self.lineage(self.above[name])] if name else []

    def bad_rows(self, name):
        return (self.rows(name) & self.bad).difference(*(self.accepted[one] for one in self.lineage(name)))

    def check(self, holds, what):
        assert holds, f"{what} after: {', '.join(self.trace)}"

    def check_gates(self):
        for name, contract in self.gates.items():
            lacking = (
                self.owed[name] & self.rows(self.above[name]) - self.rows(name) if self.owed[name] else ()
            )
            if contract.plan.enforce and (self.bad_rows(name) or lacking):
                self.seen["closed over bad rows"] += 1
                self.check(
                    contract.reads[0] == "closed",
                    f"{name} is open over {self.bad_rows(name)}, less {lacking}",
                )

    def follow(self, job):
        """Takes in what a job has done since the last time."""
        name = name_of(job)
        while job.log:
            event, what = job.log.pop(0)
            if event == "loaded" and job is self.bronze:
                self.bad |= {row.number for row in what.files if row == "bad"}
            elif event == "rolled back" and what:
                numbers = {row.number for batch in what for row in batch.files}
                self.seen[f"{name} rolled back"] += 1
                if job is self.bronze:
                    self.bad |= numbers
                else:  # its readers have seen these rows, so it must not open before it has the good ones again
                    self.owed[name] |= numbers
            elif event in ("verdict", "idle") and not job.source:
                self.owed[name] &= self.rows(name)

    # Data

    def jobs(self):
        return [one for one in self.gates.values() if isinstance(one, Job)]

    def advance(self, job, steps=9):
        for _ in range(steps):
            if job.stage == "recovering" and job is not self.bronze:
                waiting = self.rows(self.above[name_of(job)]) - self.rows(name_of(job))
                job.source[:] = [Row("good", number) for number in sorted(waiting)]
            if job.stage:
                job.advance()
                self.follow(job)

    def file_arrives(self):
        if self.bronze.stage or self.bronze.source:
            return None
        self.bronze.start(row := Row(self.random.choice(("good", "good", "good", "bad")), next(self.numbers)))
        self.advance(self.bronze)
        return f"{row} {row.number}"

    def layer_loads(self, name=None, steps=None):
        contract = self.gates[name := name or self.random.choice(list(self.gates))]
        if isinstance(contract, Job):
            if not contract.stage:
                contract.start()
            self.advance(contract, steps or self.random.choice((2, 3, 4, 9, 9, 9)))
            return f"{name} {contract.stage}"
        if isinstance(contract, TeamJob):  # enforce does not run its block below a closed gate
            if contract.world.step("read_upstream", contract, catch_up=True)["roots"]:
                return None
        else:  # dbt asks no gate
            contract.write("day=1/rows.json")
            contract.deliver()
        self.built[name] = set(self.rows(self.above[name]))
        contract.run("good")
        return name

    def flow(self):
        for name in self.gates:
            self.layer_loads(name, 9)
            self.check_gates()
        return "all"

    def job_dies(self):
        if not (running := [job for job in self.jobs() if job.stage]):
            return None
        job = self.random.choice(running)
        said = f"{job.id} {job.stage}"
        job.kill(script_notices=self.random.random() < 0.4)
        job.world.mail.clear()  # or else a table's write would deliver it
        return said

    def hub_wakes(self):
        world = self.random.choice((self.home, self.abroad))
        calls = self.random.choice((None, None, self.random.randrange(60)))
        world.sweep(calls) if self.random.random() < 0.5 else world.drain_stream()
        return f"{'home' if world is self.home else 'abroad'} {calls}"

    # People

    def deployed(self, contract):
        """Returns the contract as the command line sees it."""
        account = Account(Clients(contract.cloud), str)
        find = account.find

        def on_the_stories_clock(gate_id):
            found = find(gate_id)
            found.gate.clock = self.clock
            return found

        account.find = on_the_stories_clock
        return account.find(contract.id)

    def decision(self, contract):
        self.clock.advance(seconds=1)
        deployed = self.deployed(contract)
        deployed.gate.hear_of_rollbacks(deployed.gate.read_upstream(None))
        return SimpleNamespace(contract=deployed, record=deployed.gate.record(), **WHO)

    def gatekeeper_rolls_back(self, job=None, *, may_stop=True):
        job = job or self.random.choice((self.bronze, self.random.choice(self.jobs())))
        if job.stage:
            return None
        decision, downstream = self.decision(job), self.random.random() < 0.5
        by_name = may_stop and job is self.bronze and job.target and self.random.random() < 0.6
        ids = [self.random.choice(job.target[-3:]).summary.batch_id] if by_name else []
        try:
            choice = rollback.choose(decision, ids, downstream=downstream)
        except InputError:
            return None
        said = [f"{job.id} {ids} downstream={downstream}"]
        below = []
        while job:
            job.start(command=choice.give(job.gate, decision))
            self.advance(job, self.random.choice((1, 2, 3, 9, 9, 9, 9)) if may_stop else 9)
            self.check_gates()
            if job.stage:  # the command is interrupted
                break
            if downstream and len(said) == 1:
                reached = rollback.contracts_reached(decision.contract, choice.since, downstream=True)
                below = [self.gates[one.name] for one in reached if isinstance(self.gates[one.name], Job)]
            if job := below and below.pop(0):
                self.advance(job)
                decision, choice = self.decision(job), rollback.Choice((), choice.since, from_above=True)
                self.seen["followed downstream"] += 1
                said.append(job.id)
        return " ".join(said)

    def gatekeeper_releases(self, name=None):
        contract = self.gates[name := name or self.random.choice(list(self.gates))]
        if not self.decision(contract).record.state.landed_breaches:
            return None
        with suppress(InputError):  # while its rows are loading
            contract.gate.release_landed_breach(**WHO)
            self.accepted[name] |= self.rows(name) & self.bad
        return name

    def gatekeeper_discards(self):
        job = self.bronze
        if job.stage or not job.refused:
            return None
        job.start(command=job.gate.give_command("discard", **WHO))
        self.advance(job)
        return "it"

    def team_deploys(self):
        """Removes a layer and deploys it again, perhaps renamed or tightened. A rollback may come in between."""
        name = self.random.choice(list(self.gates)[1:])
        old, change = self.gates[name], self.random.choice(("again", "rename", "tighten"))
        moved = [name, *(below for below, above in self.above.items() if above == name)]
        if any(job.stage or job.pending or job.removal for job in self.jobs() if name_of(job) in moved):
            return None
        self.apps[name][1]["strict"] = change == "tighten"
        old.world.destroy(old)
        old.world.deliver()
        if (
            self.random.random() < 0.5
            and self.bronze.target
            and not (self.bronze.stage or self.bronze.refused)
        ):
            choice = rollback.choose(
                decision := self.decision(self.bronze), [self.bronze.target[-1].run.id], downstream=False
            )
            self.bronze.start(command=choice.give(self.bronze.gate, decision))
            self.advance(self.bronze)
            change += " after a rollback"
        new = self.deploy(name, f"{name}-{len(self.trace)}" if "rename" in change else old.id)
        for below in moved[1:]:
            self.deploy(below, self.gates[below].id)
        if self.random.random() < 0.5:
            new.world.deliver()
        if new.id != old.id:
            new.world.migrate(old, new)
        self.seen[change.split()[0]] += 1
        return f"{name} {change}"

    # A history

    def play(self, length):
        moves = {
            self.file_arrives: 3,
            self.layer_loads: 8,
            self.flow: 2,
            self.job_dies: 1.5,
            self.hub_wakes: 2,
        }
        moves |= {self.gatekeeper_rolls_back: 3, self.gatekeeper_releases: 1.5, self.gatekeeper_discards: 3}
        moves |= {self.team_deploys: 1.5}
        while len(self.trace) < length:
            self.make(*self.random.choices(list(moves), list(moves.values())))
        self.follow_the_runbook()
        return self.seen

    def make(self, move, *arguments, **keywords):
        if said := move(*arguments, **keywords):
            self.trace.append(f"{move.__name__}({said})")
            self.check_gates()

    def follow_the_runbook(self):
        """From the top down, each gate must open on good data. Tables that others write are built again first."""
        for name, contract in self.gates.items():
            for _ in range(6):
                self.make(self.layer_loads, name, 9)
                if contract.reads[1] == "breach_landed" and isinstance(contract, Job):
                    self.make(self.gatekeeper_discards)
                    self.make(self.gatekeeper_rolls_back, contract, may_stop=False)
                elif contract.reads[1] == "breach_landed":
                    self.make(self.gatekeeper_releases, name)
                elif contract.reads[1] in ("passed", "released"):
                    break
                self.make(self.gatekeeper_discards)
                if name == "bronze" and not contract.target:
                    self.make(self.file_arrives)
            self.check(contract.reads[0] == "open", f"{name} is stuck at {contract.reads}")


@pytest.mark.usefixtures("world")
def test_no_gate_of_a_lake_opens_over_rows_that_were_rolled_back_above_it():
    first, last = map(int, os.environ.get("GATE_SEEDS", "0,6").split(","))
    seen = sum((Lake(seed).play(40) for seed in range(first, last)), Counter())
    assert {
        "bronze rolled back",
        "silver rolled back",
        "followed downstream",
        "closed over bad rows",
        "rename",
        "tighten",
    } <= set(seen)


@pytest.mark.slow
@pytest.mark.usefixtures("world")
def test_many_more_lakes():
    for seed in range(6, 60):
        Lake(seed).play(40)
