import uuid

import pytest

from testbed.s3 import local_s3


@pytest.fixture(scope="session")
def s3_environment():
    with local_s3() as environment:
        yield environment


@pytest.fixture
def on_s3(s3_environment, monkeypatch):
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return request.getfixturevalue("on_s3") if request.param == "s3" else str(tmp_path / "a store (é) 100%")
