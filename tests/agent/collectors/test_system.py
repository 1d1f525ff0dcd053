import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from knockon.agent.collectors import Collectors, disks
from knockon.agent.collectors.counters import kernel, linux, portable
from knockon.agent.collectors.counters.shapes import CpuTicks, InterfaceCounts
from knockon.agent.collectors.cpu import Cpu
from knockon.agent.collectors.memory import Memory
from knockon.agent.collectors.network import Network
from knockon.agent.collectors.processes import Processes
from knockon.agent.settings import AgentSettings, ProcessSettings
from testbed.support import program, wait_for

GIB = 2**30


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(f"{text}\n")


async def test_with_no_settings_the_whole_host_is_read():
    collectors = Collectors(AgentSettings())
    await collectors.read()
    await asyncio.sleep(0.3)
    values = await collectors.read()
    assert {"cpu", "cpu_iowait", "mem", "load", "disk_used_root"} <= set(values)
    assert all(0 <= values[name] <= 100 for name in ("cpu", "cpu_iowait", "mem", "disk_used_root"))


@pytest.mark.parametrize("kind", ["disks", "interfaces"])
def test_counters_read_from_proc_lie_between_two_readings_by_psutil(kind):
    getattr(linux, kind)()  # so that the reading compared is from a file kept open
    before, ours, after = (getattr(module, kind)() for module in (portable, linux, portable))
    for device, counts in ours.items():
        assert all(
            low <= count <= high
            for low, count, high in zip(before[device], counts, after[device], strict=True)
        )


def test_cpu_memory_and_mounts_read_from_proc_are_what_psutil_reads():
    assert linux.cpu() == pytest.approx(portable.cpu(), rel=0.01, abs=500)
    assert linux.memory() == pytest.approx(portable.memory(), abs=linux.memory().total / 10)
    assert {mount[1:] for mount in linux.mounts()} == {mount[1:] for mount in portable.mounts()}


def test_memory_agrees_with_free(tmp_path):
    output = subprocess.check_output([program("free"), "-b"], text=True)
    total, *_, available = map(int, output.splitlines()[1].split()[1:])
    assert Memory(tmp_path)()["mem"] == pytest.approx(100 * (1 - available / total), abs=10)


def test_disk_space_agrees_with_df():
    percent = subprocess.check_output([program("df"), "--output=pcent", "/"], text=True).split()[1]
    assert disks.space("/")["disk_used_root"] == pytest.approx(int(percent.rstrip("%")), abs=2)


async def test_a_hung_mount_costs_that_one_reading(monkeypatch):
    released, calls, statvfs = threading.Event(), [], os.statvfs

    def hanging_statvfs(path):
        if path == "/nfs":
            calls.append(path)
            released.wait()
        return statvfs("/")

    monkeypatch.setattr(disks, "mount_points", lambda: ["/", "/nfs"])
    monkeypatch.setattr(disks, "_SPACE_EVERY_S", 0)
    monkeypatch.setattr(os, "statvfs", hanging_statvfs)
    collectors = Collectors(AgentSettings())
    readings = [await collectors.read() for _ in range(5)]
    assert all("mem" in values and "disk_used_nfs" not in values for values in readings)
    assert "disk_used_root" in readings[-1]
    assert len(calls) == 1  # No threads pile up behind it.
    released.set()
    while "disk_used_nfs" not in await collectors.read():
        pass


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": GIB, "memory.current": GIB, "memory.stat": f"anon 1\ninactive_file {GIB // 4}"},
        {
            "memory/memory.limit_in_bytes": GIB,
            "memory/memory.usage_in_bytes": GIB,
            "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB // 4}",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_in_a_container_memory_is_a_share_of_its_limit(tmp_path, files):
    write(tmp_path, files)
    assert Memory(tmp_path)().items() >= {("mem", 75), ("mem_available_bytes", GIB / 4)}


@pytest.mark.parametrize(
    "files",
    [
        lambda seconds: {"cpu.max": "50000 100000", "cpu.stat": f"usage_usec {seconds * 10**6}"},
        lambda seconds: {
            "cpu/cpu.cfs_quota_us": 50000,
            "cpu/cpu.cfs_period_us": 100000,
            "cpuacct/cpuacct.usage": seconds * 10**9,
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_in_a_container_cpu_is_a_share_of_its_quota(tmp_path, monkeypatch, files):
    write(tmp_path, files(0))
    cpu = Cpu(tmp_path)
    monkeypatch.setattr(time, "monotonic", lambda: 100)
    cpu()
    write(tmp_path, files(4))
    monkeypatch.setattr(time, "monotonic", lambda: 110)
    assert cpu()["cpu"] == 80


def test_a_container_without_limits_reads_the_host(tmp_path):
    write(tmp_path, {"memory.max": "max", "cpu.max": "max 100000"})
    assert Memory(tmp_path)()["mem_available_bytes"] > 0
    assert Cpu(tmp_path)() == {}


def test_the_cpu_share_is_right_whichever_thread_asks(tmp_path, monkeypatch):
    ticks = iter([CpuTicks(20, idle=10, iowait=0, steal=0), CpuTicks(28, idle=11, iowait=1, steal=0)])
    monkeypatch.setattr(kernel, "cpu", lambda: next(ticks))
    cpu = Cpu(tmp_path)
    cpu()
    with ThreadPoolExecutor() as other_thread:
        assert other_thread.submit(cpu).result()["cpu"] == 75


def test_a_counter_that_wraps_or_appears_gives_no_spike(monkeypatch):
    network, rates = Network(), []
    for now, received in enumerate(
        [{"a": 2**32 - 100}, {"a": 2**32 - 50}, {"a": 20}, {"a": 70, "b": 10**12}]
    ):
        interfaces = {name: InterfaceCounts(count, 0, 0, 0) for name, count in received.items()}
        monkeypatch.setattr(kernel, "interfaces", interfaces.copy)
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        rates.append(network().get("net_rx_bytes"))
    assert rates == [None, 50, None, 50]


def test_a_named_process_is_counted_while_it_runs(tmp_path):
    name = f"worker{os.getpid()}"
    (tmp_path / name).symlink_to(sys.executable)
    processes = Processes([ProcessSettings(name="worker", match=name)])
    with subprocess.Popen([tmp_path / name, "-c", "input()"], stdin=subprocess.PIPE) as worker:
        wait_for(lambda: processes()["process_worker_rss_bytes"] > 0)
        assert processes()["process_worker_count"] == 1
        worker.kill()
    assert processes()["process_worker_count"] == 0
