"""Runs a job's script in the test's own process, where the test can patch it and share its Spark.

The script imports the work tree's packages. The tests in tests/sandbox run the shipped archives.
"""

import io
import itertools
import os
import sys
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from dqgate_sandbox.workers.models import models_shared
from dqgate_sandbox.workers.scripts import GLUE_LIBRARIES, run_script
from tests.job.rig.data_quality import DataQuality
from tests.support import iam


@dataclass
class JobRun:
    id: str
    error: Exception | None
    log: str
    calls: list

    @property
    def failure(self):
        """What Glue shows as the run's error message."""
        return f"{type(self.error).__name__}: {self.error}" if self.error else None


class Glue:
    def __init__(self, spark, server):
        self.spark = spark
        self.server = server
        self.data_quality = DataQuality()
        server.endpoint.add_api("glue", self.data_quality)
        self._numbers = itertools.count(1)

    def run(self, assembly, job, statements, arguments=None, patches=None):
        """`job` is the properties of an `AWS::Glue::Job`. A call that `statements` do not allow fails the test.

        `patches` maps dotted names in the job's code to what stands for them in this run.
        """
        run_id = self.data_quality.run_id = f"jr_{next(self._numbers):04}"
        given = {
            **job.get("DefaultArguments", {}),
            "--JOB_NAME": job["Name"],
            "--JOB_RUN_ID": run_id,
            **(arguments or {}),
            **job.get("NonOverridableArguments", {}),
        }
        script = str(assembly.asset_path(job["Command"]["ScriptLocation"]))
        archives = [str(assembly.asset_path(uri)) for uri in given["--extra-py-files"].split(",")]
        first_call, log = len(self.server.calls), io.StringIO()
        with (
            patch.object(sys, "path", [*sys.path, *archives, GLUE_LIBRARIES]),
            patch.dict(os.environ, AWS_ENDPOINT_URL=self.server.url),
            patch("boto3.DEFAULT_SESSION", self.server.session),
            models_shared(),
            redirect_stdout(log),
            ExitStack() as patched,
        ):
            for name, value in (patches or {}).items():
                patched.enter_context(patch(name, value))
            error = run_script([script, *itertools.chain(*given.items())], self.data_quality)
        self.server.intercept = None
        self.spark.catalog.clearCache()
        run = JobRun(run_id, error, log.getvalue(), self.server.calls[first_call:])
        print(run.log, run.failure)
        denied = iam.denied(statements, run.calls)
        assert not denied, "\n".join(map(str, denied))
        return run
