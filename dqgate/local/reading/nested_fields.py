"""Internal. Adds a derived column for each nested field of a contract, as `NestedField` describes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from dqgate.local.database import Database, name, text
from dqgate.local.dataset import UNCONVERTED_PREFIX, Dataset, Field
from dqgate.local.reading.conversion import as_text, converted, failed_text, typed_field
from dqgate_runtime.data.text_values import ValueForm, ValueForms
from dqgate_runtime.plan import EVERY_ELEMENT, NestedField

_Leaf = Callable[[str, str], str]
"""Takes the SQL and the DuckDB type of a field's value, and gives the SQL to derive from it."""
_PLAIN_FORMS = ValueForms()


def with_nested_fields(
    db: Database, data: Dataset, fields: Sequence[NestedField], forms: ValueForms = _PLAIN_FORMS
) -> Dataset:
    """Adds the derived columns. A field that has a type also gets it inside its own column, as it will land."""
    if not fields:
        return data
    derived, hidden, unconverted, misfits, types = [], list(data.hidden), dict(data.unconverted), {}, {}
    for field in fields:
        if flat := data.find(field.path):  # it has been converted like any other column
            derived.append(
                f"{f'[{flat.sql}]' if field.is_list else flat.sql} AS {name(field.derived_column)}"
            )
            continue
        path = _Path(db, data, field, forms.of(field.path))
        derived.append(f"{path.derive(field.steps, path.value)} AS {name(field.derived_column)}")
        if field.type and path.is_converted:
            types[tuple(map(str.lower, field.steps))] = path.value
            unconverted[field.path] = name(UNCONVERTED_PREFIX + field.path)
            hidden.append(f"{path.first(field.steps, path.failure)} AS {unconverted[field.path]}")
        if misfit := path.misfit():
            misfits[field.path] = misfit
    own = [
        f"{replaced(db, column.sql, column.type, (column.name.lower(),), types)} AS {column.sql}"
        for column in data.fields
    ]
    relation = db.view(f"SELECT {', '.join([*own, *derived, *hidden])} FROM {data.relation}")
    columns = tuple(Field(*column) for column in db.describe(f"FROM {relation}"))
    return replace(
        data,
        relation=relation,
        fields=columns[: len(own)],
        derived=columns[len(own) : len(own) + len(derived)],
        unconverted=unconverted,
        misfit_paths=misfits,
    )


def replaced(
    db: Database, value: str, source: str, steps: tuple[str, ...], types: Mapping[tuple[str, ...], _Leaf]
) -> str:
    """Returns SQL for the value at `steps`, with each of `types` applied at its place. A map stays as it is."""
    if steps in types:
        return types[steps](value, source)
    kind, children = db.parts_of(source) if any(path[: len(steps)] == steps for path in types) else ("", {})
    if kind == "list":
        element = name(f"dqgate:element{len(steps)}")
        inner = replaced(db, element, children["child"], (*steps, EVERY_ELEMENT), types)
        return f"list_transform({value}, lambda {element}: {inner})"
    if kind != "struct":
        return value
    members = (
        f"{name(key)} := {replaced(db, f'struct_extract({value}, {text(key)})', child, (*steps, key.lower()), types)}"
        for key, child in children.items()
    )
    return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(members)}) END"


class _Path:
    """Follows one field's path through the types of a dataset."""

    def __init__(self, db: Database, data: Dataset, field: NestedField, form: ValueForm) -> None:
        self._db, self._data, self._field, self._form = db, data, field, form
        self._wanted = typed_field("", field.type) if field.type else None
        self._dead_end: tuple[int, str] | None = None
        self.is_converted = False

    def value(self, value: str, source: str) -> str:
        if self._wanted is None or Field("", source).spark_type == self._wanted.spark_type:
            return value
        self.is_converted = True
        return converted(value, source, self._wanted, self._form)

    def failure(self, value: str, source: str) -> str:
        return failed_text(as_text(value, source), f"({self.value(value, source)})")

    def derive(self, steps: Sequence[str], leaf: _Leaf) -> str:
        column = self._data.find(steps[0])
        return (
            self._follow(column.sql, column.type, steps, 1, leaf) if column else self._absent(steps, 1, leaf)
        )

    def first(self, steps: Sequence[str], leaf: _Leaf) -> str:
        """Like `derive`, but takes from a list its first entry that is not NULL."""
        derived = self.derive(steps, leaf)
        return (
            f"list_filter({derived}, lambda entry: entry IS NOT NULL)[1]"
            if EVERY_ELEMENT in steps
            else derived
        )

    def misfit(self) -> str | None:
        """Says why the path does not fit the data. A place that is always NULL fits, whatever type it was given."""
        if self._dead_end is None:
            return None
        steps, found = self._field.steps[: self._dead_end[0]], self._dead_end[1]
        if not self._db.rows(
            f"SELECT count({self.first(steps, lambda value, _: value)}) FROM {self._data.relation}"
        )[0][0]:
            return None
        wanted = "an array" if self._field.steps[len(steps)] == EVERY_ELEMENT else "an object"
        return f"`{self._field.path}` needs `{'.'.join(steps).replace('.[]', '[]')}` to be {wanted}, and it is {found}."

    def _follow(self, value: str, source: str, steps: Sequence[str], at: int, leaf: _Leaf) -> str:
        if at == len(steps):
            return leaf(value, source)
        kind, children = self._db.parts_of(source)
        if kind == "list" and steps[at] == EVERY_ELEMENT:
            element = name(f"dqgate:element{at}")
            inner = self._follow(element, children["child"], steps, at + 1, leaf)
            entries = f"list_transform(coalesce({value}, []), lambda {element}: {inner})"
            return f"flatten({entries})" if EVERY_ELEMENT in steps[at + 1 :] else entries
        if kind == "map" and steps[at] != EVERY_ELEMENT:
            return self._follow(f"{value}[{text(steps[at])}]", children["value"], steps, at + 1, leaf)
        if kind != "struct" or steps[at] == EVERY_ELEMENT:
            self._dead_end = (
                at,
                {"list": "an array", "struct": "an object", "map": "a map"}.get(kind, "a single value"),
            )
        elif key := next((key for key in children if key.lower() == steps[at].lower()), None):
            return self._follow(f"struct_extract({value}, {text(key)})", children[key], steps, at + 1, leaf)
        return self._absent(steps, at, leaf)

    def _absent(self, steps: Sequence[str], at: int, leaf: _Leaf) -> str:
        source = self._wanted.type if self._wanted else "VARCHAR"
        nothing = leaf(f"NULL::{source}", source)
        return f"[{nothing}][:0]" if EVERY_ELEMENT in steps[at:] else nothing
