"""Keeps every test away from real AWS, and makes a skip fail in CI."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.environment import isolate_from_aws

isolate_from_aws()
# CDK's default validation takes seconds a synth. The tests that run an app as a process turn it back on.
os.environ["CDK_VALIDATION"] = "false"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure under CI=true: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: run by `make test-slow`, and not by `make test`")
