"""Turns a pipeline of the job's benchmark into a team's own script, which writes inside `enforce`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame

from dqgate_glue import enforce
from dqgate_runtime import codec, names
from dqgate_runtime.gate.registry import Registry, TeamJobSettings
from tests.job.rig.pipeline import Pipeline


def use_enforce(pipeline: Pipeline, write: Callable[[DataFrame], None]) -> None:
    """Registers the pipeline's gate as a `JobContract`'s, and replaces its job's code with such a script."""
    gate_id, plan = pipeline.deployment.gate_id, pipeline.plan
    ssm = pipeline.glue.server.session.client("ssm", endpoint_url=pipeline.glue.server.url)
    registration = replace(
        Registry(ssm).gates()[0],
        gate_id=gate_id,
        contract=plan.name,
        kind="job",
        plan_uri=pipeline.job["NonOverridableArguments"]["--plan"],
        team_job=TeamJobSettings(pipeline.job["Name"], timeout_minutes=60),
    )
    name = names.gate_parameters(gate_id, plan.name)[0]
    ssm.put_parameter(Name=name, Value=codec.dumps(registration), Type="String")
    actions = ["ssm:GetParameter*", "s3:GetObject", "dynamodb:Query", "dynamodb:UpdateItem"]
    pipeline.statements.append({"Effect": "Allow", "Action": actions, "Resource": "*"})

    def script(_: list[str]) -> None:
        sys.argv += [names.contract_argument(gate_id), names.slug(plan.name)]
        with enforce(gate_id, pipeline.glue.spark.read.parquet(pipeline.source_uri)) as good:
            write(good)

    pipeline.patches["dqgate_glue.main.main"] = script
