"""Now, incidents, the fleet and rules, in a browser."""

import re
import time
from contextlib import AsyncExitStack

from playwright.sync_api import expect

from knockon.core.events import Event, Sample
from testbed.browser import ODD_EVENT, ODD_HOST, scrolls_sideways
from testbed.server import agent_on, event, eventually

ODD = f"{ODD_HOST} {ODD_EVENT}"
PHONE = {"viewport": {"width": 375, "height": 700}}


def rule(cause, effect, **more):
    cause, effect = ({"host": host, "event": name} for host, name in (cause, effect))
    measured = {"count": 41, "episodes": 50, "confidence": 0.82, "lag_s": {"p10": 20, "p50": 300, "p90": 500}}
    return {"antecedent": [cause], "consequent": effect, "severity": "critical", **measured, **more}


CHAIN = [
    rule(
        (ODD_HOST, ODD_EVENT),
        ("app1", "slow"),
        lag_histogram={"edges_s": [0, 30, 60], "counts": [11, 30]},
        lifetime={"first": "2026-03-01T12:00:00Z", "last": "2026-03-09T12:00:00Z"},
        examples=[{"time": "2026-03-02T20:15:00Z", "host": ODD_HOST, "lag_s": 44}],
    ),
    rule(("app1", "slow"), ("web1", "http_5xx")),
]


def learn(site, **more):
    site.run(site.api.call("PUT", "rule-set", {"rules": CHAIN, **more}))


def break_the_chain(site):
    site.run(site.api.post("events", [event(ODD_HOST, ODD_EVENT, ago=40), event("app1", "slow", ago=10)]))
    return site.run(site.api.wait_for_items("warnings", state="open"))


def test_an_operator_sees_what_broke_first_what_is_about_to_and_why_without_reloading(site):
    learn(site)
    page = site.visit("/")
    expect(page.get_by_text("Nothing has reported yet")).to_be_visible()

    break_the_chain(site)
    site.run(site.api.post("events", [event("lone1", "disk_full", labels={"env": "lab"}, ago=400)]))
    expect(page.locator(".incident h2")).to_have_text([f"{ODD}, affecting app1", "lone1 disk_full"])
    incident = page.locator(".incident").first
    expect(incident.locator("dd")).to_contain_text([ODD_HOST, "web1 http_5xx"])
    expect(page.locator("#expected")).to_contain_text("after app1 slow")
    expect(page).to_have_title("(2) Now · knockon")

    incident.get_by_role("button", name="Acknowledge").click()
    expect(incident).to_contain_text("acknowledged by operator0")
    incident.get_by_role("button", name="Silence 1 h").click()
    expect(incident).to_contain_text("silenced, ends in 59 min")

    incident.locator("h2 a").click()
    expect(page.locator("#timeline .why")).to_contain_text(["first", "+30 s · slow"])
    expect(page.locator("#events")).to_contain_text(f"A rule has it follow {ODD} 82% of the time")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator(".heading")).to_contain_text("by operator0 ·")
    page.get_by_role("link", name="History").click()
    page.get_by_label("Labels").fill("env")
    expect(page.locator("#history")).to_contain_text("is not a matcher")
    page.get_by_label("Labels").fill("env=lab")
    expect(page.locator("td.sentence")).to_have_text(["lone1 disk_full"])
    page.get_by_role("link", name="Rules", exact=True).click()
    page.get_by_label("Label matchers").fill("env")
    expect(page.locator("#found")).to_contain_text("is not a matcher")


def test_an_incident_is_split_given_a_cause_and_a_note_and_merged_again(site):
    links = {
        "summary": ODD_EVENT,
        "runbook_url": "https://wiki.test/a?b=<c>",
        "source_url": "javascript:alert(1)",
    }
    events = [event(ODD_HOST, ODD_EVENT, 40, lasting=True, annotations=links, labels={ODD_EVENT: ODD_HOST})]
    learn(site)
    site.run(site.api.post("events", [*events, event("app1", "slow", 10, lasting=True)]))
    (incident,) = site.run(site.api.wait_for_items("incidents"))
    page = site.visit(f"/incidents/{incident['id']}")
    expect(page.locator("#advice a.button")).to_have_text(["Runbook", "Charts at the time"])
    expect(page.locator("#advice .prose")).to_have_text(ODD_EVENT)

    page.get_by_role("button", name="Split", exact=True).click()
    page.get_by_role("checkbox", name="app1").check()
    page.get_by_role("button", name="Split off").click()
    expect(page.locator("h1")).to_have_text("app1 slow")
    page.get_by_role("button", name="Merge").click()
    page.get_by_role("radio").check()
    page.locator("dialog[open]").get_by_role("button", name="Merge").click()
    expect(page.locator("#timeline .what")).to_have_count(2)

    page.get_by_role("button", name="This is the cause").first.click()
    expect(page.locator("#suspects h2")).to_contain_text("confirmed by operator0")
    page.get_by_role("button", name="Add a note").click()
    page.get_by_label("Note", exact=True).fill(ODD_EVENT)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#notes .prose")).to_have_text(ODD_EVENT)


