"""The live rules with their records, and the schedules and storms that were mined with them."""

import asyncio
import time
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, structs

from knockon.core.alerts import rule_id
from knockon.core.errors import Conflict, Forbidden, InputError
from knockon.core.globs import glob_matcher
from knockon.core.labels import check_labels
from knockon.core.matchers import labels_of, parse_matchers
from knockon.core.names import MAX_NAME_LENGTH, check_event_name
from knockon.core.rules import By, History, Rule, RuleSet, Schedule, Storm, check_version
from knockon.core.times import DAY_S
from knockon.render.graph import items_of
from knockon.scoring import RuleRecord
from knockon.scoring.predictions.backtest import Backtest, backtest
from knockon.server.access import Caller
from knockon.server.live_rules import LiveRules, Mined
from knockon.server.stored import LazyStore
from knockon.server.web.api.paging import Page, Paging, page, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import moment, not_found
from knockon.sources.shapes import iter_events

MAX_RULES_BYTES = 64 << 20
MAX_WRITTEN_ITEMS = 100
PREVIEW_DAYS = 30


class RuleQuery(Paging, kw_only=True):
    q: str = ""
    host: str | None = None
    matchers: str = ""  # one of its items must pass them all
    muted: bool | None = None


class RuleView(Struct):
    id: str
    rule: Rule
    written: bool  # by an operator
    record: RuleRecord


class RuleSetView(Struct, kw_only=True):
    """Where the mined rules that are at work came from."""

    source: Literal["store", "file"] | None  # null until there are any
    since: datetime | None
    job: str | None
    window_s: float
    by: By
    history: History | None
    notes: list[str]


@route("GET", "rules", "viewer")
async def list_rules(rulebook: LiveRules, caller: Caller, query: RuleQuery) -> Page[RuleView]:
    """List the live rules, strongest first. Each word of `q` must be part of a rule's items."""
    rules, muted, words = rulebook.rules, set(rulebook.muted), query.q.casefold().split()
    matchers = parse_matchers(query.matchers)

    def wanted(key: str, rule: Rule) -> bool:
        text = str(rule).casefold() if words else ""
        return (
            query.muted in (None, key in muted)
            and (query.host is None or any(item.host == query.host for item in items_of(rule)))
            and (not matchers or any(matchers.matches(labels_of(item)) for item in items_of(rule)))
            and all(word in text for word in words)
            and sees_rule(caller, rule)
        )

    chosen = await asyncio.to_thread(lambda: [key for key, rule in rules.items() if wanted(key, rule)])
    return page_of([key for key in chosen if key in rulebook.rules], query, lambda key: _view(rulebook, key))


@route("GET", "rules/{id}", "viewer")
async def get_rule(rulebook: LiveRules, caller: Caller, id: str) -> RuleView:
    """Show a rule with its examples and its live record."""
    if id not in rulebook.rules or not sees_rule(caller, rulebook.rules[id]):
        raise not_found("rule", id)
    return _view(rulebook, id)


@route("POST", "rules", "operator", status=201)
async def write_rule(rulebook: LiveRules, caller: Caller, body: Rule) -> RuleView:
    """Write a rule. It outlives mining runs, and overrides a mined rule between the same items."""
    _check_written(caller, body)
    await rulebook.write(body)
    return _view(rulebook, rule_id(body))


@route("POST", "rules/preview", "operator")
async def preview_rule(rulebook: LiveRules, store: LazyStore, caller: Caller, body: Rule) -> Backtest:
    """Count how often a rule would have warned in the last 30 days of the store. Nothing is saved."""
    _check_written(caller, body)
    since, rules = time.time() - PREVIEW_DAYS * DAY_S, RuleSet(rules=[], window_s=rulebook.rule_set.window_s)
    kinds = glob_matcher(tuple(item.event for item in items_of(body)))

    def run() -> Backtest:
        events = store.opened.events(since)
        named = [kind for kind in pc.unique(events["event"]).to_pylist() if kinds(kind)]
        events = events.filter(pc.is_in(events["event"], pa.array(named, pa.string())))
        return backtest(body, rules, filter(caller.sees_event, iter_events(events)))

    return await asyncio.to_thread(run)


