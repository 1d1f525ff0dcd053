import time

import pytest

from knockon.core.events import Sample
from testbed.server import event, serving


@pytest.mark.limit("hosts on the fleet map; charts on a host's page")
async def test_a_page_says_what_it_leaves_out_and_the_rest_can_be_found(tmp_path):
    async def add_incidents(numbers):
        await api.post(
            "events", [event(f"db{number:04}", "down", labels={"env": str(number)}) for number in numbers]
        )
        await api.wait_until("overview", lambda overview: overview["incidents"] == numbers.stop)

    async def add_attributes(count):
        await api.node.admin.submit(
            [], [Sample(time.time(), "db0000", {f"a{n:02}": 1 for n in range(count)})]
        )
        await api.wait_until("hosts/db0000/samples", lambda chart: len(chart["attributes"]) == count)

    async with serving(tmp_path) as api:
        await add_incidents(range(1000))
        assert (await api.get("/?offset=980")).count(b"<article") == 20
        fleet = await api.get("/fleet")
        assert fleet.count(b": in an open incident") == 1000 and b"The map shows" not in fleet
        await add_incidents(range(1000, 1001))
        assert b"The map shows 1,000 of 1,001 hosts" in await api.get("/fleet")
        assert b"db1000: in an open incident" in await api.get("/fleet?q=db1000")

        for count, more in ((36, False), (37, True)):
            await add_attributes(count)
            host = await api.get("/hosts/db0000")
            assert (host.count(b"<figure"), b"1 more attribute" in host) == (36, more)
        assert b'id="chart-a36"' in await api.get("/hosts/db0000?q=a36")
