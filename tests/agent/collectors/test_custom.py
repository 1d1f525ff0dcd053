import os
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.agent.collectors import Collectors
from knockon.agent.collectors.background import Background
from knockon.agent.collectors.command import Command, command_in_background
from knockon.agent.collectors.log import LogPattern
from knockon.agent.collectors.performance_data import parse_output
from knockon.agent.collectors.prometheus import Endpoint, TextFile, parse_text
from knockon.agent.settings import (
    AgentSettings,
    CommandSettings,
    EndpointSettings,
    FileSettings,
    LogSettings,
    PluginSettings,
)
from knockon.core.errors import InputError
from testbed.support import program, wait_for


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
    assert shell("echo 42.5")() == {"check_": 42.5, "check_status": 0, "check_status_unknown": 0}


@pytest.mark.parametrize(
    ("data", "gauges"),
    [
        ("1 min mean Load=3%;80;90 5 min mean Load=7%;80;90", {"1 min mean Load": 3, "5 min mean Load": 7}),
        (r"e:\ Taken=12Gb;45;48 f:\ Taken=30Gb;90;95", {r"e:\ Taken": 12 * 2**30, r"f:\ Taken": 30 * 2**30}),
        ("'Pool Usage' = 12.5%;70;90 b = 2", {"Pool Usage": 12.5, "b": 2}),
        ("cached=2048kB, faults=6", {"cached": 2097152, "faults": 6}),
        ("a=1,b=2;c=3;4;5,d=6,", {"a": 1, "b": 2, "c": 3, "d": 6}),
        ("a=5 ms b=3 s=4 b = 5", {"a": 0.005, "b": 5, "s": 4}),
        ("a=1; 80; 90 b=2;;;; 5 min=3;@1:2;~:3;U;U c=4", {"a": 1, "b": 2, "5 min": 3, "c": 4}),
        ("a= b=2 c=U;1 d = U e=1.2.3 f=1,234,567 'g=h'=1\r", {"b": 2, "g=h": 1}),
        ("a=1\nsda is fine | b=2\nsdb is fine | c=3", {"a": 1, "b": 2, "c": 3}),
    ],
)
def test_performance_data_is_read_as_real_plugins_bend_it(data, gauges):
    assert parse_output(f"OK | {data}") == (gauges, {})


@pytest.mark.parametrize(
    "run", [("sh", "-c", "echo 'UNKNOWN | a=1'; exit 3"), ("/no/such/plugin",), ("yes",)]
)
async def test_a_plugin_with_no_verdict_is_unknown_and_has_no_status(run):
    commands = (CommandSettings(name="My check", run=run),)
    assert await read_until("my_check_status_unknown", commands=commands) == {"my_check_status_unknown": 1}


async def test_a_real_plugin_that_waits_for_a_dead_service_is_critical():
    with socket.create_server(("127.0.0.1", 0)) as dead:
        run = (program("/usr/lib/nagios/plugins/check_http"), "-I", "127.0.0.1", f"-p{dead.getsockname()[1]}")
        commands = (CommandSettings(name="web", run=run, timeout=0.2),)
        assert await read_until("web_status", commands=commands) == {"web_status": 2}
    assert CommandSettings(name="web", run=run).timeout > 15


async def test_a_plugin_that_cannot_be_killed_is_critical_too(monkeypatch):
    monkeypatch.setattr(Command, "__call__", lambda self: released.wait())
    released = threading.Event()
    background = command_in_background(CommandSettings(name="nfs", run=("check_disk",)))
    reading = background.start_if_due(0)
    assert (background.latest(29), background.latest(32)) == ({}, {"nfs_status": 2})
    released.set()
    await reading


def test_a_plugin_that_answered_is_not_blamed_for_a_child_that_lingers():
    assert shell("sleep 999 & exit 1", timeout=1)()["check_status"] == 1


def test_a_command_that_hangs_is_killed_with_its_children(tmp_path):
    with pytest.raises(TimeoutError, match="took too long"):
        shell(f"sleep 999 & echo $! > {tmp_path}/pid; wait", timeout=1)()
    pid = int((tmp_path / "pid").read_text())
    wait_for(lambda: not any(each.pid == pid and each.status() != "zombie" for each in psutil.process_iter()))


@pytest.mark.limit("a command's output")
def test_a_command_that_prints_too_much_is_killed():
    assert shell("printf '%65536s' '| a=1'")()["check_a"] == 1
    for script in ("printf '%65537s' '| a=1'; sleep 999", "yes"):
        with pytest.raises(RuntimeError, match="more than 65,536 bytes"):
            shell(script, timeout=999)()


async def test_a_reading_that_came_late_for_one_sample_does_not_cost_the_next_its_turn():
    background = Background("slow", partial(next, ({"n": n} for n in count())), every=0, timeout=10)
    for now in range(3):
        await background.start_if_due(now)
    assert background.latest(3) == {"n": 2}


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
        ("disk-1 5\rzone.2 7\rüber 1".encode(), {"app_disk-1": 5, "app_zone.2": 7, "app_über": 1}),
    ],
)
def test_a_file_holds_a_number_or_named_numbers(tmp_path, content, values):
    (tmp_path / "file").write_bytes(content)
    assert TextFile(FileSettings(name="app", path=tmp_path / "file"))() == values