def test_a_missed_job_is_acknowledged_by_keyboard_and_focus_outlives_a_refresh(site):
    learn(site, schedules=[{"host": ODD_HOST, "event": "backup", "period_s": 300}])
    page = site.visit("/")

    async def let_minutes_pass():
        for second in range(0, 900, 2):
            site.node.pipeline.publish(site.node.scorer.tick(time.time() + second))

    site.run(let_minutes_pass())
    absence = page.locator(".absence", has_text=f"{ODD_HOST} backup")
    absence.get_by_role("button", name="Acknowledge").focus()
    page.evaluate("refresh()")
    page.keyboard.press("Enter")
    expect(absence).to_contain_text("acknowledged by")


def test_a_page_says_so_when_it_can_no_longer_be_trusted(site):
    page = site.visit("/")
    page.context.set_offline(True)
    expect(page.get_by_text("This page cannot be updated")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("This page cannot be updated")).to_be_hidden()
    page.route(site.url + "/", lambda route: route.fulfill(body="<h1>Sign in to the proxy</h1>"))
    expect(page).to_have_title(re.compile("^Not updating"))
    page.unroute(site.url + "/")
    site.node.access.users.remove("operator0")
    expect(page).to_have_url(f"{site.url}/login")


def test_a_host_is_found_in_the_fleet_and_charted_with_its_thresholds_and_events(site, tmp_path):
    agents, now = AsyncExitStack(), time.time()
    thresholds = [{"attribute": "cpu", "above": 90, "severity": "critical"}]
    site.run(
        agents.enter_async_context(agent_on(site.node.broker_url, tmp_path, ODD_HOST, threshold=thresholds))
    )
    samples = [Sample(now - 60 * ago, ODD_HOST, {"cpu": 97 - ago, "mem": 40}) for ago in range(1, 50)]
    site.run(
        site.node.admin.submit([Event(now - 400, ODD_HOST, "cpu_high"), Event(now, "web/1", "x")], samples)
    )

    page = site.visit("/fleet")
    expect(page.locator("#hosts tbody tr")).to_contain_text([re.compile(r"\bup\b"), "no agent"])
    page.keyboard.press("/")
    page.keyboard.type("<IMG")
    expect(page.locator("#hosts td.name")).to_have_text([ODD_HOST])
    assert page.url.endswith("?q=%3CIMG")
    page.locator("#hosts").get_by_role("link", name=ODD_HOST, exact=True).click()

    cpu = page.locator("#chart-cpu")
    expect(cpu.locator(".latest.critical")).to_have_text("96")
    expect(cpu.locator(".level title")).to_have_text("cpu_high at 90")
    expect(cpu.locator(".episode")).to_have_count(1)
    cpu.locator(".plot").hover()
    expect(page.locator("#chart-mem .reading")).to_contain_text("· 40")
    site.run(agents.aclose())

    page.goto("/fleet")
    page.locator("#hosts").get_by_role("link", name="web/1", exact=True).click()
    page.get_by_role("button", name="Retire").click()
    expect(page.locator("#hosts td.name")).to_have_text([ODD_HOST])


def test_a_rule_is_found_read_and_muted(site):
    learn(site)
    page = site.visit("/rules", timezone_id="Asia/Tokyo")
    expect(page.locator("#graph .box")).to_have_count(3)
    page.get_by_label("Find by host or event").fill("диск")
    expect(page.locator("td.sentence")).to_have_text([f"{ODD} → app1 slow"])
    page.locator("td.sentence a").click()
    expect(page.locator(".histogram .count")).to_have_text(["11", "30"])
    expect(page.locator("#examples time")).to_have_text(re.compile("Mar 3.*05:15:00"))
    expect(page.locator("#graph .box")).to_have_count(3)
    page.get_by_role("button", name="Mute").click()
    expect(page.locator(".heading .badge")).to_have_text("muted")


def test_every_page_fits_a_phone_and_a_viewer_is_offered_no_action(site):
    learn(site, storms=[{"items": [{"host": ODD_HOST, "event": ODD_EVENT}]}])
    (warning,) = break_the_chain(site)
    (incident,) = site.run(site.api.items("incidents"))
    page = site.visit("/", role="viewer", **PHONE)
    details = [f"/incidents/{incident['id']}", f"/rules/{warning['rule']}", "/hosts/app1"]
    views = ["/warnings", "/absences", "/rules?view=graph", "/rules?view=schedules", "/rules?view=storms"]
    for path in (
        page.locator("#places a").evaluate_all("links => links.map(link => link.href)") + details + views
    ):
        assert page.goto(path).ok
        assert not scrolls_sideways(page), path
        assert page.locator("button[data-api]").count() == 0, path
        tables = page.locator(".scroll:has(.records)")
        assert tables.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)"), path


def test_a_notification_links_to_its_incident(site):
    site.run(site.api.post("events", [event(ODD_HOST, ODD_EVENT)]))
    (link,) = set(re.findall(rf"{site.url}/incidents/\w+", str(site.run(eventually(lambda: site.received)))))
    expect(site.visit(link).locator("h1")).to_have_text(ODD)
