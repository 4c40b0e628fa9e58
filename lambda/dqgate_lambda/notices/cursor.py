"""Stores how far a gate's history has been announced, and lets one invocation at a time go on from there."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

from dqgate_lambda.notices.policy import Told
from dqgate_runtime import codec
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.table import ANNOUNCED_KEY, Item, hub_partition, item_key

_CLAIM = timedelta(minutes=5)


def announced_revision(item: Item | None) -> int:
    return int((item or {}).get("done", {"N": "0"})["N"])


def stored_told(item: Item | None) -> Told | None:
    if not item or "notices" not in item:
        return None
    what = f"The item {item['pk']['S']}"
    told = codec.decode(Told, codec.parse(item["notices"]["S"], what), what)
    return replace(told, revision=announced_revision(item))


class Cursor:
    """The item that holds a gate's announced revision."""

    def __init__(self, gate: Gate) -> None:
        self._table, self._clock = gate.table, gate.clock
        self._key = item_key(hub_partition(gate.id), ANNOUNCED_KEY)

    def read(self) -> Item | None:
        return self._table.get(self._key)

    def claim(self) -> bool:
        """Returns False while another invocation is announcing."""
        request = self._table.update(
            self._key,
            self._claimed(),
            condition="attribute_not_exists(#claimed_until) OR #claimed_until < :now",
            values={":now": {"N": str(self._clock().timestamp())}},
        )
        return self._table.write(request) is not None

    def advance(self, told: Told) -> None:
        position = {"done": {"N": str(told.revision)}, "notices": {"S": codec.dumps(told)}}
        self._table.write(self._table.update(self._key, {**position, **self._claimed()}))

    def release(self) -> None:
        self._table.write(self._table.update(self._key, {"claimed_until": {"N": "0"}}))

    def _claimed(self) -> Item:
        return {"claimed_until": {"N": str((self._clock() + _CLAIM).timestamp())}}
