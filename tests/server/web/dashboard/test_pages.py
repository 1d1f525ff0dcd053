from testbed.server import event, serving


async def test_now_is_shown_beside_silences_that_belong_to_no_open_incident(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("silences", {"hosts": ["web*"], "duration": "1h"})
        assert b"Open incidents" in await api.get("/")

        await api.post("events", [event("db1", "down", lasting=True)])
        (incident,) = await api.wait_for_items("incidents")
        await api.post("silences", {"alert": incident["id"], "duration": "1h"})
        await api.post(f"incidents/{incident['id']}/resolve")
        assert b"No open incidents" in await api.get("/")
