"""The dqgate contract that is being made from one ODCS table, and the account of each clause."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dqgate import dqdl
from dqgate.contract.document import Node, Problems, from_python
from dqgate.contract.odcs.vocabulary import listed, physical_name, text_of
from dqgate.contract.parts import Clause
from dqgate.errors import Location


class UnsupportedError(Exception):
    """The clause is sound ODCS, but DQDL cannot say it. The text says why."""


@dataclass
class TableDraft:
    """Collects the columns, the rules and the clauses that one table's translation yields."""

    root: Node
    table: Node
    allowed_types: tuple[str, ...] = ()
    problems: Problems = field(default_factory=Problems)
    allowed_unsupported: Collection[str] = ()
    columns: dict[str, Node] = field(default_factory=dict)
    rules: list[Node] = field(default_factory=list)
    analyzers: list[Node] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)
    never_null: set[str] = field(default_factory=set)
    #: Each column that a rule names, with that rule's severity.
    checked: set[tuple[str, str]] = field(default_factory=set)

    @property
    def name(self) -> str:
        return text_of(self.table, "name") or ""

    @property
    def tables(self) -> list[Node]:
        return listed(self.root.entries, "schema")

    def column_named(self, name: str, table: Node | None = None) -> str | None:
        """Returns the stored name of the property that has this name or id."""
        for node in listed((table or self.table).entries, "properties"):
            if name in (text_of(node, "name"), text_of(node, "id"), physical_name(node)):
                return physical_name(node)
        return None

    def table_named(self, name: str) -> Node | None:
        return next(
            (
                table
                for table in self.tables
                if name in (text_of(table, "name"), text_of(table, "id"), physical_name(table))
            ),
            None,
        )

    def enforce(
        self,
        clause: str,
        at: Location,
        rules: Iterable[dqdl.AnyRule],
        severity: str = "error",
        scope: str | None = None,
    ) -> None:
        texts = []
        for rule in rules:
            texts.append(dqdl.emit(rule))
            options = {"severity": severity, "scope": scope}
            chosen = {key: value for key, value in options.items() if value not in ("error", None)}
            # Lint is silenced by a comment on the rule, which printing would lose.
            text = "\n".join((texts[-1], *rule.comments))
            self.rules.append(from_python({"rule": text, **chosen} if chosen else text, at))
            if isinstance(rule, dqdl.Rule):
                self.checked |= {(column, severity) for column in dqdl.columns(rule)}
        self.clauses.append(Clause(clause, "enforced", ", ".join(texts), at, severity != "warn"))

    def refuse_if_allowed(self, clause: str) -> None:
        """Gives up a clause on nested data if `allow_unsupported` names it. A catalog run cannot check one."""
        if clause in self.allowed_unsupported:
            raise UnsupportedError("It is on nested data, and is named as one that may go unenforced.")

    def inform(self, clause: str, at: Location, reason: str) -> None:
        self.clauses.append(Clause(clause, "informational", reason, at, blocking=False))

    @contextmanager
    def attempt(self, clause: str, at: Location, severity: str = "error") -> Iterator[None]:
        """Notes whatever stops one clause, so that the others are still read."""
        with self.problems:
            try:
                yield
            except UnsupportedError as reason:
                self.clauses.append(Clause(clause, "unsupported", str(reason), at, severity != "warn"))
