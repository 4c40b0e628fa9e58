"""Serves a folder on loopback as the one bucket of an S3 that can only list and get: s3_server.py FOLDER.

It prints its address. Each answer waits 20 ms, to stand for the way to S3. A fuller emulator would take more CPU
time than the check does.
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

FOLDER = Path(sys.argv[1])
ENTRY = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
PAGE = 1000


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        time.sleep(0.02)
        address = urlsplit(self.path)
        if key := unquote(address.path).strip("/").partition("/")[2]:
            self.answer((FOLDER / key).read_bytes())
            return
        query = {name: value for name, (value,) in parse_qs(address.query).items()}
        prefix, after = query.get("prefix", ""), query.get("continuation-token", "")
        keys = sorted(key for key in SIZES if key.startswith(prefix) and key > after)
        body = "".join(ENTRY.format(key, SIZES[key]) for key in keys[:PAGE])
        if len(keys) > PAGE:
            body += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{keys[PAGE - 1]}</NextContinuationToken>"
        self.answer(f"<ListBucketResult>{body}</ListBucketResult>".encode())

    def answer(self, body):
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


SIZES = {
    path.relative_to(FOLDER).as_posix(): path.stat().st_size
    for path in FOLDER.glob("clean-*/**/*")
    if path.is_file()
}
ThreadingHTTPServer.request_queue_size = 64
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
