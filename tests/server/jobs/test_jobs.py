import asyncio
import gzip
import shutil
import time
from functools import partial

import distributed
import numpy as np
import psutil
import pytest
from distributed import Client

from knockon.analysis.derive import derive
from knockon.core.events import Event, Sample
from knockon.core.wire import Occurrence
from knockon.render.tables import csv_bytes
from knockon.server.access import Caller
from knockon.server.jobs import queue, schedule
from knockon.server.jobs.tasks import MineTask
from knockon.server.recall import Recalls
from knockon.sources.shapes import events_table
from knockon.store import Store
from testbed.server import (
    DB_THEN_WEB,
    agent_on,
    eventually,
    hold_up_jobs,
    linear_model,
    serving,
    serving_apart,
)
from tests.server.jobs.support import TRAINED, finish_at_once, work_in_a_thread

PAIRS = {("db1", "db2"), ("web1", "web2")}


def history():
    """Three days on which each pair's first host knocks on to its second, amid noise."""
    random, now, events = np.random.default_rng(1), time.time(), []
    for cause, effect in sorted(PAIRS):
        for start in now - random.uniform(3600, 3 * 86400, 80):
            events += [Event(start, cause, "slow"), Event(start + random.uniform(20, 40), effect, "timeout")]
    return events + [
        Event(now - age, f"mail{int(age) % 5}", "noise") for age in random.uniform(3600, 3 * 86400, 500)
    ]


@pytest.fixture
def stored(tmp_path):
    Store(tmp_path / "store", create=True).append_events(history())


@pytest.fixture
def in_a_thread(monkeypatch):
    monkeypatch.setattr(queue, "carry_out", work_in_a_thread)


def pairs(rules):
    return {(rule["antecedent"][0]["host"], rule["consequent"]["host"]) for rule in rules}


async def finished(api, job):
    return await api.wait_until(f"jobs/{job['id']}", lambda job: job["finished"])


def workers():
    return [
        child
        for child in psutil.Process().children(recursive=True)
        if "knockon.server.jobs.worker" in command_of(child)
    ]


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


async def test_the_node_learns_rules_by_itself(tmp_path, stored, in_a_thread):
    async with serving(tmp_path, mining={"every": "1s"}) as api:
        assert pairs(each["rule"] for each in await api.wait_for_items("rules")) == PAIRS
        assert (await api.get("rule-set"))["source"] == "store"
        assert len((await eventually(api.node.store.rules)).rules) == 2


async def test_an_upload_is_mined_compared_and_put_to_work_and_the_schedule_leaves_it_be(
    tmp_path, in_a_thread
):
    csv = csv_bytes(events_table(history()).rename_columns({"host": "box"}))
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        job = await api.post("jobs/upload", gzip.compress(csv), name="../a.csv.gz", host_column="box")
        path = f"jobs/{job['id']}"
        await api.refused(409, "POST", f"{path}/apply")
        assert (await finished(api, job))["report"]["rules"] == 2
        assert (await api.get(f"{path}/comparison"))["counts"] == {"new": 2, "gone": 1, "kept": 0}
        assert (await api.post(f"{path}/apply"))["rules"] == 2
        assert (await api.get(f"{path}/comparison"))["counts"] == {"new": 0, "gone": 0, "kept": 2}
        assert [file.name for file in (tmp_path / "state" / "jobs").glob("*/*")] == ["rules.json"]
        assert schedule.are_chosen(api.node.rulebook, api.node.jobs)


async def test_a_bad_upload_is_named_as_its_sender_knows_it(tmp_path, in_a_thread):
    async with serving(tmp_path) as api:
        job = await finished(api, await api.post("jobs/upload", b"x,y\na,b\n", name="alarms.csv"))
        assert job["state"] == "failed" and "alarms.csv" in job["error"] and str(tmp_path) not in job["error"]
        assert "`columns`" in job["error"]
        assert "`columns`" in await api.refused(
            400, "POST", "jobs/upload?name=a.csv&check=true", b"x,y\na,b\n"
        )
        assert "`encoding`" in await api.refused(400, "POST", "jobs/upload?name=a.csv&encoding=klingon", b"")


