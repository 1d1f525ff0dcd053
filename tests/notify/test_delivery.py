"""Each receiver against a strict local server, and what the sender does when one fails."""

import asyncio
import time

import pytest
from aiohttp import web
from msgspec.structs import replace

from knockon.core.errors import InputError, KnockonError
from knockon.notify.receivers.slack import Slack
from testbed.daemons import eventually
from testbed.support import call_knockon, free_port
from tests.notify.desk import event, grown, incident, warning
from tests.notify.servers import SLACK_TOKEN, drained, running, settings

NASTY = "<!channel> &amp; *x* \r\nBcc: a@b.test \x1b[31m 数据库 " + "&" * 2000


async def whole_thread(notifier, alert):
    acknowledged = replace(alert, acknowledged_by="ops")
    for count, state in enumerate([alert, acknowledged, replace(acknowledged, resolved_at=1.0)], 1):
        notifier.submit([state], time.time())
        await drained(notifier, count)


async def test_a_webhook_is_signed_and_says_what_is_expected_and_why(tmp_path, services):
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        notifier.submit([warning(), incident("db1 io_wait", "web3 http_5xx")], time.time())
        await drained(notifier, 2)
    bodies = {body["type"]: body["data"] for body in services.accepted}
    assert bodies["warning.opened"]["expected"] == {"host": "web3", "event": "http_5xx"}
    assert bodies["warning.opened"]["because"][0]["event"] == "io_wait"
    opened = bodies["incident.opened"]
    assert (opened["cause"]["host"], opened["link"]) == (
        "db1",
        f"http://knockon.test/incidents/{opened['id']}",
    )


async def test_a_failed_webhook_is_tried_again_under_the_same_id_and_its_thread_keeps_its_order(
    tmp_path, services
):
    services.answers = [
        web.Response(status=404),
        web.Response(status=302, headers={"Location": "/heartbeat/"}),
    ]
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        notifier.submit([replace(incident("a x"), resolved_at=1.0)], time.time())
        await drained(notifier, 2)
    assert [body["type"] for body in services.accepted] == ["incident.opened", "incident.resolved"]
    assert len({headers["webhook-id"] for _, headers in services.requests[:3]}) == 1


