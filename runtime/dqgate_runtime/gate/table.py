"""Reads and writes the gate table in DynamoDB. docs/formats.md lists its items."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from dqgate_runtime import codec
from dqgate_runtime.aws import attempts
from dqgate_runtime.errors import InputError
from dqgate_runtime.gate import format_1
from dqgate_runtime.gate.record import RECORD_FORMAT, Decisions, GateRecord, GateState, HistoryEntry

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import TransactWriteItemTypeDef, UpdateTypeDef

Item = Mapping[str, Any]
"""Attributes by name, in DynamoDB's typed form such as `{"S": "text"}`."""

RECORD_KEY = "gate"
ANNOUNCED_KEY = "announced"
_HISTORY_PREFIX = "history#"
_HISTORY_PAGE = 100
_LAST_REVISION = 10**12 - 1
_MAX_BATCH = 100

# IAM tells the writers apart by the attributes that a request names, which is why every write is an
# UpdateItem: a PutItem could erase the decisions without naming them.
RUN_ATTRIBUTES = ("pk", "sk", "format", "revision", "state", "entry")
EXECUTION_ATTRIBUTES = (
    "pk",
    "sk",
    "format",
    "expires",
    "passed",
    "runs",
    "steps",
    "machine",
    "at",
    "token",
    "announced",
)
_HUB_NOTES = (
    "done",
    "claimed_until",
    "notices",
    "waiting",
    "request",
    "backlog",
    "progress",
    "waiting_since",
    "sweeps",
    "seen",
)
HUB_ATTRIBUTES = tuple(dict.fromkeys((*RUN_ATTRIBUTES, *EXECUTION_ATTRIBUTES, *_HUB_NOTES)))
GATEKEEPER_ATTRIBUTES = (*RUN_ATTRIBUTES, "decisions")


def item_key(partition: str, sort: str) -> Item:
    return {"pk": {"S": partition}, "sk": {"S": sort}}


def hub_partition(gate_id: str) -> str:
    """Returns the partition of the hub's own notes on a gate, which the job cannot write."""
    return f"{gate_id}#hub"


