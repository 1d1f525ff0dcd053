import subprocess

from knockon.agent.emit import emit
from knockon.core.wire import Occurrence
from knockon.store import Store
from testbed.daemons import stored_records
from testbed.fleet import Fleet, fetch
from testbed.support import program, wait_for


def test_two_admin_nodes_with_a_broker_each_share_one_super_node_and_one_store(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.super_node()
        sites = {"east1": fleet.site("east", "embedded"), "west1": fleet.site("west", "mosquitto")}
        threshold = {"attribute": "mem", "above": 0, "event": "asked for", "severity": "warning"}
        request = wait_for(lambda: fleet.api("requests", {"thresholds": [threshold], "interval": "1s"}), 120)
        agents = []
        for host, site in sites.items():
            emit(tmp_path / host, [Occurrence(1, "emitted")])
            arguments = ("--host", host, "--broker", site.broker_url)
            agents.append(fleet.knockon("agent", host, *arguments, config="default_thresholds = false"))

        wait_for(lambda: fleet.api(f"requests/{request['id']}")["taken_by"] == list(sites), seconds=120)
        wait_for(lambda: all(site.metric("events_total") == 2 for site in sites.values()))
        metrics = fetch(f"{sites['east1'].url}/metrics")
        subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)

        assert [daemon.stop() for daemon in (*agents, *(site.admin for site in sites.values()))] == [0] * 4
        assert stored_records(fleet.store) == {
            (host, name): 1 for host in sites for name in ("emitted", "asked for")
        }
        assert Store(fleet.store).sites() == {"east1": "east", "west1": "west"}
