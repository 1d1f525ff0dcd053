"""The state of the whole at a glance, and the feed that tells pages when to look again."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from knockon.core.daemon import race
from knockon.core.settings import convert_settings
from knockon.server.access import Caller
from knockon.server.api.alerts import sees_alert
from knockon.server.api.rules import sees_rule
from knockon.server.changes import TOPICS, Topic
from knockon.server.fleet import Health
from knockon.server.node import Node

MAX_WAIT_S = 60

T = TypeVar("T")


class Overview(Struct, kw_only=True):
    hosts: int
    health: dict[Health, int]
    rules: int
    incidents: int  # open, as are the warnings and absences
    warnings: int
    absences: int
    problems: list[str]  # with knockon itself


class ChangeQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    after: Annotated[int, Meta(ge=0, description="The `version` of the last answer.")] = 0
    topics: Annotated[str, Meta(description="Joined by commas. By default, all.")] = ""
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 25


class Changed(Struct):
    version: int
    topics: list[Topic]


async def get_overview(node: Node, caller: Caller) -> Overview:
    """Count hosts, rules and open alerts."""
    now, rules = time.time(), node.rulebook.rules
    health = Counter(
        node.fleet.health(host, now) for name, host in node.fleet.hosts.items() if caller.sees(name)
    )
    kinds = {
        kind: await _count(alerts.values(), caller, sees_alert) for kind, alerts in node.history.open.items()
    }
    return Overview(
        hosts=health.total(),
        health=dict(health),
        rules=await _count(rules.values(), caller, sees_rule),
        incidents=kinds["incident"],
        warnings=kinds["warning"],
        absences=kinds["absence"],
        problems=node.problems() if caller.whole_fleet else [],
    )


async def wait_for_changes(node: Node, query: ChangeQuery) -> Changed:
    """Answer as soon as any of the topics has changed, or after `wait_s` with none."""
    topics = convert_settings(query.topics.split(","), list[Topic], "topics") if query.topics else TOPICS
    await race(node.changes.wait(query.after, topics), asyncio.sleep(query.wait_s), node.closing.wait())
    return Changed(node.changes.version, node.changes.since(query.after, topics))


async def _count(things: Collection[T], caller: Caller, sees: Callable[[Caller, T], bool]) -> int:
    if caller.whole_fleet:
        return len(things)
    return await asyncio.to_thread(sum, map(partial(sees, caller), list(things)))
