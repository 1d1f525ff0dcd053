"""What agents and their admin node say over MQTT, in MessagePack.

An agent has one parcel under way at a time, and sends it again until the admin node acknowledges it.
MQTT's own acknowledgement comes before anything is on disk, so it is not used.
"""

from operator import attrgetter
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from knockon.core.errors import InputError
from knockon.core.events import Event, Labels, Severity
from knockon.core.names import MAX_NAME_LENGTH, EventName
from knockon.core.requests import MonitoringRequest
from knockon.core.settings import decode_value
from knockon.core.thresholds import Threshold

T = TypeVar("T")

UP = "knockon/v1/up/"  # and the host, which a broker's ACL ties to the sender
DOWN = "knockon/v1/down/"
EVERYONE = "knockon/v1/all"

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_BATCHES_BYTES = 2**20  # in one parcel
MAX_ATTRIBUTES = 1000  # in one sample
MAX_FILTERED_ITEMS = 2000  # on one host
LAST_TIME = 4_102_444_800  # the year 2100

Time = Annotated[float, Meta(ge=0, le=LAST_TIME)]
Clock = Annotated[float, Meta(ge=-1e12, le=1e12)]  # possibly a wrong one
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Label = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
Table = Literal["events", "samples"]


class Occurrence(Struct, frozen=True, array_like=True, gc=False):
    """An event without its host, which only the topic may say.

    It travels as an array. New fields go last and have defaults, so that older agents' bytes still read.
    """

    time: Time
    event: EventName
    severity: Severity = "warning"
    end: Time | None = None
    lasting: bool = False
    onset: Time | None = None
    labels: Labels = {}
    annotations: Labels = {}

    @classmethod
    def of(cls, event: Event) -> "Occurrence":
        return cls(*_fields_of(event))

    def on(self, host: str) -> Event:
        time, event, severity, end, lasting, onset, labels, annotations = astuple(self)
        return Event(time, host, event, severity, end, lasting, "", onset, labels, annotations)

    def __hash__(self) -> int:
        return hash((self.time, self.event))


_fields_of = attrgetter(*Occurrence.__struct_fields__)


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """A sample without its host."""

    time: Time
    values: Annotated[dict[str, float], Meta(max_length=MAX_ATTRIBUTES)]


class Batch(Struct, frozen=True, array_like=True, gc=False):
    """Within one table and epoch, batches are sent in the order of `seq`."""

    table: Table
    epoch: Count
    seq: Count
    body: bytes  # a list of occurrences or of readings, encoded apart so that a bad one spoils no other


class Held(Struct, frozen=True):
    """An item that the local filter has not sent."""

    event: EventName
    count: Count
    slots: Count
    first: Time
    last: Time


class Holdings(Struct, frozen=True):
    """A filter's settings, and what it holds."""

    min_count: Count
    slot_s: Time
    horizon_s: Time
    items: Annotated[tuple[Held, ...], Meta(max_length=MAX_FILTERED_ITEMS)] = ()


class Gap(Struct, frozen=True):
    """How many records a full or corrupt spool has lost, and between which times."""

    first: Clock
    last: Clock
    samples: Count = 0
    events: Count = 0
    corrupt_spools: Count = 0


class Heartbeat(Struct, frozen=True, kw_only=True, omit_defaults=True):
    interval_s: Time  # until the next one
    stopping: bool = False  # a clean shutdown
    assignment: Label = ""  # the digest of the one in force
    requests: tuple[Label, ...] = ()  # the ids of those taken
    recalled: Label = ""  # the last recall whose events have all been acknowledged
    backlog: Count = 0  # bytes waiting in the spool
    gap: Gap | None = None
    labels: Labels = {}  # the agent's own, which its events carry too
    # These two are left out while unchanged.
    holdings: Holdings | None = None
    thresholds: tuple[Threshold, ...] | None = None  # all in force, the requested ones too

    def abridged(self, known: "Heartbeat") -> "Heartbeat":
        """A copy without the large fields that are as in `known`."""
        return replace(
            self,
            holdings=None if self.holdings == known.holdings else self.holdings,
            thresholds=None if self.thresholds == known.thresholds else self.thresholds,
        )

    def filled_in(self, known: "Heartbeat") -> "Heartbeat":
        """A copy with the fields that `abridged` left out taken from `known`."""
        return replace(
            self,
            holdings=known.holdings if self.holdings is None else self.holdings,
            thresholds=known.thresholds if self.thresholds is None else self.thresholds,
        )


class Parcel(Struct, frozen=True, omit_defaults=True):
    """One message from an agent."""

    id: Count
    sent: Clock  # by the agent's clock
    batches: list[Batch] = []
    heartbeat: Heartbeat | None = None

    @property
    def size(self) -> int:
        return sum(len(batch.body) for batch in self.batches)


class Ack(Struct, frozen=True, tag="ack", omit_defaults=True):
    """The parcel is journaled, but for any batches that can never be read."""

    parcel: Count
    refused: tuple[str, ...] = ()


class Assignment(Struct, frozen=True, kw_only=True, tag="assignment"):
    """One host's part of the orders."""

    digest: Label = ""
    sent: Clock = 0  # by the admin node's clock, so that a host with a wrong one still ends requests on time
    requests: tuple[MonitoringRequest, ...] = ()
    wanted: tuple[str, ...] = ()
    recall: Label = ""


class RollCall(Struct, frozen=True, tag="roll-call"):
    """An admin node has connected: every agent reports at once."""

    journal: Label
    started: float


class Malformed(InputError):
    """Bytes that are not the message that they should be."""


def encode(message: object) -> bytes:
    return _ENCODER.encode(message)


class Decoder(Generic[T]):
    """Bytes from outside become one checked type, or are `Malformed`."""

    def __init__(self, shape: Any) -> None:
        self._decoder = msgspec.msgpack.Decoder(shape, dec_hook=decode_value)

    def __call__(self, data: bytes) -> T:
        try:
            message: T = self._decoder.decode(data)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise Malformed(f"malformed message: {str(error)[:200]!r}") from error
        return message


_ENCODER = msgspec.msgpack.Encoder(enc_hook=float)  # for `Duration`

decode_parcel: Decoder[Parcel] = Decoder(Parcel)
decode_occurrences: Decoder[list[Occurrence]] = Decoder(list[Occurrence])
decode_readings: Decoder[list[Reading]] = Decoder(list[Reading])
decode_answer: Decoder[Ack | Assignment | RollCall] = Decoder(Ack | Assignment | RollCall)
