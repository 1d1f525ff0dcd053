import random

import pytest

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.matchers import Matcher, Matchers, labels_of, parse_matchers


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("{}", []),
        ("team=pay", [("team", "=", "pay")]),
        (' { team = "pay" , env !~ prod.* , } ', [("team", "=", "pay"), ("env", "!~", "prod.*")]),
        ('a="x,y",b!=""', [("a", "=", "x,y"), ("b", "!=", "")]),
        ("a=,b=two words ", [("a", "=", ""), ("b", "=", "two words")]),
        (r'a="say \"hi\"\n\\"', [("a", "=", 'say "hi"\n\\')]),
        (r'a=~"db\d{2}", b=~x{2}', [("a", "=~", r"db\d{2}"), ("b", "=~", "x{2}")]),
        ('"service name"="é", k8s.pod=x', [("service name", "=", "é"), ("k8s.pod", "=", "x")]),
    ],
)
def test_alertmanagers_syntax_is_read(text, expected):
    assert list(parse_matchers(text)) == [Matcher(*parts) for parts in expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pay", "is not a matcher"),
        ('a="open', "is not a matcher"),
        ('a="x" b="y"', "put commas between"),
        ("a=x b=y", "needs a comma"),
        ("a=1,,b=2", "is not a matcher"),
        ('a=~"("', "not a regular expression"),
        ('a=~"(?=x)"', "not a regular expression"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_matchers(text)


@pytest.mark.parametrize(
    ("text", "labels", "matches"),
    [
        ("env=~prod", {"env": "preprod"}, False),
        ("env=~a|b", {"env": "ab"}, False),
        ("env=~prod", {"env": "prod\n"}, False),
        ("env=~pr.d", {"env": "prød"}, True),
        ('env=""', {}, True),
        ("env!=prod", {}, True),
        ("env=~.+", {}, False),
        ("env!~.+", {}, True),
        ("a=1,b=2", {"a": "1"}, False),
        ("a=~(x+)+y", {"a": "x" * 10_000}, False),
    ],
)
def test_expressions_are_anchored_and_a_missing_label_is_empty(text, labels, matches):
    assert parse_matchers(text).matches(labels) is matches


def test_any_matchers_read_back_from_their_text():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices('an"\\\n ,={}~é', k=rng.randint(1, 6)))

    for _ in range(300):
        matchers = Matchers(Matcher(text(), rng.choice(["=", "!="]), text()) for _ in range(2))
        assert parse_matchers(str(matchers)) == parse_matchers(matchers.texts()) == matchers


def test_an_item_of_any_host_has_no_host_label():
    assert labels_of(Item(event="Down", labels={"env": "prod"})) == {"alertname": "Down", "env": "prod"}
