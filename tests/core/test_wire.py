from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon.core import link, wire
from knockon.core.events import Event, Item, Sample
from knockon.core.requests import MAX_REQUEST_PARTS, MonitoringRequest, Orders
from knockon.core.thresholds import Threshold

THRESHOLD = Threshold(attribute="cpu", above=90.0, recover_below=80.0, hold=5.0)
REQUEST = MonitoringRequest(id="r", attributes=("cpu",), thresholds=(THRESHOLD,), interval=1.0, until=9.0)
HEARTBEAT = wire.Heartbeat(
    interval_s=10.0,
    gap=wire.Gap(1.0, 2.0, samples=3),
    holdings=wire.Holdings(5, 60.0, 86400.0, (wire.Held("rare", 2, 2, 1.0, 99.0),)),
    thresholds=(THRESHOLD,),
)
MESSAGES = [
    (wire.decode_parcel, wire.Parcel(1, 2.0, [wire.Batch("events", 3, 4, b"body")], HEARTBEAT)),
    (wire.decode_occurrences, [wire.Occurrence(1.0, "größe", "critical", 2.0)]),
    (
        wire.decode_occurrences,
        [wire.Occurrence(2.0, "a", onset=1.0, labels={"b": "c"}, annotations={"d": "e"})],
    ),
    (wire.decode_readings, [wire.Reading(1.0, {"cpu": 2.0})]),
    (wire.decode_answer, wire.Assignment(digest="d", requests=(REQUEST,), wanted=("rare",))),
    (link.decode_downward, Orders(requests=(REQUEST,), wanted=(Item(event="rare"),), recall="x")),
    (link.decode_upward, link.Entries(1, [Event(1.0, "db1", "a")], [Sample(1.0, "db1", {"cpu": 2.0})])),
]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize(("decode", "message"), MESSAGES)
def test_a_message_arrives_as_it_was_sent(decode, message):
    assert decode(wire.encode(message)) == message


@settings(max_examples=500)
@given(st.sampled_from(MESSAGES), st.integers(0, 999), st.integers(0, 4), st.binary(max_size=6))
def test_damaged_bytes_are_read_or_called_malformed(sample, place, cut, junk):
    decode, message = sample
    data = wire.encode(message)
    place %= len(data)
    with suppress(wire.Malformed):
        assert isinstance(decode(data[:place] + junk + data[place + cut :]), msgspec.Struct | list)


@settings(max_examples=300)
@given(st.sampled_from(MESSAGES), st.randoms(use_true_random=False), ANYTHING)
def test_any_value_in_any_field_is_read_or_called_malformed(sample, random, value):
    decode, message = sample
    node = tree = msgspec.msgpack.decode(wire.encode(message))
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
            break
        node = node[key]
    node[key] = value
    with suppress(wire.Malformed):
        assert isinstance(decode(wire.encode(tree)), msgspec.Struct | list)


@pytest.mark.parametrize(
    ("decode", "data"),
    [
        (wire.decode_parcel, b"\x81\xa1x" + b"\x91" * 1_000_000),
        (wire.decode_occurrences, b"\xdd\xff\xff\xff\xff"),
        (wire.decode_readings, b"\x91\x92\x01\xdf\xff\xff\xff\xff"),
        (wire.decode_occurrences, wire.encode([[float("nan"), "a"]])),
        (wire.decode_readings, wire.encode([[1, {str(n): 1 for n in range(wire.MAX_ATTRIBUTES + 1)}]])),
        (
            link.decode_downward,
            wire.encode(
                {"type": "orders", "requests": [{"id": "r", "attributes": ["a"] * (MAX_REQUEST_PARTS + 1)}]}
            ),
        ),
    ],
    ids=["nesting", "claimed list", "claimed map", "nan", "attributes", "request"],
)
def test_a_message_past_a_limit_is_malformed(decode, data):
    with pytest.raises(wire.Malformed):
        decode(data)
