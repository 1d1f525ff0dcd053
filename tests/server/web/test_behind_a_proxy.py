"""The dashboard in a real browser, behind a real nginx with the sample configuration."""

import asyncio
import ssl

import aiohttp
import trustme
from playwright.sync_api import expect

from knockon.core.settings import load_settings
from knockon.server.settings import ServerSettings
from testbed.browser import chromium, watched_page
from testbed.daemons import Daemons, is_listening
from testbed.server import TOKEN, Api, event, eventually, serving
from testbed.support import ROOT, free_port, program

SAMPLES = ROOT / "configs" / "failover"
LOGIN = {"name": "ana", "password": "correct horse battery"}


def start_nginx(daemons, port, behind, pem, authority):
    """The first server of the pair is down."""
    sample = (SAMPLES / "nginx.conf").read_text()
    for name, here in {
        "knockon-1.example.org:8470": f"127.0.0.1:{free_port()}",
        "knockon-2.example.org:8470": behind,
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/knockon/fullchain.pem": pem,
        "/etc/knockon/key.pem": pem,
        "/etc/knockon/ca.pem": authority,
    }.items():
        sample = sample.replace(name, str(here))
    folders = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (config := daemons.folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {sample} }}"
    )
    daemons.run("nginx", [program("nginx"), "-p", daemons.folder, "-e", "stderr", "-c", config])


def log_in_and_acknowledge(url, path, raise_another):
    with chromium() as browser, watched_page(browser, url, ignore_https_errors=True) as page:
        page.goto(url + path)
        for name, value in LOGIN.items():
            page.locator(f"[name={name}]").fill(value)
        page.get_by_role("button", name="Log in", exact=True).click()
        page.wait_for_url(url + path)
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        with page.expect_response("**/acknowledge") as answer:
            page.get_by_role("button", name="Acknowledge").first.click()
        assert answer.value.ok
        page.goto(url)
        raise_another()
        expect(page.get_by_text("disk_full").first).to_be_visible()


async def test_a_person_logs_in_acknowledges_and_gets_updates_through_nginx(tmp_path):
    authority, port, behind = trustme.CA(), free_port(), f"127.0.0.1:{free_port()}"
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1", "knockon.example.org")
    certificate.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "both.pem")
    url, tls = f"https://127.0.0.1:{port}", {"certificate": str(pem), "key": str(pem)}
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=trusted))
    async with (
        aiohttp.ClientSession(connector=connector) as session,
        serving(tmp_path, listen=behind, url=url, tls=tls, trusted_proxies=["127.0.0.1"]),
    ):
        with Daemons(tmp_path) as daemons:
            start_nginx(daemons, port, behind, pem, trusted)
            await eventually(lambda: is_listening(port))
            api, loop = Api(session, url), asyncio.get_running_loop()
            await api.post("users", LOGIN | {"role": "operator"})
            await api.post("events", [event("db1", "io_wait", lasting=True)])
            (incident,) = await api.wait_for_items("incidents")

            def raise_another():
                asyncio.run_coroutine_threadsafe(
                    api.post("events", [event("mail1", "disk_full")]), loop
                ).result()

            await asyncio.to_thread(
                log_in_and_acknowledge, url, f"/incidents/{incident['id']}", raise_another
            )
            assert (await api.get(f"incidents/{incident['id']}"))["acknowledged_by"] == "ana"
            async with session.ws_connect(f"{url}/api/v1/link", headers={"Authorization": f"Bearer {TOKEN}"}):
                pass


def test_the_sample_pair_shares_all_but_its_own_address():
    first, second = (load_settings(SAMPLES / f"knockon-{number}.toml", ServerSettings) for number in (1, 2))
    assert [name for name in first.__struct_fields__ if getattr(first, name) != getattr(second, name)] == [
        "peer_url"
    ]
