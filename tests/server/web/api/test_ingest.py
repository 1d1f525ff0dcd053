import pytest

from knockon.store import Store
from testbed.server import event, eventually, serving


async def test_every_spelling_of_one_moment_is_the_same_event(tmp_path):
    spellings = ["2027-01-01T00:00:00Z", "2027-01-01 01:00:00+01:00", "2027-01-01T00:00:00"]
    spellings += [1798761600, 1798761600.0, 1798761600000, "1798761600"]
    async with serving(tmp_path) as api:
        answer = await api.post(
            "events", [{"time": time, "host": "db1", "event": "slow"} for time in spellings]
        )
        assert answer == {"accepted": 7, "new": 1}
    (row,) = Store(tmp_path / "store").events().to_pylist()
    assert (row["time"].isoformat(), row["severity"]) == ("2027-01-01T00:00:00+00:00", "warning")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": "yesterday"}, "`$[1].time`"),
        ({"time": "01/02/2027 10:00"}, "not an ISO date"),
        ({"time": -5}, "between 1970 and 2100"),
        ({"time": 1e300}, "between 1970 and 2100"),
        ({"end": 5}, "the end comes before"),
        ({"host": ""}, "`$[1].host`"),
        ({"event": "x" * 257}, "`$[1].event`"),
        ({"severity": "dire"}, "`$[1].severity`"),
    ],
)
async def test_one_bad_event_is_named_and_refuses_the_whole_list(tmp_path, change, cause):
    async with serving(tmp_path) as api:
        good = event("db1", "slow")
        assert cause in await api.refused(400, "POST", "events", [good, event("db2", "slow") | change])
        assert (await api.post("events", [good]))["new"] == 1


async def test_a_body_that_is_not_a_list_of_events_is_a_problem_and_not_a_crash(tmp_path):
    async with serving(tmp_path) as api:
        assert "is empty" in await api.refused(400, "POST", "events", b"")
        for body in (b"{}", b"[1]", b"\xff\xfe", b'[{"host": "\xff"}]', b'[{"x":' + b"[" * 100_000):
            await api.refused(400, "POST", "events", body)
        await api.refused(400, "POST", "events", b"[]", headers={"Content-Encoding": "gzip"})


async def test_an_endless_body_is_refused(tmp_path):
    async def endless():
        while True:
            yield b" " * 2**20

    async with serving(tmp_path) as api:
        headers = {"Authorization": f"Bearer {api.token}"}
        async with api.session.post(f"{api.url}/api/v1/events", data=endless(), headers=headers) as response:
            assert response.status == 413


async def test_a_project_sends_only_for_its_own_hosts(tmp_path):
    async with serving(tmp_path) as api:
        sender = api.member("web*", role="sender")
        await sender.refused(403, "POST", "events", [event("web1", "slow"), event("db1", "slow")])
        await sender.post("events", [event("web2", "slow")])
        assert [each["host"] for each in await api.wait_for_items("events")] == ["web2"]


async def test_an_event_keeps_its_onset_labels_and_annotations_and_may_leave_its_host_to_its_labels(tmp_path):
    labels = {"pod": "cart-1", "severity": "High", "note": "<b>'ü'</b>"}
    sent = {"time": 1000, "event": "Slow", "onset": 700, "annotations": {"summary": "It is slow"}}
    async with serving(tmp_path) as api:
        twins = [sent | {"labels": labels | {"alertname": "Slow", "env": env}} for env in ("prod", "staging")]
        assert (await api.post("events", twins))["new"] == 2
        prod, _ = sorted(
            await api.wait_for_items("events", 2, since="1970-01-01T00:00:01Z", host="cart-1"),
            key=lambda each: each["labels"]["env"],
        )
        assert (prod["host"], prod["severity"], prod["onset"]) == (
            "cart-1",
            "critical",
            "1970-01-01T00:11:40Z",
        )
        assert (prod["labels"], prod["annotations"]) == (labels | {"env": "prod"}, sent["annotations"])
        for bad, cause in (
            ({"host": "db1", "onset": 1001}, "$[0].onset"),
            ({"labels": {str(number): "v" for number in range(257)}}, "257 labels"),
            ({}, "needs a `host`"),
        ):
            assert cause in await api.refused(400, "POST", "events", [sent | bad])


async def test_an_event_that_is_sent_again_as_critical_raises_its_incident(tmp_path):
    first = event("db1", "disk_full") | {"severity": "warning"}
    async with serving(tmp_path) as api:
        await api.post("events", [first])
        await api.wait_for_items("incidents")
        assert (await api.post("events", [first | {"severity": "critical"}]))["new"] == 1

        async def is_critical():
            return [each["severity"] for each in await api.items("incidents")] == ["critical"]

        await eventually(is_critical)
