"""Turns a Glue job and a run's arguments into what the Spark worker needs to run its script."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from pathlib import Path

from dqgate_runtime.aws import Clients, S3Uri
from dqgate_sandbox import jars
from dqgate_sandbox.arns import Json
from dqgate_sandbox.glue.spark import SparkDriver

# Glue acts on these itself, and a script cannot count on seeing them.
_KEPT_BY_GLUE = ("--extra-py-files", "--extra-jars", "--extra-files", "--conf", "--additional-python-modules")


def glue_version(job: Json) -> str:
    return str(job.get("GlueVersion") or jars.DEFAULT_GLUE_VERSION)


def prepare(job: Json, run: Json, aws: Clients, spark: SparkDriver, folder: Path) -> Json:
    """Downloads the job's files with the job's own role, and returns the arguments of the worker's `run_job`."""
    arguments = {
        **job.get("DefaultArguments", {}),
        **run["Arguments"],
        **job.get("NonOverridableArguments", {}),
    }

    def download(uri: str) -> Path:
        bucket, key = S3Uri.parse(uri)
        return spark.stored(key.rpartition("/")[2], aws.s3.get_object(Bucket=bucket, Key=key)["Body"].read())

    def files(argument: str) -> list[Path]:
        return [download(uri) for uri in _items(arguments.get(argument, "")) if uri.startswith("s3://")]

    for file in files("--extra-files"):
        (folder / file.name).write_bytes(file.read_bytes())
    python_paths = [file.parent if file.suffix == ".py" else file for file in files("--extra-py-files")]
    for wheel in files("--additional-python-modules"):
        zipfile.ZipFile(wheel).extractall(wheel.parent)
        python_paths.append(wheel.parent)
    passed = {"--JOB_NAME": job["Name"], "--JOB_ID": f"j_{job['Name']}", "--JOB_RUN_ID": run["Id"]}
    passed |= {name: value for name, value in arguments.items() if name not in _KEPT_BY_GLUE}
    variables = _pairs(_items(arguments.get("--customer-driver-env-vars", "")))
    ansi = {"spark.sql.ansi.enabled": str(glue_version(job) >= "6.0").lower()}
    return {
        # Glue passes an argument with an empty value as a bare flag.
        "argv": [
            str(download(arguments.get("--scriptLocation", job["Command"]["ScriptLocation"]))),
            *(word for pair in passed.items() for word in pair if word),
        ],
        "python_paths": list(map(str, python_paths)),
        "jars": list(map(str, files("--extra-jars"))),
        "settings": ansi | _pairs(arguments.get("--conf", "").split("--conf")),
        "variables": {name: value for name, value in variables.items() if name.startswith("CUSTOMER_")},
        "may_exit": job["Command"]["Name"] == "pythonshell",  # in a Spark job, even sys.exit(0) fails the run
        "folder": folder,
    }


def gaps_of_job(job: Json) -> Iterator[str]:
    """Says in what ways a job will not run as it would on Glue."""
    arguments = job.get("DefaultArguments", {}) | job.get("NonOverridableArguments", {})
    version = glue_version(job)
    release = jars.release_for(version)
    if release != jars.GLUE_RELEASES.get(version):
        yield f"Glue {version} is stood in for by the installed Spark {release.spark}, with Iceberg {release.iceberg}"
    if packages := [
        name for name in _items(arguments.get("--additional-python-modules", "")) if "://" not in name
    ]:
        yield f"nothing is installed for it, so this Python must have {', '.join(packages)}"
    if arguments.get("--job-bookmark-option") == "job-bookmark-enable":
        yield "bookmarks are not kept, so every run reads all of its source"
    if "--enable-glue-datacatalog" in arguments:
        yield "Spark SQL does not see the catalog's Hive tables"


def _items(comma_separated: str) -> list[str]:
    return [item.strip() for item in comma_separated.split(",") if item.strip()]


def _pairs(assignments: list[str]) -> dict[str, str]:
    return dict(assignment.strip().split("=", 1) for assignment in assignments if "=" in assignment)
