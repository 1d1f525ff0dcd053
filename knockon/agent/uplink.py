"""The agent's side of delivery: one parcel at a time, sent until the admin node says that it is journaled."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from knockon.agent.settings import AgentSettings
from knockon.agent.spool import Shipment, Spool
from knockon.core import wire
from knockon.core.daemon import Trouble, back_off, race, wait_at_most
from knockon.core.mqtt import MqttClient, MqttConnection
from knockon.core.thresholds import Detector

_FIRST_TIMEOUT_S = 4
_LONGEST_TIMEOUT_S = 30
_GOODBYE_S = 3
_THRESHOLDS_BYTES = 2**20
_NOTHING_TOLD = wire.Heartbeat(interval_s=0)

log = logging.getLogger(__name__)


class _Sent(NamedTuple):
    id: int
    shipment: Shipment
    heartbeat: wire.Heartbeat | None


class Uplink:
    """Sends the spool and heartbeats, and passes each assignment that arrives to `assign`."""

    def __init__(
        self,
        settings: AgentSettings,
        spool: Spool,
        detector: Detector,
        assign: Callable[[wire.Assignment], None],
    ) -> None:
        self._settings = settings
        self._spool = spool
        self._detector = detector
        self._assign = assign
        self._connection = MqttConnection(settings.broker, settings.mqtt, default_username=settings.host)
        self._trouble = Trouble("admin node")
        self._work = asyncio.Event()
        self._answered = asyncio.Event()
        self._idle = asyncio.Event()
        self._unanswered: deque[_Sent] = deque(maxlen=4)  # On a slow link, an earlier try is answered first.
        self._heartbeat_is_due = False
        self._told = _NOTHING_TOLD
        self._stopping = False

    async def run(self) -> NoReturn:
        await self._connection.keep(self._converse)

    def wake(self) -> None:
        """The spool has something new."""
        self._idle.clear()
        self._work.set()

    def beat(self) -> None:
        """Send a heartbeat with the next parcel."""
        self._heartbeat_is_due = True
        self.wake()

    async def say_goodbye(self) -> None:
        """Announce a clean shutdown, and send for a few seconds. The rest waits in the spool."""
        self._stopping = True
        self.beat()
        self._answered.set()
        if self._connection.trouble.message is None:
            await wait_at_most(_GOODBYE_S, self._idle)

    async def _converse(self, client: MqttClient) -> None:
        await client.subscribe(wire.DOWN + self._settings.host, wire.EVERYONE)
        self._resend_all()
        await race(self._send(client), self._listen(client))

    async def _send(self, client: MqttClient) -> NoReturn:
        failures = 0
        while True:
            await self._work.wait()
            self._work.clear()
            if not (parcel := self._pack()):
                self._idle.set()
                continue
            self._answered.clear()
            # Mosquitto acknowledges a publish that its ACL denies, so only the admin node's word counts.
            await client.publish(wire.UP + self._settings.host, wire.encode(parcel))
            if await wait_at_most(back_off(failures, _FIRST_TIMEOUT_S, _LONGEST_TIMEOUT_S), self._answered):
                failures = 0
            else:
                failures += 1
                self._trouble.report(
                    f"no answer; is it running, and may this user write as {self._settings.host!r}?"
                )
                self.beat()
            self.wake()

    async def _listen(self, client: MqttClient) -> NoReturn:
        while True:
            _, payload = await client.receive()
            try:
                answer = wire.decode_answer(payload)
            except wire.Malformed as error:
                log.warning(f"ignored from the broker: {error}")
                continue
            match answer:
                case wire.Ack():
                    self._take_ack(answer)
                case wire.Assignment():
                    self._assign(answer)
                case wire.RollCall():
                    self._resend_all()

    def _resend_all(self) -> None:
        """Whoever listens now may know nothing of this host, and never saw the parcel under way."""
        self._told = _NOTHING_TOLD
        self._unanswered.clear()
        self._answered.set()
        self.beat()

    def _pack(self) -> wire.Parcel | None:
        shipment = self._spool.next_shipment()
        if self._told.recalled != self._spool.assignment.recall and self._spool.recalled():
            self._heartbeat_is_due = True
        heartbeat = self._heartbeat() if self._heartbeat_is_due else None
        self._heartbeat_is_due = False
        if not shipment.batches and not heartbeat:
            return None
        parcel = wire.Parcel(
            secrets.randbits(63), time.time(), shipment.batches, heartbeat and heartbeat.abridged(self._told)
        )
        self._unanswered.append(_Sent(parcel.id, shipment, heartbeat))
        return parcel

    def _heartbeat(self) -> wire.Heartbeat:
        spool, now, thresholds = self._spool, time.time(), self._detector.thresholds
        return wire.Heartbeat(
            interval_s=self._settings.heartbeat,
            stopping=self._stopping,
            assignment=spool.assignment.digest,
            requests=tuple(request.id for request in spool.assignment.requests if request.is_active(now)),
            recalled=spool.recalled(),
            backlog=spool.backlog_bytes(),
            gap=spool.gap(),
            labels=self._settings.labels,
            holdings=spool.holdings(),
            # They are only for show, and must not make a parcel too large to be taken.
            thresholds=thresholds if len(wire.encode(thresholds)) <= _THRESHOLDS_BYTES else None,
        )

    def _take_ack(self, ack: wire.Ack) -> None:
        if not (sent := next((each for each in self._unanswered if each.id == ack.parcel), None)):
            return
        for reason in ack.refused:
            log.error(f"the admin node refused a batch for good: {reason!r}")
        self._spool.acknowledge(sent.shipment)
        self._told = sent.heartbeat or self._told
        self._trouble.clear()
        if sent is self._unanswered[-1]:
            self._unanswered.clear()
        self._answered.set()
