"""What one of the doctor's checks found, and how grave it is."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import Literal, NamedTuple

Grade = Literal["ok", "untested", "warning", "error", "failed"]
"""`untested`: nothing has happened yet that would show. `error`: the check could not be made."""

WINDOW = timedelta(days=13)
"""CloudWatch lists a metric for two weeks after its last point."""
METRIC_DELAY = timedelta(minutes=20)
"""A new metric can take 15 minutes to be listed, so what is younger than this proves nothing."""

REDEPLOY = "`cdk drift` shows what to put back."

_MILDEST_FIRST = ("ok", "untested", "warning", "error", "failed")


class DoctorFinding(NamedTuple):
    outcome: Grade
    message: str


def worst(parts: Iterable[DoctorFinding], if_all_ok: str) -> DoctorFinding:
    """Combines findings into one, with the worst outcome and the messages of the parts that have it."""
    problems = sorted(
        (part for part in parts if part.outcome != "ok"), key=lambda part: -_MILDEST_FIRST.index(part.outcome)
    )
    if not problems:
        return DoctorFinding("ok", if_all_ok)
    return DoctorFinding(
        problems[0].outcome,
        "\n".join(part.message for part in problems if part.outcome == problems[0].outcome),
    )
