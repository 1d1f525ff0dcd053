"""The live rules with their records, and the schedules and storms that were mined with them."""

import asyncio
import time
from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from knockon.core.alerts import rule_id
from knockon.core.errors import InputError
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.rules import RULES_VERSION, By, History, Rule, RuleSet, Schedule, Storm
from knockon.scoring import RuleRecord
from knockon.server.access import Caller, Refused
from knockon.server.node import Node
from knockon.server.rulebook import Mined
from knockon.server.web.api.paging import Page, Paging, page, page_of
from knockon.server.web.api.routing import Route
from knockon.server.web.api.views import moment, not_found

MAX_RULES_BYTES = 64 << 20
MAX_WRITTEN_ITEMS = 100


class RuleQuery(Paging, kw_only=True):
    q: str = ""
    host: str | None = None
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


async def list_rules(node: Node, caller: Caller, query: RuleQuery) -> Page[RuleView]:
    """List the live rules, strongest first. Each word of `q` must be part of a rule's hosts or events."""
    rules, muted, words = node.rulebook.rules, set(node.rulebook.muted), query.q.casefold().split()

    def wanted(key: str, rule: Rule) -> bool:
        text = str(rule).casefold() if words else ""
        return (
            query.muted in (None, key in muted)
            and (query.host is None or query.host in hosts_of(rule))
            and all(word in text for word in words)
            and sees_rule(caller, rule)
        )

    chosen = await asyncio.to_thread(lambda: [key for key, rule in rules.items() if wanted(key, rule)])
    return page_of([key for key in chosen if key in node.rulebook.rules], query, lambda key: _view(node, key))


async def get_rule(node: Node, caller: Caller, id: str) -> RuleView:
    """Show a rule with its examples and its live record."""
    if id not in node.rulebook.rules or not sees_rule(caller, node.rulebook.rules[id]):
        raise not_found("rule", id)
    return _view(node, id)


async def write_rule(node: Node, caller: Caller, body: Rule) -> RuleView:
    """Write a rule. It outlives mining runs, and overrides a mined rule between the same items."""
    items = (*body.antecedent, body.consequent)
    # Agents are told the items that rules name.
    longest = max(len(name or "") for item in items for name in (item.host, item.event))
    if len(body.antecedent) > MAX_WRITTEN_ITEMS or longest > MAX_NAME_LENGTH:
        raise InputError(
            f"a written rule has up to {MAX_WRITTEN_ITEMS} items in its antecedent,"
            f" and names of up to {MAX_NAME_LENGTH} characters"
        )
    caller.require_hosts(hosts_of(body))
    await node.rulebook.write(body)
    return _view(node, rule_id(body))


async def delete_rule(node: Node, caller: Caller, id: str) -> None:
    """Delete a written rule."""
    if not (await get_rule(node, caller, id)).written:
        raise Refused("a mined rule would come back with the next run: mute it instead", 409)
    await node.rulebook.erase(id)


async def mute_rule(node: Node, caller: Caller, id: str) -> None:
    """Mute a rule, also in later mining runs."""
    await node.rulebook.mute((await get_rule(node, caller, id)).id, caller.name)


async def unmute_rule(node: Node, caller: Caller, id: str) -> None:
    """Put a muted rule back to work."""
    await node.rulebook.unmute((await get_rule(node, caller, id)).id)


async def get_rule_set(node: Node, caller: Caller) -> RuleSetView:
    """Show where the mined rules came from."""
    mined, rules = node.rulebook.mined, node.rulebook.rule_set
    return RuleSetView(
        source=mined.source if mined else None,
        since=moment(mined.since) if mined else None,
        job=mined.job if mined and caller.whole_fleet else None,
        window_s=rules.window_s,
        by=rules.by,
        history=rules.history if caller.whole_fleet else None,
        notes=rules.notes if caller.whole_fleet else [],
    )


async def replace_rules(node: Node, caller: Caller, body: RuleSet) -> RuleSetView:
    """Put a rules file to work, as `knockon mine --format json` prints it. Scheduled runs leave it be."""
    caller.require_whole_fleet()
    if body.version != RULES_VERSION:
        raise InputError(f"these rules have version {body.version}, and this knockon reads {RULES_VERSION}")
    await node.rulebook.put_to_work(Mined(body, "file", time.time()))
    return await get_rule_set(node, caller)


async def list_schedules(node: Node, caller: Caller, query: Paging) -> Page[Schedule]:
    """List the events that come by the clock."""
    return page([each for each in node.rulebook.rule_set.schedules if caller.sees(each.host)], query)


async def list_storms(node: Node, caller: Caller, query: Paging) -> Page[Storm]:
    """List the events that start together across the fleet, with no cause among them."""
    storms = (
        structs.replace(storm, items=tuple(item for item in storm.items if caller.sees(item.host)))
        for storm in node.rulebook.rule_set.storms
    )
    return page([storm for storm in storms if storm.items], query)


def hosts_of(rule: Rule) -> set[str | None]:
    return {item.host for item in (*rule.antecedent, rule.consequent)}


def sees_rule(caller: Caller, rule: Rule) -> bool:
    return caller.whole_fleet or caller.sees_all(hosts_of(rule))


def _view(node: Node, key: str) -> RuleView:
    return RuleView(key, node.rulebook.rules[key], key in node.rulebook.written, node.scorer.record(key))


ROUTES = [
    Route("GET", "rules", "viewer", list_rules),
    Route("POST", "rules", "operator", write_rule, status=201),
    Route("GET", "rules/{id}", "viewer", get_rule),
    Route("DELETE", "rules/{id}", "operator", delete_rule),
    Route("PUT", "rules/{id}/mute", "operator", mute_rule),
    Route("DELETE", "rules/{id}/mute", "operator", unmute_rule),
    Route("GET", "rule-set", "viewer", get_rule_set),
    Route("PUT", "rule-set", "operator", replace_rules, max_bytes=MAX_RULES_BYTES),
    Route("GET", "schedules", "viewer", list_schedules),
    Route("GET", "storms", "viewer", list_storms),
]
