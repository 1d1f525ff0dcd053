"""Notifications from a server in its own process."""

import asyncio
import json
import random
import signal

from testbed.server import event, eventually, serving_apart, wait_until_up
from tests.notify.servers import SECRET


def config(services, *routes):
    lines = ["[notify]", 'group_wait = "100ms"']
    for name in ("pay", "db"):
        url = f"{services.url}/webhook/{name}?wait=0.01"
        lines += [
            "[[notify.receivers]]",
            f'type = "webhook"\nname = "{name}"\nurl = "{url}"\nsecret = "{SECRET}"',
        ]
    for receiver, matcher in routes:
        lines += ["[[notify.routes]]", f"receivers = {json.dumps(receiver)}\nmatchers = ['{matcher}']"]
    return "\n".join(lines)


def alert(name, team="pay"):
    return event(name, f"{name}Down", lasting=True, labels={"team": team, "cluster": name})


async def test_routes_reload_on_sighup_and_no_page_is_lost_or_renamed_by_kill_9(tmp_path, services):
    def opened():
        pairs = zip(services.accepted, services.requests, strict=False)
        return {(body["data"]["cause"]["host"], headers["webhook-id"]) for body, (_, headers) in pairs}

    async with serving_apart(tmp_path, config(services, (["pay", "db"], "team=nobody"))) as (api, daemon):
        await api.post("events", [alert("first")])
        await api.wait_until("overview", lambda found: "no route takes" in " ".join(found["problems"]))
        (tmp_path / "state.toml").write_text(config(services, (["pay"], "team=pay"), (["db"], "team=db")))
        daemon.process.send_signal(signal.SIGHUP)
        await eventually(opened)
        (tmp_path / "state.toml").write_text(config(services, (["pay"], "not a matcher")))
        daemon.process.send_signal(signal.SIGHUP)
        await eventually(lambda: "not a matcher" in daemon.log.read_text())
        await api.post("events", [alert("second", "db")])
        await eventually(lambda: len(opened()) == 2)

        (tmp_path / "state.toml").write_text(config(services, (["pay"], "team=pay"), (["db"], "team=db")))
        names = ["first", "second"]
        for round_, longest_s in enumerate((0.05, 0.6)):  # while alerts wait, and while pages go out
            names += (batch := [f"r{round_}n{number}" for number in range(25)])
            await api.post("events", list(map(alert, batch)))
            await asyncio.sleep(random.Random(round_).uniform(longest_s / 2, longest_s))
            daemon.kill()
            daemon.start()
            await wait_until_up(api.session, f"{api.url}/healthz", daemon)
        await eventually(lambda: {host for host, _ in opened()} == set(names))
        await api.wait_until("receivers", lambda found: not any(each["waiting"] for each in found["items"]))
    assert sorted(host for host, _ in opened()) == sorted(names)
