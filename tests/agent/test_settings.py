import re
import sys

import pytest

from knockon.agent.settings import AgentSettings
from knockon.agent.thresholds import own_thresholds
from knockon.core.errors import InputError
from knockon.core.settings import convert_settings, load_settings
from knockon.core.thresholds import Threshold
from testbed.daemons import Daemons
from testbed.support import ROOT, call_knockon, free_port, wait_for

SAMPLE = ROOT / "configs" / "agent.toml"


def test_the_sample_file_shows_the_defaults():
    assert load_settings(SAMPLE, AgentSettings) == AgentSettings()


def test_the_sample_files_examples_load_and_cover_every_setting(tmp_path):
    (path := tmp_path / "agent.toml").write_text(re.sub(r"(?m)^# ", "", SAMPLE.read_text()))
    assert load_settings(path, AgentSettings).commands[0].name == "users"
    for key in AgentSettings.__struct_encode_fields__:
        assert re.search(rf"(?m)^\[*{key}\b", path.read_text())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intervall = 1", "`intervall`; did you mean 'interval'?"),
        ("[[threshold]]\nattribute = 'cpu'\nabov = 1", "did you mean 'above'?"),
        ("[[process]]\nname = 'a'\nmatch = 'python[23]'", "only * and ?"),
        ("host = 'a/b'", "cannot name a host"),
        ("broker = 'localhost:1883'", "write mqtt://HOST:PORT"),
        ("[[log]]\nname = 'a'\npath = 'a'\npattern = '('", "the pattern of log 'a'"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, text, message):
    (tmp_path / "agent.toml").write_text(text)
    result = call_knockon("agent", "--config", tmp_path / "agent.toml", "--state", tmp_path, status=2)
    assert message in result.stderr


@pytest.mark.limit("an event's or host's name, from an agent", "a sampling interval")
@pytest.mark.parametrize(
    ("within", "past", "cause"),
    [
        ({"host": "é" * 256}, {"host": "é" * 257}, "1 to 256 characters"),
        (
            {"threshold": [{"attribute": "cpu", "above": 1, "event": "é" * 256}]},
            {"threshold": [{"attribute": "cpu", "above": 1, "event": "é" * 257}]},
            "1 to 256 characters",
        ),
        ({"interval": "100ms"}, {"interval": "99ms"}, "at least 0.1 s"),
    ],
    ids=["host", "event", "interval"],
)
def test_a_setting_past_a_limit_is_refused(within, past, cause):
    assert convert_settings(within, AgentSettings, "agent.toml") != AgentSettings()
    with pytest.raises(InputError, match=cause):
        convert_settings(past, AgentSettings, "agent.toml")


def test_a_threshold_of_ones_own_replaces_the_default_with_that_event():
    own = Threshold(attribute="cpu", above=50)
    thresholds = own_thresholds(AgentSettings(thresholds=(own,)))
    assert [each for each in thresholds if each.event_for(each.attribute) == "cpu_high"] == [own]
    assert any(each.severity == "critical" for each in thresholds)


def test_a_default_agent_loads_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "knockon", "agent", "--state", tmp_path / "state"]
    with Daemons(tmp_path) as daemons:
        agent = daemons.run("agent", [*command, "--broker", f"mqtt://127.0.0.1:{free_port()}"])
        wait_for(lambda: "refused" in agent.log.read_text())
        assert agent.stop() == 0
    loaded = set(agent.log.read_text().split())
    assert loaded & {"msgspec", "numpy", "pyarrow", "rich", "aiohttp", "http.client"} == {"msgspec"}
