import re

from openapi_spec_validator import validate

from knockon.server.api.table import ROUTES
from tests.server.support import DB_THEN_WEB, serving
from tests.support import ROOT


async def test_the_openapi_document_is_valid_and_describes_every_route(tmp_path):
    async with serving(tmp_path) as api:
        document = await api.get("openapi.json")
    validate(document)
    for route in ROUTES:
        operation = document["paths"][f"/api/v1/{route.path}"][route.method.lower()]
        assert operation["summary"] and operation["x-role"] == route.need


async def test_every_error_is_a_problem_document_that_names_its_cause(tmp_path):
    async with serving(tmp_path) as api:
        async with api.session.get(f"{api.url}/api/v1/hosts") as response:
            assert (response.status, response.content_type) == (401, "application/problem+json")
        assert "Not Found" in await api.refused(404, "GET", "nothing")
        assert "Not Allowed" in await api.refused(405, "PATCH", "hosts")
        assert "limit" in await api.refused(400, "GET", "hosts?limit=1001")
        assert "did you mean 'duration'" in await api.refused(400, "POST", "silences", {"duraton": "1h"})
        assert "not a duration" in await api.refused(400, "POST", "silences", {"duration": "soon"})


async def test_no_body_takes_a_path_or_an_address(tmp_path):
    async with serving(tmp_path) as api:
        for name in ("source", "cluster", "topology"):
            assert name in await api.refused(400, "POST", "jobs", {"kind": "mine", name: "elsewhere"})
        assert "file" in await api.refused(400, "PUT", "models/any/binding", {"file": "elsewhere"})


def test_the_manual_names_every_route_of_this_package():
    manual = (ROOT / "docs" / "api.md").read_text()
    for route in ROUTES:
        if route.operation.__module__.startswith("knockon.server.api.") and route.path != "openapi.json":
            assert f"`{route.method} {route.path}`" in manual


async def test_every_route_refuses_a_body_past_its_limit_before_reading_it(tmp_path):
    async with serving(tmp_path) as api:
        for route in (route for route in ROUTES if "body" in route.types):
            path = re.sub(r"{\w+}", "any", route.path) + ("?name=a.csv" if "query" in route.types else "")
            promise = {"Content-Length": str(route.max_bytes + 1), "Connection": "close"}
            assert "limit" in await api.refused(413, route.method, path, b"[", headers=promise)


async def test_numbers_past_their_limits_are_refused(tmp_path):
    async with serving(tmp_path) as api:
        assert "points" in await api.refused(400, "GET", "hosts/db1/samples?points=2001")
        assert "64 bits" in await api.refused(400, "POST", "rules", DB_THEN_WEB | {"count": 10**30})
        assert "a year" in await api.refused(400, "POST", "silences", {"duration": "400d"})
        assert "comment" in await api.refused(400, "POST", "silences", {"duration": 9, "comment": "x" * 1001})


async def test_a_damaged_request_leaves_no_traceback_in_the_log(tmp_path, caplog):
    async with serving(tmp_path) as api:
        assert "damaged" in await api.refused(
            400, "POST", "events", b"[]", headers={"Content-Encoding": "gzip"}
        )
        await api.call("GET", "/healthz", status=400, headers={"Long": "x" * 10_000})
    assert "Traceback" not in caplog.text
