"""A super node with admin nodes under it, each in a process of its own, for tests and benchmarks."""

import json
import os
from contextlib import suppress
from urllib.request import Request, urlopen

from testbed.daemons import Daemons
from testbed.support import free_port

TOKEN = "a-token-for-this-fleet-only"


class Fleet(Daemons):
    def __init__(self, folder):
        super().__init__(folder)
        self.store = folder / "store"
        self._address = f"127.0.0.1:{free_port()}"

    def super_node(self):
        arguments = ("--store", self.store, "--listen", self._address, "--mqtt-port", 0)
        return self.knockon("serve", "server", *arguments, env=os.environ | {"KNOCKON_TOKEN": TOKEN})

    def site(self, name, broker, config="", token=TOKEN):
        """An admin node with a broker of its own, "mosquitto" or "embedded"."""
        if broker == "mosquitto":
            mosquitto, url = self.mosquitto()
            arguments = ["--broker", url]
        else:
            mosquitto, url = None, f"mqtt://127.0.0.1:{(port := free_port())}"
            arguments = ["--mqtt-port", port]
        arguments += ["--store", self.store, "--name", name, "--server", f"http://{self._address}"]
        arguments += ["--listen", address := f"127.0.0.1:{free_port()}"]
        admin = self.knockon(
            "admin", name, *arguments, config=config, env=os.environ | {"KNOCKON_TOKEN": token}
        )
        return Site(admin, mosquitto, url, address)

    def api(self, path, body=None):
        """None while the super node does not answer."""
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        text = fetch(
            Request(f"http://{self._address}/api/v1/{path}", body and json.dumps(body).encode(), headers)
        )
        return json.loads(text) if text else None


class Site:
    def __init__(self, admin, mosquitto, broker_url, address):
        self.admin, self.mosquitto, self.broker_url = admin, mosquitto, broker_url
        self.url = f"http://{address}"

    def metric(self, name):
        """None while the admin node does not answer."""
        lines = (fetch(f"{self.url}/metrics") or "").splitlines()
        return next(
            (float(line.split()[1]) for line in lines if line.startswith(f"knockon_admin_{name} ")), None
        )


def fetch(request):
    with suppress(OSError), urlopen(request, timeout=30) as response:
        return response.read().decode()
    return None
