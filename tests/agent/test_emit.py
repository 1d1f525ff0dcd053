import asyncio
import io
import json
import shutil
import subprocess

import pytest

from knockon.agent import wakeup
from knockon.agent.emit import emit
from knockon.agent.event_lines import Line, read_lines, to_event
from knockon.core.errors import InputError, KnockonError
from knockon.core.labels import MAX_LABELS
from knockon.core.wire import Occurrence
from testbed.server import TOKEN, serving
from testbed.support import KNOCKON, ROOT, call_knockon
from tests.agent.support import drain, open_spool


def read(text):
    return list(map(Occurrence.of, read_lines(io.BytesIO(text.encode()), Line(""))))


def test_events_emitted_at_once_while_no_agent_runs_are_all_there_when_it_starts(tmp_path):
    emits = [subprocess.Popen([*KNOCKON, "emit", f"job {n}", "--state", tmp_path / "new"]) for n in range(4)]
    assert [each.wait() for each in emits] == [0] * 4
    with open_spool(tmp_path / "new") as spool:
        assert sorted(each.event for each in drain(spool)[0]) == [f"job {n}" for n in range(4)]


def test_a_deploy_is_one_line_and_takes_the_agents_labels_too(tmp_path):
    options = "--severity change --label service=pay --label env=canary --annotation summary=v=2"
    call_knockon("emit", "deploy", *options.split(), "--onset=5", "--time=6", "--end=7", "--state", tmp_path)
    with open_spool(tmp_path, labels={"env": "prod", "team": "a"}) as spool:
        labels = {"service": "pay", "env": "canary", "team": "a"}
        assert drain(spool)[0] == [Occurrence(6, "deploy", "change", 7, False, 5, labels, {"summary": "v=2"})]


async def test_a_pipeline_with_no_agent_posts_its_deploy_to_the_server(tmp_path, monkeypatch):
    monkeypatch.setenv("KNOCKON_TOKEN", TOKEN)
    options = ["--severity=change", "--label=service=pay", "--annotation=summary=v2"]
    async with serving(tmp_path) as api:
        await asyncio.to_thread(call_knockon, "emit", "deploy", *options, "--server", api.url)
        (event,) = await api.wait_for_items("events")
    assert (event["host"], event["event"], event["severity"]) == ("pay", "deploy", "change")
    assert (event["labels"], event["annotations"]) == ({"service": "pay"}, {"summary": "v2"})


def test_a_tilde_in_the_state_folder_means_the_same_as_it_does_to_the_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    call_knockon("emit", "a", "--state=~/agent")
    with open_spool(tmp_path / "agent") as spool:
        assert [each.event for each in drain(spool)[0]] == ["a"]


