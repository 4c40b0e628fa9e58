"""Finds, converts and rearranges the fields of a frame, by the paths and the type names that Glue takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from .missing import MissingFromLibrary
from .records import is_choice, quoted, steps_of, type_name

_SPARK_NAMES = {"varchar": "string", "char": "string", "decimal": "decimal(10,2)", "null": "void"}
# Studio names a nested type without its members, and the value stays as it is.
_KEPT_AS_THEY_ARE = ("array", "set", "struct", "object", "map", "choice")
_GLUE_NAMES = {"bigint": "long", "integer": "int", "smallint": "short", "tinyint": "byte"}


@dataclass(frozen=True)
class Found:
    """A field, at any depth of structs."""

    steps: tuple[str, ...]
    kind: T.DataType

    @property
    def sql(self) -> str:
        return ".".join(map(quoted, self.steps))

    @property
    def members(self) -> list[Found]:
        """The fields of a struct, or the types of a choice."""
        fields = self.kind.fields if isinstance(self.kind, T.StructType) else ()
        return [Found((*self.steps, field.name), field.dataType) for field in fields]

    def as_type(self, wanted: str, *, only_from: str | None = None) -> Column:
        """Converts the field, giving NULL where that fails. `only_from` picks one type of a choice."""
        base = wanted.lower().partition("(")[0]
        if wanted.lower() in _KEPT_AS_THEY_ARE and not (is_choice(self.kind) and base != "choice"):
            return F.col(self.sql)
        if is_choice(self.kind):
            picked = base if base in _KEPT_AS_THEY_ARE else _GLUE_NAMES.get(only_from or "", only_from)
            members = [member for member in self.members if picked in (None, "choice", member.steps[-1])]
            return F.coalesce(*(member.as_type(wanted) for member in members), null_of(wanted))
        target, source = _spark_name(wanted), type_name(self.kind)
        if source in ("array", "struct", "map") and "<" not in target:
            return F.to_json(F.col(self.sql)) if target == "string" else null_of(wanted)
        if target == "timestamp" and source in ("int", "long"):
            return F.timestamp_millis(F.col(self.sql))
        return null_of(wanted) if target == "void" else F.expr(f"try_cast({self.sql} AS {target})")


def _spark_name(glue_name: str) -> str:
    name = glue_name.lower()
    return "string" if name.startswith(("varchar(", "char(")) else _SPARK_NAMES.get(name, glue_name)


def null_of(glue_name: str) -> Column:
    return F.lit(None) if glue_name.lower() in _KEPT_AS_THEY_ARE else F.lit(None).cast(_spark_name(glue_name))


def walk(frame: DataFrame) -> Iterator[Found]:
    """Yields every field, each struct before its members. It does not enter a choice."""
    waiting = Found((), frame.schema).members[::-1]
    while waiting:
        yield (field := waiting.pop())
        waiting += [] if is_choice(field.kind) else field.members[::-1]


def find(frame: DataFrame, path: str) -> Found | None:
    """Returns None for a path that the frame lacks, which is no error in Glue."""
    if "[]" in path:
        raise MissingFromLibrary(f"paths through arrays, such as {path}")
    wanted = [step.lower() for step in steps_of(path)]
    return next((field for field in walk(frame) if [step.lower() for step in field.steps] == wanted), None)


def nested(values: Iterable[tuple[Sequence[str], Column]]) -> list[Column]:
    """Gathers the values whose paths begin alike into structs. Of two with one path, the last wins."""
    listed = list(values)
    order = list(dict.fromkeys(steps[0] for steps, _ in listed))
    columns = []
    for name, group in groupby(
        sorted(listed, key=lambda pair: order.index(pair[0][0])), lambda pair: pair[0][0]
    ):
        parts = [(steps[1:], value) for steps, value in group]
        inner = [part for part in parts if part[0]]
        columns.append((F.struct(*nested(inner)) if inner else parts[-1][1]).alias(name))
    return columns


def with_field(frame: DataFrame, steps: Sequence[str], value: Column) -> DataFrame:
    top, *inner = steps
    path = ".".join(map(quoted, inner))
    return frame.withColumn(top, F.col(quoted(top)).withField(path, value) if inner else value)


def without_field(frame: DataFrame, steps: Sequence[str]) -> DataFrame:
    top, *inner = steps
    path = ".".join(map(quoted, inner))
    return frame.withColumn(top, F.col(quoted(top)).dropFields(path)) if inner else frame.drop(top)


def resolved(frame: DataFrame, field: Found, action: str) -> DataFrame:
    """Applies one of `resolveChoice`'s actions to a field."""
    verb, _, wanted = action.partition(":")
    if verb in ("cast", "project"):
        value = field.as_type(wanted, only_from=wanted if verb == "project" else None)
        return with_field(frame, field.steps, value)
    if verb not in ("make_cols", "make_struct"):
        raise MissingFromLibrary(f"action {action} of resolveChoice")
    if not is_choice(field.kind):
        return frame
    members = {member.steps[-1]: F.col(member.sql) for member in field.members}
    if verb == "make_struct":
        parts = (value.alias(name, metadata={}) for name, value in members.items())
        return with_field(frame, field.steps, F.struct(*parts))
    for name, value in members.items():
        frame = with_field(frame, (*field.steps[:-1], f"{field.steps[-1]}_{name}"), value)
    return without_field(frame, field.steps)
