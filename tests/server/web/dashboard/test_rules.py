from playwright.sync_api import expect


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
