import re
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from knockon.core.events import Item
from knockon.core.rules import Lag, LagHistogram, Lifetime, Rule, RuleSet, Schedule, Storm
from knockon.render.report import MAX_DETAILED_RULES, render_report, write_report
from testbed.browser import ODD_EVENT, ODD_HOST, chromium, scrolls_sideways, watched_page

ODD = Item(host=ODD_HOST, event=ODD_EVENT)
FORTNIGHT = Lifetime(datetime(2027, 1, 1, 20, tzinfo=UTC), datetime(2027, 1, 15, tzinfo=UTC))


def rule(cause, effect):
    return Rule(
        antecedent=(cause,),
        consequent=effect,
        count=41,
        episodes=50,
        confidence=0.82,
        lag_s=Lag(20, 45, 110),
        lag_histogram=LagHistogram([0, 30, 60, 120], [10, 25, 6]),
        lifetime=FORTNIGHT,
    )


def pairs(count):
    return [
        rule(Item(host=f"db{n}", event="io_wait"), Item(host=f"web{n}", event="5xx")) for n in range(count)
    ]


def shown(report):
    return re.findall(r"The graph shows (\S+) of (\S+) rules", report)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, tmp_path, rules, **options):
    path = tmp_path / "report.html"
    write_report(rules, path, source=ODD_HOST)
    with watched_page(browser, path.as_uri(), **options) as page:
        page.goto(path.as_uri())
        yield page


def test_a_reader_filters_the_rules_and_follows_an_arrow_to_its_histogram(browser, tmp_path):
    rules = RuleSet(rules=[*pairs(2), rule(ODD, Item(host="web9", event="slow"))])
    with opened(browser, tmp_path, rules, timezone_id="Asia/Tokyo") as page:
        page.get_by_label("Filter the rules").fill("WEB1 io")
        expect(page.locator(".rule:visible .sentence")).to_have_text(["db1 io_wait → web1 5xx"])

        page.locator('.arrow[href="#rule-3"] .head').click()
        found = page.locator("#rule-3")
        expect(found).to_contain_text(f"{ODD} → web9 slow")
        expect(found).to_contain_text("82% of 50")
        expect(found).to_contain_text("after about 45 s")
        expect(found.get_by_role("img", name="Lag histogram")).to_be_visible()
        expect(found.locator(".count")).to_have_text(["10", "25", "6"])
        expect(found.locator(".facts")).to_contain_text("Jan 2, ")  # 20:00 UTC on the 1st
        expect(found.locator(".facts")).to_contain_text("05:00:00")


def test_rules_past_the_first_hundred_are_listed_linked_and_found(browser, tmp_path):
    last = Item(host="</noscript>", event=ODD_EVENT)
    with opened(browser, tmp_path, RuleSet(rules=[*pairs(100), rule(ODD, last)])) as page:
        expect(page.locator(".rule")).to_have_count(101)
        page.goto(f"{page.url}#rule-101")
        page.reload()
        expect(page.locator("#rule-101[open]")).to_contain_text(f"{ODD} → {last}")
        page.get_by_label("Filter the rules").fill("noscript")
        expect(page.locator("#matches")).to_have_text("1 of 101")


def test_names_stay_text_everywhere_and_fit_a_phone(browser, tmp_path):
    rules = RuleSet(
        rules=[rule(ODD, ODD)],
        schedules=[Schedule(host=ODD_HOST, event=ODD_EVENT, period_s=3600)],
        storms=[Storm(items=(ODD,), count=3, times=(FORTNIGHT.first,))],
        notes=[ODD_EVENT],
    )
    with opened(browser, tmp_path, rules, viewport={"width": 375, "height": 700}) as page:
        for part in ("#graph", "#rules", "#schedules", "#storms", ".notice"):
            expect(page.locator(part)).to_contain_text(ODD_EVENT)
        expect(page.locator("h1")).to_contain_text(ODD_HOST)
        assert page.locator("img, script").count() == 1
        assert not scrolls_sideways(page)


def test_with_no_rules_the_report_says_why_and_what_to_try(browser, tmp_path):
    with opened(browser, tmp_path, RuleSet(rules=[], notes=["Only 12 events were read."])) as page:
        expect(page.locator("main")).to_contain_text("Only 12 events were read.")
        expect(page.locator("#rules")).to_contain_text("Mine a longer history")


@pytest.mark.limit("rules in the report's graph")
@pytest.mark.parametrize("count", [400, 401, 1000])
def test_every_one_of_many_rules_has_its_histogram_and_lifetime(count):
    report = render_report(RuleSet(rules=pairs(count)))
    assert report.count('class="spark"') == report.count('class="meter span"') == count
    assert report.count('class="histogram"') == MAX_DETAILED_RULES
    assert shown(report) == ([("400", f"{count:,}")] if count > 400 else [])


@pytest.mark.limit("rules in the report's graph")
@pytest.mark.parametrize("count", [40, 41])
def test_a_large_group_is_drawn_in_part_and_listed_whole(count):
    report = render_report(RuleSet(rules=[rule(ODD, each.consequent) for each in pairs(count)]))
    assert report.count('class="spark"') == count
    assert shown(report) == ([("40", "41")] if count > 40 else [])


def test_a_rule_that_an_operator_wrote_needs_no_measurements():
    written = Rule(antecedent=(Item(event="a"),), consequent=Item(event="b"), confidence=1)
    assert "No lags were measured" in render_report(RuleSet(rules=[written]))


def test_a_reader_sees_each_rules_level_and_filters_by_matchers(browser, tmp_path):
    def labelled(team, same):
        effect = Item(event="Slow", labels={"team": team})
        return Rule(antecedent=(Item(event="Full"),), consequent=effect, same=same, confidence=0.5)

    rules = RuleSet(rules=[*pairs(1), labelled("pay", ("cluster", "service")), labelled("'<p>", ())])
    pay = 'Full → Slow{team="pay"} with the same cluster and service'
    with opened(browser, tmp_path, rules) as page:
        for typed, shown in {
            'team="pay"': [pay],
            '{team=~"p.*", alertname=Slow}': [pay],
            "team=~p": [],
            'slow team!="" team!=pay': ['Full → Slow{team="\'<p>"}'],
            "host=db0": ["db0 io_wait → web0 5xx"],
        }.items():
            page.get_by_label("Filter the rules").fill(typed)
            expect(page.locator(".rule:visible .sentence")).to_have_text(shown)
