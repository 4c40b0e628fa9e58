"""Describes a gate and a verdict as JSON, for events and workflow steps. docs/formats.md has the keys."""

from __future__ import annotations

from typing import Any

from dqgate_runtime.gate.record import VerdictSummary
from dqgate_runtime.gate.status import GateStatus

REPORT_FORMAT = 1

RUN_TASK_KEYS = ("gate", "reason", "verdict", "score", "rows", "failed_rules", "run_id", "batch_id")
"""What `run_task()` yields."""


def verdict_report(summary: VerdictSummary | None) -> dict[str, Any]:
    """Describes a verdict. Every key is always there, so that a Choice state need not test for it."""
    return {
        "verdict": summary and summary.status,
        "score": summary and summary.score,
        "rows": {
            "total": summary and summary.rows_total,
            "loaded": summary and summary.rows_loaded,
            "quarantined": summary and summary.rows_quarantined,
        },
        "failed_rules": [
            {key: getattr(failed, key) for key in ("id", "rule", "severity", "outcome", "waived")}
            for failed in (summary.failed_rules if summary else ())
        ],
        "failed_rule_count": summary.failed_count if summary else 0,
        "causes": list(summary.causes if summary else ()),
        "run_id": summary and summary.run_id,
        "batch_id": summary and summary.batch_id,
        "contract_version": summary and summary.contract_version,
        "judged_at": summary and summary.at.isoformat(),
    }


def gate_report(is_open: bool, reason: str, explanation: str) -> dict[str, Any]:
    return {"gate": "open" if is_open else "closed", "reason": reason, "explanation": explanation}


def status_report(status: GateStatus) -> dict[str, Any]:
    return gate_report(status.open, status.reason, status.explanation) | verdict_report(status.verdict)
