"""Works out what IAM is asked when an API call is made."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from dqgate_sandbox.arns import Env, Json, bucket_arn, function_arn, queue_arn, role_arn
from dqgate_sandbox.iam.statements import AccessRequest

_Requests = Iterator[AccessRequest]


def requests_of(service: str, operation: str, params: Json, env: Env) -> list[AccessRequest]:
    """Returns the requests behind a call. `service` is the signing name, and `env` is the caller's."""
    if service in _BY_SERVICE:
        return list(_BY_SERVICE[service](operation, params, env))
    return [AccessRequest(f"{service}:{operation}", "*")]


def _dynamodb(operation: str, params: Json, env: Env) -> _Requests:
    if "TransactItems" in params:
        for item in params["TransactItems"]:
            ((kind, inner),) = item.items()
            yield _on_items(f"{kind}Item", inner, env, enclosing=operation)
    elif "RequestItems" in params:
        for table, wanted in params["RequestItems"].items():
            if operation == "BatchGetItem":
                parts = [wanted | {"Key": key} for key in wanted["Keys"]]
            else:
                parts = [inner for write in wanted for inner in write.values()]
            yield from (_on_items(operation, part | {"TableName": table}, env) for part in parts)
    elif "TableName" in params:
        yield _on_items(operation, params, env)
    else:
        yield AccessRequest(f"dynamodb:{operation}", params.get("ResourceArn", "*"))


_EXPRESSION_KEYWORDS = {"SET", "REMOVE", "ADD", "DELETE", "AND", "OR", "NOT", "BETWEEN", "IN"}


def _on_items(operation: str, params: Json, env: Env, enclosing: str | None = None) -> AccessRequest:
    table = params["TableName"]
    arn = table if table.startswith("arn:") else env.arn("dynamodb", f"table/{table}")
    item = params.get("Key") or params.get("Item") or {}
    # The partition key is taken to be `pk`, as in the gate table, or else the first that the call names.
    partition = item.get("pk") or next(iter(item.values()), None)
    if equality := re.search(r"=\s*(:\w+)", params.get("KeyConditionExpression", "")):
        partition = params["ExpressionAttributeValues"][equality[1]]
    expressions = " ".join(text for name, text in params.items() if name.endswith("Expression"))
    words = re.findall(r"(?<![:\w#.\[])#?\w+\b(?!\s*\()", expressions)
    aliases = params.get("ExpressionAttributeNames", {})
    named = {aliases.get(word, word) for word in words if word.upper() not in _EXPRESSION_KEYWORDS}
    projected = "SPECIFIC_ATTRIBUTES" if "ProjectionExpression" in params else "ALL_ATTRIBUTES"
    context = {
        "dynamodb:LeadingKeys": list(partition.values()) if partition else None,
        "dynamodb:Attributes": sorted({*item, *named}),
        "dynamodb:EnclosingOperation": enclosing,
        "dynamodb:ReturnValues": params.get("ReturnValues", "NONE"),
        "dynamodb:Select": params.get("Select", projected),
    }
    index = f"/index/{params['IndexName']}" if "IndexName" in params else ""
    return AccessRequest(f"dynamodb:{operation}", arn + index, context)


_S3_ACTIONS = {
    **dict.fromkeys(("ListObjects", "ListObjectsV2", "HeadBucket"), "ListBucket"),
    **dict.fromkeys(
        ("CopyObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"), "PutObject"
    ),
    "HeadObject": "GetObject",
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectVersions": "ListBucketVersions",
    "ListParts": "ListMultipartUploadParts",
}


def _s3(operation: str, params: Json, env: Env) -> _Requests:
    bucket = bucket_arn(params["Bucket"]) if params.get("Bucket") else "*"
    action = f"s3:{_S3_ACTIONS.get(operation, operation)}"
    if operation == "DeleteObjects":
        for deleted in params["Delete"]["Objects"]:
            yield AccessRequest("s3:DeleteObject", f"{bucket}/{deleted['Key']}")
    elif "Key" in params:
        yield AccessRequest(action, f"{bucket}/{params['Key']}")
    else:
        yield AccessRequest(action, bucket, {"s3:prefix": params.get("Prefix", "")})
    if source := params.get("CopySource"):
        path = source if isinstance(source, str) else f"{source['Bucket']}/{source['Key']}"
        yield AccessRequest("s3:GetObject", bucket_arn(path.lstrip("/")))


# From the Glue guide's table of IAM actions for data quality.
_GLUE_ACTIONS = {
    "BatchGetDataQualityResult": "GetDataQualityResult",
    "BatchPutDataQualityStatisticAnnotation": "PutDataQualityStatisticAnnotation",
    "ListDataQualityStatistics": "GetDataQualityResult",
}