async def test_an_upload_is_read_with_the_commands_options_and_says_what_was_understood(
    tmp_path, in_a_thread
):
    content = "x;y;z\n17/06/09 10:00;büro1;slow\n".encode("cp1252")
    options = {"columns": "time=x,host=y,event=z", "encoding": "cp1252", "date_order": "ymd"}
    async with serving(tmp_path) as api:
        job = await api.post("jobs/upload", content, name="<old>.csv", check="true", **options)
        assert "<old>.csv" in job["understood"] and "2017-06-09" in job["understood"]


async def test_a_projects_job_reads_only_its_hosts_and_cannot_replace_the_fleets_rules(
    tmp_path, stored, in_a_thread
):
    async with serving(tmp_path) as api:
        web = api.member("web*")
        path = f"jobs/{(await finished(web, await web.post('jobs', {'kind': 'mine'})))['id']}"
        assert pairs((await web.get(f"{path}/result"))["rules"]) == {("web1", "web2")}
        await api.member("db*").refused(404, "GET", f"{path}/result")
        await web.refused(403, "POST", f"{path}/apply")
        await api.refused(409, "POST", f"{path}/apply")


async def test_a_run_between_kinds_first_recalls_what_agents_hold(tmp_path):
    async with serving(tmp_path) as api, agent_on(api.node.broker_url, tmp_path, "db1") as agent:
        agent.report([Occurrence(time.time(), "rare", "info")])
        await eventually(lambda: any(beat.held for beat in api.node.store.latest_heartbeats()))
        job = await finished(api, await api.post("jobs", {"kind": "mine", "by": "event"}))
        assert (job["state"], [each["event"] for each in await api.items("events")]) == ("done", ["rare"])


async def test_a_scheduled_run_that_fails_shows_as_a_problem(tmp_path, stored, in_a_thread):
    async with serving(
        tmp_path, mining={"every": "1s", "by": "event", "topology": str(tmp_path / "none.csv")}
    ) as api:
        overview = await api.wait_until("overview", lambda overview: overview["problems"])
        assert overview["problems"][0].startswith("scheduled mining")


async def test_an_anomaly_model_goes_live_in_one_call(tmp_path, in_a_thread):
    random, start = np.random.default_rng(1), time.time() - 10_000
    readings = enumerate(random.normal(50, 2, (2000, 2)).tolist())
    samples = [Sample(start + 5 * step, "db1", {"cpu": cpu, "mem": mem}) for step, (cpu, mem) in readings]
    async with serving(tmp_path) as api:
        await api.node.admin.submit([], samples)
        job = await finished(api, await api.post("jobs", {"kind": "anomaly"}))
        assert (await api.post(f"jobs/{job['id']}/apply"))["model"]["name"] == "anomaly"
        spike = [Sample(time.time() + step, "db1", {"cpu": 50, "mem": 500}) for step in range(20)]
        await api.node.admin.submit([], spike)
        (incident,) = await api.wait_for_items("incidents")
        assert incident["cause"]["event"] == "anomaly" and "mem" in incident["cause"]["detail"]


async def test_a_projects_forecast_goes_live_on_its_own_hosts(tmp_path, stored, in_a_thread):
    async with serving(tmp_path) as api:
        web = api.member("web*")
        job = await finished(web, await web.post("jobs", {"kind": "forecast", "event": "timeout"}))
        assert job["error"] is None
        model = (await web.post(f"jobs/{job['id']}/apply"))["model"]
        assert (model["name"], model["binding"]["hosts"]) == ("forecast timeout on web*", ["web*"])
        assert not any("noise" in name for name in model["inputs"])


async def test_a_large_projects_model_replaces_its_last_one_and_no_other_projects(tmp_path, instant_jobs):
    hosts = ["web*", *(f"spare-machine-{number}" for number in range(30))]
    long_name = f"forecast timeout on {', '.join(hosts)}"
    async with serving(tmp_path) as api:
        web, wider = api.member(*hosts), api.member(*hosts, "db*")

        async def train_and_apply(member):
            job = await finished(member, await member.post("jobs", {"kind": "forecast", "event": "timeout"}))
            await member.post(f"jobs/{job['id']}/apply")
            return f"jobs/{job['id']}/apply"

        apply_again = await train_and_apply(web)
        await train_and_apply(wider)
        (own,) = await web.items("models")
        await web.post(apply_again)
        assert len(own["name"]) == 256 and len(await api.items("models")) == 2

        await web.call("DELETE", f"models/{own['name']}")
        await api.node.models.add(long_name, linear_model(), api.node.access.token_caller(web.token), None)
        await web.post(apply_again)
        assert [each["name"] for each in await web.items("models")] == [long_name]


