import asyncio
import os
import threading

import pytest

from testbed.server import DB_THEN_WEB, event, eventually, serving, webhook


@pytest.mark.limit("rows that Explore answers", "rows in a CSV download")
async def test_a_large_answer_says_that_it_is_cut_and_a_download_is_never_cut(tmp_path):
    async with serving(tmp_path) as api:
        for rows, cut in ((10_000, False), (10_001, True)):
            answer = await api.post("query", {"sql": f"FROM range({rows})"})
            assert (len(answer["rows"]), answer["truncated"]) == (10_000, cut)
        assert (await api.post("query/csv", {"sql": "FROM range(200000)"})).count(b"\n") == 1 + 200_000
        assert "200,000 rows" in await api.refused(400, "POST", "query/csv", {"sql": "FROM range(200001)"})


async def test_rows_that_cannot_be_charted_are_still_answered(tmp_path):
    async with serving(tmp_path) as api:
        answer = await api.post("query", {"sql": "SELECT 'text'", "chart": "scatter"})
        assert answer["rows"] == [["text"]] and "needs a time or a number" in answer["chart_problem"]


async def test_queries_that_wait_their_turn_hold_up_no_page(tmp_path, monkeypatch):
    turn, waiting, many = threading.Event(), [], os.cpu_count() + 4  # as many as asyncio has threads

    def run(*question):
        waiting.append(question)
        turn.wait()
        return answer

    async with serving(tmp_path) as api:
        answer = await asyncio.to_thread(api.node.sandbox.run, "SELECT 1", None, 1)
        monkeypatch.setattr(api.node.sandbox, "run", run)
        queries = asyncio.gather(*(api.post("query", {"sql": "SELECT 1"}) for _ in range(many)))
        try:
            await eventually(lambda: len(waiting) >= min(many, 32))
            assert b"<h1>Fleet</h1>" in await asyncio.wait_for(api.get("/fleet"), 60)
        finally:
            turn.set()
            await queries


async def test_sql_reads_incidents_deliveries_and_written_rules_within_the_callers_projects(tmp_path):
    async def rows(caller, sql):
        return (await caller.post("query", {"sql": sql}))["rows"]

    async with (
        webhook() as (hook, _),
        serving(tmp_path, notify={"receivers": [hook], "group_wait": 0}) as api,
    ):
        await api.post("rules", DB_THEN_WEB)
        places = {"web1": {"env": "prod"}, "db1": {"env": "test"}}
        await api.post("events", [event(host, f"{host}_down", labels=each) for host, each in places.items()])
        await api.wait_for_items("deliveries", 2)
        await api.post(f"incidents/{(await api.items('incidents', host='db1'))[0]['id']}/resolve")
        told = (
            "SELECT DISTINCT suspect, labels['env'], i.state FROM incidents i JOIN deliveries ON alert = i.id"
        )
        assert sorted(await rows(api, told)) == [["db1", "test", "resolved"], ["web1", "prod", "open"]]
        web = api.member("web*")
        assert await rows(web, told) == [["web1", "prod", "open"]]
        assert await rows(web, "SELECT count(DISTINCT alert) FROM deliveries") == [[1]]
        assert [await rows(each, "SELECT cause_event FROM rules") for each in (api, web)] == [
            [["io_wait"]],
            [],
        ]
        assert "to_resolve_s" in (await web.get("query/tables"))["incidents"]
