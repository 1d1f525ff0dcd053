from msgspec.structs import replace

from knockon.core.alerts import Suspect
from tests.notify.desk import HOOK, START, Desk, event, incident


def test_a_message_leads_with_the_suspect_and_says_what_to_do():
    notes = {
        "summary": "The disk is\nsaturated",
        "runbook_url": "https://wiki.test/io",
        "source_url": "javascript:x",
    }
    cause = replace(event("pg-1 DiskIO", cluster="eu", device="sda"), onset=START - 60, annotations=notes)
    suspects = (
        Suspect("pg-1", {}, 0.7, ("Its alerts began 60 s before the rest.",)),
        Suspect("cart", {}, 0.2, ()),
    )
    alert = replace(incident(cause, event("cart Slow", cluster="eu")), suspects=suspects)
    [message] = Desk(HOOK).at(0, alert).until(30).messages()
    assert message.notice.lines == [
        "Suspect: pg-1 (70%).",
        "Why: Its alerts began 60 s before the rest.",
        "Less likely: cart (20%).",
        "Affected: cart.",
        "Summary: The disk is saturated",
        "Runbook: https://wiki.test/io",
        "Source: javascript:x",
        "Labels: cluster=eu",
        '2026-12-31T23:59:00Z pg-1 DiskIO{device="sda"}',
        "2027-01-01T00:00:00Z cart Slow",
    ]
    assert message.notice.links == {"Runbook": "https://wiki.test/io"}
    told = message.notice.details["cause"]
    assert (told["onset"], told["labels"], told["annotations"]) == (
        "2026-12-31T23:59:00Z",
        cause.labels,
        notes,
    )


def test_alerts_that_differ_only_in_a_label_are_listed_apart_and_repeats_are_not():
    full = [event("db1 DiskFull", at=START + second, mount=mount) for second, mount in enumerate("aba")]
    [message] = Desk().at(0, incident(*full)).until(30).messages()
    assert [line[21:] for line in message.notice.lines[-2:]] == [
        'db1 DiskFull{mount="a"}',
        'db1 DiskFull{mount="b"}',
    ]
    assert message.notice.series == 2