def _glue(operation: str, params: Json, env: Env) -> _Requests:
    action = f"glue:{_GLUE_ACTIONS.get(operation, operation)}"
    owner = env._replace(account=params.get("CatalogId") or env.account)
    yield from (AccessRequest(action, owner.arn("glue", name)) for name in _glue_resources(operation, params))
    if operation == "StartDataQualityRulesetEvaluationRun":
        passed_to = {"iam:PassedToService": "glue.amazonaws.com"}
        yield AccessRequest("iam:PassRole", role_arn(env.account, params["Role"]), passed_to)
        for source in (params["DataSource"], *params.get("AdditionalDataSources", {}).values()):
            (table,) = source.values()
            yield from _glue("GetTable", table, env)


def _glue_resources(operation: str, params: Json) -> Iterable[str]:
    if "DataQuality" in operation:
        return [
            f"dataQualityRuleset/{name}" for name in params.get("RulesetNames", [params.get("Name", "*")])
        ]
    if "Job" in operation:
        return [f"job/{params.get('JobName') or params.get('Name', '*')}"]
    if "Connection" in operation:
        return ["catalog", f"connection/{params.get('Name', '*')}"]
    if "Database" in operation:
        database = params.get("Name") or params.get("DatabaseInput", {}).get("Name")
        return ["catalog", *([f"database/{database}"] if database else [])]
    if database := params.get("DatabaseName"):
        table = params.get("Name") or params.get("TableName") or params.get("TableInput", {}).get("Name", "*")
        return ["catalog", f"database/{database}", f"table/{database}/{table}"]
    return ["catalog"]


def bus_arn(env: Env, bus: str | None) -> str:
    """Returns the ARN of an event bus that is given by its name, by its ARN, or not at all."""
    return bus if bus and bus.startswith("arn:") else env.arn("events", f"event-bus/{bus or 'default'}")


def _events(operation: str, params: Json, env: Env) -> _Requests:
    if operation == "PutEvents":
        for entry in params["Entries"]:
            context = {"events:source": entry.get("Source"), "events:detail-type": entry.get("DetailType")}
            yield AccessRequest("events:PutEvents", bus_arn(env, entry.get("EventBusName")), context)
    else:
        rule = params.get("Name") or params.get("Rule")
        yield AccessRequest(f"events:{operation}", env.arn("events", f"rule/{rule}") if rule else "*")


def _ssm(operation: str, params: Json, env: Env) -> _Requests:
    names = params.get("Names") or [params[key] for key in ("Name", "Path") if key in params]
    arns = [
        name if name.startswith("arn:") else env.arn("ssm", f"parameter/{name.lstrip('/')}") for name in names
    ]
    yield from (AccessRequest(f"ssm:{operation}", arn) for arn in arns or ["*"])


def _cloudwatch(operation: str, params: Json, env: Env) -> _Requests:
    yield AccessRequest(f"cloudwatch:{operation}", "*", {"cloudwatch:namespace": params.get("Namespace")})


def _lambda(operation: str, params: Json, env: Env) -> _Requests:
    action = "lambda:InvokeFunction" if operation == "Invoke" else f"lambda:{operation}"
    yield AccessRequest(
        action,
        function_arn(env, params["FunctionName"], params.get("Qualifier"))
        if "FunctionName" in params
        else "*",
    )


def _sqs(operation: str, params: Json, env: Env) -> _Requests:
    named = env.arn("sqs", params.get("QueueName", "*"))
    arn = queue_arn(env.region, params["QueueUrl"]) if "QueueUrl" in params else named
    yield AccessRequest(f"sqs:{operation.removesuffix('Batch')}", arn)


def _sns(operation: str, params: Json, env: Env) -> _Requests:
    yield AccessRequest(f"sns:{operation.removesuffix('Batch')}", params.get("TopicArn", "*"))


def _states(operation: str, params: Json, env: Env) -> _Requests:
    yield AccessRequest(
        f"states:{operation}", params.get("executionArn") or params.get("stateMachineArn", "*")
    )


def _secrets(operation: str, params: Json, env: Env) -> _Requests:
    secret = params.get("SecretId") or params.get("Name", "*")
    # A secret's ARN ends in six random characters, which policies match with `??????`.
    arn = secret if secret.startswith("arn:") else env.arn("secretsmanager", f"secret:{secret}-XXXXXX")
    yield AccessRequest(f"secretsmanager:{operation}", arn)


def _sts(operation: str, params: Json, env: Env) -> _Requests:
    if "RoleArn" in params:  # GetCallerIdentity needs no permission
        yield AccessRequest(
            f"sts:{operation}", params["RoleArn"], {"sts:ExternalId": params.get("ExternalId")}
        )


_BY_SERVICE: dict[str, Callable[[str, Json, Env], _Requests]] = {
    "dynamodb": _dynamodb,
    "events": _events,
    "glue": _glue,
    "lambda": _lambda,
    "monitoring": _cloudwatch,
    "s3": _s3,
    "secretsmanager": _secrets,
    "sns": _sns,
    "sqs": _sqs,
    "ssm": _ssm,
    "states": _states,
    "sts": _sts,
}
