from tests.server.support import DB_THEN_WEB, event, serving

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


async def test_a_bad_rules_file_leaves_the_old_rules_at_work(tmp_path):
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        assert "confidence" in await api.refused(
            400, "PUT", "rule-set", {"rules": [MAIL | {"confidence": 7}]}
        )
        assert "version 2" in await api.refused(400, "PUT", "rule-set", {"version": 2, "rules": []})
        assert len(await api.items("rules", q="WEB1 io_")) == 1


async def test_a_written_rule_overrides_a_mined_one_until_it_is_deleted(tmp_path):
    async with serving(tmp_path) as api:
        await api.call("PUT", "rule-set", {"rules": [DB_THEN_WEB]})
        path = f"rules/{(await api.post('rules', DB_THEN_WEB | {'confidence': 0.5}))['id']}"
        assert (await api.get(path))["rule"]["confidence"] == 0.5
        await api.call("DELETE", path)
        assert (await api.get(path))["rule"]["confidence"] == 0.9


async def test_a_project_has_only_the_rules_that_lie_wholly_within_it(tmp_path):
    between_kinds = {"antecedent": [{"event": "a"}], "consequent": {"event": "b"}, "confidence": 1}
    storm = {"items": [{"host": "web1", "event": "drop"}, {"host": "mail1", "event": "drop"}]}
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


async def test_written_rules_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.server.rulebook.MAX_WRITTEN_RULES", 1)
    async with serving(tmp_path) as api:
        await api.post("rules", DB_THEN_WEB)
        assert "delete one" in await api.refused(409, "POST", "rules", MAIL)
