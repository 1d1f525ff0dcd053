"""The rules in force: the last mined set, those that operators wrote, and which are muted."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from knockon.core.alerts import rule_id
from knockon.core.daemon import in_background
from knockon.core.errors import Conflict, KnockonError
from knockon.core.events import Item
from knockon.core.rules import Rule, RuleSet
from knockon.scoring import LiveScorer, RuleRecord
from knockon.server.access import Projects, Quota
from knockon.server.changes import Changes
from knockon.server.state import Records, State

MAX_WRITTEN_RULES = 10_000
_STORE_RETRY_S = 60

log = logging.getLogger(__name__)


class Mined(Struct, frozen=True):
    rules: RuleSet
    source: Literal["store", "file"]
    since: float
    job: str | None = None
    chosen: bool = False  # by a person, so scheduled runs leave it


class LiveRules:
    def __init__(self, state: State, scorer: LiveScorer, projects: Projects, changes: Changes) -> None:
        self._mined = Records(state, "mined rules", Mined)
        self.written = Records(state, "written rules", Rule)
        self.muted = Records(state, "muted rules", str)  # by whom
        self._scorer = scorer
        self._changes = changes
        self._quota = Quota[Rule](MAX_WRITTEN_RULES, projects, _patterns)
        self._writing, self._applying = asyncio.Lock(), asyncio.Lock()
        scorer.set_rules(*self._in_force())
        self.rules: dict[str, Rule] = scorer.rules()
        self.wanted = self._named_items()

    @property
    def mined(self) -> Mined | None:
        return self._mined.get("live")

    @property
    def rule_set(self) -> RuleSet:
        return self.mined.rules if self.mined else RuleSet(rules=[])

    def record(self, rule: str) -> RuleRecord:
        return self._scorer.record(rule)

    async def put_to_work(self, mined: Mined) -> None:
        await self._mined.put("live", mined)
        await self._apply()

    async def write(self, rule: Rule) -> None:
        async with self._writing:
            if (key := rule_id(rule)) not in self.written:
                if not self._quota.admits(rule, self.written.values()):
                    raise Conflict(f"there are {MAX_WRITTEN_RULES:,} written rules already: delete one first")
                await self.muted.remove(key)  # Whoever writes a rule means it to work.
            await self.written.put(key, rule)
        await self._apply()

    async def erase(self, rule: str) -> None:
        await self.written.remove(rule)
        await self._apply()

    async def mute(self, rule: str, by: str) -> None:
        await self.muted.put(rule, by)
        await self._apply()

    async def unmute(self, rule: str) -> None:
        await self.muted.remove(rule)
        await self._apply()

    async def publish(self, write_to_store: Callable[[RuleSet], None]) -> None:
        """Keep the store's copy of the rules, which SQL reads, the same as the live ones."""
        published = None
        while True:
            version, rules = self._changes.version, self.rules
            try:
                if rules is not published and (rules or self.mined or published):
                    await in_background(
                        partial(write_to_store, replace(self.rule_set, rules=[*rules.values()]))
                    )
                    published = rules
            except (KnockonError, OSError) as error:
                log.warning("cannot copy the live rules to the store: %s", error)
                await asyncio.sleep(_STORE_RETRY_S)
            else:
                await self._changes.wait(version, ["rules"])

    def _in_force(self) -> tuple[RuleSet | None, list[Rule], set[str]]:
        return self.mined.rules if self.mined else None, list(self.written.values()), set(self.muted)

    async def _apply(self) -> None:
        async with self._applying:
            self._scorer.put_to_work(await asyncio.to_thread(self._scorer.prepare, *self._in_force()))
            self.rules = self._scorer.rules()
            self.wanted = await asyncio.to_thread(self._named_items)
        self._changes.note("rules")

    def _named_items(self) -> tuple[Item, ...]:
        return tuple(sorted(self._scorer.named_items(), key=lambda item: (item.host or "", item.event)))


def _patterns(rule: Rule) -> tuple[str, ...]:
    return tuple(item.host or "*" for item in (*rule.antecedent, rule.consequent))
