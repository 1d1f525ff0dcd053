"""Each limit on a body, tried with one that is full to the last byte and with one a byte longer."""

import io
import re
import time
from itertools import count

import msgspec
import pytest

from knockon.server.web.api.table import ROUTES
from testbed.prometheus import nested, snappy, written
from testbed.server import DB_THEN_WEB, hold_up_jobs, linear_model, serving
from tests.server.test_series_watch import HIGH_LOAD

MIB = 2**20


def filled(size, part, before=b"[", after=b"]", between=b","):
    """A body of this size, with as many `part(number)` as fit, and their count."""
    parts, room = [], size - len(before) - len(after)
    for each in map(part, count()):
        if (room := room - len(each) - len(between)) < 0:
            break
        parts.append(each)
    return (before + between.join(parts) + after).ljust(size), len(parts)


async def taken_up_to_its_size(api, method, path, body, **options):
    assert "limit" in await api.refused(413, method, path, io.BytesIO(body + b" "), **options)
    return await api.call(method, path, io.BytesIO(body), **options)


@pytest.mark.heavy
@pytest.mark.limit("the body of `POST events` or `POST alertmanager`")
@pytest.mark.parametrize(("path", "options"), [("events", {"compress": "gzip"}), ("alertmanager", {})])
async def test_16_mib_of_events_are_all_stored(tmp_path, path, options):
    def event(number):
        return b'{"time": "2026-01-01T00:00:00Z", "host": "db%d", "event": "e%d"}' % divmod(number, 100)

    def alert(number):
        labels = b'{"instance": "db%d:9100", "alertname": "e%d"}' % divmod(number, 100)
        return b'{"status": "firing", "startsAt": "2026-01-01T00:00:00Z", "labels": %s}' % labels

    body, sent = (
        filled(16 * MIB, event) if path == "events" else filled(16 * MIB, alert, b'{"alerts":[', b"]}")
    )
    async with serving(tmp_path) as api:
        assert await taken_up_to_its_size(api, "POST", path, body, **options) == {
            "accepted": sent,
            "new": sent,
        }
        await api.wait_until("events?since=2026-01-01&until=2026-01-02", lambda page: page["total"] == sent)


@pytest.mark.heavy
@pytest.mark.limit("a remote-write request")
async def test_32_mib_of_series_are_all_stored(tmp_path):
    now = time.time()
    body, sent = filled(
        32 * MIB - 200,
        lambda n: written("node_load1", 1, 2, at=now, instance=f"db{n // 3}", cpu=str(n % 3)),
        b"",
        b"",
        b"",
    )
    body = body.rstrip(b" ")
    body += nested(3, bytes(32 * MIB - len(body) - 3))  # Metadata is passed over.
    assert len(body) == 32 * MIB
    async with serving(tmp_path) as api:
        await api.post("requests", HIGH_LOAD | {"hosts": ["db*0"]})
        assert "the limit is" in await api.refused(400, "POST", "write", io.BytesIO(snappy(body + b" ")))
        assert "limit" in await api.refused(413, "POST", "write", io.BytesIO(body + b" "))
        await api.post("write", io.BytesIO(snappy(body)))
        await api.wait_until("overview", lambda overview: overview["hosts"] == (sent - 1) // 30 + 1)


@pytest.mark.heavy
@pytest.mark.limit("an uploaded file to mine")
async def test_a_file_of_1_gib_is_kept_whole_and_a_longer_one_leaves_nothing(tmp_path):
    async def rows(*more):
        for chunk in (*[b"1798761600,db1,a\n".rjust(32) * (MIB // 32)] * 1024, *more):
            yield chunk

    async with serving(tmp_path) as api:
        hold_up_jobs(api)
        await api.post("jobs", {"kind": "mine"})
        assert "limit" in await api.refused(413, "POST", "jobs/upload?name=a.csv", rows(b"\n"))
        job = await api.post("jobs/upload?name=a.csv", rows())
        assert [file.stat().st_size for file in (tmp_path / "state" / "jobs").glob("*/*")] == [1024 * MIB]
        await api.post(f"jobs/{job['id']}/cancel")
        assert not list((tmp_path / "state" / "jobs").glob("*/*"))


@pytest.mark.heavy
@pytest.mark.limit("an uploaded rules file or model")
async def test_64_mib_of_rules_go_to_work_and_outlive_a_restart(tmp_path):
    def rule(number):
        cause = {"host": f"db{number % 1000}", "event": f"io_wait_{number // 1000}"}
        lags = {"lag_s": {"p10": 20, "p50": 45, "p90": 110}, "count": 41, "lift": 63.0, "q_value": 1e-30}
        return msgspec.json.format(msgspec.json.encode(DB_THEN_WEB | lags | {"antecedent": [cause]}))

    body, sent = filled(64 * MIB, rule, b'{"rules":[', b"]}")
    async with serving(tmp_path) as api:
        await taken_up_to_its_size(api, "PUT", "rule-set", body)
    async with serving(tmp_path) as api:
        assert (await api.get("overview"))["rules"] == sent


@pytest.mark.heavy
@pytest.mark.limit("an uploaded rules file or model")
async def test_a_model_of_64_mib_is_loaded(tmp_path):
    def leaf(number):
        return b'<Node score="%d"><SimplePredicate field="cpu" operator="lessThan" value="%d"/></Node>' % (
            (number,) * 2
        )

    head = linear_model().replace(b"RegressionModel", b"TreeModel").partition(b"<RegressionTable")[0]
    body, _ = filled(64 * MIB, leaf, head + b"<Node><True/>", b"</Node></TreeModel></PMML>", b"\n")
    async with serving(tmp_path) as api:
        assert (await taken_up_to_its_size(api, "PUT", "models/load", body))["inputs"] == ["cpu"]


@pytest.mark.limit("any other request body", "a log-in request")
async def test_other_bodies_are_small(tmp_path):
    login = b'{"name": "ana", "password": "correct horse battery"}'
    async with serving(tmp_path) as api:
        await taken_up_to_its_size(api, "POST", "users", login.ljust(MIB))
        await taken_up_to_its_size(api, "POST", "session", login.ljust(16 * 1024))
        for route in (route for route in ROUTES if "body" in route.types):
            path = re.sub(r"{\w+}", "any", route.url) + ("?name=a.csv" if "upload" in route.path else "")
            promise = {"Content-Length": str(route.max_bytes + 1), "Connection": "close"}
            assert "limit" in await api.refused(413, route.method, path, b"[", headers=promise)
        larger = {route.path for route in ROUTES if route.max_bytes > MIB}
        assert larger == {
            "/api/v2/alerts",
            "events",
            "alertmanager",
            "write",
            "rule-set",
            "jobs/upload",
            "models/{name}",
        }