async def test_cancelling_kills_the_process_and_leaves_no_file_behind(tmp_path):
    async with serving(tmp_path) as api:
        assert "not a time" in await api.refused(400, "POST", "jobs", {"kind": "mine", "since": "once"})
        rows = b"time,host,event\n" + b"1700000000,db1,slow\n" * 100_000
        running = await api.post("jobs/upload", gzip.compress(rows, 1), name="alarms.csv.gz")
        (worker,) = await eventually(workers)
        await eventually(lambda: str(tmp_path) in worker.environ().get("TMPDIR", ""))
        waiting = await api.post("jobs", {"kind": "forecast", "event": "timeout"})
        for job in (waiting, running):
            assert (await api.post(f"jobs/{job['id']}/cancel"))["state"] == "cancelled"
        assert workers() == [] == list((tmp_path / "state" / "jobs").iterdir())


async def test_a_job_dies_with_the_server_and_starts_again_with_the_next(tmp_path, stored):
    async with serving_apart(tmp_path) as (api, daemon):
        await api.post("jobs", {"kind": "mine"})
        (worker,) = await eventually(workers)
        daemon.kill()
        await eventually(lambda: not command_of(worker))
    async with serving(tmp_path) as api:
        assert [job["state"] for job in await api.items("jobs")] == ["running"]


@pytest.mark.limit("waiting jobs")
async def test_each_project_may_have_10_jobs_waiting_and_they_take_turns(tmp_path):
    async with serving(tmp_path) as api:
        hold_up_jobs(api)
        web, db = api.member("web*"), api.member("db*")
        running, *_ = [await web.post("jobs", {"kind": "mine"}) for _ in range(11)]
        assert "10 jobs are waiting" in await web.refused(429, "POST", "jobs", {"kind": "mine"})
        await web.refused(429, "POST", "jobs/upload?name=a.csv", b"")
        last = await db.post("jobs", {"kind": "mine"})
        await web.post(f"jobs/{running['id']}/cancel")
        jobs = await api.wait_until("jobs", lambda page: "running" in str(page))
        assert [job["id"] for job in jobs["items"] if job["state"] == "running"] == [last["id"]]


@pytest.mark.limit("ended requests and jobs kept")
async def test_only_the_latest_jobs_are_kept_and_none_pushes_out_anothers(tmp_path):
    async with serving(tmp_path) as api:
        hold_up_jobs(api)
        jobs, web, kept = (
            api.node.jobs,
            api.member("web*"),
            [(await api.post("jobs", {"kind": "mine"}))["id"]],
        )

        async def scheduled():
            return {
                "id": (await jobs.start(MineTask(), Caller("the schedule", "operator"), scheduled=True)).id
            }

        uploads = (partial(maker.post, "jobs/upload?name=a.csv", b"") for maker in (web, api))
        for start in (scheduled, *uploads):
            made = []
            for _ in range(52):
                made.append((await start())["id"])
                await api.post(f"jobs/{made[-1]}/cancel")
            kept += made[1:]  # The last was not over when it was added.
        assert [job["id"] for job in await api.items("jobs", limit=1000)] == kept[::-1]
        assert list((tmp_path / "state" / "jobs").iterdir()) == []


