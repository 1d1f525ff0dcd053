import pytest

from knockon.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", create=True)
