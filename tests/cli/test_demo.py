import re

from testbed.support import run_knockon


def test_the_demo_detects_mines_warns_and_groups(tmp_path):
    printed = run_knockon("demo", cwd=tmp_path).stdout
    assert "The webhook hears 1 page: pg-1" in printed
    assert "cpu_busy" in printed
    assert printed.count("[planted") >= 6
    cause, effect = re.search(r"injected: (.*)\.\n.*\n.*knock-on happens: (.*)\.", printed).groups()
    assert f"the webhook hears: {effect} is expected" in printed
    assert f"under its cause: {cause}" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["knockon-demo.html"]
