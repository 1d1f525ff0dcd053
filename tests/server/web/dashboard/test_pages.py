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


async def test_a_cause_that_ended_and_fired_again_is_shown_as_firing(tmp_path):
    async with serving(tmp_path) as api:
        first = event("db1", "down", ago=40)
        await api.post("events", [first | {"end": first["time"] + 10}, event("db1", "down", lasting=True)])
        found = await api.wait_until("incidents", lambda page: any(each["firing"] for each in page["items"]))
        page = await api.get(f"/incidents/{found['items'][0]['id']}")
        assert b"2 alerts" in page
        assert b"still firing" in page.partition(b"Start here")[2].partition(b"</section>")[0]


async def test_a_project_of_labels_is_offered_no_page_that_needs_hosts(tmp_path):
    async with serving(tmp_path) as api:
        page = await api.member(matchers=["team=pay"]).get("/")
        assert b"No open incidents" in page and b'"/silences"' in page
        assert b'"/fleet"' not in page and b'"/jobs"' not in page
