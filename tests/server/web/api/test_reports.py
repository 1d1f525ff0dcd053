import time

import numpy as np

from knockon.core.events import Event, Sample
from knockon.reading.importing import import_source
from knockon.sources.shapes import events_table, samples_table
from testbed.server import event, serving


def store_latencies(api, now):
    random = np.random.default_rng(0)
    samples = [
        Sample(now - age, host, {"latency": 10 + random.normal() + 90 * (age < 240)})
        for age in range(7200, 0, -30)
        for host in ("web1", "db1")
    ]
    import_source(samples_table(samples), api.node.settings.store)


async def test_an_open_incident_gains_a_suspect_that_only_its_metrics_show(tmp_path):
    (topology := tmp_path / "topology.csv").write_text("name,depends_on\nweb1,db1\n")
    async with serving(tmp_path, live={"topology": str(topology)}) as api:
        store_latencies(api, time.time())
        await api.post("events", [event("web1", "slow") | {"severity": "critical"}])
        [incident] = await api.wait_for_items("incidents")
        await api.node.metric_evidence.refresh(time.time())
        path = f"incidents/{incident['id']}"
        assert "db1" in [each["name"] for each in (await api.get(path))["suspects"]]
        assert {each["host"] for each in await api.get(f"{path}/metrics")} == {"web1", "db1"}
        assert "db1" in str(await api.get(f"{path}/postmortem"))
        member = api.member("web*")
        assert [each["host"] for each in await member.get(f"{path}/metrics")] == ["web1"]
        assert "db1" not in str(await member.get(f"{path}/postmortem"))


async def test_a_post_mortem_says_when_the_incident_began_and_how_long_it_has_lasted(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("events", [event("db1", "down", onset=time.time() - 3 * 3600, lasting=True)])
        [incident] = await api.wait_for_items("incidents")
        draft = str(await api.get(f"incidents/{incident['id']}/postmortem"))
        assert f"{incident['time'][11:19]} UTC, for 3 h" in draft


async def test_the_store_is_audited_for_those_who_see_all_of_it(tmp_path):
    past = [Event(time.time() - 3600 + at, f"vm{at}", "Down", "critical") for at in range(5)]
    async with serving(tmp_path) as api:
        assert "no warning or critical" in await api.refused(400, "POST", "audit", {})
        import_source(events_table(past), api.node.settings.store)
        assert (await api.post("audit", {"days": 1}))["pages"] == {
            "as_they_were": 5,
            "grouped": 1,
            "with_knockon": 1,
        }
        await api.member("vm*").refused(403, "POST", "audit", {})
