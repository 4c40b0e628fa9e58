"""Puts a contract's description, owners, gate id and column comments on its target's table.

They go into Iceberg's metadata, from where each commit copies them to the Data Catalog. A person can write in
either place. So the table keeps a hash of each text that dqgate wrote, and any other text is left as it is.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_runtime.gate.record import clipped
from dqgate_runtime.plan import Plan
from dqgate_runtime.text import one_line

if TYPE_CHECKING:
    from types_boto3_glue.type_defs import TableTypeDef

Texts = Mapping[str, str]
"""By a column's name in lower case. The table's own description is under `TABLE`."""
TABLE = ""

_COMMENT, _WRITTEN = "comment", "dqgate.described"
# The Data Catalog takes 2,048 and 255 characters, and a longer text would fail every commit to the table.
_MAX_DESCRIPTION, _MAX_OWNERS, _MAX_COMMENT = 1400, 500, 255


def describe(table: IcebergTable, in_catalog: TableTypeDef, plan: Plan, gate_id: str) -> None:
    """Brings the table's texts up to date. It commits only if something changes."""
    properties, comments = table.properties(), table.comments()
    names = {name.lower(): name for name in comments}
    columns = in_catalog.get("StorageDescriptor", {}).get("Columns", ())
    texts, written = reconciled(
        wanted_texts(plan, gate_id),
        {TABLE: properties.get(_COMMENT, "")} | {name.lower(): text for name, text in comments.items()},
        {TABLE: in_catalog.get("Description", "")}
        | {column["Name"].lower(): column.get("Comment", "") for column in columns},
        json.loads(properties.get(_WRITTEN, "{}")),
    )
    wanted = {
        _COMMENT: texts.pop(TABLE),
        _WRITTEN: json.dumps(written, sort_keys=True),
        "dqgate.gate_id": gate_id,
        "dqgate.contract": plan.name,
        "dqgate.gatekeeper": plan.owners.gatekeeper,
        "dqgate.producer": plan.owners.producer or "",
        "dqgate.consumers": ", ".join(plan.owners.consumers),
    }
    table.annotate(
        {name: value for name, value in wanted.items() if properties.get(name) != value},
        {names[key]: text for key, text in texts.items() if comments[names[key]] != text},
    )


def wanted_texts(plan: Plan, gate_id: str) -> dict[str, str]:
    """Returns the texts that the table should carry.

    The table's description names its owners and its gate, as the Data Catalog does not show Iceberg's properties.
    """
    owners = plan.owners
    roles = {
        "Producer": owners.producer,
        "Gatekeeper": owners.gatekeeper,
        "Consumers": ", ".join(owners.consumers),
    }
    parts = (
        _fitted(plan.description or "", _MAX_DESCRIPTION),
        _fitted(" ".join(f"{role}: {teams}." for role, teams in roles.items() if teams), _MAX_OWNERS),
        f"Use this table only while its dqgate gate is open: {gate_id}",
    )
    comments = {name.lower(): _fitted(text, _MAX_COMMENT) for name, text in plan.column_descriptions.items()}
    return {TABLE: " ".join(filter(None, parts)), **comments}


def reconciled(
    wanted: Texts, in_iceberg: Texts, in_catalog: Texts, written: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the text that each place is to have, and the hashes of those that are dqgate's.

    What a person wrote in the Data Catalog is copied to Iceberg, or the next commit would put the old text back.
    """
    texts: dict[str, str] = {}
    own: dict[str, str] = {}
    for key, current in in_iceberg.items():
        found = (current, in_catalog.get(key, ""))
        if persons := [text for text in found if text and _hash(text) != written.get(key)]:
            texts[key] = persons[-1]
        else:
            texts[key] = wanted.get(key, "")
            own |= {key: _hash(texts[key])} if texts[key] else {}
    return texts, own


def _fitted(text: str, length: int) -> str:
    """Cuts text to one line that fits the Data Catalog, which may count a character beyond the basic plane as two."""
    line = one_line(" ".join(text.split()))
    return clipped(line, length if max(line, default="") <= "\uffff" else length // 2)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
