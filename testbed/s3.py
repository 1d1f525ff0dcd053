"""An S3 service on loopback, moto, in a process of its own. It counts the requests and bytes it serves."""

import json
import logging
import subprocess
import sys
import urllib.request
from collections import Counter
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def local_s3():
    """The environment that leads S3 clients to it. It has one bucket, `bucket`."""
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
            urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
            yield {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ENDPOINT_URL_S3": endpoint,
                "AWS_ACCESS_KEY_ID": "x",
                "AWS_SECRET_ACCESS_KEY": "x",
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()


def traffic(environment):
    """The `requests` so far, and the `bytes` of their bodies in both directions."""
    with urllib.request.urlopen(f"{environment['AWS_ENDPOINT_URL']}/_traffic") as answer:
        return Counter(json.load(answer))


def serve():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    s3, served = create_backend_app("s3"), []

    def counting(request, respond):
        if request["PATH_INFO"] == "/_traffic":
            respond("200 OK", [])
            return [json.dumps({"requests": len(served), "bytes": sum(served)}).encode()]
        body = b"".join(s3(request, respond))
        served.append(len(body) + int(request.get("CONTENT_LENGTH") or 0))
        return [body]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counting, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve()