def test_options_fill_in_what_a_line_lacks():
    lines = b'{"event": "a", "labels": {"env": "test", "build": 7}, "severity": "info"}\n{"event": "b"}'
    events = read_lines(io.BytesIO(lines), Line("", severity="change", labels={"env": "prod"}))
    assert [(each.severity, each.labels) for each in events] == [
        ("info", {"env": "test", "build": "7"}),
        ("change", {"env": "prod"}),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--label pay", "NAME=VALUE"),
        ("--label a=1 --label a=2", "two values"),
        ("--host db1", "needs --server"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, options, cause):
    assert cause in call_knockon("emit", "a", *options.split(), "--state", tmp_path, status=2).stderr


def test_the_agents_labels_never_push_an_accepted_event_past_the_limit(tmp_path):
    event = Occurrence(1, "a", labels={f"l{n}": "" for n in range(MAX_LABELS)})
    emit(tmp_path, [event])
    with open_spool(tmp_path, labels={"env": "prod"}) as spool:
        assert drain(spool)[0] == [event]


async def test_an_agent_that_still_runs_version_1_is_given_only_what_it_can_read(tmp_path):
    shutil.copytree(ROOT / "tests/formats/spool-v1", tmp_path, dirs_exist_ok=True)
    with wakeup.listen(tmp_path, lambda: None):
        emit(tmp_path, [Occurrence(1, "plain")])
        with pytest.raises(KnockonError, match="restart it"):
            emit(tmp_path, [Occurrence(2, "refused", "change")])
    emit(tmp_path, [Occurrence(3, "deploy", "change")])
    with open_spool(tmp_path) as spool:
        assert [each.event for each in drain(spool)[0]][-2:] == ["plain", "deploy"]


def test_one_bad_line_refuses_them_all_and_is_named(tmp_path):
    result = call_knockon("emit", "--state", tmp_path, input='{"event": "a"}\n\n{"time": 1}\n', status=2)
    assert "line 3" in result.stderr and "`event`" in result.stderr
    with open_spool(tmp_path) as spool:
        assert drain(spool) == ([], [])


@pytest.mark.parametrize(
    "time",
    [
        "1798761600",
        '"1798761600"',
        "1798761600000",
        "1798761600000000000",
        '"2027-01-01T00:00:00Z"',
        '"2027-01-01 01:00:00+01:00"',
        '"2027-01-01 00:00:00 UTC"',
        '"2027-01-01"',
    ],
)
def test_a_time_is_a_date_or_an_epoch_number(time):
    line = f'\ufeff{{"time": {time}, "event": "a", "severity": "Critical", "host": "ignored"}}\r\n'
    assert read(line) == [Occurrence(1798761600, "a", "critical")]


def test_lines_without_a_time_stay_distinct_events():
    assert len({round(each.time * 1e6) for each in read('{"event": "a"}\n' * 5000)}) == 5000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"event": " "}', "1 to 256 characters"),
        ('{"event": "a", "time": "01/02/2027"}', "is not a time"),
        ('{"event": "a", "time": "nan"}', "between 1970 and 2100"),
        ('{"event": "a", "time": 5, "end": 4}', "end is before"),
        ('{"event": "a", "time": 5, "onset": 6}', "onset is after"),
        ('{"event": "a", "labels": {"": "b"}}', "line 1"),
        ('{"event": "a", "severity": "critcal"}', "did you mean 'critical'"),
        ('{"event": "a", "x": ' + "[" * 50_000, "line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_explained(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        emit(tmp_path, read(line))


def test_a_time_under_another_name_is_pointed_out_once(caplog):
    read('{"event": "a", "host": "b", "Timestamp": 5}\n' * 2)
    assert ["'Timestamp' is ignored" in message for message in caplog.messages] == [True]


def test_a_clock_past_2100_puts_nothing_unreadable_in_the_spool(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 5e9)
    with pytest.raises(InputError, match="between 1970 and 2100"):
        to_event(Line("a"))


@pytest.mark.limit(
    "an event's or host's name, from an agent",
    "an event's time, from an agent or `emit`",
    "a line of `knockon emit`",
)
@pytest.mark.parametrize(
    ("within", "past", "cause"),
    [
        ({"event": "é" * 256}, {"event": "é" * 257}, "1 to 256 characters"),
        ({"time": "1970-01-01"}, {"time": "1969-12-31T23:59:59"}, "between 1970 and 2100"),
        ({"time": "2100-01-01"}, {"time": "2100-01-01T00:00:01"}, "between 1970 and 2100"),
        ({"x": "." * (2**16 - 23)}, {"x": "." * (2**16 - 22)}, "longer than 65,536 bytes"),
    ],
    ids=["name", "early", "late", "line"],
)
def test_a_line_past_a_limit_refuses_them_all(tmp_path, within, past, cause):
    good, bad = (json.dumps({"event": "a"} | fields) + "\n" for fields in (within, past))
    call_knockon("emit", "--state", tmp_path, input=good)
    refusal = call_knockon("emit", "--state", tmp_path, input=good + bad, status=2).stderr
    assert "line 2" in refusal and cause in refusal
    with open_spool(tmp_path) as spool:
        assert [each.event for each in drain(spool)[0]] == [within.get("event", "a")]
