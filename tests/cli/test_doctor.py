import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from knockon.cli.doctor import _likeliest_role
from knockon.core.settings import read_toml
from testbed.server import serving
from testbed.support import ROOT, call_knockon, free_port


def doctor(*args, status=0):
    return asyncio.to_thread(call_knockon, "doctor", *args, status=status)


async def test_a_healthy_site_passes_every_check(tmp_path):
    async with serving(tmp_path) as api:
        store = api.node.store.location
        options = ["--broker", api.node.broker_url, "--server", api.url, "--state", tmp_path / "new"]
        lines = (await doctor("--store", store, *options)).stdout.splitlines()
    assert [line.split(":")[0].split() for line in lines] == [
        ["ok", name] for name in ("configuration", "state", "broker", "store", "clock")
    ]
    assert not (tmp_path / "new").exists()


async def test_each_fault_is_named(tmp_path):
    async def an_hour_behind(request):
        return web.Response(headers={"Date": formatdate(time.time() - 3600, usegmt=True)})

    (tmp_path / "file").touch()
    broker = f"mqtt://127.0.0.1:{free_port()}"
    async with RawTestServer(an_hour_behind) as server:
        options = ["--broker", broker, "--server", server.make_url("/"), "--state", tmp_path / "file"]
        result = await doctor("--store", tmp_path / "file" / "store", *options, status=1)
    assert f"FAILED   broker: cannot connect to {broker}" in result.stdout
    assert "FAILED   clock: it is +3,60" in result.stdout
    assert "4 of the checks failed" in result.stderr


@pytest.mark.parametrize(("name", "role"), [("agent", "agent"), ("admin", "admin"), ("server", "serve")])
def test_the_role_is_told_from_the_settings(name, role):
    assert _likeliest_role(read_toml(ROOT / "configs" / f"{name}.toml")) == role


async def test_a_mistyped_setting_is_named(tmp_path):
    (tmp_path / "agent.toml").write_text('intervall = "5s"')
    assert "did you mean 'interval'" in (await doctor("--config", tmp_path / "agent.toml", status=2)).stderr


async def test_an_admin_nodes_clock_is_compared_with_whichever_of_its_servers_answers(tmp_path):
    async def on_time(request):
        return web.Response()

    async with RawTestServer(on_time) as server:
        urls = [f"http://127.0.0.1:{free_port()}", str(server.make_url("/"))]
        (config := tmp_path / "admin.toml").write_text(f"server = {urls}\nmqtt_port = 0")
        result = await doctor("admin", "--config", config, "--store", tmp_path / "store", "--state", tmp_path)
    assert f"s of that of {urls[1]}" in result.stdout
