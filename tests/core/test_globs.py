from hypothesis import given
from hypothesis import strategies as st

from knockon.core.globs import matches_any


def naive(name, glob):
    if not glob:
        return not name
    if glob[0] == "*":
        return any(naive(name[skipped:], glob[1:]) for skipped in range(len(name) + 1))
    return bool(name) and glob[0].lower() in ("?", name[0].lower()) and naive(name[1:], glob[1:])


@given(st.text("aA[]!.\n", max_size=4), st.lists(st.text("aA[]!.*?", max_size=4), max_size=3))
def test_only_the_star_and_the_question_mark_are_special(name, globs):
    assert matches_any(name, globs) == any(naive(name, glob) for glob in globs)


def test_brackets_never_widen_a_glob():
    assert [host for host in ("[::1]", "1", ":") if matches_any(host, ["[::1]*"])] == ["[::1]"]
