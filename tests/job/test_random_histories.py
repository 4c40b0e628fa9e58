"""Seeded histories, each under one pairing of the job's options. No row is lost, doubled, changed or out of order.

`DQGATE_TEST_SEEDS=100-400` tries more of them.
"""

import os
import random
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.job.histories import MODES, OPTIONS, TRANSFORMS, History, contract, negative_amounts
from tests.job.table_histories import TableHistory

pytestmark = pytest.mark.slow

ROUNDS = 4
ASKED_FOR = os.environ.get("DQGATE_TEST_SEEDS")
SEEDS = range(*map(int, ASKED_FOR.split("-"))) if ASKED_FOR else range(6)


@pytest.fixture
def play(deploy, tmp_path, monkeypatch):
    """Plays one history under one of these options, and checks where its rows end."""
    monkeypatch.setitem(sys.modules, "users_own", SimpleNamespace(**TRANSFORMS))
    # Unlike its stand-in, S3 keeps whole seconds, so files tie.
    monkeypatch.setattr(
        "ministack.services.s3.now_iso", lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}.000Z"
    )

    def played(kind, seed, choices):
        chance = random.Random(seed)
        options = action, mode, into, file_format, transform = chance.choice(choices)
        pipeline = deploy(
            contract(action, mode, strict=True),
            into=into,
            source={"format": file_format, "max_files": 3},
            target=MODES[mode],
            transform=TRANSFORMS[transform] and f"users_own:{transform}",
        ).without_results()
        pipeline.engine = negative_amounts
        history = kind(pipeline, options, chance, tmp_path)

        history.play(ROUNDS)

        found = history.found("target"), history.found("quarantine")
        assert (found, history.found("holding")) == (history.oracle.expected(), []), (options, history.story)
        return history

    return played


@pytest.mark.parametrize("seed", SEEDS)
def test_every_row_ends_in_one_place_as_it_was_sent(play, seed):
    mode = list(MODES)[seed % len(MODES)]  # so that a few seeds cover them all
    history = play(History, seed, [found for found in OPTIONS if found[1] == mode])
    if history.into == "Iceberg":
        history.lose_a_batch()


@pytest.mark.parametrize("seed", SEEDS if ASKED_FOR else range(2))
def test_so_does_every_row_of_a_table(play, seed):
    play(TableHistory, seed, [found for found in OPTIONS if "append" in found[1] and found[2] == "Iceberg"])