async def test_a_refused_page_is_a_problem_and_comes_again_in_five_minutes(tmp_path, services):
    services.answers = [web.Response(status=400, text="Invalid routing key")]
    async with running(tmp_path, services.receiver("pagerduty")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await drained(notifier, 1)
        [problem] = notifier.problems()
        assert problem == "pagerduty is not getting its notifications: HTTP 400 Invalid routing key"
        [threads] = (sender.threads for sender in notifier._senders.values())
        assert (len(threads.due(time.time() + 250)), len(threads.due(time.time() + 301))) == (0, 1)


@pytest.mark.limit("tries of one message")
async def test_a_message_is_tried_for_three_days_and_then_given_up(tmp_path, services):
    services.answers = [web.Response(status=500), web.Response(status=500)]
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        for name, age_s in (("a x", 3 * 86400 + 1), ("b y", 3 * 86400 - 120)):
            notifier.submit([warning(name)], then := time.time() - age_s)
            notifier.release(then)
        await drained(notifier, 2)
        outcomes = [(each.state, each.attempts) for each in notifier.outbox.deliveries()]
    assert outcomes == [("delivered", 2), ("failed", 1)]


@pytest.mark.limit("lines in a notice; events in a webhook's body")
@pytest.mark.parametrize(
    ("count", "last_line"),
    [(20, "web19 down"), (21, "… and 1 more"), (100, "… and 80 more"), (10_000, "… and 9,980 more")],
)
async def test_a_large_incident_lists_its_first_events_and_counts_the_rest(
    tmp_path, services, count, last_line
):
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        notifier.submit([incident(*(f"web{number} down" for number in range(count)))], time.time())
        await drained(notifier, 1)
    data = services.accepted[0]["data"]
    assert data["text"].count(" down") == 20 and data["text"].endswith(last_line)
    assert [each["host"] for each in data["events"]] == [f"web{number}" for number in range(min(count, 100))]
    assert data["event_count"] == count


@pytest.mark.limit("a receiver's answer")
@pytest.mark.heavy
async def test_a_receiver_has_15_seconds_to_answer(tmp_path, services):
    slow = services.receiver("webhook", name="slow", url=f"{services.url}/webhook/?wait=13")
    async with running(tmp_path, slow, services.receiver("webhook", "hung")) as notifier:
        notifier.submit([incident("a x")], time.time())
        assert await eventually(lambda: notifier.status()[1].last_error) == "no answer in 15 s"
        outcomes = {each.receiver: (each.state, each.attempts) for each in notifier.outbox.deliveries()}
    assert outcomes == {"slow": ("delivered", 1), "hung": ("waiting", 1)}


@pytest.mark.limit("a receiver's answer")
async def test_a_mebibyte_of_an_answer_is_read_and_an_endless_one_is_left(tmp_path, services):
    async def endless():
        while True:
            yield bytes(2**16)

    services.answers = [web.Response(text='{"ok": true}'.rjust(2**20)), web.Response(body=endless())]
    bot = services.receiver("slack", "slack_api", token=SLACK_TOKEN, channel="#ops")
    async with running(tmp_path, bot, services.receiver("webhook")) as notifier:
        await notifier.test("slack_api")
        await notifier.test("webhook")
    assert (len(services.requests), services.answers) == (2, [])


async def test_after_410_a_webhook_is_sent_nothing_until_a_test_works(tmp_path, services):
    services.answers = [web.Response(status=410)]
    for count, name in enumerate(["a x", "b y"], 1):
        async with running(tmp_path, services.receiver("webhook")) as notifier:
            notifier.submit([incident(name)], time.time())
            await drained(notifier, count)
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        assert (len(services.requests), notifier.status()[0].stopped) == (1, True)
        await notifier.test("webhook")
        assert not notifier.status()[0].stopped


async def test_what_waited_for_a_dead_receiver_is_delivered_once_after_a_restart(tmp_path, services):
    dead = services.receiver("webhook", url=f"http://127.0.0.1:{free_port()}/T0PSECRET")
    async with running(tmp_path, dead) as notifier:
        notifier.submit([incident("a x")], time.time())
        error = await eventually(lambda: notifier.status()[0].last_error)
        assert error == "cannot reach 127.0.0.1: Connection refused"
    for count, name in enumerate(["b y", "c z"], 2):
        async with running(tmp_path, services.receiver("webhook")) as notifier:
            notifier.submit([incident("a x"), incident(name)], time.time())
            await drained(notifier, count)
    assert sorted(body["data"]["title"] for body in services.accepted) == ["a x", "b y", "c z"]


async def test_a_hung_receiver_delays_no_other(tmp_path, services):
    async with running(
        tmp_path, services.receiver("webhook", "hung"), services.receiver("pagerduty")
    ) as notifier:
        notifier.submit([incident("a x"), incident("b y")], time.time())
        await drained(notifier, 2)
        assert [(each.waiting, each.last_error) for each in notifier.status()] == [(2, None), (0, None)]


async def test_slack_gets_text_as_text_within_its_limits_and_waits_as_long_as_it_asks(tmp_path, services):
    services.answers = [web.Response(status=429, headers={"Retry-After": "0.6"})]
    async with running(tmp_path, services.receiver("slack")) as notifier:
        notifier.submit([incident(f"db1 {NASTY}"), incident("b y")], time.time())
        await drained(notifier, 2)
    (first, _), (second, _), (third, _) = services.requests
    assert (len(services.accepted), second - first >= 0.6, third - second >= Slack.spacing_s) == (
        2,
        True,
        True,
    )


async def test_with_a_bot_token_slack_gets_one_thread(tmp_path, services):
    bot = services.receiver("slack", "slack_api", token=SLACK_TOKEN, channel="#ops")
    async with running(tmp_path, bot) as notifier:
        await whole_thread(notifier, incident("a x"))
    assert [body.get("thread_ts") for body in services.accepted] == [None, *["1700000000.000000"] * 2]


async def test_slack_refusing_with_status_200_is_a_failure(tmp_path, services):
    async with running(
        tmp_path, services.receiver("slack", "slack_api", token="old", channel="#ops")
    ) as notifier:
        with pytest.raises(KnockonError, match="invalid_auth"):
            await notifier.test("slack_api")


async def test_pagerduty_is_triggered_acknowledged_and_resolved_under_one_key(tmp_path, services):
    services.answers = [web.Response(status=503)]
    async with running(tmp_path, services.receiver("pagerduty")) as notifier:
        await whole_thread(notifier, incident(*(f"db{number} {NASTY * 20}" for number in range(200))))
    assert [body["event_action"] for body in services.accepted] == ["trigger", "acknowledge", "resolve"]
    assert len({body["dedup_key"] for body in services.accepted}) == 1


async def test_pagerduty_pages_again_for_a_worse_severity_but_not_for_a_new_suspect(tmp_path, services):
    mild = incident("a x", severity="warning")
    worse = grown(mild, "b y", "critical")
    blamed = replace(worse, cause=worse.events[1])
    pager = services.receiver("pagerduty", url=f"{services.url}/pagerduty/v2/enqueue")
    routes = [{"receivers": ["pagerduty"], "min_severity": "warning"}]
    async with running(tmp_path, pager, routes=routes) as notifier:
        for count, alert in enumerate([mild, worse, blamed, replace(blamed, resolved_at=1.0)], 1):
            notifier.submit([alert], time.time())
            await drained(notifier, count)
    first, second = f"knockon-{mild.id}", f"knockon-{mild.id}-critical"
    assert [(body.get("event_action"), body.get("dedup_key")) for body in services.accepted] == [
        *(("trigger", first), ("trigger", second), ("resolve", first)),
        *(("trigger", second), (None, None), ("resolve", second)),
    ]
    assert services.accepted[4]["payload"]["summary"].startswith("The suspect is now b")


@pytest.mark.parametrize("kind", ["slack", "pagerduty", "webhook"])
async def test_labels_and_annotations_arrive_as_text_within_the_services_rules(tmp_path, services, kind):
    notes = {
        "summary": f"full {NASTY}",
        "runbook_url": "https://wiki.test/a|<!here>",
        "source_url": "javascript:x",
    }
    alert = replace(event("db1 x", cluster="eu-west", odd=NASTY), annotations=notes)
    async with running(tmp_path, services.receiver(kind)) as notifier:
        notifier.submit([incident(alert)], time.time())
        await drained(notifier, 1)
    [body] = map(str, services.accepted)
    assert all(text in body for text in ("Summary: full", "https://wiki.test/a", "cluster=eu-west"))


async def test_a_test_is_listed_among_the_deliveries_and_sets_the_receivers_state(tmp_path, services):
    services.answers = [web.Response(status=500)]
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        with pytest.raises(KnockonError):
            await notifier.test("webhook")
        assert notifier.status()[0].last_error == "HTTP 500"
        await notifier.test("webhook")
        assert [each.state for each in notifier.outbox.deliveries()] == ["delivered", "failed"]
        assert (notifier.status()[0].last_error, notifier.status()[0].waiting) == (None, 0)


async def test_a_reload_mends_a_receiver_without_losing_its_queue_and_starts_a_new_one(tmp_path, services):
    dead = services.receiver("pagerduty", url=f"http://127.0.0.1:{free_port()}/")
    async with running(tmp_path, dead, services.receiver("webhook", "hung")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await eventually(lambda: notifier.status()[0].last_error)
        notifier.reload(settings(services.receiver("pagerduty"), services.receiver("webhook"), group_wait=0))
        await drained(notifier, 2)
        assert [(each.name, each.delivered) for each in notifier.status()] == [
            ("pagerduty", 1),
            ("webhook", 1),
        ]


async def test_a_refusal_is_not_tried_again_and_its_error_holds_no_secret(tmp_path, services):
    services.answers = [web.Response(status=400, text="No /pagerduty/T0PSECRET\x1b")]
    async with running(tmp_path, services.receiver("pagerduty")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await drained(notifier, 1)
        [delivery] = notifier.outbox.deliveries()
    assert (delivery.state, delivery.attempts, delivery.error.strip()) == ("failed", 1, "HTTP 400 No /…")


@pytest.mark.limit("a receiver's `Retry-After`")
@pytest.mark.parametrize(
    ("asked", "waited"), [("3599", 3599), ("3601", 3600), ("Fri, 31 Dec 2999 23:59:59 GMT", 3600)]
)
async def test_a_receiver_is_left_alone_as_long_as_it_asks_up_to_an_hour(
    tmp_path, services, monkeypatch, asked, waited
):
    async def skip_long_waits(seconds, sleep=asyncio.sleep):
        if seconds > 60:
            waits.append((seconds, len(services.requests)))
        await sleep(0 if seconds > 60 else seconds)

    waits = []
    monkeypatch.setattr(asyncio, "sleep", skip_long_waits)
    services.answers = [web.Response(status=429, headers={"Retry-After": asked})]
    async with running(tmp_path, services.receiver("webhook")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await drained(notifier, 1)
    assert (waits, len(services.accepted)) == ([(waited, 1)], 1)


async def test_a_heartbeat_goes_on_and_takes_no_alerts(tmp_path, services):
    async with running(tmp_path, services.receiver("heartbeat", every="50ms")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await eventually(lambda: len(services.accepted) >= 3)
    assert {body["type"] for body in services.accepted} == {"heartbeat"}


@pytest.mark.parametrize(
    ("receiver", "message"),
    [
        ({"type": "webhook", "url": "http://127.0.0.1:9", "secret": "hunter2"}, "openssl rand"),
        ({"type": "heartbeat", "url": "example.test/ping"}, "starts with http"),
        ({"type": "heartbeat", "url": "http://127.0.0.1:9", "evry": "1m"}, "did you mean 'every'"),
        ({"type": "PagerDuty"}, "did you mean 'pagerduty'"),
        ({"type": "slack"}, "either an incoming webhook"),
        ({"type": "email", "host": "mail.test", "sender": "a@b.test", "to": "ops"}, "not an e-mail address"),
    ],
)
def test_wrong_settings_name_the_cause(receiver, message):
    with pytest.raises(InputError, match=message):
        settings({"name": "ops", **receiver})


async def test_the_command_tries_each_receiver_and_fails_if_one_does(tmp_path, services):
    (config := tmp_path / "server.toml").write_text(
        "".join(
            "[[notify.receivers]]\n" + "".join(f'{key} = "{value}"\n' for key, value in receiver.items())
            for receiver in (
                services.receiver("pagerduty"),
                services.receiver("pagerduty", name="old", routing_key="x"),
            )
        )
    )
    result = await asyncio.to_thread(call_knockon, "notify", "--test", "--config", config, status=1)
    assert result.stdout.startswith("pagerduty (pagerduty): delivered\nold (pagerduty): failed: HTTP 400")
    assert [body["event_action"] for body in services.accepted] == ["trigger", "resolve"]
    result = await asyncio.to_thread(call_knockon, "notify", "--test", "olde", "--config", config, status=2)
    assert "did you mean 'old'?" in result.stderr
