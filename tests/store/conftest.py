import subprocess
import sys
import urllib.request
import uuid
from contextlib import suppress

import pytest

from testbed.support import free_port, wait_for


@pytest.fixture(scope="module")
def s3_endpoint():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return str(tmp_path / "a store (é) 100%")
    endpoint, bucket = request.getfixturevalue("s3_endpoint"), uuid.uuid4().hex
    settings = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "x",
        "SECRET_ACCESS_KEY": "x",
        "REGION": "us-east-1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)

    def make_bucket():
        with suppress(OSError):
            return urllib.request.urlopen(urllib.request.Request(f"{endpoint}/{bucket}", method="PUT")).status

    wait_for(make_bucket)
    return f"s3://{bucket}/fleet"
