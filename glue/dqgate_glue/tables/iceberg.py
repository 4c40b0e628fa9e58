"""Creates, reads and changes an Iceberg table in the Data Catalog.

This uses Iceberg's Java API where SQL will not do: SQL cannot publish a branch and set a property in
one commit. It also keeps names out of SQL text, and needs no session extensions.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from dqgate_glue.frames import quoted, small_frame
from dqgate_glue.journal.records import StagedBranch
from dqgate_runtime.aws import attempts
from dqgate_runtime.data.column_names import partition_field

DEFAULT_CATALOG = "dqgate"
DELETES_PROPERTY = "dqgate.deletes"
"""Marks a target that takes the deletes of change data, so that a contract which reads it passes them on."""
ROLLBACK_PROPERTY = "dqgate.rollback"
"""Marks the snapshot of a rollback, which takes back earlier commits and brings nothing new."""
_PLAIN_NAME = re.compile(r"[a-z0-9_]+")
PROPERTIES = {
    "format-version": "2",  # Athena cannot read version 3
    "commit.retry.num-retries": "20",
    "commit.retry.max-wait-ms": "5000",
    "commit.manifest.min-count-to-merge": "20",
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "50",
}
READ_EVERY_RUN = {**PROPERTIES, "commit.manifest.min-count-to-merge": "3"}
"""For a table that each run searches. Every manifest costs each search a request."""


def lenient_catalog(catalog: str) -> str:
    """Returns the name of the catalog for tables such as `sales-prod`, which Glue allows and Iceberg refuses.

    Told not to check names, Iceberg asks Glue for a branch as if it were a table, which the role may not do.
    So only the tables that need it go through this second catalog.
    """
    return f"{catalog}_lenient"


class IcebergTable:
    """Rows, snapshots and properties are looked up anew each time, at the cost of a call to Glue.

    The schema and the comments are as they were at the last such look, or the last commit from here.
    """

    def __init__(
        self,
        spark: SparkSession,
        database: str,
        name: str,
        location: str | None = None,
        *,
        catalog: str = DEFAULT_CATALOG,
    ) -> None:
        self.spark = spark
        self.name = f"{database}.{name}"
        self.location = location.rstrip("/") if location else None
        catalog = catalog if _PLAIN_NAME.fullmatch(database + name) else lenient_catalog(catalog)
        self.sql_name = f"{catalog}.{quoted(database)}.{quoted(name)}"
        # Spark looks for a catalog's settings in the thread's active session, whichever session is asked.
        getattr(spark._jvm, "org.apache.spark.sql.SparkSession").setActiveSession(spark._jsparkSession)
        self._catalog = self._java("spark.Spark3Util").loadIcebergCatalog(spark._jsparkSession, catalog)
        self._identifier = self._java("catalog.TableIdentifier").parse(self.name)
        self._catalog.invalidateTable(self._identifier)
        self._exists = False

    def exists(self) -> bool:
        self._exists = self._exists or bool(self._catalog.tableExists(self._identifier))
        return self._exists

    def refresh(self) -> None:
        if self.exists():
            self._fresh()

    def create(
        self,
        schema: T.StructType,
        partition_by: Sequence[str] = (),
        properties: Mapping[str, str] = PROPERTIES,
    ) -> None:
        converted = self._converted(schema)
        spec = self._java("PartitionSpec").builderFor(converted)
        names = {name.lower(): name for name in schema.names}
        for transform, name, width in map(partition_field, partition_by):
            spec = getattr(spec, transform)(names[name.lower()], *width)
        builder = self._catalog.buildTable(self._identifier, converted).withPartitionSpec(spec.build())
        try:
            builder.withLocation(self.location).withProperties(dict(properties)).create()
        except Py4JJavaError:
            if not self.exists():  # otherwise another job was first, which is as good
                raise

    def append(self, rows: DataFrame) -> None:
        """Appends rows that fall into few partitions. Each task writes its own, which spares a shuffle and a sort."""
        options = {"distribution-mode": "none", "fanout-enabled": "true"}
        rows.writeTo(self.sql_name).options(**options).append()

    def replace(self, rows: DataFrame, properties: Mapping[str, str]) -> None:
        """Replaces the table's schema and rows, and sets these properties, in one commit."""
        writer = rows.writeTo(self.sql_name).using("iceberg")
        for name, value in {**PROPERTIES, **properties, "location": self.location or ""}.items():
            writer = writer.tableProperty(name, value)
        writer.createOrReplace()

    def schema(self) -> T.StructType:
        converted = self._java("spark.SparkSchemaUtil").convert(self._last_seen().schema())
        return T._parse_datatype_json_string(converted.json())  # type: ignore[return-value]

    def partitioning(self) -> set[tuple[str, str, tuple[int, ...]]]:
        """Returns the partition fields as `partition_field` would, with names in lower case."""
        table = self._last_seen()
        found: set[tuple[str, str, tuple[int, ...]]] = set()
        for field in table.spec().fields().toArray():
            transform, _, width = field.transform().toString().rstrip("]").partition("[")
            name = table.schema().findColumnName(field.sourceId())
            if transform != "void":
                found.add((transform, name.lower(), (int(width),) if width else ()))
        return found

    def last_commit(self, branch: str = "main") -> tuple[int, int]:
        """Returns the id of the snapshot just committed to a branch, and how many rows Iceberg says that it added."""
        snapshot = self._last_seen().snapshot(branch)
        return int(snapshot.snapshotId()), int(snapshot.summary().get("added-records") or 0)

    def add_columns(self, schema: T.StructType) -> None:
        """Adds what `schema` has and the table lacks, at any depth."""
        self._fresh().updateSchema().unionByNameWith(self._converted(schema)).commit()

    def property(self, name: str) -> str | None:
        value: str | None = self._fresh().properties().get(name) if self.exists() else None
        return value

    def ensure_properties(self, wanted: Mapping[str, str]) -> None:
        table = self._last_seen()
        if any(table.properties().get(name) != value for name, value in wanted.items()):
            update = table.updateProperties()
            for name, value in wanted.items():
                update.set(name, value)
            update.commit()

    def properties(self) -> dict[str, str]:
        return dict(self._fresh().properties())

    def comments(self) -> dict[str, str]:
        """Returns the comment of each top-level column, which is empty if it has none."""
        schema = json.loads(self._java("SchemaParser").toJson(self._last_seen().schema()))
        return {field["name"]: field.get("doc", "") for field in schema["fields"]}

    def annotate(self, properties: Mapping[str, str], comments: Mapping[str, str]) -> None:
        """Sets properties and columns' comments in one commit. Does nothing if another writer comes first."""
        if not (properties or comments):
            return
        transaction = self._fresh().newTransaction()
        if comments:
            schema = transaction.updateSchema()
            for column, comment in comments.items():
                schema.updateColumnDoc(column, comment)
            schema.commit()
        for name, value in properties.items():
            transaction.updateProperties().set(name, value).commit()
        _committed(transaction)

    def snapshot_id(self, branch: str = "main") -> int | None:
        return _id_of(self._fresh().snapshot(branch))

    def has_snapshot(self, snapshot_id: int) -> bool:
        return self._fresh().snapshot(snapshot_id) is not None

    def oldest_snapshot_at(self) -> datetime:
        snapshots = self.spark.table(f"{self.sql_name}.snapshots")
        (micros,) = snapshots.selectExpr("coalesce(unix_micros(min(committed_at)), 0)").collect()[0]
        return datetime.fromtimestamp(micros / 1e6, UTC)

    def operations_since(self, earlier: int, later: int) -> set[str] | None:
        """Returns what was done between two snapshots, or None if `earlier` is not a known ancestor of `later`."""
        snapshots = self.snapshots_between(earlier, later)
        if snapshots is None:
            return None
        return {"rollback" if one.summary().get(ROLLBACK_PROPERTY) else one.operation() for one in snapshots}

    def snapshots_between(self, earlier: int | None, later: int) -> list[Any] | None:
        """Returns Iceberg's snapshots after `earlier`, newest first, or None if it is not a known ancestor."""
        table, snapshots = self._fresh(), []
        while later != earlier:
            snapshot = table.snapshot(later) if later else None
            if snapshot is None:
                return None
            snapshots.append(snapshot)
            later = snapshot.parentId()
        return snapshots

    def io(self) -> Any:
        return self._last_seen().io()

    def scan_tasks(self, snapshot_id: int) -> Any:
        """Returns each data file of a snapshot, with the delete files that apply to it."""
        return self._fresh().newScan().useSnapshot(snapshot_id).planFiles()

    def file_update(self, branch: str) -> Any:
        """Begins a commit that adds and removes whole data files."""
        return self._fresh().newOverwrite().toBranch(branch)

    def read(self, snapshot_id: int | None = None) -> DataFrame:
        """Returns the rows at a snapshot. Without one, the frame follows the table as it changes."""
        self._fresh()
        if snapshot_id is None:
            return self.spark.table(self.sql_name)
        return self.spark.sql(f"SELECT * FROM {self.sql_name} VERSION AS OF {snapshot_id}")

    def read_appended(self, after: int | None, until: int) -> DataFrame:
        """Returns the rows that were appended between two snapshots, even those that were deleted again."""
        if after is None:
            return self.read(until)
        self._fresh()
        options = {"start-snapshot-id": str(after), "end-snapshot-id": str(until)}
        return self.spark.read.options(**options).table(self.sql_name)

    def read_files(self, snapshot_id: int, paths: Iterable[str]) -> DataFrame:
        """Returns the rows that a snapshot has in these data files."""
        rows = self.spark.sql(f"SELECT *, _file FROM {self.sql_name} VERSION AS OF {snapshot_id}")
        files = small_frame(self.spark, ({"_file": path} for path in paths), "_file:string")
        return rows.join(files, "_file", "left_semi").drop("_file")

    def merge(
        self, changes: DataFrame, clauses: str, *, branch: str | None = None, is_materialized: bool = False
    ) -> None:
        """Runs a MERGE. `clauses` starts at ON, and calls the table `kept` and the frame `changes`.

        MERGE reads its source twice, and refuses one whose plan is not deterministic, as Deequ's are not.
        So the frame is checkpointed, unless it `is_materialized` already.
        """
        self._fresh()
        view = f"dqgate_changes_{secrets.token_hex(4)}"
        (changes if is_materialized else changes.localCheckpoint()).createTempView(view)
        try:
            table = self.sql_name_of(branch) if branch else self.sql_name
            self.spark.sql(f"MERGE INTO {table} kept USING {view} changes {clauses}")
        finally:
            self.spark.catalog.dropTempView(view)

    def delete(self, condition: str, value: str | None = None) -> None:
        """Deletes the rows that meet a SQL condition, in which `:value` stands for `value`."""
        if self.exists():
            self._fresh()
            self.spark.sql(
                f"DELETE FROM {self.sql_name} WHERE {condition}", args={"value": value} if value else None
            )

    def sql_name_of(self, branch: str) -> str:
        return f"{self.sql_name}.{quoted('branch_' + branch)}"

    def start_branch(self, name: str) -> int | None:
        """Makes the branch, anew if it exists, and returns the snapshot of `main` that it starts from."""
        for _ in attempts(f"make a branch of {self.name}"):
            transaction = self._fresh().newTransaction()
            if transaction.table().refs().containsKey(name):
                transaction.manageSnapshots().removeBranch(name).commit()
            base = _id_of(transaction.table().currentSnapshot())
            transaction.manageSnapshots().createBranch(name).commit()
            if _committed(transaction):
                break
        return base

    def branches(self) -> list[str]:
        return list(self._fresh().refs().keySet().toArray()) if self.exists() else []

    def drop_branches(self, names: Sequence[str]) -> None:
        for _ in attempts(f"drop branches of {self.name}"):
            doomed = set(names).intersection(self.branches()) if names else ()
            if not doomed:
                return
            transaction = self._fresh().newTransaction()
            for name in doomed:
                transaction.manageSnapshots().removeBranch(name).commit()
            if _committed(transaction):
                return

    def publish(self, branch: StagedBranch, stamp: Mapping[str, str], *, only_onto_base: bool) -> bool:
        """Moves the branch's commit to `main`, drops the branch and sets properties, all or nothing.

        If `main` has moved, an append is put on top of it, unless `only_onto_base`: then this returns False.
        """
        for _ in attempts(f"publish to {self.name}"):
            transaction = self._fresh().newTransaction()
            # A commit can succeed and be reported as a conflict, when the client repeats its request.
            properties = transaction.table().properties()
            if all(properties.get(name) == value for name, value in stamp.items()):
                break
            references = transaction.manageSnapshots()
            if _id_of(transaction.table().currentSnapshot()) == branch.base:
                references.fastForwardBranch("main", branch.name)
            elif only_onto_base:
                return False
            else:
                references.cherrypick(branch.head)
            references.removeBranch(branch.name).commit()
            for name, value in stamp.items():
                transaction.updateProperties().set(name, value).commit()
            if _committed(transaction):
                break
        return True

    def clear(self, property_name: str | None = None) -> None:
        """Deletes every row, and the property that describes them, if any."""
        transaction = self._fresh().newTransaction()
        transaction.newDelete().deleteFromRowFilter(
            self._java("expressions.Expressions").alwaysTrue()
        ).commit()
        if property_name:
            transaction.updateProperties().remove(property_name).commit()
        transaction.commitTransaction()

    def compact(self, where_equal: Mapping[str, str]) -> None:
        action = self._java("spark.actions.SparkActions").get(self.spark._jsparkSession)
        rewrite = action.rewriteDataFiles(self._fresh()).option("min-input-files", "2")
        for name, value in where_equal.items():
            rewrite = rewrite.filter(self._java("expressions.Expressions").equal(name, value))
        rewrite.execute()

    def expire_snapshots(
        self, before: datetime | None = None, only_of: Mapping[str, str] | None = None
    ) -> None:
        """Expires the snapshots from before a time, or else those that the table's own properties call old.

        `only_of` gives the first partition field's value. Data files of other partitions are then left where they are.
        """
        table = self._fresh()
        expiry = table.expireSnapshots()
        if before:
            expiry = expiry.expireOlderThan(int(before.timestamp() * 1000))
        if not only_of:
            expiry.commit()
            return
        java = cast(Any, self.spark._jvm).java
        unused = java.util.stream.Stream.builder()  # a Consumer that needs no call back into Python
        expiry.deleteWith(unused).commit()
        own = [
            f"data/{name}={java.net.URLEncoder.encode(value, 'UTF-8')}/" for name, value in only_of.items()
        ]
        for path in unused.build().toArray():
            if path.removeprefix(f"{table.location()}/").startswith(("metadata/", *own)):
                table.io().deleteFile(path)

    def _last_seen(self) -> Any:
        """Returns the Java table that Spark shares."""
        return self._catalog.loadTable(self._identifier)

    def _fresh(self) -> Any:
        """Returns the refreshed Java table, so that Spark's next query also sees the latest commit."""
        table = self._last_seen()
        table.refresh()
        return table

    def _converted(self, schema: T.StructType) -> Any:
        spark_types = getattr(self.spark._jvm, "org.apache.spark.sql.types.DataType")
        return self._java("spark.SparkSchemaUtil").convert(spark_types.fromJson(schema.json()))

    def _java(self, name: str) -> Any:
        return getattr(self.spark._jvm, f"org.apache.iceberg.{name}")


def _id_of(snapshot: Any) -> int | None:
    return None if snapshot is None else int(snapshot.snapshotId())


def _committed(transaction: Any) -> bool:
    """Commits, or returns False if another writer came first. Iceberg does not retry a change of branches."""
    try:
        transaction.commitTransaction()
    except Py4JJavaError as error:
        if error.java_exception.getClass().getSimpleName() != "CommitFailedException":
            raise
        return False
    return True
