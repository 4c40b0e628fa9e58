"""Serves HTTP on the loopback interface, reads each request as an AWS call, and replies in its protocol."""

from __future__ import annotations

import io
import json
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from html import escape, unescape
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, parse_qsl, unquote

from dqgate_sandbox.arns import Env, Json
from dqgate_sandbox.errors import AwsError
from dqgate_sandbox.iam.policies import Principal


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes

    def signature(self) -> tuple[str, str, str]:
        """Returns the access key, the region and the service. The signature itself is not checked."""
        signed = (
            self.headers.get("authorization") or "Credential=" + self.query.get("X-Amz-Credential", [""])[0]
        )
        scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/", signed)
        return (scope[1], scope[2], scope[3]) if scope else ("", "", "s3")


class HttpResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class AwsCall:
    """One call to AWS."""

    service: str
    """The service's signing name, such as `s3`, `states` or `monitoring`."""
    operation: str
    params: Json
    principal: Principal
    env: Env
    """The caller's account, and the region that it called."""


def read_call(request: HttpRequest, principal: Principal, region: str) -> AwsCall:
    service = request.signature()[2]
    if service == "s3":
        operation, params = _s3_call(request)
    elif target := request.headers.get("x-amz-target"):
        operation, params = target.rpartition(".")[2], json.loads(request.body or "{}")
    elif invoked := re.search(r"/functions/(.+)/invocations$", request.path):
        kind = request.headers.get("x-amz-invocation-type")
        operation, params = (
            "Invoke",
            {"FunctionName": invoked[1], "InvocationType": kind, "Payload": request.body},
        )
    else:
        params = dict(parse_qsl(request.body.decode(errors="replace")))
        operation = params.pop("Action", f"{request.method} {request.path}")
    return AwsCall(service, operation, params, principal, Env(principal.account, region))


def reply(request: HttpRequest, operation: str, result: Json) -> HttpResponse:
    if not _speaks_xml(request):
        return HttpResponse(
            200,
            {"Content-Type": "application/x-amz-json-1.1"},
            json.dumps(result, default=datetime.timestamp).encode(),
        )
    return HttpResponse(200, {}, _xml({f"{operation}Response": {f"{operation}Result": result}}).encode())


def refusal(request: HttpRequest, error: AwsError) -> HttpResponse:
    if not _speaks_xml(request):
        body = json.dumps({"__type": error.code, "message": str(error)})
        return HttpResponse(error.status, {"x-amzn-ErrorType": error.code}, body.encode())
    code = "AccessDenied" if error.code == "AccessDeniedException" else error.code
    details = {"Error": {"Code": code, "Message": str(error)}}
    is_s3 = request.signature()[2] == "s3"
    return HttpResponse(error.status, {}, _xml(details if is_s3 else {"ErrorResponse": details}).encode())


def _speaks_xml(request: HttpRequest) -> bool:
    return request.signature()[2] == "s3" or "x-www-form-urlencoded" in request.headers.get(
        "content-type", ""
    )


def _xml(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(f"<{key}>{_xml(item)}</{key}>" for key, item in value.items())
    if isinstance(value, list):
        return "".join(_xml({"member": item}) for item in value)
    return escape(str(value))


# By method, by whether the path has a key, and by the query parameter that selects the operation.
_S3_OPERATIONS = {
    ("GET", False, "location"): "GetBucketLocation",
    ("GET", False, "uploads"): "ListMultipartUploads",
    ("GET", False, "versions"): "ListObjectVersions",
    ("GET", False, ""): "ListObjectsV2",
    ("HEAD", False, ""): "HeadBucket",
    ("PUT", False, ""): "CreateBucket",
    ("POST", False, "delete"): "DeleteObjects",
    ("DELETE", False, ""): "DeleteBucket",
    ("GET", True, "uploadId"): "ListParts",
    ("GET", True, ""): "GetObject",
    ("HEAD", True, ""): "HeadObject",
    ("PUT", True, "uploadId"): "UploadPart",
    ("PUT", True, ""): "PutObject",
    ("POST", True, "uploads"): "CreateMultipartUpload",
    ("POST", True, "uploadId"): "CompleteMultipartUpload",
    ("DELETE", True, "uploadId"): "AbortMultipartUpload",
    ("DELETE", True, ""): "DeleteObject",
}
_S3_SELECTORS = {selector for _, _, selector in _S3_OPERATIONS}


def _s3_call(request: HttpRequest) -> tuple[str, Json]:
    bucket, _, key = request.path[1:].partition("/")
    if not bucket:
        return "ListBuckets", {}
    params: Json = {
        "Bucket": bucket,
        **({"Key": key} if key else {"Prefix": request.query.get("prefix", [""])[0]}),
    }
    # A setting, such as `?tagging`, is a parameter with no value.
    settings = [
        name
        for name, values in request.query.items()
        if values == [""] and name not in ("prefix", "delimiter")
    ]
    selector = next(
        (name for name in request.query if name in _S3_SELECTORS), settings[0] if settings else ""
    )
    on_setting = f"{request.method.title()}{'Object' if key else 'Bucket'}{selector.title()}"
    operation = _S3_OPERATIONS.get((request.method, bool(key), selector), on_setting)
    if operation == "DeleteObjects":
        keys = re.findall(r"<Key>(.*?)</Key>", request.body.decode(), re.DOTALL)
        params["Delete"] = {"Objects": [{"Key": unescape(deleted)} for deleted in keys]}
    if source := request.headers.get("x-amz-copy-source"):
        params["CopySource"] = unquote(source.partition("?")[0])
    if "range" in request.headers:
        params["Range"] = request.headers["range"]
    return operation, params


class Gateway(ThreadingTCPServer):
    """Serves `answer` on a free port until it is closed, to boto3, the AWS CLI and Spark's JVM alike."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, answer: Callable[[HttpRequest], HttpResponse]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections: set[socket.socket] = set()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: Gateway
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # the JVM drops a download that it has read enough of
            super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        if headers.get("transfer-encoding") == "chunked":
            body = _unchunked(self.rfile)
        else:
            body = self.rfile.read(int(headers.get("content-length", 0)))
        if "x-amz-decoded-content-length" in headers:  # an upload that is signed chunk by chunk
            body = _unchunked(io.BytesIO(body))
            headers.pop("content-encoding", None)
        path, _, query = self.path.partition("?")
        request = HttpRequest(
            self.command, unquote(path), parse_qs(query, keep_blank_values=True), headers, body
        )
        response = self.server.answer(request)
        self.send_response(response.status)
        for name, value in response.headers.items():
            if name.lower() != "content-length" or self.command == "HEAD":
                self.send_header(name, value)
        if self.command != "HEAD":
            self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _unchunked(stream: io.BufferedIOBase) -> bytes:
    chunks = []
    while size := int(stream.readline().partition(b";")[0].strip() or b"0", 16):
        chunks.append(stream.read(size))
        stream.readline()
    while stream.readline().strip():  # trailers
        pass
    return b"".join(chunks)
