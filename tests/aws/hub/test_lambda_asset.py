import importlib.util
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from dqgate_runtime.gate.registry import Registry
from tests.support.gates import Clock, run_to_verdict
from tests.support.server import Server
from tests.support.stores import deploy

WHAT_LAMBDA_PROVIDES = ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "urllib3")
INVOKE = """
import importlib, json, sys
sys.path[:0] = sys.argv[1:3]
module, _, function = sys.argv[3].rpartition(".")
getattr(importlib.import_module(module), function)(json.loads(sys.argv[4]), None)
"""


def test_the_handler_from_its_asset_with_only_boto3_stops_executions(assembly, tmp_path):
    function = assembly.one("AWS::Lambda::Function", "DqgateHubHandler").properties
    zipfile.ZipFile(assembly.asset_path(function["Code"]["S3Key"])).extractall(tmp_path / "task")
    (tmp_path / "runtime").mkdir()
    for spec in map(importlib.util.find_spec, WHAT_LAMBDA_PROVIDES):
        path = (spec.submodule_search_locations or [spec.origin])[0]
        (tmp_path / "runtime" / Path(path).name).symlink_to(path)

    server = Server()
    try:
        url, session = server.url, server.session
        deploy(assembly, session, endpoint_url=url)
        ssm, dynamodb, states = (
            session.client(service, endpoint_url=url) for service in ("ssm", "dynamodb", "stepfunctions")
        )
        machine = assembly.one("AWS::StepFunctions::StateMachine", "Plain")
        executions = [states.start_execution(stateMachineArn=machine.arn)["executionArn"] for _ in range(3)]
        gate = Registry(ssm).find("orders").gate(dynamodb, Clock())
        run_to_verdict(gate, "refused")

        event = {"Records": [{"dynamodb": {"Keys": {"pk": {"S": gate.id}}}}]}
        paths = (tmp_path / "task", tmp_path / "runtime")
        subprocess.run(
            [sys.executable, "-I", "-S", "-c", INVOKE, *paths, function["Handler"], json.dumps(event)],
            env=os.environ | function["Environment"]["Variables"] | {"AWS_ENDPOINT_URL": url},
            check=True,
        )
        assert [states.describe_execution(executionArn=arn)["status"] for arn in executions] == [
            "ABORTED"
        ] * 3
    finally:
        server.stop()
