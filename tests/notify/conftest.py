import pytest

from tests.notify.servers import Services


@pytest.fixture
async def services():
    async with Services().serving() as services:
        yield services
