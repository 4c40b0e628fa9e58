"""Puts files in S3, and runs the job's readers on them."""

import io
from dataclasses import replace
from uuid import uuid4

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet

from dqgate_glue.formats.layout import Layout
from dqgate_glue.formats.reader import READER_SETTINGS, naming_unreadable_files, read_objects
from dqgate_glue.objects import ObjectStore
from dqgate_runtime.data.files import data_files, partition_values


class Upload:
    def __init__(self, spark, s3, files, format, options):
        for name, value in READER_SETTINGS.items():
            spark.conf.set(name, value)
        s3.create_bucket(Bucket="reading")
        root, store = f"s3://reading/{uuid4().hex}/", ObjectStore(s3)
        for name, body in files.items():
            store.put(root + name, as_bytes(body))
        data = {root + name for name in data_files(files)}
        objects = [
            replace(file, partition=partition_values(file.uri))
            for file in store.under(root)
            if file.uri in data
        ]
        self.root = root
        self._source = spark, store, objects, Layout(root, format, options)

    def read(self, types, table=None, may_cache=False, exact=()):
        return read_objects(*self._source, types, may_cache=may_cache, table=table, exact=exact)

    def naming_unreadable(self):
        return naming_unreadable_files(*self._source)

    def collect(self, frame):
        with self.naming_unreadable():
            return [row.asDict(recursive=True) for row in frame.collect()]


def as_bytes(body):
    return body.encode() if isinstance(body, str) else body


def saved(format, options=None, /, **columns):
    table, buffer = pa.table(columns), io.BytesIO()
    if format == "avro":
        names = {"int32": "int", "int64": "long"}
        fields = [
            {"name": field.name, "type": names.get(str(field.type), "string")} for field in table.schema
        ]
        fastavro.writer(buffer, {"type": "record", "name": "row", "fields": fields}, table.to_pylist())
    else:
        getattr(pa, format).write_table(table, buffer, **options or {})
    return buffer.getvalue()
