"""One deployed contract, as a test sees it: put files in, run the job, look at what came out.

A synth for every test would take minutes. So one contract of each kind is synthesized, and each test
gets a copy of its job and its role under new names, with the test's own plan.
"""

import itertools
import json
import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from dqgate_glue.deployment import Deployment
from dqgate_glue.objects import ObjectStore
from dqgate_glue.tables.catalog import IcebergCatalog
from dqgate_glue.tables.iceberg import IcebergTable
from dqgate_glue.tables.row_tables import RowTables
from dqgate_runtime import codec, names
from dqgate_runtime.aws import S3Uri
from dqgate_runtime.gate.gate import Gate
from dqgate_runtime.gate.record import GateSettings
from dqgate_runtime.gate.registry import load_plan
from dqgate_runtime.gate.table import GateTable
from tests.job.rig.data_quality import with_deequ
from tests.support import apps, stores

DATABASE = "lake"
_SLOT = "slot000"


class Pipeline:
    def __init__(self, glue, assembly, job, statements):
        self.glue = glue
        self.assembly = assembly
        self.job = job
        self.statements = statements
        self.store = ObjectStore(glue.server.s3)
        self.deployment = Deployment.from_arguments(job["NonOverridableArguments"])
        self.source_uri = self.deployment.source.uri
        self.engine = with_deequ
        self.patches = {}

    @classmethod
    def of(cls, glue, assembly, construct_id):
        job = assembly.one("AWS::Glue::Job", construct_id).properties
        return cls(glue, assembly, job, assembly.statements(job["Role"]))

    def redeploy(self, contract=None, *, enforce=True, source=None, target=None, **settings):
        """`source` and `target` are new settings, or dicts of the fields to change."""
        old = self.deployment
        source, target = (
            replace(before, **change) if isinstance(change, dict) else change or before
            for before, change in ((old.source, source), (old.target, target))
        )
        self.deployment = replace(old, source=source, target=target, **settings)
        arguments = self.job["NonOverridableArguments"]
        arguments.update(self.deployment.to_arguments())
        if contract:
            statements = re.sub(r"contract=[^/]+", f"contract={contract.name}", json.dumps(self.statements))
            self.statements = json.loads(statements)
            arguments["--plan"] = arguments["--plan"].partition("#")[0]
            self.store.put(arguments["--plan"], contract.plan(enforce=enforce).to_json().encode())
        return self

    def put(self, key, body):
        self.store.put(self.source_uri + key, body.encode() if isinstance(body, str) else body)

    def put_in_parts(self, key, body):
        """Gives the same bytes another ETag, as every upload does under SSE-KMS."""
        s3, where = (
            self.store.s3,
            dict(zip(("Bucket", "Key"), S3Uri.parse(self.source_uri + key), strict=True)),
        )
        where["UploadId"] = s3.create_multipart_upload(**where)["UploadId"]
        part = {"PartNumber": 1, "ETag": s3.upload_part(**where, PartNumber=1, Body=body)["ETag"]}
        s3.complete_multipart_upload(**where, MultipartUpload={"Parts": [part]})

    def roll_back(self, snapshot_id):
        self.table()._fresh().manageSnapshots().rollbackTo(snapshot_id).commit()

    def sql(self, statement):
        """Runs a statement in which `{target}`, `{quarantine}` and `{holding}` name the contract's tables."""
        tables = {
            kind: self.table(kind)
            for kind in ("target", "quarantine", "holding")
            if f"{{{kind}}}" in statement
        }
        return self.glue.spark.sql(
            statement.format(**{kind: table.sql_name for kind, table in tables.items()})
        )

    def remove(self, key):
        self.store.delete(self.source_uri + key)

    def run(self, **arguments):
        self.glue.data_quality.engine = self.engine
        arguments = {f"--{name}": value for name, value in arguments.items()}
        return self.glue.run(self.assembly, self.job, self.statements, arguments, self.patches)

    def without_results(self):
        """Writing the hub's tables is a third of a run's time, which a test of something else can save."""
        self.patches["dqgate_glue.tables.results.ResultTables.write"] = lambda *_, **__: None
        return self

    def dies_at(self, is_fatal, **arguments):
        """Runs the job, and cuts it off from AWS at the first call for which `is_fatal` holds, as a kill would."""
        fatal = []

        def intercept(call):
            if not fatal and is_fatal(call):
                fatal.append(call)
            return bool(fatal)

        self.glue.server.intercept = intercept
        self.run(**arguments)
        return bool(fatal)

    def succeeds(self, **arguments):
        run = self.run(**arguments)
        assert run.failure is None, self.own(f"errors/{run.id}.txt")
        return run

    def command(self, kind, **keys):
        return self.gate.give_command(kind, by="ana", reason="a test", **keys).id

    def waive(self, text):
        (rule,) = self.plan.rules_for(text)
        expires_at = self.gate.clock() + timedelta(hours=1)
        self.gate.override("waive", by="ana", reason="a test", expires_at=expires_at, rule=rule)

    @property
    def plan(self):
        return load_plan(self.store.s3, self.job["NonOverridableArguments"]["--plan"], self.deployment.paths)

    @property
    def gate(self):
        table = GateTable(self.glue.server.dynamodb, self.deployment.gate_table)
        return Gate(table, self.deployment.gate_id, GateSettings.of(self.plan, self.deployment.subject))

    @property
    def evaluations(self):
        return [
            call for call in self.glue.data_quality.calls if call.context.startswith(self.deployment.gate_id)
        ]

    def own(self, key):
        body = self.store.get(self.deployment.own_uri + key)
        return body and body.decode()

    def table(self, kind="target"):
        """`target`, a row table, or one of the hub's."""
        deployment = self.deployment
        if kind == "target":
            return IcebergTable(
                self.glue.spark, deployment.target.database, deployment.target.table, deployment.target.uri
            )
        name = kind if kind in names.HUB_TABLES else names.row_table(deployment.gate_id, kind)
        return IcebergTable(self.glue.spark, deployment.results_database, name)

    def rows(self, kind="target", branch="main"):
        """Read by DuckDB, which is quicker. Of plain files, all that a reader would find, complete or not."""
        target = self.deployment.target
        if kind == "target" and target.kind == "s3":
            return self._read(
                [file.uri for file in self.store.under(target.uri) if file.uri.endswith(".parquet")]
            )
        rows = self._read(self.files(kind, branch))
        return [
            row for row in rows if kind not in names.HUB_TABLES or row["gate_id"] == self.deployment.gate_id
        ]

    def files(self, kind="target", branch="main"):
        table = self.table(kind)
        if not table.exists() or table.snapshot_id(branch) is None:
            return []
        scan = table._fresh().newScan().useRef(branch)
        if kind in names.HUB_TABLES:
            scan = scan.filter(table._java("expressions.Expressions").equal("contract", self.plan.name))
        tasks, uris = scan.planFiles().iterator(), []
        while tasks.hasNext():
            uris.append(tasks.next().file().location())
        return uris

    def _read(self, uris):
        if not uris:
            return []
        with TemporaryDirectory() as folder:
            for number, uri in enumerate(uris):
                Path(folder, f"{number}.parquet").write_bytes(self.store.get(uri))
            found = duckdb.sql(
                "SELECT to_json(t) FROM read_parquet(?, union_by_name = true) t", params=[f"{folder}/*"]
            )
            return [json.loads(row) for (row,) in found.fetchall()]

    def row_tables(self, spark=None):
        deployment, catalog = self.deployment, IcebergCatalog(lambda: spark or self.glue.spark)
        return RowTables(catalog, deployment.results_database, deployment.own_uri, deployment.gate_id)

    def everywhere(self):
        """The ids in the target, the quarantine and the holding table."""
        return self.ids(), self.ids("quarantine"), self.ids("holding")

    def ids(self, kind="target"):
        return sorted((row["id"] for row in self.rows(kind)), key=lambda value: (value is None, value))

    def branches(self):
        table = self.table()
        return [name for name in table.branches() if name != "main"] if table.exists() else []