@route("DELETE", "rules/{id}", "operator")
async def delete_rule(rulebook: LiveRules, caller: Caller, id: str) -> None:
    """Delete a written rule."""
    if not (await get_rule(rulebook, caller, id)).written:
        raise Conflict("a mined rule would come back with the next run: mute it instead")
    await rulebook.erase(id)


@route("PUT", "rules/{id}/mute", "operator")
async def mute_rule(rulebook: LiveRules, caller: Caller, id: str) -> None:
    """Mute a rule, also in later mining runs."""
    await rulebook.mute((await get_rule(rulebook, caller, id)).id, caller.name)


@route("DELETE", "rules/{id}/mute", "operator")
async def unmute_rule(rulebook: LiveRules, caller: Caller, id: str) -> None:
    """Put a muted rule back to work."""
    await rulebook.unmute((await get_rule(rulebook, caller, id)).id)


@route("GET", "rule-set", "viewer")
async def get_rule_set(rulebook: LiveRules, caller: Caller) -> RuleSetView:
    """Show where the mined rules came from."""
    mined, rules = rulebook.mined, rulebook.rule_set
    return RuleSetView(
        source=mined.source if mined else None,
        since=moment(mined.since) if mined else None,
        job=mined.job if mined and caller.whole_fleet else None,
        window_s=rules.window_s,
        by=rules.by,
        history=rules.history if caller.whole_fleet else None,
        notes=rules.notes if caller.whole_fleet else [],
    )


@route("PUT", "rule-set", "operator", max_bytes=MAX_RULES_BYTES)
async def replace_rules(rulebook: LiveRules, caller: Caller, body: RuleSet) -> RuleSetView:
    """Put a rules file to work, as `knockon mine --format json` prints it. Scheduled runs leave it be."""
    caller.require_whole_fleet()
    check_version(body.version)
    await rulebook.put_to_work(Mined(body, "file", time.time()))
    return await get_rule_set(rulebook, caller)


@route("GET", "schedules", "viewer")
async def list_schedules(rulebook: LiveRules, caller: Caller, query: Paging) -> Page[Schedule]:
    """List the events that come by the clock."""
    return page([each for each in rulebook.rule_set.schedules if caller.sees_event(each.item)], query)


@route("GET", "storms", "viewer")
async def list_storms(rulebook: LiveRules, caller: Caller, query: Paging) -> Page[Storm]:
    """List the events that start together across the fleet, with no cause among them."""
    storms = (
        structs.replace(storm, items=tuple(item for item in storm.items if caller.sees_event(item)))
        for storm in rulebook.rule_set.storms
    )
    return page([storm for storm in storms if storm.items], query)


def sees_rule(caller: Caller, rule: Rule) -> bool:
    """A written rule's host may be a glob, and then the caller must see all that it could match."""
    return caller.whole_fleet or all(
        caller.sees_event(structs.replace(item, host=None)) or (item.host and caller.covers((item.host,)))
        for item in items_of(rule)
    )


def _check_written(caller: Caller, rule: Rule) -> None:
    # Agents are told the items that rules name.
    longest = max(len(name or "") for item in items_of(rule) for name in (item.host, item.event))
    if len(rule.antecedent) > MAX_WRITTEN_ITEMS or longest > MAX_NAME_LENGTH:
        raise InputError(
            f"a written rule has up to {MAX_WRITTEN_ITEMS} items in its antecedent,"
            f" and names of up to {MAX_NAME_LENGTH} characters"
        )
    for item in items_of(rule):
        check_event_name(item.event)
        check_labels(item.labels | dict.fromkeys(rule.same or (), ""))
    if not rule.confidence:
        raise InputError("a rule with a confidence of 0 would never warn")
    if "alertname" in {*(rule.same or ()), *(name for item in items_of(rule) for name in item.labels)}:
        raise InputError("`alertname` is an item's `event`, and is none of its labels")
    if not sees_rule(caller, rule):
        raise Forbidden("this rule reaches beyond your projects: give each item a host or labels of yours")


def _view(rulebook: LiveRules, key: str) -> RuleView:
    return RuleView(key, rulebook.rules[key], key in rulebook.written, rulebook.record(key))
