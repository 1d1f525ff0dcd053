import asyncio

import pytest

from knockon.core.daemon import in_background


class Panic(BaseException):
    """As a Rust library raises it."""


async def test_a_panic_in_the_background_reaches_whoever_waits():
    def panic():
        raise Panic

    with pytest.raises(Panic):
        async with asyncio.timeout(60):
            await in_background(panic)
