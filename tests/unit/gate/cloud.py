"""The AWS calls of a hub, answered from memory: fast enough for thousands of histories and contracts.

It keeps AWS's page sizes, so its call counts are AWS's. tests/aws/hub runs the same code on moto.
"""

import io
import json
import re
import threading
from collections import Counter, defaultdict
from types import SimpleNamespace

from botocore.exceptions import ClientError

from tests.support.environment import ACCOUNT, REGION


class Killed(BaseException):
    """The Lambda's process is gone, so none of its later calls arrives."""


class _Errors:
    ClientError = ClientError

    def __getattr__(self, code):
        setattr(self, code, type(code, (ClientError,), {}))
        return getattr(self, code)


_ERRORS = _Errors()


def refusal(code):
    return getattr(_ERRORS, code)(
        {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": 400}}, "call"
    )


class _Client:
    exceptions = _ERRORS

    def __init__(self, cloud):
        self._cloud, self._hooks = cloud, []
        events = SimpleNamespace(register=lambda _, hook: self._hooks.append(hook))
        self.meta = SimpleNamespace(region_name=REGION, events=events)

    def __getattr__(self, operation):
        def call(**request):
            for hook in self._hooks if operation.startswith("start_data_quality") else ():
                hook(sent := {})
                request = json.loads(sent["body"])
            return self._cloud.call(operation, request)

        return call

    def get_paginator(self, operation):
        def paginate(PaginationConfig=None, **request):
            size = (PaginationConfig or {}).get("PageSize") or {"get_parameters_by_path": 10}.get(
                operation, 1000
            )
            ((key, found),) = self._cloud.call(operation, request).items()
            yield {key: found[:size]}
            for start in range(size, len(found), size):
                self._cloud.calls[operation] += 1
                yield {key: found[start : start + size]}

        return SimpleNamespace(paginate=paginate)


class Cloud:
    """Stands in for a boto3 session."""

    region_name = REGION

    def __init__(self, clock):
        self.clock, self.calls = clock, Counter()
        self.before_call = self.after_call = self.calls_to_live = self.functions = None
        self.partitions, self.parameters, self.objects = defaultdict(dict), {}, {}
        self.executions, self.stops, self.redrives = {}, Counter(), Counter()
        self.job_runs, self.evaluations, self.results = defaultdict(list), {}, {}
        self.tables, self.jobs, self.deleted_tables = {}, {}, set()
        self.published, self.events, self.metrics = [], [], []
        self.asked_of_evaluator = []
        self.lake, self.lake_sends_events = {}, True
        """When each object of the bucket `lake` was written."""
        self._lock = threading.RLock()

    def client(self, service, **_):
        return _Client(self)

    def call(self, operation, request):
        if self.calls_to_live is not None:
            self.calls_to_live -= 1
            if self.calls_to_live < 0:
                raise Killed
        if self.before_call:
            self.before_call(operation)
        with self._lock:
            self.calls[operation] += 1
            reply = getattr(self, operation)(**request) or {}
        if self.after_call:
            self.after_call(operation)
        return reply

    # DynamoDB

    def _item(self, table, key):
        if table in self.deleted_tables:
            raise refusal("ResourceNotFoundException")
        return self.partitions[table, key["pk"]["S"]].get(key["sk"]["S"])

    def _holds(self, TableName, Key, ConditionExpression=None, **request):
        item = self._item(TableName, Key) or {}
        values = request.get("ExpressionAttributeValues", {})

        def test(match):
            function, attribute, name, operator, value = match.groups()
            if function:
                return str((attribute in item) == (function == "attribute_exists"))
            if operator == "<":
                return str(name in item and float(item[name]["N"]) < float(values[value]["N"]))
            return str(item.get(name) == values[value])

        truths = re.sub(r"(\w+)\(#?(\w+)\)|#?(\w+) ([=<]) (:\w+)", test, ConditionExpression or "True")
        return eval(truths.replace("OR", "or").replace("AND", "and").replace("NOT", "not"))

    def get_item(self, TableName, Key, ConsistentRead):
        return {"Item": item} if (item := self._item(TableName, Key)) else {}

    def batch_get_item(self, RequestItems):
        ((table, request),) = RequestItems.items()
        assert len(request["Keys"]) <= 100
        return {"Responses": {table: list(filter(None, (self._item(table, key) for key in request["Keys"])))}}

    def query(self, TableName, ExpressionAttributeValues, ScanIndexForward=True, **_):
        bounds = {name: value["S"] for name, value in ExpressionAttributeValues.items()}
        first, last = bounds.get(":first", ""), bounds.get(":last", "~")
        if first > last:
            raise refusal("ValidationException")
        items = self.partitions[TableName, bounds[":pk"]]
        return {
            "Items": [
                items[key] for key in sorted(items, reverse=not ScanIndexForward) if first <= key <= last
            ]
        }

    def update_item(self, **request):
        if not self._holds(**request):
            raise refusal("ConditionalCheckFailedException")
        table, key, values = request["TableName"], request["Key"], request["ExpressionAttributeValues"]
        old = self._item(table, key) or {}
        new = {**old, **key}
        for name, is_set in re.findall(r"#(\w+)( =)? :", request["UpdateExpression"]):
            ((kind, value),) = values[f":{name}"].items()
            if not is_set and name in old:
                value = str(int(old[name]["N"]) + int(value)) if kind == "N" else [*old[name]["SS"], *value]
            new[name] = {kind: value}
        self.partitions[table, key["pk"]["S"]][key["sk"]["S"]] = new
        return {"Attributes": old}

    def delete_item(self, **request):
        if not self._holds(**request):
            raise refusal("ConditionalCheckFailedException")
        del self.partitions[request["TableName"], request["Key"]["pk"]["S"]][request["Key"]["sk"]["S"]]

    def transact_write_items(self, TransactItems):
        if not all(self._holds(**request) for item in TransactItems for request in item.values()):
            raise refusal("TransactionCanceledException")
        for item in TransactItems:
            if "Update" in item:
                self.update_item(**item["Update"])

    # SSM, S3 and STS

    def get_parameter(self, Name):
        if Name not in self.parameters:
            raise refusal("ParameterNotFound")
        return {"Parameter": {"Name": Name, "Value": self.parameters[Name]}}

    def get_parameters(self, Names):
        assert 0 < len(Names) <= 10
        return {
            "Parameters": [
                {"Name": name, "Value": self.parameters[name]} for name in Names if name in self.parameters
            ]
        }

    def put_parameter(self, Name, Value, Type):
        if Name in self.parameters:
            raise refusal("ParameterAlreadyExists")
        self.parameters[Name] = Value

    def delete_parameter(self, Name):
        if self.parameters.pop(Name, None) is None:
            raise refusal("ParameterNotFound")

    def get_parameters_by_path(self, Path, Recursive):
        under = (name for name in self.parameters if name.startswith(f"{Path}/"))
        return {"Parameters": [{"Name": name, "Value": self.parameters[name]} for name in under]}

    def put_object(self, Bucket, Key, Body):
        self.objects[f"s3://{Bucket}/{Key}"] = Body.decode()

    def get_object(self, Bucket, Key):
        return {"Body": io.BytesIO(self.objects[f"s3://{Bucket}/{Key}"].encode())}

    def list_objects_v2(self, Bucket, Prefix, MaxKeys=None):
        keys = [key for key in sorted(self.lake) if Bucket == "lake" and key.startswith(Prefix)][:MaxKeys]
        return {
            "Contents": [
                {"Key": key, "LastModified": self.lake[key], "ETag": str(self.lake[key])} for key in keys
            ]
        }

    def get_bucket_notification_configuration(self, Bucket):
        return {"EventBridgeConfiguration": {}} if self.lake_sends_events else {}

    def assume_role(self, **_):
        return {"Credentials": dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), "dummy")}

    def get_caller_identity(self):
        return {"Account": ACCOUNT, "Arn": f"arn:aws:iam::{ACCOUNT}:role/on-call"}

    # Lambda

    def invoke(self, FunctionName, Payload):
        answer = self.functions(FunctionName, json.loads(Payload))
        return {"Payload": io.BytesIO(json.dumps(answer).encode())}

    # Step Functions

    def list_executions(self, stateMachineArn, statusFilter):
        wanted = (stateMachineArn, statusFilter)
        return {
            "executions": [
                each for each in self.executions.values() if (each["machine"], each["status"]) == wanted
            ]
        }

    def describe_execution(self, executionArn):
        return dict(self.executions[executionArn])

    def stop_execution(self, executionArn, error, cause):
        if self.executions[executionArn]["status"] == "RUNNING":
            self.executions[executionArn] |= {"status": "ABORTED", "error": error}
            self.stops[executionArn] += 1

    def redrive_execution(self, executionArn):
        if self.executions[executionArn]["status"] != "ABORTED":
            raise refusal("ExecutionNotRedrivable")
        self.executions[executionArn] |= {"status": "RUNNING", "error": None}
        self.redrives[executionArn] += 1

    def start_execution(self, name, input, **_):
        self.asked_of_evaluator.append(json.loads(input)["gate"])
        return {"executionArn": f"arn:aws:states:{REGION}:{ACCOUNT}:execution:evaluator:{name}"}

    # Glue

    def start_job_run(self, JobName, Arguments=None):
        runs = self.job_runs[JobName]
        if runs and runs[0]["JobRunState"] == "RUNNING":
            raise refusal("ConcurrentRunsExceededException")
        run_id = f"jr_{sum(map(len, self.job_runs.values()))}"
        runs.insert(
            0,
            {"Id": run_id, "JobRunState": "RUNNING", "StartedOn": self.clock(), "Arguments": Arguments or {}},
        )
        return {"JobRunId": run_id}

    def get_table(self, DatabaseName, Name):
        if Name not in self.tables:
            raise refusal("EntityNotFoundException")
        return {"Table": self.tables[Name]}

    def get_partitions(self, DatabaseName, TableName, ExcludeColumnSchema):
        return {"Partitions": self.tables[TableName].get("Partitions", [])}

    def get_job(self, JobName):
        return {"Job": self.jobs[JobName]}

    def get_job_runs(self, JobName, MaxResults):
        return {"JobRuns": self.job_runs[JobName][:MaxResults]}

    def start_data_quality_ruleset_evaluation_run(self, ClientToken, RulesetNames, DataSource, **_):
        run = {"RunId": f"dqrun-{ClientToken[:8]}", "Status": "RUNNING", "StartedOn": self.clock()}
        return self.evaluations.setdefault(
            run["RunId"], run | {"RulesetNames": RulesetNames, "DataSource": DataSource}
        )

    def get_data_quality_ruleset_evaluation_run(self, RunId):
        return self.evaluations[RunId]

    def list_data_quality_results(self, Filter):
        return {"Results": [{"ResultId": run} for run in self.results if run == Filter["JobRunId"]]}

    def get_data_quality_result(self, ResultId):
        return self.results[ResultId]

    # SNS, EventBridge and CloudWatch

    def publish(self, **message):
        self.published.append(message)

    def put_events(self, Entries):
        self.events += [(entry["DetailType"], json.loads(entry["Detail"])) for entry in Entries]

    def put_metric_data(self, Namespace, MetricData):
        assert len(MetricData) <= 1000
        self.metrics += MetricData
