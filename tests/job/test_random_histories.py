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

pytestmark = pytest.mark.slow

ROUNDS = 4
ASKED_FOR = os.environ.get("DQGATE_TEST_SEEDS")
SEEDS = range(*map(int, ASKED_FOR.split("-"))) if ASKED_FOR else range(6)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_row_ends_in_one_place_as_it_was_sent(deploy, tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    mode = list(MODES)[seed % len(MODES)]  # so that a few seeds cover them all
    options = action, _, into, file_format, transform = chance.choice(
        [found for found in OPTIONS if found[1] == mode]
    )
    monkeypatch.setitem(sys.modules, "users_own", SimpleNamespace(**TRANSFORMS))
    # Unlike its stand-in, S3 keeps whole seconds, so files tie.
    monkeypatch.setattr(
        "ministack.services.s3.now_iso", lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}.000Z"
    )
    pipeline = deploy(
        contract(action, mode, strict=True),
        into=into,
        source={"format": file_format, "max_files": 3},
        target=MODES[mode],
        transform=TRANSFORMS[transform] and f"users_own:{transform}",
    ).without_results()
    pipeline.engine = negative_amounts
    history = History(pipeline, options, chance, tmp_path)

    history.play(ROUNDS)

    found = history.found("target"), history.found("quarantine")
    assert (found, history.found("holding")) == (history.oracle.expected(), []), (options, history.story)
    if into == "Iceberg":
        history.lose_a_batch()
