"""The facts that several of the doctor's checks share, each fetched once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from dqgate.operate import glue_history
from dqgate.operate.account import Account, DeployedContract
from dqgate.operate.doctor.findings import METRIC_DELAY, WINDOW
from dqgate_runtime import names
from dqgate_runtime.gate.record import VerdictSummary, utc_now
from dqgate_runtime.gate.registry import HubRegistration

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import DataQualityResultTypeDef as GlueResult
    from types_boto3_glue.type_defs import GetDataQualityRulesetResponseTypeDef as GlueRuleset

_MOST_RESULTS = 100


class ContractEvidence:
    """A contract's runs that are old enough to have left metrics, and recent enough for those to be listed."""

    def __init__(self, contract: DeployedContract) -> None:
        self.contract = contract
        self.account = contract.account
        self._now = contract.gate.clock()

    @cached_property
    def verdicts(self) -> list[VerdictSummary]:
        """The gate's verdicts, newest first."""
        history = self.contract.gate.table.history(self.contract.id, newest_first=True)
        recent = takewhile(lambda entry: entry.at > self._now - WINDOW, history)
        return [entry.recorded for entry in recent if entry.recorded and self.is_old_enough(entry.at)]

    @property
    def verdict(self) -> VerdictSummary | None:
        return next(iter(self.verdicts), None)

    @cached_property
    def results(self) -> list[GlueResult]:
        """Glue's results, newest first."""
        recent = glue_history.results(self.contract, self._now - WINDOW, limit=_MOST_RESULTS)
        return [
            result
            for result in recent
            if self.is_old_enough(result.get("CompletedOn") or result.get("StartedOn", self._now))
        ]

    @cached_property
    def ruleset(self) -> GlueRuleset | None:
        glue = self.account.clients.glue
        try:
            return glue.get_data_quality_ruleset(Name=self.contract.registration.ruleset_name)
        except glue.exceptions.EntityNotFoundException:
            return None

    def is_old_enough(self, moment: datetime) -> bool:
        return moment < self._now - METRIC_DELAY


@dataclass(frozen=True)
class HubEvidence:
    """A hub, and those of its contracts that are being checked."""

    account: Account
    hub_id: str
    contracts: Sequence[DeployedContract]

    @property
    def hub(self) -> HubRegistration:
        return self.account.hub(self.hub_id)

    def rule_name(self, name: str) -> str:
        return names.rule_name(self.hub_id, name)

    def has_loaded(self, *, within: timedelta | None = None) -> bool:
        """Whether a job has reached a verdict, long enough ago for its traces to show."""
        states = (
            contract.gate.record().state for contract in self.contracts if contract.runner.has_row_tables
        )
        ages = (utc_now() - end.at for state in states for end in state.ended if end.result == "verdict")
        return any(within is None or METRIC_DELAY < age < within for age in ages)
