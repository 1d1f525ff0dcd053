import os
import subprocess
import sys

from testbed.server import event, serving
from testbed.support import ROOT

IDLE_SERVER = """
import asyncio, pathlib, sys
from knockon.server.run import run_server
from knockon.server.settings import ServerSettings

async def main():
    places = {"store": "store", "state": pathlib.Path("state"), "listen": "127.0.0.1:0", "mqtt_port": 0}
    async with run_server(ServerSettings(**places)):
        await asyncio.sleep(0.2)

asyncio.run(main())
print(*sys.modules)
"""


def test_an_idle_server_loads_no_miner_compiler_or_plotting_code(tmp_path):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    loaded = subprocess.check_output([sys.executable, "-c", IDLE_SERVER], cwd=tmp_path, env=env, text=True)
    unwanted = {"numba", "scipy", "plotly", "psycopg", "authlib", "knockon.miner", "knockon.pmml"}
    assert not unwanted & set(loaded.split())


async def test_a_fault_in_work_that_paging_does_not_need_is_shown_and_stops_no_alert(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.store.Store.sites", lambda store: 1 / 0)
    async with serving(tmp_path) as api:
        overview = await api.wait_until("overview", lambda overview: overview["problems"])
        assert "listing the store's hosts" in overview["problems"][0]
        await api.post("events", [event("db1", "down")])
        await api.wait_for_items("incidents")
