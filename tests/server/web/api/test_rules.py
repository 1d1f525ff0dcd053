import time

import msgspec
import pytest

from knockon.core.alerts import rule_id
from knockon.core.events import Event
from knockon.core.rules import Rule
from knockon.reading.importing import import_source
from knockon.sources.shapes import events_table
from testbed.server import DB_THEN_WEB, event, serving

MAIL = DB_THEN_WEB | {"consequent": {"host": "mail1", "event": "queue_long"}}


async def test_a_muted_rule_stays_muted_through_new_rules_and_a_restart(tmp_path):
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        (rule,) = await api.items("rules")
        await api.refused(409, "DELETE", f"rules/{rule['id']}")
        await api.call("PUT", f"rules/{rule['id']}/mute")
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB | {"confidence": 0.8}, MAIL]})
    async with serving(tmp_path) as api:
        await api.post("events", [event("db1", "io_wait")])
        assert [each["expected"]["host"] for each in await api.wait_for_items("warnings")] == ["mail1"]
        await api.call("DELETE", f"rules/{rule['id']}/mute")
        assert await api.items("rules", muted="true") == []


async def test_a_stored_rule_with_a_negative_lift_still_opens(tmp_path):
    async with serving(tmp_path) as api:
        await api.post("rules", DB_THEN_WEB | {"lift": -1})
    async with serving(tmp_path) as api:
        assert len(await api.items("rules")) == 1


async def test_a_bad_rules_file_leaves_the_old_rules_at_work(tmp_path):
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        assert "confidence" in await api.refused(
            400, "PUT", "rule-set", {"rules": [MAIL | {"confidence": 7}]}
        )
        assert "version" in await api.refused(400, "PUT", "rule-set", {"version": 99, "rules": []})
        assert len(await api.items("rules", q="WEB1 io_")) == 1


async def test_a_written_rule_overrides_a_mined_one_until_it_is_deleted(tmp_path):
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        path = f"rules/{(await api.post('rules', DB_THEN_WEB | {'confidence': 0.5}))['id']}"
        assert (await api.get(path))["rule"]["confidence"] == 0.5
        await api.call("DELETE", path)
        assert (await api.get(path))["rule"]["confidence"] == 0.9


async def test_a_deleted_rule_that_is_written_again_is_not_muted(tmp_path):
    async with serving(tmp_path) as api:
        path = f"rules/{(await api.post('rules', DB_THEN_WEB))['id']}"
        await api.call("PUT", f"{path}/mute")
        await api.call("DELETE", path)
        assert not (await api.post("rules", DB_THEN_WEB))["record"]["muted"]


async def test_a_rule_is_tried_on_the_past_before_it_is_saved(tmp_path):
    def past(hours, kind, mount):
        return Event(time.time() - 3600 * hours, "db1", kind, labels={"mountpoint": mount})

    rule = {"antecedent": [{"event": "fill*"}], "consequent": {"event": "FULL"}, "same": ["mountpoint"]}
    history = [
        past(5, "filling", "/"),
        past(4.9, "full", "/"),
        past(3, "filling", "/"),
        past(2.9, "full", "/a"),
    ]
    async with serving(tmp_path) as api:
        import_source(events_table(history), api.node.settings.store)
        found = await api.post("rules/preview", rule | {"confidence": 0.5})
        assert found == {"causes": 2, "effects": 2, "warnings": 2, "came_true": 1}
        assert await api.items("rules") == []
        assert "never warn" in await api.refused(400, "POST", "rules", rule | {"confidence": 0})


async def test_rules_are_filtered_by_matchers_and_a_glob_cannot_reach_past_a_project(tmp_path):
    pay = {"event": "slow", "labels": {"team": "pay"}}
    async with serving(tmp_path) as api:
        await api.post("rules", DB_THEN_WEB)
        await api.member(matchers=["team=pay"]).post(
            "rules", DB_THEN_WEB | {"antecedent": [pay], "consequent": pay}
        )
        assert len(await api.items("rules", matchers='team=~"p.*"')) == 1
        await api.member("web?").refused(403, "POST", "rules", rule_on("web*", 0))


async def test_a_project_has_only_the_rules_that_lie_wholly_within_it(tmp_path):
    between_kinds = {"antecedent": [{"event": "a"}], "consequent": {"event": "b"}, "confidence": 1}
    storm = {"items": [{"host": "web1", "event": "drop", "labels": {}}, {"host": "mail1", "event": "drop"}]}
    schedule = {"host": "mail1", "event": "backup", "period_s": 3600}
    async with serving(tmp_path) as api:
        rules = {"rules": [DB_THEN_WEB, MAIL, between_kinds], "storms": [storm], "schedules": [schedule]}
        await api.call("PUT", "rule-set", rules)
        shop = api.member("web*", "db1")
        assert [each["rule"]["consequent"]["host"] for each in await shop.items("rules")] == ["web1"]
        assert [each["items"] for each in await shop.items("storms")] == [storm["items"][:1]]
        assert await shop.items("schedules") == []
        (hidden,) = await api.items("rules", host="mail1")
        await shop.refused(404, "PUT", f"rules/{hidden['id']}/mute")
        await shop.refused(403, "POST", "rules", MAIL)
        await shop.refused(403, "POST", "rules", between_kinds)
        await shop.refused(403, "PUT", "rule-set", rules)


def rule_on(host, number):
    item = {"host": host, "event": f"e{number}"}
    return {"antecedent": [item], "consequent": item | {"event": "down"}, "confidence": 1}


@pytest.mark.limit("written rules")
async def test_each_project_and_the_rest_of_the_fleet_may_write_10000_rules(tmp_path):
    async with serving(tmp_path) as api:
        web, db = api.member("web*"), api.member("db*")
        earlier = msgspec.convert([rule_on("web1", number) for number in range(9999)], list[Rule])
        api.node.rulebook.written.update({rule_id(rule): rule for rule in earlier})
        last = await web.post("rules", rule_on("web1", "last"))
        for caller in (web, api):
            assert "delete one" in await caller.refused(409, "POST", "rules", rule_on("web2", 0))
        await web.post("rules", rule_on("web1", 0) | {"confidence": 0.5})
        await db.post("rules", rule_on("db1", 0))
        await api.post("rules", DB_THEN_WEB)
        await web.call("DELETE", f"rules/{last['id']}")
        await web.post("rules", rule_on("web2", 0))
        assert (await api.get("overview"))["rules"] == 10_002


@pytest.mark.limit("a written rule")
async def test_a_written_rule_is_of_a_size_that_agents_can_be_told(tmp_path):
    items = [{"host": "h" * 256, "event": f"{number:256}"} for number in range(101)]
    async with serving(tmp_path) as api:
        await api.post("rules", DB_THEN_WEB | {"antecedent": items[:100]})
        for change in ({"antecedent": items}, {"consequent": {"event": "e" * 257}}):
            assert "up to 100 items" in await api.refused(400, "POST", "rules", DB_THEN_WEB | change)
        assert "64 bits" in await api.refused(400, "POST", "rules", DB_THEN_WEB | {"count": 10**30})
