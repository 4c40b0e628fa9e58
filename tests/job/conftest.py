"""One JVM and one endpoint for the tests of a worker that need Spark."""

from pathlib import Path

import pytest

from dqgate_sandbox.workers.spark_session import FOR_SMALL_DATA, remember_class_lookups
from tests.job.rig.glue import Glue
from tests.job.rig.pipeline import Pipelines
from tests.job.rig.session import start_spark
from tests.support.server import Server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            # These two take minutes, so they may go to the other worker, with a JVM of its own.
            is_long = item.path.name in ("test_actions.py", "test_exactly_once.py")
            item.add_marker(pytest.mark.xdist_group("actions" if is_long else "spark"))


@pytest.fixture(scope="session")
def server():
    server = Server()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def spark(server, tmp_path_factory):
    remember_class_lookups()
    spark = start_spark(server.url, tmp_path_factory.mktemp("spark"), FOR_SMALL_DATA)
    yield spark
    spark.stop()


@pytest.fixture(scope="session")
def glue(spark, server):
    return Glue(spark, server)


@pytest.fixture(scope="session")
def deploy(glue, tmp_path_factory):
    """`deploy(contract, ...)` gives a new `Pipeline` from CSV files into Iceberg, or `into="Files"`."""
    return Pipelines(glue, tmp_path_factory.mktemp("cdk.out"))
