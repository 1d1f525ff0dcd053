"""The state of the whole at a glance."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from msgspec import Struct

from knockon.server.access import Caller
from knockon.server.alert_filter import AlertFilter
from knockon.server.fleet import Health, Inventory
from knockon.server.history import AlertHistory
from knockon.server.live_rules import LiveRules
from knockon.server.self_check import SelfCheck
from knockon.server.web.api.routing import route
from knockon.server.web.api.rules import sees_rule

T = TypeVar("T")


class Overview(Struct, kw_only=True):
    hosts: int
    health: dict[Health, int]
    rules: int
    incidents: int  # open, as are the warnings and absences
    warnings: int
    absences: int
    problems: list[str]  # with knockon itself


@route("GET", "overview", "viewer")
async def get_overview(
    fleet: Inventory, history: AlertHistory, rulebook: LiveRules, self_check: SelfCheck, caller: Caller
) -> Overview:
    """Count hosts, rules and open alerts."""
    surveyed = (health for _, health in fleet.survey(caller, time.time()))
    health = await asyncio.to_thread(Counter[Health], surveyed)
    sees_alert = AlertFilter(caller).takes
    kinds = {kind: await _count(each.values(), caller, sees_alert) for kind, each in history.open.items()}
    return Overview(
        hosts=health.total(),
        health=dict(health),
        rules=await _count(rulebook.rules.values(), caller, partial(sees_rule, caller)),
        incidents=kinds["incident"],
        warnings=kinds["warning"],
        absences=kinds["absence"],
        problems=self_check.problems() if caller.whole_fleet else [],
    )


async def _count(things: Collection[T], caller: Caller, sees: Callable[[T], bool]) -> int:
    if caller.whole_fleet:
        return len(things)
    return await asyncio.to_thread(sum, map(sees, list(things)))
