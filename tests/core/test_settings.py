from pathlib import Path
from typing import Literal

import pytest

from knockon.core.errors import InputError
from knockon.core.settings import Settings, load_settings, read_secret
from knockon.core.times import Duration, parse_duration


class Check(Settings, frozen=True):
    timeout: Duration = Duration(5)
    path: Path | None = None
    days: tuple[Literal["workdays", "weekends"], ...] = ()


class Example(Settings, frozen=True):
    checks: tuple[Check, ...] = ()


def load(tmp_path, text):
    (tmp_path / "example.toml").write_text(text)
    return load_settings(tmp_path / "example.toml", Example)


def test_durations_and_paths_are_read_as_people_write_them(tmp_path):
    settings = load(tmp_path, '\ufeff[[checks]]\ntimeout = "1m 30s"\npath = "~/x"\n[[checks]]\ntimeout = 2')
    assert settings.checks == (Check(90, Path.home() / "x"), Check(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[checks]]\ntimout = 3", r"unknown setting `checks\[0\].timout`; did you mean 'timeout'\?"),
        ("Checks = []", "did you mean 'checks'"),
        ("zebra = 1", "expected one of: checks"),
        ('[[checks]]\ntimeout = "soon"', r"'soon' is not a duration.*checks\[0\].timeout"),
        (
            '[[checks]]\ndays = ["Workdays"]',
            r"`checks\[0\].days\[0\]` cannot be 'Workdays'; did you mean 'workdays'",
        ),
        ("checks = [", r"example\.toml: .*end of document"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("value", ["", "-1s", "1 month", "1" * 40 + "x", float("nan"), True])
def test_what_is_not_a_duration_is_refused(value):
    with pytest.raises(InputError):
        parse_duration(value)


@pytest.mark.parametrize("text", ["", "\n", "db1\nhunter2\n"])
def test_a_secrets_file_holds_one_line_which_no_message_repeats(tmp_path, text):
    (path := tmp_path / "secret").write_bytes("\ufeffhunter2 \r\n".encode())
    assert read_secret(path) == "hunter2"
    path.write_text(text)
    with pytest.raises(InputError, match="on one line") as refusal:
        read_secret(path)
    assert "hunter2" not in str(refusal.value).removeprefix(str(path))
