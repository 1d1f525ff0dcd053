"""Requests, jobs, models, rules, silences, receivers and Explore, in a browser."""

import random
import time
from contextlib import AsyncExitStack

from playwright.sync_api import expect

from knockon.core.events import Event, Sample
from knockon.render.tables import csv_bytes
from knockon.server.jobs import queue
from knockon.sources.shapes import events_table
from testbed.browser import ODD_EVENT, ODD_HOST, scrolls_sideways
from testbed.server import agent_on, event, hold_up_jobs, linear_model
from tests.server.jobs.support import finish_at_once, work_in_a_thread

KERNELS_COMPILE_MS = 240_000


def history():
    """Three days in which the odd event is always followed by web1's errors."""
    chance, now = random.Random(1), time.time()
    causes = [now - chance.uniform(3600, 3 * 86400) for _ in range(80)]
    noise = [Event(now - chance.uniform(3600, 3 * 86400), f"app{n % 9}", "gc") for n in range(600)]
    effects = [Event(at + chance.uniform(20, 60), "web1", "http_5xx") for at in causes]
    return [Event(at, ODD_HOST, ODD_EVENT) for at in causes] + effects + noise


def submit(page, opener, button, **fields):
    page.get_by_role("button", name=opener).click()
    dialog = page.locator("dialog[open]")
    for name, value in fields.items():
        field = dialog.locator(f'[name="{name}"]')
        field.set_input_files(value) if name == "file" else field.fill(value)
    dialog.get_by_role("button", name=button).click()
    return dialog


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def test_a_request_is_made_taken_by_a_host_and_cancelled(site, tmp_path):
    agents = AsyncExitStack()
    site.run(agents.enter_async_context(agent_on(site.node.broker_url, tmp_path, ODD_HOST)))
    page = site.visit("/requests")
    dialog = submit(page, "New request", "Send", attributes="cpu*, mem", duration="soon")
    expect(dialog.get_by_role("alert")).to_contain_text("'soon' is not a duration")
    dialog.locator("[name=duration]").fill("30")
    dialog.get_by_role("button", name="Send").click()
    expect(dialog.locator("label:has([name=duration]) .mistake")).to_have_text("Add a unit: 30s, 30m or 30h")
    dialog.locator("[name=duration]").fill("2h")
    dialog.get_by_label("Watch").fill("disk_free")
    dialog.get_by_label("Side of the level").select_option("below")
    dialog.get_by_label("Level", exact=True).fill("12.5")
    expect(dialog.locator(".understood")).to_contain_text(
        "disk_free below 12.5 raises an event of severity warning"
    )
    dialog.get_by_role("button", name="Send").click()

    row = page.locator("tbody tr")
    expect(row).to_contain_text("disk_free < 12.5")
    row.get_by_text("1 of 1 host").click()
    page.evaluate("refresh()")
    expect(row.get_by_text(ODD_HOST)).to_be_visible()
    row.get_by_role("button", name="Cancel").click()
    expect(row).to_contain_text("cancelled")
    site.run(agents.aclose())


def test_a_file_is_mined_compared_with_the_live_rules_and_put_to_work(site, monkeypatch):
    monkeypatch.setattr(queue, "carry_out", work_in_a_thread)
    old = {"antecedent": [{"event": "a"}], "consequent": {"event": "b"}, "confidence": 1}
    site.run(site.api.call("PUT", "rule-set", {"rules": [old]}))
    hold_up_jobs(site.api)
    page = site.visit("/jobs")
    submit(page, "Mine the store", "Start")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".heading .badge")).to_have_text("cancelled")

    page.goto("/jobs")
    content = csv_bytes(events_table(history()).rename_columns({"time": "x"}))
    dialog = submit(
        page, "Mine a file", "Upload", file=upload("<b>alarms.csv", content.decode().encode("utf-32"))
    )
    expect(dialog.locator(".mistake")).to_contain_text("“Encoding”", timeout=KERNELS_COMPILE_MS)
    dialog.get_by_label("Encoding").fill("utf-32")
    dialog.locator("[name=columns]").fill("time=x")
    dialog.get_by_role("button", name="Upload").click()
    expect(page.locator("#understood")).to_contain_text("760 events")
    expect(page.locator("h1")).to_have_text("Mine <b>alarms.csv")
    found = f"{ODD_HOST} {ODD_EVENT} → web1 http_5xx"
    expect(page.locator("td.sentence")).to_contain_text([found, "a → b"], timeout=KERNELS_COMPILE_MS)
    expect(page.locator("#comparison .badge")).to_have_text(["new", "would go"])
    page.get_by_role("button", name="Put these rules to work").click()
    expect(page.locator("#rules td.sentence")).to_have_text([found])


def test_anomaly_and_forecast_models_are_trained_and_go_live_in_one_click(site, monkeypatch):
    monkeypatch.setattr(queue, "carry_out", finish_at_once)
    page = site.visit("/jobs")
    for opener, fields in (("Learn what is normal", {}), ("Forecast an event", {"event": "http_5xx"})):
        page.goto("/jobs")
        submit(page, opener, "Start", **fields)
        expect(page.locator("#report")).to_be_visible(timeout=KERNELS_COMPILE_MS)
        page.get_by_role("button", name="Put it live").click()
        page.wait_for_url("/models")
    expect(page.locator("#models header h2")).to_contain_text(["anomalyat work", "forecast http_5xxat work"])