@pytest.mark.limit("a collector's file or Prometheus page")
@pytest.mark.heavy
def test_a_file_or_a_page_that_is_too_long_is_no_reading(tmp_path, exporter):
    lines = b"".join(b'queue{name="%06d",path="%s"} 1\n' % (n, b"x" * 97) for n in range(2**16))
    assert len(lines) == 8 * 2**20
    file = TextFile(FileSettings(name="app", path=tmp_path / "file"))
    for read in (file, Endpoint(EndpointSettings(name="app", url=exporter.url))):
        exporter.page = lines
        (tmp_path / "file").write_bytes(exporter.page)
        assert len(read()) == 2**16
        exporter.page += b"\n"
        (tmp_path / "file").write_bytes(exporter.page)
        with pytest.raises(ValueError, match="more than 8 MiB"):
            read()


async def test_readings_that_end_up_with_one_name_are_pointed_out(tmp_path, caplog):
    (tmp_path / "file").write_text('heat{zone="-1"} 5\nheat{zone="1"} 6')
    await read_until("app_heat_1", files=(FileSettings(name="app", path=tmp_path / "file"),))
    assert "several readings are named app_heat_1" in caplog.text


async def test_a_file_that_blocks_or_is_missing_costs_no_other_reading(tmp_path):
    os.mkfifo(tmp_path / "stuck")
    (tmp_path / "fine").write_text("1")
    files = tuple(FileSettings(name=name, path=tmp_path / name) for name in ("stuck", "missing", "fine"))
    assert await read_until("fine", files=files) == {"fine": 1}
    (tmp_path / "stuck").write_text("")


@pytest.fixture
def exporter():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200 if self.path == "/metrics" else 302)
            self.send_header("Location", "/metrics")
            self.send_header("Content-Length", len(server.page) + server.missing_bytes)
            self.end_headers()
            self.wfile.write(server.page)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.page = b'# TYPE hits_total counter\nhits_total{say="} \\" x"} 5\nqueue 2\nother 1\n'
        server.missing_bytes = 0
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_an_endpoint_gives_the_chosen_gauges_and_its_counters_as_rates(exporter):
    endpoint = Endpoint(EndpointSettings(name="app", url=exporter.url, metrics=("hits_*", "queue")))
    assert endpoint() == {"app_queue": 2}
    assert endpoint() == {"app_queue": 2, 'app_hits_total_} \\" x': 0}


def test_a_page_that_breaks_off_is_no_reading(exporter):
    exporter.page, exporter.missing_bytes = b"queue 12", 3
    with pytest.raises(RuntimeError, match="cut short"):
        Endpoint(EndpointSettings(name="app", url=exporter.url))()


def test_an_endpoint_cannot_send_the_agent_elsewhere(exporter):
    with pytest.raises(RuntimeError, match="302"):
        Endpoint(EndpointSettings(name="app", url=f"{exporter.url}/moved"))()
    assert exporter.paths == ["/moved"]


@pytest.mark.limit("a log line")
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
    assert after("OR at last\n") == 1
    assert after("ERROR".ljust(2**16 - 1) + "ERROR\n") == 1
    assert after("ERROR".ljust(2**16) * 3 + "ERROR\n") == 4
    path.rename(old := tmp_path / "app.log.1")
    assert after("ERROR still in the old file\n", file=old) == 1
    assert after("ERROR in the new file\n") == 1
    assert after("ERROR\n", mode="w") == 1


@pytest.mark.parametrize(
    "options",
    ["create", "create\ncompress", "copytruncate", "copytruncate\ncompress", "copytruncate\ndateext"],
)
@pytest.mark.parametrize("mode", ["a", "w"])
def test_no_line_is_lost_or_counted_twice_around_logrotate(tmp_path, monkeypatch, options, mode):
    path, numbers, seconds = tmp_path / "app.log", count(), count()
    (tmp_path / "conf").write_text(f"{path} {{\nrotate 3\n{options}\n}}\n")
    (tmp_path / "conf").chmod(0o600)
    log = LogPattern(LogSettings(name="errors", path=path, pattern="^ERROR"))

    def write(file, lines):
        print(*(f"ERROR {next(numbers)}" for _ in range(lines)), sep="\n", file=file, flush=True)

    def read():
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", partial(float, next(seconds)))
            return log().get("errors")

    with path.open(mode) as first:
        read()
        write(first, 3)
        assert read() == 3
        write(first, 2)
        subprocess.run([program("logrotate"), "-fs", tmp_path / "state", tmp_path / "conf"], check=True)
        write(first, 20)  # past the old size
        assert read() == 22
        write(first, 4)
        with path.open("a") as reopened:
            write(reopened, 1)
        assert (read(), read()) == (5, 0)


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
