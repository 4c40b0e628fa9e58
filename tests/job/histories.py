"""A producer, a lifecycle rule, an operator and a gatekeeper who act at random, and an oracle of what must land.

The oracle knows only what was sent and what docs/job.md promises. It imports nothing of the job.
"""

import itertools
import json
import re
import time
from dataclasses import dataclass, field

import duckdb
from pyarrow import Table, orc

from dqgate import Column
from tests.job.orders import NOT_NEGATIVE, typed, writes
from tests.job.rig.data_quality import passing_everything

ACTIONS = (
    "continue",
    "halt_downstream",
    "fail_without_loading",
    "fail_after_loading",
    "quarantine",
    "write_audit_publish",
)
MODES = {
    "append": {},
    "keyed append": {},
    "merge": {"mode": "merge", "delete_when": "op = 'D'"},
    "sequenced merge": {"mode": "merge", "delete_when": "op = 'D'", "sequence_by": "version"},
    "overwrite": {"mode": "overwrite_partitions", "partition_by": ("day",)},
}
TRANSFORMS = {
    "none": None,
    "filters": lambda rows: rows.where("note NOT LIKE 'test%'"),
    "selects": lambda rows: rows.select(*reversed(rows.columns)),
}
OPTIONS = [
    (action, mode, into, file_format, transform)
    for action, mode, into, file_format, transform in itertools.product(
        ACTIONS, MODES, ("Iceberg", "Files"), ("csv", "json", "parquet", "orc"), TRANSFORMS
    )
    if into == "Iceberg" or ("append" in mode and action != "write_audit_publish")
]
_FIELDS = ("id", "version", "op", "amount", "note")


def negative_amounts(frame, ruleset, references, options):
    """An engine that is much quicker than Deequ, and knows one rule. Any other passes."""
    outcomes, rows, findings = passing_everything(frame, ruleset, references, options)
    if NOT_NEGATIVE in ruleset and not frame.where("amount < 0").isEmpty():
        outcomes = [
            found | {"Outcome": "Failed"} if found["Rule"] == NOT_NEGATIVE else found for found in outcomes
        ]
        rows = frame.selectExpr(
            "*", f"if(amount < 0, array('{NOT_NEGATIVE}'), array()) AS DataQualityRulesFail"
        )
    return outcomes, rows, findings


def contract(action, mode, *, strict):
    is_keyed = mode not in ("append", "overwrite")
    columns = {
        "id": Column(type="long", primary_key=is_keyed),
        "version": Column(type="long"),
        "op": Column(type="string"),
        "amount": Column(type="double"),
        "note": Column(type="string"),
    }
    limit = {"max_quarantined": 0.6} if action == "quarantine" else {}
    return typed(action, columns=columns, rules=[NOT_NEGATIVE] * strict, **limit)


@dataclass
class File:
    rows: list
    body: bytes
    is_judged: bool = False
    """Whether the job has it, landed or as a copy, so that the source need not keep it."""
    has_landed: bool = False
    is_first_version: bool = True


@dataclass
class Oracle:
    action: str
    mode: str
    transform: str
    sent: list = field(default_factory=list)
    """Each row once, with `order`: when its file came."""

    @property
    def lands_as_null(self):
        return self.action in ("continue", "halt_downstream")

    def expected(self):
        """Returns the notes, which are unique, of the target and of the quarantine once every command is given."""
        rows = [
            row for row in self.sent if not (self.transform == "filters" and row["note"].startswith("test"))
        ]
        stuck = [row for row in rows if row["amount"] == "much" and not self.lands_as_null]
        landing = [row for row in rows if row not in stuck]
        if "merge" in self.mode:
            order = "version" if self.mode == "sequenced merge" else "order"
            latest = {row["id"]: row for row in sorted(landing, key=lambda row: row[order])}
            landing = [row for row in latest.values() if row["op"] != "D"]
        return self.as_stored(landing), self.as_stored(stuck)

    @staticmethod
    def as_stored(rows):
        return sorted(
            (row["note"], row["id"], None if row["amount"] == "much" else float(row["amount"]))
            for row in rows
        )


