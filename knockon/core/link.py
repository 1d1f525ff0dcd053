"""What an admin node and the super node say over their WebSocket, one MessagePack message a binary frame.

The admin node opens with `Hello` and waits for `Position`. From then on it sends `Entries` and `Status`,
and the super node sends `Orders`, and `Position` whenever it has safely dealt with more.
"""

from msgspec import Struct, structs

from knockon.core.events import Event, Sample
from knockon.core.requests import Orders
from knockon.core.wire import Count, Decoder, Heartbeat, Label, encode

LINK_PATH = "/api/v1/link"
MAX_LINK_MESSAGE_BYTES = 64 * 2**20
MAX_CLOCK_OFFSET_S = 30
_FRAMING_BYTES = 1024  # of orders, around their requests and items


class Hello(Struct, frozen=True, tag="hello"):
    name: Label
    journal: Label  # random for each journal; positions mean something only within one


class Position(Struct, frozen=True, tag="position"):
    """The super node needs nothing up to here again. 0 asks for all that the journal still has."""

    position: Count


class Entries(Struct, frozen=True, tag="entries"):
    """The journal's next stretch, which ends at `position`."""

    position: Count
    events: list[Event]
    samples: list[Sample]


class HostStatus(Struct, frozen=True):
    host: str
    seen: float  # when its last heartbeat came, by the admin node's clock
    clock_offset_s: float  # how far ahead of the admin node's its clock is
    heartbeat: Heartbeat

    @property
    def clock_is_off(self) -> bool:
        return abs(self.clock_offset_s) > MAX_CLOCK_OFFSET_S


class Status(Struct, frozen=True, kw_only=True, tag="status"):
    """Sent every second, with the hosts heard since the last. Very many take several."""

    time: float
    hosts: list[HostStatus]
    listening_since: float | None  # None while agents cannot be heard, so that their silence means nothing
    caught_up: bool  # whether every journaled entry, and every host, has been sent
    upload_lag_s: float  # the age of the oldest entry that is not yet in the store
    refused: int  # messages and batches, since it started
    problems: list[str]  # in words, for an operator


def cut_to_fit(orders: Orders) -> Orders:
    """As much as one message holds: the oldest requests, and then the items with the shortest names."""
    room = MAX_LINK_MESSAGE_BYTES - _FRAMING_BYTES

    def fits(part: Struct) -> bool:
        nonlocal room
        if (size := len(encode(part))) > room:
            return False
        room -= size
        return True

    requests = tuple(filter(fits, orders.requests))
    wanted = tuple(filter(fits, sorted(orders.wanted, key=lambda item: len(encode(item)))))
    return structs.replace(orders, requests=requests, wanted=wanted)


decode_upward: Decoder[Hello | Entries | Status] = Decoder(Hello | Entries | Status)
decode_downward: Decoder[Position | Orders] = Decoder(Position | Orders)
