import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.agent.collectors import Collectors
from knockon.agent.collectors.command import MAX_OUTPUT_BYTES, Command, parse_output
from knockon.agent.collectors.log import MAX_LOG_LINE_BYTES, LogPattern
from knockon.agent.collectors.prometheus import MAX_TEXT_BYTES, Endpoint, TextFile, parse_text
from knockon.agent.settings import (
    AgentSettings,
    CommandSettings,
    FileSettings,
    LogSettings,
    PluginSettings,
    PrometheusSettings,
)
from knockon.core.errors import InputError
from knockon.core.wire import MAX_ATTRIBUTES
from tests.support import program, wait_for


def shell(script, **more):
    return Command(CommandSettings(name="check", run=("sh", "-c", script), **more))


async def read_until(name, **settings):
    collectors = Collectors(AgentSettings(collectors=(), **settings))
    while name not in (values := await collectors.read()):
        pass
    return values


async def test_a_real_nagios_plugin_gives_its_status_and_performance_data():
    run = (program("/usr/lib/nagios/plugins/check_disk"), "-w", "100%", "-c", "0%", "-p", "/")
    values = await read_until("disk_status", commands=(CommandSettings(name="disk", run=run),))
    assert values["disk_status"] == 1
    assert values["disk"] == pytest.approx(psutil.disk_usage("/").used, rel=0.2)


def test_performance_data_is_read_as_the_plugin_guidelines_write_it():
    output = "OK: a=9 | rta=1,5ms;2;3;0 'it''s full'=97%;;\n"
    output += "long text b=9\nmore | size=2KB gone=U sent=7c\nlast=-1e2"
    assert parse_output(output) == ({"rta": 0.0015, "it's full": 97, "size": 2048, "last": -100}, {"sent": 7})


def test_a_command_may_print_just_a_number():
    assert shell("echo 42.5")() == {"check_": 42.5, "check_status": 0}


def test_a_plugin_that_does_not_know_gives_no_reading():
    with pytest.raises(RuntimeError, match="exit status 3"):
        shell("echo 'UNKNOWN | a=1'; exit 3")()


def test_a_command_that_hangs_is_killed_with_its_children(tmp_path):
    with pytest.raises(RuntimeError, match="took too long"):
        shell(f"sleep 999 & echo $! > {tmp_path}/pid; wait", timeout=1)()
    pid = int((tmp_path / "pid").read_text())
    wait_for(lambda: not any(each.pid == pid and each.status() != "zombie" for each in psutil.process_iter()))


def test_a_command_that_never_stops_printing_is_cut_off():
    with pytest.raises(RuntimeError, match=f"more than {MAX_OUTPUT_BYTES:,} bytes"):
        shell("yes")()


PIECES = st.sampled_from(
    [*"|='\"\\{},; \n#.-eUc_", "a", "12", "ms", "KB", "1e999", "NaN", "# TYPE a counter\n"]
)


@settings(max_examples=400)
@given(st.lists(PIECES | st.characters(), max_size=30).map("".join))
def test_any_output_gives_only_named_numbers(text):
    for gauges, counters in (parse_output(f"|{text}"), parse_text(text)):
        assert all(name and isinstance(value, float) for name, value in (gauges | counters).items())


@pytest.mark.parametrize("piece", ["'", "' ", "a", "a=1", "1", '"', "a{", " "])
def test_output_made_to_backtrack_is_still_read(piece):
    assert parse_output("|" + piece * 200_000 + " ok=1").gauges.get("ok") in (1, None)
    assert parse_text("a{" + piece * 200_000 + "} 1\nok 1").gauges["ok"] == 1


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (b"\xef\xbb\xbf 21.5\r\n", {"app": 21.5}),
        (b"depth 3\r\n\r\nage_s 1e3\r\n", {"app_depth": 3, "app_age_s": 1000}),
    ],
)
def test_a_file_holds_a_number_or_named_numbers(tmp_path, content, values):
    (tmp_path / "file").write_bytes(content)
    assert TextFile(FileSettings(name="app", path=tmp_path / "file"))() == values


def test_a_file_that_is_too_long_is_no_reading(tmp_path):
    (tmp_path / "file").write_bytes(b"1" * (MAX_TEXT_BYTES + 1))
    with pytest.raises(ValueError, match="more than 8 MiB"):
        TextFile(FileSettings(name="app", path=tmp_path / "file"))()


async def test_a_file_that_blocks_or_is_missing_costs_no_other_reading(tmp_path):
    os.mkfifo(tmp_path / "stuck")
    (tmp_path / "fine").write_text("1")
    files = tuple(FileSettings(name=name, path=tmp_path / name) for name in ("stuck", "missing", "fine"))
    assert await read_until("fine", files=files) == {"fine": 1}
    (tmp_path / "stuck").write_text("")


async def test_a_sample_keeps_only_so_many_attributes(tmp_path):
    (tmp_path / "many").write_text("".join(f"a{n} 1\n" for n in range(MAX_ATTRIBUTES + 5)))
    values = await read_until("many_a0", files=(FileSettings(name="many", path=tmp_path / "many"),))
    assert len(values) == MAX_ATTRIBUTES


@pytest.fixture
def exporter():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200 if self.path == "/metrics" else 302)
            self.send_header("Location", "/metrics")
            self.end_headers()
            self.wfile.write(b'# TYPE hits_total counter\nhits_total{say="} \\" x"} 5\nqueue 2\nother 1\n')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_an_endpoint_gives_the_chosen_gauges_and_its_counters_as_rates(exporter):
    endpoint = Endpoint(PrometheusSettings(name="app", url=exporter.url, metrics=("hits_*", "queue")))
    assert endpoint() == {"app_queue": 2}
    assert endpoint() == {"app_queue": 2, 'app_hits_total_} \\" x': 0}


def test_an_endpoint_cannot_send_the_agent_elsewhere(exporter):
    with pytest.raises(RuntimeError, match="302"):
        Endpoint(PrometheusSettings(name="app", url=f"{exporter.url}/moved"))()
    assert exporter.paths == ["/moved"]


def test_a_log_is_followed_through_half_lines_rotation_and_truncation(tmp_path, monkeypatch):
    path = tmp_path / "app.log"
    path.write_text("ERROR from before the agent started\n")
    log, seconds = LogPattern(LogSettings(name="errors", path=path, pattern="^ERROR")), iter(range(99))

    def after(text, mode="a", file=path):
        with file.open(mode, encoding="latin-1") as stream:
            stream.write(text)
        now = next(seconds)
        monkeypatch.setattr("time.monotonic", lambda: now)
        return log().get("errors")

    assert after("") is None
    assert after("ERROR é\nfine\nERROR\nERR") == 2
    assert after("OR at last\n" + "x" * 3 * MAX_LOG_LINE_BYTES + "\n") == 1
    path.rename(old := tmp_path / "app.log.1")
    assert after("ERROR still in the old file\n", file=old) == 1
    assert after("ERROR in the new file\n") == 1
    assert after("ERROR\n", mode="w") == 1


async def test_a_plug_in_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "gpu_meter.py").write_text(
        "def make(device): return lambda: {'Heat': 60 + device, 'fan': None}"
    )
    (info := tmp_path / "gpu_meter-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: gpu-meter\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[knockon.collectors]\ngpu = gpu_meter:make\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    plugins = (PluginSettings(name="gpu", options={"device": 1}),)
    assert await read_until("gpu_heat", plugins=plugins) == {"gpu_heat": 61}
    with pytest.raises(InputError, match="did you mean 'gpu'"):
        await read_until("", plugins=(PluginSettings(name="gpus"),))