def test_a_model_is_uploaded_bound_raises_an_incident_and_is_removed(site):
    page = site.visit("/models")
    dialog = submit(page, "Upload a model", "Upload", name=ODD_EVENT, file=upload("m.pmml", b"no model"))
    expect(dialog.get_by_role("alert")).to_be_visible()
    dialog.get_by_label("PMML file").set_input_files(upload("m.pmml", linear_model(2, field="busy")))
    dialog.get_by_role("button", name="Upload").click()
    submit(page, "Bind", "Put it to work", above="100", event="overload", features="busy = mean(cpu, 5m)")
    expect(page.locator("#models header h2")).to_contain_text(f"{ODD_EVENT}at work")
    submit(page, "Change", "Put it to work", **{"recover_below": "99.123456"})
    changed = site.run(
        site.api.wait_until("models", lambda page: page["items"][0]["binding"].get("recover_below"))
    )
    binding = changed["items"][0]["binding"]
    assert (binding["above"], binding["features"]) == (100, {"busy": "mean(cpu, 5m)"})

    site.run(site.node.admin.submit([], [Sample(time.time(), ODD_HOST, {"cpu": 70})]))
    (incident,) = site.run(site.api.wait_for_items("incidents"))
    assert incident["cause"]["event"] == "overload"
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No models yet")).to_be_visible()


def test_a_receiver_shows_its_deliveries_and_can_be_tried(site):
    site.run(site.api.post("events", [event(ODD_HOST, "disk_full")]))
    page = site.visit("/receivers")
    expect(page.locator("#deliveries tbody tr")).to_contain_text(ODD_HOST)
    expect(page.locator("#deliveries .badge")).to_have_text("delivered")
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("The test was delivered")).to_be_visible()
    assert len(site.received) == 2


def test_a_query_is_run_charted_downloaded_saved_and_opened_again(site):
    now = time.time()
    site.node.store.append_events([Event(now - 60, ODD_HOST, "=1+1"), Event(now - 30, "web1", ODD_EVENT)])
    page = site.visit("/explore", role="viewer")
    page.get_by_label("SQL").fill("SELECT nothing FROM events")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#complaint")).to_contain_text("nothing")

    page.get_by_label("SQL").fill("SELECT 9007199254740993")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#rows td")).to_have_text("9007199254740993")

    page.get_by_label("SQL").fill("SELECT time, host, event FROM events ORDER BY time")
    page.get_by_label("Chart").select_option("series")
    expect(page.locator("#rows td:not(:first-child)")).to_have_text([ODD_HOST, "=1+1", "web1", ODD_EVENT])
    expect(page.locator("#chart .legendtext").filter(has_text=ODD_HOST)).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert ",'=1+1\n" in download.value.path().read_text("utf-8-sig")

    page.get_by_label("Chart").select_option("heatmap")
    submit(page, "Save", "Save", name=ODD_EVENT)
    expect(page.locator("#saved")).to_contain_text(ODD_EVENT)
    with page.expect_event("dialog", lambda asked: "would replace your saved query" in asked.message):
        submit(page, "Save", "Save", name=ODD_EVENT)
    expect(page.locator("dialog[open]")).to_have_count(0)
    page.goto("/explore")
    page.locator("#saved").get_by_role("link", name=ODD_EVENT).click()
    expect(page.locator("#chart .hm image")).to_be_visible()


def test_a_rule_is_shown_as_understood_and_tried_before_it_is_saved(site):
    page = site.visit("/rules")
    page.get_by_role("link", name="Write a rule").click()
    for name, text in {
        "cause": "Raid*",
        "effect": "DiskFailed",
        "cause_labels": "env=~p",
        "same": "device",
    }.items():
        page.locator(f"[name={name}]").fill(text)
    page.get_by_role("button", name="Try it on the past").click()
    expect(page.get_by_role("alert").first).to_contain_text("name=value")

    page.locator("[name=cause_labels]").fill("env=prod")
    page.get_by_role("button", name="Try it on the past").click()
    expect(page.locator("#preview")).to_contain_text("would never have warned")
    assert site.run(site.api.items("rules")) == []

    page.get_by_role("button", name="Put it to work").click()
    expect(page.locator("#record")).to_be_visible()
    [saved] = site.run(site.api.items("rules", matchers="env=prod"))
    assert (saved["rule"]["same"], saved["rule"]["confidence"]) == (["device"], 0.9)


def test_a_silence_is_corrected_previewed_saved_and_ended_on_a_phone(site):
    alerts = [event(host, "Down", lasting=True, labels={"note": ODD_HOST}) for host in ("db1", "db2", "db3")]
    site.run(site.api.post("events", alerts))
    site.run(site.api.wait_for_items("incidents"))
    page = site.visit("/silences", viewport={"width": 380, "height": 800}, timezone_id="Europe/Berlin")
    page.get_by_role("link", name="New silence").click()
    expect(page.locator("[name=zone]")).to_have_value("Europe/Berlin")
    page.fill("[name=hosts]", "db1:9100 db2")
    page.fill("[name=duration]", "30")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("label:has([name=duration])")).to_contain_text("needs a unit")
    page.fill("[name=duration]", "30m")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#matched")).to_contain_text("2 open alerts")
    expect(page.locator("#understood")).to_contain_text("30 min")
    assert not scrolls_sideways(page) and site.run(site.api.items("silences")) == []
    page.get_by_role("button", name="Silence", exact=True).click()
    expect(page.locator("#silences")).to_contain_text("db2")
    page.get_by_role("button", name="End").click()
    expect(page.locator("#silences")).to_contain_text("Nothing is silenced")
