import pytest
from openapi_spec_validator import validate

from knockon.server.web.api.table import ROUTES
from testbed.server import serving


async def test_the_openapi_document_is_valid_and_describes_every_route(tmp_path):
    async with serving(tmp_path) as api:
        document = await api.get("openapi.json")
    validate(document)
    for route in ROUTES:
        operation = document["paths"][route.url][route.method.lower()]
        assert operation["summary"] and operation["x-role"] == route.need


async def test_every_error_is_a_problem_document_that_names_its_cause(tmp_path):
    async with serving(tmp_path) as api:
        async with api.session.get(f"{api.url}/api/v1/hosts") as response:
            assert (response.status, response.content_type) == (401, "application/problem+json")
        assert "Not Found" in await api.refused(404, "GET", "nothing")
        assert "Not Allowed" in await api.refused(405, "PATCH", "hosts")
        assert "did you mean 'duration'" in await api.refused(400, "POST", "silences", {"duraton": "1h"})
        assert "not a duration" in await api.refused(400, "POST", "silences", {"duration": "soon"})


async def test_no_body_takes_a_path_or_an_address(tmp_path):
    async with serving(tmp_path) as api:
        for name in ("source", "cluster", "topology"):
            assert name in await api.refused(400, "POST", "jobs", {"kind": "mine", name: "elsewhere"})
        assert "file" in await api.refused(400, "PUT", "models/any/binding", {"file": "elsewhere"})


@pytest.mark.limit("items on a page of a list")
async def test_a_page_holds_up_to_1000_items(tmp_path):
    async with serving(tmp_path) as api:
        api.node.fleet.add_stored(f"db{number}" for number in range(1001))
        page = await api.get("hosts", limit=1000)
        assert (len(page["items"]), page["next_offset"]) == (1000, 1000)
        assert "<= 1000 - at `$.limit`" in await api.refused(400, "GET", "hosts?limit=1001")


async def test_a_damaged_request_leaves_no_traceback_in_the_log(tmp_path, caplog):
    async with serving(tmp_path) as api:
        assert "damaged" in await api.refused(
            400, "POST", "events", b"[]", headers={"Content-Encoding": "gzip"}
        )
        await api.call("GET", "/healthz", status=400, headers={"Long": "x" * 10_000})
    assert "Traceback" not in caplog.text
