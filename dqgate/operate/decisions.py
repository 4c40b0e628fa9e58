"""The gatekeeper's changes to a gate, each of which can be previewed before it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal

from dqgate.operate.account import DeployedContract
from dqgate.terminal import printable
from dqgate_runtime.errors import InputError, UnfinishedError, did_you_mean
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateRecord, HistoryEntry
from dqgate_runtime.gate.status import GateStatus
from dqgate_runtime.gate.table import GateTable
from dqgate_runtime.plan import WELL_FORMED, PlanRule

Change = Callable[[Gate], object]


class Decision:
    """Changes by the gatekeeper, based on the gate's record as it was read when this object was made."""

    def __init__(self, contract: DeployedContract, reason: str) -> None:
        contract.require_upgraded()
        self.contract = contract
        contract.gate.hear_of_rollbacks(contract.gate.read_upstream(None))
        self.record = contract.gate.record()
        self.by = contract.account.caller
        self.reason = reason

    @property
    def status(self) -> GateStatus:
        return self.contract.gate.status(self.record)

    def preview(self, change: Change) -> GateStatus:
        """Returns how the gate would read after the change. Nothing is written."""
        gate = self._gate_on(_PreviewTable(self.record))
        change(gate)
        return gate.status()

    def guarded_gate(self) -> Gate:
        """Returns the real gate, which refuses to be written if a run has breached or failed since."""
        return self._gate_on(_GuardedTable(self.contract.gate, self.record))

    def _gate_on(self, table: GateTable) -> Gate:
        real = self.contract.gate
        gate = Gate(table, real.id, real.settings, real.clock)
        gate.read_upstream = real.read_upstream
        return gate

    def override(self, kind: Literal["open", "close"], span: timedelta | None) -> Change:
        return lambda gate: gate.override(
            kind, expires_at=gate.clock() + span if span else None, by=self.by, reason=self.reason
        )

    def waive(self, rules: Sequence[PlanRule], span: timedelta) -> Change:
        return lambda gate: [
            gate.override("waive", expires_at=gate.clock() + span, rule=rule, by=self.by, reason=self.reason)
            for rule in rules
        ]

    def clear(self, rule_id: str | None) -> Change:
        return lambda gate: gate.clear_overrides(rule_id=rule_id, by=self.by, reason=self.reason)

    def release_landed_breach(self, batch_id: str | None) -> Change:
        return lambda gate: gate.release_landed_breach(batch_id=batch_id, by=self.by, reason=self.reason)

    def rule(self, wanted: str) -> PlanRule:
        """Finds the deployed contract's rule with this id or text."""
        plan = self.contract.plan
        rules = (*plan.rules, WELL_FORMED)
        found = [rule for rule in rules if rule.id == wanted.strip().lower()] or plan.rules_for(wanted)
        if len({rule.id for rule in found}) == 1:
            return found[0]
        if found:
            problem = f"Several rules of {self.contract.name} read like `{wanted}`. Name one by its id:"
        else:
            nearest = did_you_mean(wanted, [name for rule in rules for name in (rule.id, rule.text)])
            problem = (
                f"The deployed contract {self.contract.name} has no rule `{wanted}`.{nearest} Its rules:"
            )
        raise InputError(
            "\n".join((problem, *(f"  {rule.id}  {printable(rule.text)}" for rule in found or plan.rules)))
        )


class _PreviewTable(GateTable):
    """Keeps one record in memory, so that a change can be tried without being stored."""

    def __init__(self, record: GateRecord) -> None:
        self._record = record

    def load(self, gate_id: str) -> GateRecord:
        return self._record

    def save(self, gate_id: str, old: GateRecord, new: GateRecord, entry: HistoryEntry) -> bool:
        self._record = new
        return True


class _GuardedTable(GateTable):
    """Refuses a decision if a run has breached or failed since the gatekeeper looked.

    It checks on loading the record. Every write is conditional on what was loaded, so none slips by.
    """

    def __init__(self, gate: Gate, seen: GateRecord) -> None:
        super().__init__(gate.table.dynamodb, gate.table.name)
        self._gate = gate
        self._seen = self._closings(seen)

    def load(self, gate_id: str) -> GateRecord:
        record = super().load(gate_id)
        if self._closings(record) != self._seen:
            raise UnfinishedError(
                "A run breached or failed while you were deciding, so your decision was not recorded. "
                f"Look again: dqgate status {gate_id}"
            )
        return record

    def _closings(self, record: GateRecord) -> int:
        return self._gate.state(record).closings
