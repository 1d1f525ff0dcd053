"""One suite for both engines, and then what only a cluster does. They share one cluster."""

import operator
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import dask
import numpy as np
import psutil
import pytest
from distributed import Client

from knockon.core.errors import InputError, KnockonError
from knockon.engine import open_engine
from testbed.support import call_knockon, free_port, program, wait_for


@pytest.fixture(params=["threads", "dask"])
def engine(request):
    with open_engine(request.getfixturevalue("cluster") if request.param == "dask" else None) as engine:
        yield engine


def test_results_are_merged_in_the_order_of_the_partitions(engine):
    letters = engine.partitions("abcdefghijklmnopqrst").map(str.upper)
    assert letters.reduce(operator.mul, operator.add, 2) == "AABBCCDDEEFFGGHHIIJJKKLLMMNNOOPPQQRRSSTT"


def test_a_shuffle_gathers_the_matching_pieces_in_order(engine):
    numbers = engine.partitions([[1, 2, 3], [4, 5], [], [6]])
    by_remainder = numbers.shuffle(
        lambda part, count: [[n for n in part if n % count == rest] for rest in range(count)], list, 3, 3
    )
    assert list(by_remainder.stream(list)) == [[[3], [], [], [6]], [[1], [4], [], []], [[2], [5], [], []]]


def test_the_parts_of_one_partitions_work_cover_it_once(engine):
    word = engine.partitions(["other", "abcdefg"]).map(str.upper).only([1])
    assert list(word.in_parts(operator.getitem, 3)) == ["ADG", "BE", "CF"]


def test_a_large_argument_reaches_every_partition(engine):
    table = list(range(100_000))
    assert list(engine.partitions(range(5)).stream(lambda n, table: table[-n], table))[1:] == table[:-5:-1]


def test_results_of_a_large_argument_are_merged_in_order_too(engine):
    table = [str(number) for number in range(30_000)]
    merged = engine.partitions(range(17)).reduce(lambda n, table: [table[n]], operator.iadd, table)
    assert merged == table[:17]


def test_bad_input_on_a_worker_is_bad_input_for_the_user(engine):
    def read(name):
        raise InputError(f"{name}: line 3 has no time")

    with pytest.raises(InputError, match="line 3 has no time"):
        list(engine.partitions(["a.csv", "b.csv"]).map(read).stream(len))


@contextmanager
def dask_daemons(address, env):
    """Dask's own commands."""
    loopback = ["--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--host"]
    commands = [["scheduler", *loopback, address], ["worker", address, "--no-nanny", *loopback, "127.0.0.1"]]
    daemons = [subprocess.Popen([sys.executable, "-m", "dask", *command], env=env) for command in commands]
    try:
        wait_for(lambda: psutil.Process(daemons[1].pid).net_connections())
        yield
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()


def test_a_killed_workers_partitions_are_made_again(cluster):
    with open_engine(cluster) as engine:
        held = engine.partitions(range(6)).map(lambda n: (os.getpid(), n * n))
        before = list(held.stream(tuple))
        os.kill(before[0][0], signal.SIGKILL)
        after = list(held.stream(tuple))
        engine.client.wait_for_workers(2)
    assert [square for _, square in after] == [0, 1, 4, 9, 16, 25]
    assert before[0][0] not in {pid for pid, _ in after}


def test_partitions_stay_on_their_workers_and_only_results_travel(cluster):
    with open_engine(cluster) as engine:
        held = engine.partitions([1_000_000] * 2).map(lambda size: (os.getpid(), np.ones(size)))
        rounds = [list(held.stream(lambda part: (part[0] == os.getpid(), part[1].sum()))) for _ in range(3)]
        assert rounds == [[(True, 1_000_000)] * 2] * 3
        assert engine.traffic.sent + engine.traffic.received < 20_000
        # Dask spills by these sizes.
        assert max(engine.client.nbytes(summary=False).values()) > 8_000_000


def test_the_client_sends_a_large_argument_once_and_gets_one_result(cluster):
    with open_engine(cluster) as engine:
        ones = np.ones(100_000)
        assert engine.partitions(range(16)).reduce(operator.mul, operator.add, ones)[0] == 120
        assert max(engine.traffic.sent, engine.traffic.received) < 1.1 * ones.nbytes


