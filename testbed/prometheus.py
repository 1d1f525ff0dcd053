import json
import struct
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa


@contextmanager
def answering(answers):
    """A stand-in for Prometheus's API, with a function for each path. Gives its URL and headers heard."""
    headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            headers.append(self.headers)
            if answer := answers.get(url.path.removeprefix("/api/v1/")):
                body = json.dumps(answer(dict(parse_qsl(url.query)))).encode()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body)
            else:
                self.send_error(404)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", headers
        finally:
            server.shutdown()


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def nested(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def time_series(labels, points):
    fields = [nested(1, nested(1, name.encode()) + nested(2, text.encode())) for name, text in labels.items()]
    fields += [nested(2, b"\x09" + struct.pack("<d", value) + b"\x10" + varint(ms)) for ms, value in points]
    return nested(1, b"".join(fields))


def snappy(content):
    return pa.compress(content, "snappy", asbytes=True)


def written(metric, *values, at=None, instance="db1:9100", **labels):
    start = round((at or time.time()) * 1000)
    labels = {"__name__": metric, "instance": instance, "job": "node", **labels}
    return time_series(labels, [(start + index, value) for index, value in enumerate(values)])
