"""The rules at work, and one rule."""

import asyncio

from msgspec import structs

from knockon.render.graph import CauseGraph, cause_graph, items_of
from knockon.render.templating import period_of
from knockon.server.web.api import rules as api
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, PageRoute, Visit

_RULES_DRAWN = 150
_NEIGHBOURS_DRAWN = 14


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


async def _graph(views: list[api.RuleView], limit: int) -> CauseGraph:
    return await asyncio.to_thread(cause_graph, {f"/rules/{each.id}": each.rule for each in views}, limit)


PAGES = [
    PageRoute("/rules", "rules.html", "viewer", rules),
    PageRoute("/rules/{id}", "rule.html", "viewer", rule),
]