class GateTable:
    """A hub's table. Every read is strongly consistent."""

    def __init__(self, dynamodb: DynamoDBClient, name: str) -> None:
        self.dynamodb = dynamodb
        self.name = name

    # Records

    def load(self, gate_id: str) -> GateRecord:
        return self.record_from(gate_id, self.get(item_key(gate_id, RECORD_KEY)))

    def load_many(self, gate_ids: Sequence[str]) -> dict[str, GateRecord]:
        """Returns the records of these gates, at a hundred to a call."""
        items = self.get_many((gate_id, RECORD_KEY) for gate_id in gate_ids)
        return {gate_id: self.record_from(gate_id, items.get((gate_id, RECORD_KEY))) for gate_id in gate_ids}

    def record_from(self, gate_id: str, item: Item | None) -> GateRecord:
        """Decodes a gate's item. A gate without one has never been written."""
        if item is None:
            return GateRecord()
        what = f"The record of gate {gate_id}"
        try:
            stored_format = int(item["format"]["N"])
            codec.require_format(stored_format, RECORD_FORMAT, what)
            revision, state = int(item["revision"]["N"]), item["state"]["S"]
        except KeyError as error:
            raise InputError(f"{what} cannot be read: its item lacks {error}.") from None
        decisions = codec.decode(Decisions, codec.parse(item.get("decisions", {"S": "{}"})["S"], what), what)
        if stored_format == 1:
            history = self._stored_history(gate_id, up_to=revision, newest_first=True)
            return GateRecord(
                format_1.upgraded(codec.parse(state, what), revision, history, what), decisions, revision
            )
        return GateRecord(_decoded_state(state, what), decisions, revision)

    def save(self, gate_id: str, old: GateRecord, new: GateRecord, entry: HistoryEntry) -> bool:
        """Writes the record and its history entry together. Returns False if another writer came first."""
        attributes = {
            "format": {"N": str(RECORD_FORMAT)},
            "revision": {"N": str(new.revision)},
            "state": {"S": codec.dumps(new.state)},
        }
        if new.decisions != old.decisions:
            attributes["decisions"] = {"S": codec.dumps(new.decisions)}
        record = self.update(
            item_key(gate_id, RECORD_KEY),
            attributes,
            condition="attribute_not_exists(pk) OR #revision = :old",
            values={":old": {"N": str(old.revision)}},
        )
        history = self.update(
            item_key(gate_id, _history_key(entry.revision)),
            {"entry": {"S": codec.dumps(entry)}},
            condition="attribute_not_exists(pk)",
        )
        return self.transact({"Update": record}, {"Update": history})

    def unchanged(self, gate_id: str, record: GateRecord) -> TransactWriteItemTypeDef:
        """Returns a transaction item that holds only while the gate's record is still this one."""
        return {
            "ConditionCheck": {
                "TableName": self.name,
                "Key": item_key(gate_id, RECORD_KEY),
                "ConditionExpression": "attribute_not_exists(pk) OR revision = :revision",
                "ExpressionAttributeValues": {":revision": {"N": str(record.revision)}},
            }
        }

    # History

    def history(
        self, gate_id: str, *, after: int = 0, up_to: int = _LAST_REVISION, newest_first: bool = False
    ) -> Iterator[HistoryEntry]:
        """Yields the entries between two revisions."""
        for stored in self._stored_history(gate_id, after=after, up_to=up_to, newest_first=newest_first):
            yield codec.decode_stored(HistoryEntry, stored, RECORD_FORMAT, f"The history of gate {gate_id}")

    def _stored_history(
        self, gate_id: str, *, after: int = 0, up_to: int, newest_first: bool
    ) -> Iterator[Any]:
        pages = self.dynamodb.get_paginator("query").paginate(
            TableName=self.name,
            ConsistentRead=True,
            ScanIndexForward=not newest_first,
            KeyConditionExpression="pk = :pk AND sk BETWEEN :first AND :last",
            ExpressionAttributeValues={
                ":pk": {"S": gate_id},
                ":first": {"S": _history_key(after + 1)},
                ":last": {"S": _history_key(up_to)},
            },
            PaginationConfig={"PageSize": _HISTORY_PAGE},
        )
        for page in pages:
            for item in page["Items"]:
                yield codec.parse(item["entry"]["S"], f"The history of gate {gate_id}")

    def history_past_idle_runs(self, gate_id: str) -> Iterator[HistoryEntry]:
        """Yields entries newest first, and jumps over any stretch without news that is longer than a page."""
        up_to = _LAST_REVISION
        while up_to:
            for entry in self.history(gate_id, up_to=up_to, newest_first=True):
                yield entry
                if entry.previous_news is not None and entry.revision - entry.previous_news > _HISTORY_PAGE:
                    up_to = entry.previous_news
                    break
            else:
                return

    # Items

    def get(self, key: Item) -> Item | None:
        return self.dynamodb.get_item(TableName=self.name, Key=key, ConsistentRead=True).get("Item")

    def get_many(self, keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Item]:
        """Returns those of these items that exist, by partition key and sort key."""
        wanted = [item_key(*key) for key in dict.fromkeys(keys)]
        found: dict[tuple[str, str], Item] = {}
        for start in range(0, len(wanted), _MAX_BATCH):
            request: Mapping[str, Any] = {
                self.name: {"Keys": wanted[start : start + _MAX_BATCH], "ConsistentRead": True}
            }
            for _ in attempts(f"read table {self.name}"):
                reply = self.dynamodb.batch_get_item(RequestItems=request)
                for items in reply["Responses"].values():
                    found |= {(item["pk"]["S"], item["sk"]["S"]): item for item in items}
                if not (request := reply.get("UnprocessedKeys", {})):
                    break
        return found

    def partition(self, partition: str) -> Iterator[Item]:
        """Yields every item of a partition."""
        pages = self.dynamodb.get_paginator("query").paginate(
            TableName=self.name,
            ConsistentRead=True,
            KeyConditionExpression="pk = :pk",
            ExpressionAttributeValues={":pk": {"S": partition}},
        )
        for page in pages:
            yield from page["Items"]

    def update(
        self,
        key: Item,
        attributes: Item,
        *,
        add: Item | None = None,
        condition: str | None = None,
        values: Item | None = None,
    ) -> UpdateTypeDef:
        """Builds a request that sets some attributes and adds to others.

        A condition can name those attributes as `#name`, and use `values` of its own.
        """
        added = add or {}
        clauses = {
            "SET": ", ".join(f"#{name} = :{name}" for name in attributes),
            "ADD": ", ".join(f"#{name} :{name}" for name in added),
        }
        named = {**attributes, **added}
        request: UpdateTypeDef = {
            "TableName": self.name,
            "Key": key,
            "UpdateExpression": " ".join(f"{verb} {clause}" for verb, clause in clauses.items() if clause),
            "ExpressionAttributeNames": {f"#{name}": name for name in named},
            "ExpressionAttributeValues": {
                **{f":{name}": value for name, value in named.items()},
                **(values or {}),
            },
        }
        if condition:
            request["ConditionExpression"] = condition
        return request

    def write(self, request: UpdateTypeDef) -> Item | None:
        """Sends a request from `update`. Returns the old values of what it changed, or None if its condition failed."""
        try:
            return self.dynamodb.update_item(**request, ReturnValues="UPDATED_OLD").get("Attributes", {})
        except self.dynamodb.exceptions.ConditionalCheckFailedException:
            return None

    def transact(self, *items: TransactWriteItemTypeDef) -> bool:
        """Writes all of the items or none. Returns False if a condition failed or it lost a race."""
        try:
            self.dynamodb.transact_write_items(TransactItems=list(items))
        except self.dynamodb.exceptions.TransactionCanceledException as error:
            reasons: Any = error.response.get("CancellationReasons", ())
            if any(reason.get("Code") == "ValidationError" for reason in reasons):
                raise
            return False
        return True


@lru_cache(
    maxsize=64
)  # one event reads the same record many times, and decoding is most of the hub's own work
def _decoded_state(text: str, what: str) -> GateState:
    return codec.decode(GateState, codec.parse(text, what), what)


def _history_key(revision: int) -> str:
    return f"{_HISTORY_PREFIX}{revision:012d}"
