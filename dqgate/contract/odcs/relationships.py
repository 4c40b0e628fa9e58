"""Translates foreign keys. The table that one points to becomes a reference dataset of the same name."""

from __future__ import annotations

import re
from decimal import Decimal

from dqgate import dqdl
from dqgate.contract.columns import rule_on
from dqgate.contract.document import Node, refuse
from dqgate.contract.kinds import items, read_text
from dqgate.contract.odcs import queries
from dqgate.contract.odcs.draft import TableDraft, UnsupportedError
from dqgate.contract.odcs.queries import NONE_AT_ALL, Limit
from dqgate.contract.odcs.vocabulary import clause_name, entries_of, listed, need, physical_name, text_of
from dqgate.dqdl.sql import identifier

_BY_ID = re.compile(r"#?/?schema/([^/]+)/properties/([^/]+)")


def add_relationships(draft: TableDraft) -> None:
    for owner in (*listed(draft.table.entries, "properties"), draft.table):
        path = draft.name if owner is draft.table else f"{draft.name}.{text_of(owner, 'name')}"
        for position, node in enumerate(listed(owner.entries, "relationships"), start=1):
            name = clause_name(node, f"{path}.relationships.{position}")
            with draft.attempt(name, node.location):
                draft.enforce(name, node.location, _foreign_key(draft, owner, node))


def resolve(draft: TableDraft, reference: str) -> tuple[Node, str]:
    """Returns the table and the stored column that `table.property` or `schema/ID/properties/ID` names."""
    by_id = _BY_ID.fullmatch(reference)
    table_name, _, name = (by_id[1], "", by_id[2]) if by_id else reference.rpartition(".")
    table = draft.table_named(table_name) if table_name else draft.table
    column = table and draft.column_named(name, table)
    if not table or not column:
        raise UnsupportedError(f"`{reference}` is not a top-level property of a table in this file.")
    return table, column


def _foreign_key(draft: TableDraft, owner: Node, node: Node) -> list[dqdl.AnyRule]:
    entries = entries_of("relationship", node, required=["to"])
    if text_of(node, "type") not in (None, "foreignKey"):
        raise UnsupportedError("Only a relationship of the type `foreignKey` can be checked.")
    if owner is draft.table:
        sources = [
            resolve(draft, read_text("from", item)) for item in items(need("relationship", node, "from"))
        ]
    elif "from" in entries:
        refuse(
            entries["from"].place, "unknown-key", "On a property, a relationship starts there. Remove `from`."
        )
    else:
        sources = [(draft.table, physical_name(owner))]
    targets = [resolve(draft, read_text("to", item)) for item in items(entries["to"])]
    if not targets or len(sources) != len(targets):
        refuse(node.location, "bad-value", "`from` and `to` must name as many properties as each other.")
    other = targets[0][0]
    if any(table is not draft.table for table, _ in sources) or any(
        table is not other for table, _ in targets
    ):
        raise UnsupportedError("A foreign key must lead from this table to one other.")

    own, theirs = [column for _, column in sources], [column for _, column in targets]
    alias = "primary" if other is draft.table else re.sub(r"\W", "_", text_of(other, "name") or "")
    if alias != "primary" and draft.never_null.issuperset(own):
        key = theirs[0] if len(theirs) == 1 else "{" + ",".join(theirs) + "}"
        return Limit("=", (Decimal(1),)).applied_to(
            rule_on("ReferentialIntegrity", ",".join(own), f"{alias}.{key}")
        )
    # ReferentialIntegrity fails a NULL key and takes no `where`.
    joint = " and ".join(f"p.{identifier(a)} = r.{identifier(b)}" for a, b in zip(own, theirs, strict=True))
    present = " and ".join(f"p.{identifier(column)} is not null" for column in own)
    source = alias if alias == "primary" else identifier(alias)
    orphans = f"select count(*) from primary p where {present} and not exists (select 1 from {source} r where {joint})"
    return NONE_AT_ALL.applied_to(queries.custom_sql(orphans))
