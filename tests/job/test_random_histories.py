"""Files of every format arrive and vanish, and runs are killed at random. No row is lost, doubled or changed.

`DQGATE_TEST_SEEDS=30` tries more histories.
"""

import bz2
import gzip
import itertools
import json
import os
import random

import duckdb
import pytest

from dqgate import Column
from tests.job.orders import csv, typed, writes
from tests.job.rig.data_quality import passing_everything

pytestmark = pytest.mark.slow

SETUPS = [
    ("csv", "fail_after_loading", {"mode": "append"}),
    ("json", "quarantine", {"mode": "merge"}),
    ("parquet", "quarantine", {"mode": "overwrite_partitions", "partition_by": ("day",)}),
]
COLUMNS = {"id": Column(type="long", primary_key=True), "amount": Column(type="double")}
NOTES = ["plain", "größe", 'a "quoted", word', "two\nlines"]
ROUNDS = 5


class History:
    def __init__(self, pipeline, file_format, chance, folder):
        self.pipeline, self.format, self.chance, self.folder = pipeline, file_format, chance, folder
        self.files = {}
        self.sent = {}
        self._numbers = itertools.count(1)

    def arrive(self):
        chance = self.chance
        rows = [
            {
                "id": next(self._numbers),
                "amount": chance.choice(["1.5", "20", "much"]),
                "note": chance.choice(NOTES),
            }
            for _ in range(chance.randint(1, 3))
        ]
        suffix, body = self.encoded(rows)
        key = f"day={chance.randint(1, 3)}/part {rows[0]['id']}.{self.format}{suffix}"
        self.pipeline.put(key, body)
        self.files[key] = {row["id"] for row in rows}
        self.sent |= {row["id"]: row for row in rows}

    def encoded(self, rows):
        if self.format == "parquet":
            path = self.folder / "rows.parquet"
            duckdb.sql("SELECT unnest(?, recursive := true)", params=[rows]).write_parquet(str(path))
            return "", path.read_bytes()
        if self.format == "csv":
            text = csv(
                *(
                    '{},{},"{}"'.format(row["id"], row["amount"], row["note"].replace('"', '""'))
                    for row in rows
                )
            )
        else:
            text = self.chance.choice(["\n", ""]).join(map(json.dumps, rows))
        suffix, compress = self.chance.choice([("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
        return suffix, compress(text.encode())

    def run(self):
        """Returns whether the run was killed, which it is at one of its writes more often than not."""
        fatal, made = self.chance.randint(3, 22), itertools.count(1)
        return self.pipeline.dies_at(lambda call: writes(call) and next(made) == fatal)

    def expire_judged_files(self):
        """A lifecycle rule takes some of the files whose rows the job has."""
        kept = set(itertools.chain(*self.pipeline.everywhere()))
        for key, ids in list(self.files.items()):
            if ids <= kept and self.chance.random() < 0.5:
                self.pipeline.remove(key)
                del self.files[key]

    def check(self):
        places = self.pipeline.everywhere()
        assert all(len(ids) == len(set(ids)) for ids in places), places
        assert set(itertools.chain(*places, *self.files.values())) == self.sent.keys(), places

    def drain(self):
        pipeline = self.pipeline
        for _ in range(2 * ROUNDS + 2):
            run = pipeline.run()
            assert not run.failure or "ContractBreached" in run.failure, pipeline.own(f"errors/{run.id}.txt")
            while pipeline.own("refused.json") or pipeline.own("held.json"):
                pipeline.succeeds(order=pipeline.command("release"))
            if not pipeline.gate.record().state.backlog:
                return


@pytest.mark.parametrize("seed", range(int(os.environ.get("DQGATE_TEST_SEEDS", len(SETUPS)))))
def test_every_row_ends_in_one_place_as_it_was_sent(deploy, tmp_path, seed):
    chance = random.Random(seed)
    file_format = SETUPS[(seed + seed // len(SETUPS)) % len(SETUPS)][0]
    _, action, target = SETUPS[seed % len(SETUPS)]
    source = {"format": file_format, "max_files": 3}
    pipeline = deploy(typed(action, columns=COLUMNS), source=source, target=target).without_results()
    pipeline.engine = passing_everything
    history = History(pipeline, file_format, chance, tmp_path)

    for _ in range(ROUNDS):
        for _ in range(chance.randint(1, 2)):
            history.arrive()
        # A file that leaves a partition's folder counts as replaced.
        if not history.run() and target["mode"] != "overwrite_partitions":
            history.expire_judged_files()
        history.check()
    history.drain()

    landed, quarantined = pipeline.rows(), pipeline.rows("quarantine")
    assert (sorted(row["id"] for row in (*landed, *quarantined)), pipeline.ids("holding")) == (
        list(history.sent),
        [],
    )
    for row in (*landed, *quarantined):
        sent = history.sent[row["id"]]
        assert (row["amount"], row["note"]) == (
            None if sent["amount"] == "much" else float(sent["amount"]),
            sent["note"],
        )
    assert all(row["dqgate_unconverted"] == {"amount": "much"} for row in quarantined)