async def test_a_projects_model_learns_from_no_attribute_that_tells_of_other_hosts(tmp_path, in_a_thread):
    store, start = Store(tmp_path / "store", create=True), time.time() - 10_000
    readings = enumerate(np.random.default_rng(1).normal(50, 2, 1000).tolist())
    store.append_samples(
        [Sample(start + step // 2, ("web1", "db1")[step % 2], {"cpu": cpu}) for step, cpu in readings]
    )
    derive(store, "fleet_peak", "max(cpu) OVER (PARTITION BY time)", materialize=True)
    async with serving(tmp_path) as api:
        web = api.member("web*")
        job = await finished(web, await web.post("jobs", {"kind": "anomaly"}))
        model = await web.get(f"jobs/{job['id']}/result")
        assert b"cpu" in model and b"fleet_peak" not in model


@pytest.fixture
def instant_jobs(monkeypatch):
    monkeypatch.setattr(queue, "carry_out", finish_at_once)
    monkeypatch.setattr(Recalls, "wait_for_uploads", lambda self: asyncio.sleep(0))


async def applied(api, task, **query):
    return await api.post(f"jobs/{(await finished(api, await api.post('jobs', task)))['id']}/apply", **query)


async def test_putting_a_model_live_keeps_its_binding_and_spares_another_forecast(tmp_path, instant_jobs):
    async with serving(tmp_path) as api:
        await applied(api, soon := {"kind": "forecast", "event": "timeout"})
        bound = await api.call(
            "PUT", "models/forecast timeout/binding", {"hosts": ["db*"], "above": 0.123456}
        )
        later = await applied(api, soon | {"within": "2h"}, replace="false")
        assert later["model"]["name"] == "forecast timeout within 2 h"
        again = f"jobs/{(await finished(api, await api.post('jobs', soon)))['id']}/apply"
        assert "its binding stays" in await api.refused(409, "POST", f"{again}?replace=false")
        assert (await api.post(again))["model"]["binding"] == bound["binding"]


async def test_results_and_models_need_no_file_in_the_state_folder(tmp_path, instant_jobs):
    async with serving(tmp_path) as api:
        await applied(api, {"kind": "anomaly"})
    for folder in ("models", "jobs"):
        shutil.rmtree(tmp_path / "state" / folder)
    async with serving(tmp_path) as api:
        assert await api.get(f"jobs/{(await api.items('jobs'))[0]['id']}/result") == TRAINED.read_bytes()
        assert "anomaly" in api.node.models.live.bound


async def test_the_schedule_leaves_rules_that_a_person_chose_until_its_own_are_chosen(tmp_path, instant_jobs):
    async def scheduled_run():
        count = len(jobs.records)
        await eventually(lambda: sum(job.is_over for job in jobs.records.values()) > count + 1)

    async with serving(tmp_path, mining={"every": 0.1}) as api:
        jobs, rulebook = api.node.jobs, api.node.rulebook
        await api.call(
            "PUT", "rule-set", {"rules": [], "schedules": [{"host": "a", "event": "b", "period_s": 9}]}
        )
        own = await finished(api, await api.post("jobs", {"kind": "mine"}))
        assert "1 schedule" in await api.refused(409, "POST", f"jobs/{own['id']}/apply?replace=false")
        await api.post(f"jobs/{own['id']}/apply")
        api.node.fleet.add_stored(["db1"])
        await scheduled_run()
        assert rulebook.mined.job == own["id"]
        latest = [job for job in jobs.records.values() if job.state == "done"][-1]
        await schedule.put_rules_to_work(rulebook, jobs, latest)
        await eventually(lambda: rulebook.mined.job != latest.id)


async def test_a_job_that_is_cancelled_leaves_the_cluster_free_for_the_next(tmp_path, stored, cluster):
    def tasks_held(dask_scheduler):
        return len(dask_scheduler.tasks)

    async with (
        Client(cluster, asynchronous=True, set_as_default=False) as client,
        serving(tmp_path, mining={"cluster": cluster}) as api,
    ):
        # While the workers are busy, the job's tasks wait and it cannot finish.
        release = distributed.Event("release", client)
        busy = [client.submit(lambda: distributed.Event("release").wait(), pure=False) for _ in range(16)]
        job = await api.post("jobs", {"kind": "mine"})

        async def holds(condition):
            return condition(await client.run_on_scheduler(tasks_held))

        await eventually(lambda: holds(lambda count: count > len(busy)))
        assert (await api.post(f"jobs/{job['id']}/cancel"))["state"] == "cancelled"
        await eventually(lambda: holds(lambda count: count == len(busy)))
        await release.set()
        job = await finished(api, await api.post("jobs", {"kind": "mine"}))
        assert pairs((await api.get(f"jobs/{job['id']}/result"))["rules"]) == PAIRS
