"""Label matchers, with Alertmanager's syntax and meaning: `team="pay"`, `env=~"prod.*"`.

A regular expression is RE2 and must match the whole value. A missing label is the empty string.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, cast

import re2

from knockon.core.errors import InputError
from knockon.core.events import Event, Item, Labels

Operator = Literal["=", "!=", "=~", "!~"]

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_BARE_NAME = r"""[^\s{}!=~,\\"'`]++"""
_MATCHER = re.compile(
    rf'\s*+({_QUOTED}|{_BARE_NAME})\s*+(=~|!~|!=|=)\s*+({_QUOTED}|(?:[^",\\]|\\[^,]?)*+)\s*+(?:,|\Z)',
    re.DOTALL,
)
_SECOND_MATCHER = re.compile(r"\s\w++\s*+(?:=|!=|!~)")
_ESCAPE = re.compile(r'\\(["\\n])')  # any other backslash is itself, so `\d` needs no doubling
_REMEMBERED_VALUES = 1024  # for each expression: a storm repeats few values, and a call into RE2 is slow


@dataclass(frozen=True, slots=True)
class Matcher:
    """A test of one label. Raises InputError for a regular expression that RE2 refuses."""

    name: str
    operator: Operator
    value: str
    accepts: Callable[[str], bool] = field(init=False, repr=False, compare=False)
    """Whether a value of the label passes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "accepts", _value_test(self.operator, self.value))

    def __str__(self) -> str:
        name = self.name if re.fullmatch(_BARE_NAME, self.name) else _quote(self.name)
        return f"{name}{self.operator}{_quote(self.value)}"


class Matchers(tuple[Matcher, ...]):
    """Matchers that must all pass. With none, everything passes."""

    __slots__ = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for matcher in self:  # noqa: SIM110 (twice as fast as all(), on a hot path)
            if not matcher.accepts(labels.get(matcher.name, "")):
                return False
        return True

    def texts(self) -> list[str]:
        """The form in which they are stored and shown, which `parse_matchers` reads back."""
        return [str(matcher) for matcher in self]

    def __str__(self) -> str:
        return ", ".join(self.texts())


def parse_matchers(text: str | Iterable[str]) -> Matchers:
    """Read matchers from a text, or from each of a list of texts. Raises InputError.

    >>> matchers = parse_matchers('{team=pay, env=~"prod.*"}')
    >>> print(matchers)
    team="pay", env=~"prod.*"
    >>> matchers.matches({"team": "pay", "env": "preprod"})
    False
    """
    texts = [text] if isinstance(text, str) else text
    return Matchers(matcher for one in texts for matcher in _parse(one))


def labels_of(subject: Event | Item) -> Labels:
    """What matchers see: its labels, with `alertname`, `host` and `severity` where it has no such label.

    >>> labels_of(Event(0, "db1", "DiskFull", labels={"severity": "page"}))
    {'alertname': 'DiskFull', 'host': 'db1', 'severity': 'page'}
    """
    own = {"alertname": subject.event}
    if subject.host is not None:
        own["host"] = subject.host
    if isinstance(subject, Event):
        own["severity"] = subject.severity
    own.update(subject.labels)
    return own


def _parse(text: str) -> Iterator[Matcher]:
    rest = text.strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    position = 0
    while position < len(rest):
        found = _MATCHER.match(rest, position)
        if not found:
            raise InputError(
                f'{rest[position:].strip()[:100]!r} is not a matcher; write one as team="pay" or '
                'env=~"prod.*", with =, !=, =~ or !~, and put commas between them'
            )
        name, operator, value = found.groups()
        if not value.startswith('"') and _SECOND_MATCHER.search(value):
            raise InputError(
                f"{found[0].strip()[:100]!r} needs a comma between matchers, or quotes around the value"
            )
        yield Matcher(_unquote(name), cast(Operator, operator), _unquote(value.rstrip()))
        position = found.end()


def _quote(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'


def _unquote(text: str) -> str:
    inner = text[1:-1] if text.startswith('"') else text
    return _ESCAPE.sub(lambda escape: "\n" if escape[1] == "n" else escape[1], inner)


def _value_test(operator: Operator, value: str) -> Callable[[str], bool]:
    if operator == "=":
        return value.__eq__
    if operator == "!=":
        return value.__ne__
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(value.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise InputError(f"{value[:100]!r} is not a regular expression: {reason[:100]}") from None
    wanted = operator == "=~"

    @lru_cache(_REMEMBERED_VALUES)
    def accepts(text: str) -> bool:
        return (pattern.fullmatch(text.encode(errors="replace")) is not None) == wanted

    return accepts
