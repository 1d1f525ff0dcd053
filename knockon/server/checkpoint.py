"""What live scoring needs to carry on after a restart, as it is stored."""

import msgspec
import pyarrow as pa
from msgspec import Struct

from knockon.core.events import Event
from knockon.core.wire import encode
from knockon.database import Database
from knockon.server.fleet import Registry
from knockon.server.series_watch import FiringSeries
from knockon.server.state import State, put_record

_ZSTD = pa.Codec("zstd")


class Checkpoint(Struct, kw_only=True):
    scorer: bytes | None = None  # Since version 2 it is stored apart, and compressed.
    models: bytes | None = None
    fleet: Registry = msgspec.field(default_factory=Registry)
    firing: list[FiringSeries] = []  # thresholds on Prometheus's series
    raised: list[Event] = []  # by models and those thresholds, and not yet in the journal


class _Compressed(Struct):
    size: int
    content: bytes


def save_checkpoint(database: Database, scorer: bytes, rest: bytes) -> None:
    """`rest` is an encoded `Checkpoint`. The scorer's part repeats labels, and shrinks tenfold or more."""
    compressed = _Compressed(len(scorer), _ZSTD.compress(scorer).to_pybytes())
    put_record(database, "scorer", "latest", encode(compressed))
    put_record(database, "checkpoint", "latest", rest)


def load_checkpoint(state: State) -> Checkpoint:
    saved = state.load("checkpoint", Checkpoint).get("latest", Checkpoint())
    if scorer := state.load("scorer", _Compressed).get("latest"):
        try:
            saved.scorer = _ZSTD.decompress(scorer.content, scorer.size, asbytes=True)
        except OSError as error:
            raise state.damaged("checkpoint", error) from error
    return saved