def test_a_sites_data_cannot_be_fetched_or_shuffled(cluster):
    with open_engine(cluster) as engine:
        with pytest.raises(InputError, match="KNOCKON_SITE_STORE"):
            engine.sites()
        engine.client.run(lambda dask_worker: os.environ.update(KNOCKON_SITE_STORE=f"site{dask_worker.name}"))
        held = engine.sites().map(lambda path: (path, os.environ["KNOCKON_SITE_STORE"]))
        assert list(held.stream(tuple)) == [("site0", "site0"), ("site1", "site1")]
        with pytest.raises(KnockonError, match="away from its site"):
            held.shuffle(list, list, 2)
        with pytest.raises(Exception, match="serialize"):
            held.inputs[0].result(timeout=30)


def test_a_worker_with_another_version_is_named(cluster, tmp_path):
    (tmp_path / "knockon-0.0.1.dist-info").mkdir()
    (tmp_path / "knockon-0.0.1.dist-info" / "METADATA").write_text("Name: knockon\nVersion: 0.0.1\n")
    with Client(cluster, set_as_default=False) as client:
        worker = next(iter(client.nthreads()))
        client.run(lambda: sys.path.insert(0, str(tmp_path)), workers=[worker])
        with pytest.raises(InputError, match=f"{worker} has knockon 0.0.1"), open_engine(cluster):
            pass
        client.run(lambda: sys.path.pop(0), workers=[worker])


def test_a_worker_that_lacks_knockon_is_named(cluster):
    with Client(cluster, set_as_default=False) as client:
        worker, name = next(iter(client.nthreads())), "knockon.engine.dask"
        client.run(lambda: sys.modules.update({name: None}), workers=[worker])
        with pytest.raises(InputError, match=f"{worker} cannot import knockon"), open_engine(cluster):
            pass
        client.run(lambda: sys.modules.pop(name), workers=[worker])


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("knockon.engine.cluster.CONNECT_TIMEOUT_S", 0.5)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"cannot reach a Dask scheduler at {address}"), open_engine(address):
        pass


def test_ctrl_c_cancels_the_work_that_is_left(cluster):
    job = f"""
import signal, time
from knockon.engine import open_engine
signal.signal(signal.SIGINT, signal.default_int_handler)
with open_engine({cluster!r}) as engine:
    list(engine.partitions([0.2] * 100).map(time.sleep).stream(str))
"""
    with Client(cluster, set_as_default=False) as client:

        def tasks():
            return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

        process = subprocess.Popen([sys.executable, "-c", job], stderr=subprocess.DEVNULL)
        wait_for(lambda: tasks() > 100)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
        wait_for(lambda: tasks() == 0, seconds=30)


def test_a_local_cluster_listens_on_loopback_alone(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_a_cluster_with_tls_takes_only_a_client_with_a_certificate_and_needs_knockon(tmp_path, monkeypatch):
    key, certificate, address = tmp_path / "key.pem", tmp_path / "cert.pem", f"tls://127.0.0.1:{free_port()}"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=dask"]
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True)
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = os.environ | {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env |= {f"{prefix}TLS__{role}__CERT": str(certificate), f"{prefix}TLS__{role}__KEY": str(key)}
    (tmp_path / "b.dat").write_text("a b\na b\n")
    mine = ["itemsets", tmp_path / "b.dat", "--min-count", 2, "--cluster", address, "--format", "csv"]
    with dask_daemons(address, env=env):
        with dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(env))):
            assert "a b,2,0,1" in call_knockon(*mine).stdout
            with Client(address, set_as_default=False) as client:
                client.run_on_scheduler(lambda: sys.modules.update({"knockon.engine.dask": None}))
            assert f"scheduler at {address} cannot import knockon" in call_knockon(*mine, status=2).stderr
        monkeypatch.setattr("knockon.engine.cluster.CONNECT_TIMEOUT_S", 0.5)
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"), open_engine(address):
            pass
