"""The whole loop on this machine: one page for an outage, then deliver, store, mine, warn and detect."""

import asyncio
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from knockon.core.alerts import Incident, rule_id
from knockon.core.errors import KnockonError
from knockon.core.events import Event
from knockon.core.rules import RuleSet
from knockon.core.times import DAY_S
from knockon.core.words import plural
from knockon.miner.simulate import Fleet, score_rules, simulate
from knockon.miner.simulate.estate import Estate, EstateHistory, simulate_estate
from knockon.miner.simulate.estate.inventory import DATABASE
from knockon.reading import read_events
from knockon.render.report import write_report
from knockon.render.rule_text import rule_sentence, sentences
from knockon.server.demo.fleet import DemoFleet, busy_cores, run_fleet, until
from knockon.server.jobs.schedule import put_rules_to_work
from knockon.server.jobs.tasks import MineTask
from knockon.sources.shapes import iter_events

HOSTS, RULES, PAST_DAYS, FUTURE_DAYS = 20, 8, 14, 2
LAGS_S = (3, 45)  # short, so that a knock-on can be waited for
BUSY_PERCENT = 60
THIS_MACHINE = "this-machine"
QUIET_S = 900  # the history ends this long ago, so that the injected fault is the only one under way


@dataclass
class Demo:
    fleet: DemoFleet
    say: Callable[[str], None]

    async def page_once(self, estate: EstateHistory) -> None:
        alerts = _database_outage(estate, time.time())
        self.say(f"1. A database stalls, and {len(alerts)} alerts fire. No rules have been mined yet.")
        for alert in alerts[:3]:
            self.say(f"   {alert.host} {alert.event}")
        self.say("   …")
        await self.fleet.node.admin.submit(alerts, [])
        _, title = await self.fleet.webhook_call("incident", DATABASE)
        incidents = [each for each in self.fleet.node.scorer.open_alerts() if isinstance(each, Incident)]
        self.say(f"   The webhook hears {plural(self.fleet.count_calls('incident'), 'page')}: {title}")
        first = max(incidents, key=lambda each: len(each.events)).suspects[0]
        self.say(f"   First suspect: {first.name} ({first.probability:.0%})")
        for reason in first.why:
            self.say(f"     {reason}")
        await self.fleet.node.admin.submit([replace(each, end=time.time()) for each in alerts], [])

    async def detect_real_load(self) -> None:
        self.say("\n5. A real agent watches this machine, and the demo makes it busy.")
        threshold = {"attribute": "cpu", "event": "cpu_busy", "above": BUSY_PERCENT}
        self.fleet.start_agent(THIS_MACHINE, interval=0.5, threshold=[threshold])
        with busy_cores():
            await until(
                lambda: self.fleet.node.scorer.active_events({THIS_MACHINE}), "the agent to notice the load"
            )
        self.say(f"   {THIS_MACHINE} cpu_busy (CPU above {BUSY_PERCENT}%) reached the super node over MQTT.")

    async def deliver_history(self, past: list[Event]) -> None:
        self.say(f"\n2. {HOSTS} simulated hosts send {PAST_DAYS} days of events, each through its own agent.")
        self.fleet.report(past)
        hosts, store = {event.host for event in past}, self.fleet.node.store
        await until(lambda: len(store.events(hosts=hosts)) >= len(past), "the events to reach the store")
        self.say(f"   The store holds all {len(past):,}.")

    async def mine(self, truth: RuleSet, report: Path) -> RuleSet:
        self.say("\n3. The super node mines the store. Beside each rule: the confidence that was planted.")
        node = self.fleet.node
        await node.jobs.wait_for(job := await node.jobs.start(MineTask(), self.fleet.operator))
        if job.state != "done":
            raise KnockonError(f"mining failed: {job.error}")
        await put_rules_to_work(node.rulebook, node.jobs, job)
        found = node.rulebook.rule_set
        self._compare(found, truth)
        write_report(found, report, "a simulated fleet")
        self.say(f"   The report is in {report}")
        return found

    def _compare(self, found: RuleSet, truth: RuleSet) -> None:
        assert found.history
        planted = {rule_id(rule): f"planted {rule.confidence:.0%}" for rule in truth.rules}
        verdicts = {
            rule_sentence(rule, found.history): planted.get(rule_id(rule), "NOT planted")
            for rule in found.rules
        }
        for line in filter(None, sentences(found)):
            verdict = verdicts.get(line.strip())
            self.say(f"   {line}  [{verdict}]" if verdict else f"   {line}")
        score = score_rules(found, truth)
        for rule in score.missed:
            self.say(f"   Missed: {rule}")
        self.say(f"   Against the {len(truth.rules)} planted rules, F1 is {score.f1:.2f}.")

    async def inject_fault(self, found: RuleSet) -> None:
        lags = {
            rule.lag_s.p50: rule
            for rule in found.rules
            if len(rule.antecedent) == 1 and rule.severity == "critical" and rule.lag_s
        }
        if not lags:
            raise KnockonError("no rule with a critical effect was found, so there is no fault to inject")
        rule = lags[lag_s := min(lags)]
        cause, effect = rule.antecedent[0], rule.consequent
        self.say(f"\n4. The rules are live. A fault is injected: {cause}.")
        injected = time.time()
        self.fleet.report([Event(injected, str(cause.host), cause.event)])
        arrived, warning = await self.fleet.webhook_call("warning", str(effect))
        self.say(f"   {(arrived - injected) * 1000:.0f} ms later the webhook hears: {warning}")
        await asyncio.sleep(lag_s)
        self.say(f"   Then the knock-on happens: {effect}.")
        self.fleet.report([Event(time.time(), str(effect.host), effect.event, "critical")])
        _, incident = await self.fleet.webhook_call("incident", str(effect.host))
        self.say(f"   The webhook hears of one incident, under its cause: {incident}")

    async def play_on(self, future: list[Event]) -> None:
        node = self.fleet.node
        self.say(
            f"\nThe fleet plays on. Open {node.url}{node.access.first_start_path()} (Ctrl-C ends the demo)."
        )
        for event in future:
            await asyncio.sleep(event.time - time.time())
            self.fleet.report([event])


def _database_outage(history: EstateHistory, now: float) -> list[Event]:
    """The alerts of the simulated estate's first database outage, as if the last had just fired."""
    outage = next(at for at, each in enumerate(history.outages) if each.cause == DATABASE)
    alerts = [each for each, own in zip(history.events, history.outage_of, strict=True) if own == outage]
    shift = now - alerts[-1].time
    return [replace(each, time=now, onset=each.began + shift, end=None, lasting=True) for each in alerts]


async def run_demo(report: Path, stay: bool, say: Callable[[str], None]) -> None:
    now = time.time()
    start, days = now - PAST_DAYS * DAY_S, PAST_DAYS + FUTURE_DAYS
    simulation = simulate(Fleet(hosts=HOSTS, rules=RULES, start=start, days=days, lag_s=LAGS_S))
    events = list(iter_events(read_events(simulation.events)))
    estate = simulate_estate(Estate(days=3, simultaneous_share=0))
    with tempfile.TemporaryDirectory(prefix="knockon-demo-") as folder:
        async with run_fleet(Path(folder), estate.topology) as fleet:
            demo = Demo(fleet, say)
            await demo.page_once(estate)
            await demo.deliver_history([event for event in events if event.time < now - QUIET_S])
            await demo.inject_fault(await demo.mine(simulation.truth, report))
            await demo.detect_real_load()
            if stay:
                await demo.play_on([event for event in events if event.time >= now - QUIET_S])
