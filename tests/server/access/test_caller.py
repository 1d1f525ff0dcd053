import pytest
from hypothesis import given
from hypothesis import strategies as st

from knockon.core.errors import Conflict, Forbidden
from knockon.core.events import Event
from knockon.server.access import Caller
from testbed.server import access_in


def member_of(*patterns):
    return Caller("ana", "viewer", hosts=patterns)


def naive_match(pattern, host):
    if not pattern:
        return not host
    if pattern[0] == "*":
        return any(naive_match(pattern[1:], host[skipped:]) for skipped in range(len(host) + 1))
    return bool(host) and pattern[0] in ("?", host[0]) and naive_match(pattern[1:], host[1:])


names = st.text("aA*?[]!.|\\\n", max_size=5)


@given(st.lists(names, max_size=3), names)
def test_only_star_and_question_mark_are_wildcards(patterns, host):
    expected = any(naive_match(pattern.lower(), host.lower()) for pattern in patterns)
    assert member_of(*patterns).sees(host) == expected


def test_a_pattern_of_many_stars_is_matched_without_endless_backtracking():
    assert not member_of("*a" * 100 + "b").sees("a" * 256)


def test_a_member_of_no_project_sees_nothing():
    assert not member_of().sees("") and not member_of().sees("db1")


def test_what_belongs_to_no_host_takes_the_whole_fleet():
    assert Caller("ben", "viewer").sees(None)
    assert not member_of("*").sees(None)
    with pytest.raises(Forbidden, match="'db1' is not in your projects"):
        member_of("web*").require_hosts(["web1", "db1"])


def test_a_project_with_matchers_holds_the_alerts_that_pass_them_and_no_host_whole(tmp_path):
    def alert(host, **labels):
        return Event(0, host, "Down", labels=labels)

    with access_in(tmp_path) as access:
        access.projects.add("pay", [], ["team=pay"])
        access.projects.add("shop-db", ["db*"], ['env=~"prod.*"'])
        with pytest.raises(Conflict):
            access.projects.add("pay", ["*"])
        ana = access.projects.caller("ana", "operator", ["pay", "shop-db"])
    assert ana.sees_event(alert("web1", team="pay")) and ana.sees_event(alert("db1", env="prod-eu"))
    assert not any(map(ana.sees_event, [alert("web1", team="ads"), alert("web1", env="prod"), alert("db1")]))
    assert not ana.sees("db1") and not ana.covers(("db1",))
    assert ana.covers(None, ["team=pay", "env=test"]) and ana.covers(("db1",), ["env=prod-us"])
    assert not ana.covers(None, ["env=prod"]) and not ana.covers(None, ['team=~"pay|ads"'])
