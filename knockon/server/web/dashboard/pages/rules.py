"""The rules at work, and one rule."""

import asyncio

from msgspec import Struct, structs

from knockon.core.errors import InputError, Refusal
from knockon.core.events import Item
from knockon.core.matchers import parse_matchers
from knockon.core.rules import Rule
from knockon.render.graph import CauseGraph, cause_graph, items_of
from knockon.render.templating import period_of
from knockon.server.web.api import rules as api
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, Visit, page

_RULES_DRAWN = 150
_NEIGHBOURS_DRAWN = 14


@page("/rules", "rules.html", "viewer")
async def rules(visit: Visit) -> Context:
    query = visit.query(api.RuleQuery, limit=50)
    strongest = await visit.ask(api.list_rules, query=structs.replace(query, offset=0, limit=MAX_PAGE_ITEMS))
    origin, paging = await visit.ask(api.get_rule_set), visit.query(Paging, limit=50)
    return {
        "query": query,
        "rules": await visit.ask(api.list_rules, query=query),
        "graph": await _graph(strongest.items, _RULES_DRAWN),
        "origin": origin,
        "period": period_of((each.rule for each in strongest.items), origin.history),
        "schedules": await visit.ask(api.list_schedules, query=paging),
        "storms": await visit.ask(api.list_storms, query=paging),
    }


@page("/rules/{id}", "rule.html", "viewer")
async def rule(visit: Visit) -> Context:
    found = await visit.ask(api.get_rule, id=visit.path["id"])
    items, neighbours = set(items_of(found.rule)), [found]
    for item in items_of(found.rule):
        named = await visit.ask(api.list_rules, query=api.RuleQuery(host=item.host, q=item.event))
        neighbours += [each for each in named.items if items & set(items_of(each.rule))]
    origin = await visit.ask(api.get_rule_set)
    return {
        "view": found,
        "graph": await _graph(neighbours, _NEIGHBOURS_DRAWN),
        "period": period_of([found.rule], origin.history),
    }


class Draft(Struct):
    """The form for a new rule, as it was typed."""

    cause: str = ""
    cause_host: str = ""
    cause_labels: str = ""
    effect: str = ""
    effect_host: str = ""
    effect_labels: str = ""
    same: str = ""
    percent: str = "90"

    def rule(self) -> Rule:
        if not (self.percent.isdecimal() and 1 <= int(self.percent[:4]) <= 100):
            raise InputError("How often must be a whole number from 1 to 100.")
        return Rule(
            antecedent=(_item(self.cause, self.cause_host, self.cause_labels),),
            consequent=_item(self.effect, self.effect_host, self.effect_labels),
            same=tuple(self.same.replace(",", " ").split()) or None,
            confidence=int(self.percent) / 100,
        )


@page("/rules/new", "new_rule.html", "operator")
async def new_rule(visit: Visit) -> Context:
    """The form, and once it is filled in, what was understood and how it would have done."""
    draft = visit.query(Draft)
    if not (draft.cause and draft.effect):
        return {"draft": draft, "rule": None, "complaint": None}
    try:
        rule = draft.rule()
        backtest = await visit.ask(api.preview_rule, body=rule)
    except (InputError, Refusal) as error:
        return {"draft": draft, "rule": None, "complaint": str(error)}
    return {"draft": draft, "rule": rule, "complaint": None, "backtest": backtest, "days": api.PREVIEW_DAYS}


def _item(event: str, host: str, labels: str) -> Item:
    matchers = parse_matchers(labels)
    if any(matcher.operator != "=" for matcher in matchers):
        raise InputError("A rule takes labels as name=value, with commas between them.")
    return Item(
        host=host.strip() or None, event=event.strip(), labels={each.name: each.value for each in matchers}
    )


async def _graph(views: list[api.RuleView], limit: int) -> CauseGraph:
    return await asyncio.to_thread(cause_graph, {f"/rules/{each.id}": each.rule for each in views}, limit)