class History:
    def __init__(self, pipeline, options, chance, folder):
        self.action, self.mode, self.into, self.format, transform = options
        self.pipeline, self.chance, self.folder = pipeline, chance, folder
        self.oracle = Oracle(self.action, self.mode, transform)
        self.files, self.closed_days, self.checkpoint, self.story = {}, set(), None, []
        self.overwritten, self.source_has_all = {}, True
        self._numbers = itertools.count(1)
        self._versions = iter(chance.sample(range(1000), 1000))

    def events(self):
        return [
            self.expire,
            self.upload_again,
            self.send_again,
            self.add_to_a_held_file,
            self.rename,
            self.archive,
            self.drop_the_target,
            self.roll_back,
            self.roll_back_and_release,
            self.redeploy,
            self.release,
            self.discard,
            self.replay,
        ]

    def play(self, rounds):
        for _ in range(rounds):
            for _ in range(self.chance.randint(1, 2)):
                self.arrive()
            self.run()
            for event in self.chance.sample(self.events(), 5):
                self.story.append(event.__name__)
                event()
        self.drain()

    # What the producer and the lifecycle rule do

    def arrive(self):
        day = self.chance.choice([day for day in range(1, 20) if day not in self.closed_days][:2])
        rows = self._new_rows()
        self._put(
            f"day={day}/" * (self.mode == "overwrite") + f"{rows[0]['serial']:03} part.{self.format}",
            rows,
            rows,
        )

    def send_again(self):
        """The next delivery under a file's name. Where that does no harm, it repeats the rows of the last."""

        def is_fit(key, file):
            # To a merge, the next version of a file that has never landed is that file mended.
            return (file.has_landed if self.mode == "merge" else file.is_judged) and self._is_open(key)

        if key := self._pick(is_fit):
            repeats = self.mode in ("keyed append", "overwrite")
            if self.files[key].has_landed and not repeats:
                self.overwritten[key] = self.files[key].body
            rows = self._new_rows()
            self._put(key, [*self.files[key].rows, *rows] if repeats else rows, rows)
            self.checkpoint = self.checkpoint if repeats else None
            self.source_has_all &= repeats

    def add_to_a_held_file(self):
        """Even without a key, the rows that both versions have must land once. A rerun gives it another name."""
        if self.mode != "append" or self.pipeline.own("pending.json"):
            return
        if key := self._pick(lambda key, file: self._is_held(file) and key in self._refused_keys()):
            rows, old = self._new_rows(), self.files[key].rows
            # Among other waiting files, it might not be part of the next batch.
            waiting = [file for file in self.files.values() if not file.has_landed]
            if len(waiting) == 1 and self.chance.random() < 0.5:
                self.pipeline.remove(key)
                self.files[new := key.replace(" part", " part rerun")] = self.files.pop(key)
                key = new
            self._put(key, [*old, *rows], rows)
            self.run()
            # A release of the version before would be a delivery of its own.
            if not self._is_held(self.files[key]):
                self.run(may_die=False)

    def upload_again(self):
        if key := self._pick(lambda key, file: file.is_judged and self._is_open(key)):
            self.pipeline.put_in_parts(key, self.files[key].body)
            self.files[key].is_first_version = False  # a discard of what was judged spares this upload

    def rename(self):
        if key := self._pick(lambda key, file: file.has_landed and self._is_open(key)):
            self.files[new := key.replace(" part", " part renamed")] = file = self.files.pop(key)
            self.pipeline.put(new, file.body)
            self.pipeline.remove(key)
            self.run(may_die=False)

    def archive(self):
        """A late copy of a version that landed and was overwritten."""
        if key := self._pick(lambda key, _: key in self.overwritten):
            self.pipeline.put(f"archive/{next(self._numbers)} {key}", self.overwritten.pop(key))

    def expire(self):
        def may_go(key, file):
            if self.mode != "overwrite":
                return file.is_judged
            # A partition with a file that has gone takes no more, so all of its files must have landed.
            return all(other.has_landed for name, other in self.files.items() if name[:6] == key[:6])

        if key := self._pick(may_go):
            self.pipeline.remove(key)
            del self.files[key]
            self.checkpoint, self.source_has_all = None, False
            self.closed_days |= {int(key[4:].partition("/")[0])} if self.mode == "overwrite" else set()

    # What the operator and the gatekeeper do

    def drop_the_target(self):
        pipeline = self.pipeline
        if self.into != "Iceberg" or not (self.source_has_all and pipeline.ids()):
            return
        if pipeline.own("pending.json") or pipeline.own("refused.json"):
            return
        pipeline.sql("DROP TABLE {target}")
        self.checkpoint = None
        for file in self.files.values():
            file.is_judged = file.has_landed = False
        self.story.append("dropped")
        self._ended(pipeline.run(backfill="/"), "ContractBreached")

    def roll_back(self):
        if self.checkpoint and self.checkpoint != self.pipeline.table().snapshot_id():
            self.story.append("rolled back")
            self.pipeline.roll_back(self.checkpoint)
            for file in self.files.values():
                file.is_judged = file.has_landed = False

    def roll_back_and_release(self):
        """Takes the last batch out with dqgate's own command and puts it back, which must change nothing."""
        pipeline = self.pipeline
        verdict = pipeline.gate.state().verdict
        if not verdict or pipeline.own("refused.json") or pipeline.own("pending.json"):
            return
        # A release would quarantine the values that these actions have loaded as NULL.
        if self.oracle.lands_as_null and any("ColumnType" in failed.rule for failed in verdict.failed_rules):
            return
        self.checkpoint = None
        self.command("rollback", batches=[verdict.batch_id])
        self.story.append(f"took out {verdict.batch_id}: {pipeline.everywhere()}")
        if pipeline.own("refused.json"):
            self.command("release")

    def lose_a_batch(self):
        """Rolls the table back past a file that has gone. No run may open the gate over that."""
        pipeline, known = self.pipeline, set(self.files)
        before = pipeline.table().snapshot_id() if pipeline.table().exists() else None
        self.arrive()
        self.run(may_die=False)
        if before and before != pipeline.table().snapshot_id():
            pipeline.gate.release_landed_breach(by="ana", reason="a test")
            pipeline.remove(*self.files.keys() - known)
            pipeline.roll_back(before)
            self.run(may_die=False)
            assert not pipeline.gate.status().open, self.story

    def redeploy(self):
        self.pipeline.redeploy(contract(self.action, self.mode, strict=False))

    def release(self):
        if self.pipeline.own("refused.json") or self.pipeline.own("held.json"):
            self.command("release", may_give_up=True)

    def discard(self):
        """Drops one file of the refused batch, or all of them. Those that it only read again have landed."""
        pipeline, keys = self.pipeline, self._refused_keys()
        if pipeline.own("pending.json") or pipeline.gate.state().holding("warning"):
            return
        if not keys or not all(key in self.files and self.files[key].is_first_version for key in keys):
            return
        stored = self._notes("target") | self._notes("quarantine")
        keys = [key for key in keys if not any(row["note"] in stored for row in self.files[key].rows)]
        if keys and self.chance.random() < 0.5:
            keys = [self.chance.choice(keys)]
            self.command("discard", files=[pipeline.source_uri + keys[0]])
        else:
            self.command("discard")
        self.story.append(f"discarded {keys}")
        dropped = {row["serial"] for key in keys for row in self.files.pop(key).rows}
        self.oracle.sent = [row for row in self.oracle.sent if row["serial"] not in dropped]

    def replay(self):
        if self.pipeline.ids("quarantine"):
            self.command("replay", may_give_up=True)

    def command(self, kind, may_die=True, may_give_up=False, **keys):
        order = self.pipeline.command(kind, **keys)
        if may_die and self._dies(order=order) and may_give_up and self.chance.random() < 0.5:
            return
        if self.pipeline.gate.record().pending_command(order):
            self._ended(self.pipeline.run(order=order), "OrderRefused")

    def run(self, may_die=True):
        held = None if self.pipeline.own("pending.json") else self._notes("holding")
        if may_die and self._dies():
            if held and json.loads(self.pipeline.own("pending.json") or "{}").get("state") == "open":
                assert self._notes("holding") == held, self.story
            for file in self.files.values():  # what a person has seen in the holding table must stay there
                file.is_judged |= self._is_held(file)
            return False
        pipeline = self.pipeline
        run = pipeline.run()
        if "give them up with a --backfill" in (run.failure or ""):
            folders = {key.partition("/")[0] + "/" for key in self.files if self._is_open(key)}
            run = pipeline.run(backfill=",".join(folders))
        # To the oracle, a file that is sent again is the latest.
        if latest := re.search(r"(s3://.*) mends rows in quarantine", run.failure or ""):
            self._ended(pipeline.run(backfill=latest[1]), "ContractBreached")
            return self.run(may_die=False)
        self._ended(run, "ContractBreached")
        refused = self._refused_keys()
        has_copies = refused if self.action != "fail_without_loading" else ()
        is_idle = not (run.failure or refused or pipeline.gate.record().state.backlog)
        for key, file in self.files.items():
            file.has_landed |= is_idle
            file.is_judged = file.has_landed or key in has_copies
        if is_idle and self.into == "Iceberg" and not (self.checkpoint or pipeline.own("held.json")):
            self.checkpoint = pipeline.table().snapshot_id() if pipeline.table().exists() else None
        return is_idle

    def drain(self):
        self.redeploy()
        for _ in range(20):
            is_idle = self.run(may_die=False)
            if is_idle and not self.pipeline.own("held.json"):
                break
            if self.pipeline.own("refused.json") or self.pipeline.own("held.json"):
                self.command("release", may_die=False)
        if self.pipeline.ids("quarantine"):
            self.command("replay", may_die=False)

    def found(self, kind):
        return sorted((row["note"], row["id"], row["amount"]) for row in self.pipeline.rows(kind))

    def _dies(self, **arguments):
        """Every other run is cut off at one of its writes."""
        fatal, made = self.chance.randint(1, 16), itertools.count(1)
        if self.chance.random() > 1 / 2:
            return False
        self.story.append(f"killed at {fatal}")
        return self.pipeline.dies_at(lambda call: writes(call) and next(made) == fatal, **arguments)

    def _ended(self, run, may_raise):
        self.story.append(f"ran: {(run.failure or 'ok')[:60]}")
        assert (run.failure or may_raise).startswith(may_raise), (
            self.story,
            run.failure,
            self.pipeline.own(f"errors/{run.id}.txt"),
        )
        for kind in ("target", "quarantine"):
            notes = [row["note"] for row in self.pipeline.rows(kind)]
            assert len(notes) == len(set(notes)), (f"doubled in {kind}", notes, self.story)

    def _refused_keys(self):
        refused = json.loads(self.pipeline.own("refused.json") or "{}")
        return [file["uri"].removeprefix(self.pipeline.source_uri) for file in refused.get("objects", ())]

    def _notes(self, kind):
        return {row["note"] for row in self.pipeline.rows(kind)}

    def _is_held(self, file):
        return {row["note"] for row in file.rows} <= self._notes("holding")

    def _is_open(self, key):
        return not any(key.startswith(f"day={day}/") for day in self.closed_days)

    def _pick(self, is_fit):
        keys = [key for key, file in sorted(self.files.items()) if is_fit(key, file)]
        return self.chance.choice(keys) if keys else None

    def _new_rows(self):
        chance, merges = self.chance, "merge" in self.mode
        return [
            {
                "serial": (serial := next(self._numbers)),
                "id": key if merges else serial,
                "version": next(self._versions),
                "op": chance.choice("UUUD") if merges else "I",
                "amount": chance.choices(["1.5", "20", "-3", "much"], [4, 4, 2, 1])[0],
                "note": chance.choice(["plain", "größe", 'a "quoted", word', "test"]) + f" {serial}",
            }
            for key in chance.sample(range(1, 5), chance.randint(1, 3))
        ]

    def _put(self, key, rows, new_rows):
        body = self._encoded([{name: row[name] for name in _FIELDS} for row in rows])
        if key in self.files:  # on Glue, a run between two versions takes more than the second that S3 keeps
            time.sleep(1)
        self.pipeline.put(key, body)
        (listed,) = self.pipeline.store.under(self.pipeline.source_uri + key)
        self.files[key] = File(rows, body, is_first_version=key not in self.files)
        self.oracle.sent += [row | {"order": (listed.modified_at, key, row["serial"])} for row in new_rows]
        self.story.append((key, [tuple(row[name] for name in _FIELDS) for row in rows]))

    def _encoded(self, rows):
        if self.format == "json":
            return "\n".join(map(json.dumps, rows)).encode()
        path = self.folder / f"rows.{self.format}"
        if self.format == "orc":
            orc.write_table(Table.from_pylist(rows), path)
            return path.read_bytes()
        relation = duckdb.sql("SELECT unnest(?, recursive := true)", params=[rows])
        relation.write_csv(str(path)) if self.format == "csv" else relation.write_parquet(str(path))
        return path.read_bytes()
