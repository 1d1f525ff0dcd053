from testbed.server import event, serving, webhook


async def test_now_is_shown_beside_silences_that_belong_to_no_open_incident(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("silences", {"hosts": ["web*"], "duration": "1h"})
        assert b"Open incidents" in await api.get("/")

        await api.post("events", [event("db1", "down", lasting=True)])
        (incident,) = await api.wait_for_items("incidents")
        await api.post("silences", {"alert": incident["id"], "duration": "1h"})
        await api.post(f"incidents/{incident['id']}/resolve")
        assert b"No open incidents" in await api.get("/")


async def test_whoever_acknowledged_an_incident_can_answer_its_next_page(tmp_path):
    async with (
        webhook() as (hook, _),
        serving(tmp_path, notify={"receivers": [hook], "group_wait": 0}) as api,
    ):
        first = event("db1", "down", ago=5, lasting=True)
        await api.post("events", [first])
        path = f"incidents/{(await api.wait_for_items('incidents'))[0]['id']}"
        await api.wait_until(path, lambda incident: incident["unanswered"])
        await api.post(f"{path}/acknowledge")
        await api.wait_until(path, lambda incident: not incident["unanswered"])
        assert b"Acknowledge" not in await api.get(f"/{path}")
        api.node.notifier.is_unanswered = lambda alert_id: True
        assert b"Acknowledge again" in await api.get(f"/{path}")
