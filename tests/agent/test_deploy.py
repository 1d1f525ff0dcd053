"""The commands of docs/deploy.md, run as root on a copy of /etc, and the Mosquitto that they set up."""

import asyncio
import os
import pwd
import re
import shutil
import ssl
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from knockon.core.mqtt import MqttConnection, MqttError, MqttSettings
from testbed.daemons import Daemons, is_listening
from testbed.support import ROOT, free_port, program, wait_for


@pytest.fixture
def root():
    """A folder that the broker's own user may enter, which pytest's are not."""
    program("mosquitto"), program("openssl")
    if os.geteuid() or "mosquitto" not in [user.pw_name for user in pwd.getpwall()]:
        pytest.skip("needs root and the user mosquitto")
    with tempfile.TemporaryDirectory() as name:
        for folder in (".", "etc", "etc/mosquitto", "etc/mosquitto/conf.d", "etc/mosquitto/certs"):
            Path(name, folder).mkdir(exist_ok=True)
            Path(name, folder).chmod(0o755)
        yield Path(name)


def test_the_recipes_give_a_broker_that_strict_clients_can_log_in_to(root, monkeypatch):
    def here(text):
        return text.replace("/etc/", f"{root}/etc/").replace("DNS:broker.example", "IP:127.0.0.1")

    def strict(make, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
        return context

    def log_in(password):
        (root / "password").write_text(password)
        settings = MqttSettings(password_file=root / "password", ca_file=root / "ca.crt")
        connection = MqttConnection(f"mqtts://127.0.0.1:{port}", settings, "db1")
        asyncio.run(connection.once(lambda client: client.subscribe("knockon/v1/all")))

    port = free_port()
    config = shutil.copytree(ROOT / "configs", root / "configs") / "mosquitto" / "knockon.conf"
    config.write_text(here(config.read_text()).replace("8883", f"{port} 127.0.0.1"))
    blocks = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "docs" / "deploy.md").read_text())
    recipes = [block for block in blocks if re.search("openssl|mosquitto_passwd", block)]
    typing = 'mosquitto_passwd() { printf "secret\\nsecret\\n" | command mosquitto_passwd "$@"; }\n'
    script = "umask 077; systemctl() { :; }; " + typing + here("".join(recipes))
    subprocess.run(["bash", "-ec", script], cwd=root, check=True)
    monkeypatch.setattr(ssl, "create_default_context", partial(strict, ssl.create_default_context))
    with Daemons(root) as daemons:
        daemons.run("mosquitto", [program("mosquitto"), "-c", root / "etc/mosquitto/conf.d/knockon.conf"])
        wait_for(lambda: is_listening(port))
        log_in("secret")
        with pytest.raises(MqttError, match="Not authorized"):
            log_in("a guess")