class Pipelines:
    def __init__(self, glue, folder):
        self._glue = glue
        self._numbers = itertools.count(1)
        self._assembly = _synthesized(folder)
        stores.deploy(self._assembly, glue.server.session, endpoint_url=glue.server.url)

    def __call__(self, contract, *, into="Iceberg", **settings):
        model = Pipeline.of(self._glue, self._assembly, into)
        name = f"slot{next(self._numbers):03}"
        arguments = model.job["NonOverridableArguments"]
        arguments["--plan"] = arguments["--plan"].partition("#")[0]
        plan_key = arguments["--plan"].rpartition("/")[2]

        def renamed(value):
            return json.loads(json.dumps(value).replace(_SLOT, name).replace(plan_key, f"{name}.json"))

        copy = Pipeline(self._glue, self._assembly, renamed(model.job), renamed(model.statements))
        copy.deployment = codec.decode(Deployment, renamed(codec.encode(model.deployment)))
        copy.source_uri = copy.deployment.source.uri
        # The role may read this table, for the tests that make it their source or a reference.
        copy.other_table = copy.deployment.references["other"]
        return copy.redeploy(contract, **{"references": {}, **settings})


def _synthesized(folder):
    from aws_cdk import Stack
    from aws_cdk.aws_glue import CfnDatabase
    from aws_cdk.aws_s3 import Bucket

    from dqgate_cdk import EtlContract, Source, Target

    app = apps.new_app(folder)
    stack = Stack(app, "Rig")
    landing, lake = Bucket(stack, "Landing"), Bucket(stack, "Lake")
    CfnDatabase(stack, "Database", catalog_id=stack.account, database_input={"name": DATABASE})
    other = Source.table(f"{_SLOT}_other", database=DATABASE, bucket=landing, prefix=_SLOT)
    rules = ['RowCountMatch "other" > 0']
    for construct_id, target in {
        "Iceberg": Target.iceberg(database=DATABASE, table=_SLOT, bucket=lake),
        "Files": Target.s3(lake, f"files/{_SLOT}"),
    }.items():
        EtlContract(
            stack,
            construct_id,
            contract=apps.contract(name=_SLOT, rules=rules, anomalies="trend", exclude_breached_runs=True),
            source=Source.s3(landing, _SLOT, format="csv"),
            target=target,
            references={"other": other},
        )
    return apps.synthesized(app)
