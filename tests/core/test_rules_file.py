import pytest

from knockon.core.errors import InputError
from knockon.core.rules import read_rules
from testbed.support import ROOT

RULE = '{"antecedent": [{"host": "db", "event": "io"}], "consequent": {"event": "slow"}, "confidence": %s}'


def test_a_hand_written_rule_needs_only_items_and_a_confidence(tmp_path):
    (tmp_path / "rules.json").write_text(f'{{"rules": [{RULE % 0.5}]}}')
    assert [str(rule) for rule in read_rules(tmp_path / "rules.json").rules] == ["db io → slow"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3, "rules": {}}', "its version is 3"),
        (f'{{"rules": [{RULE % 82}]}}', r"rules\[0\].confidence"),
        ('{"rules": [%s]}' % (RULE % '1, "lift": "nan"'), "lift is not a finite number"),
        ('{"rules": [], "schedules": [{"event": "a", "period_s": 9, "time_zone": "Mars"}]}', "no time zone"),
        ("[" * 100_000, "rules.json"),
    ],
    ids=["newer", "percent", "nan", "zone", "deep"],
)
def test_a_bad_rules_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rules(tmp_path / "rules.json")


@pytest.mark.parametrize(
    ("sides", "shared"),
    [
        ('"antecedent": [{"event": "io"}], "consequent": {"event": "slow"}', ("host",)),
        ('"antecedent": [{"event": "io"}], "consequent": {"event": "slow"}, "same": []', ()),
        ('"antecedent": [{"event": "io"}], "consequent": {"host": "web", "event": "slow"}', ()),
        ('"antecedent": [{"event": "io"}], "consequent": {"event": "slow", "labels": {"a": "b"}}', ()),
    ],
)
def test_a_rule_between_bare_kinds_holds_on_one_host_unless_it_says_otherwise(tmp_path, sides, shared):
    (tmp_path / "rules.json").write_text(f'{{"version": 1, "rules": [{{{sides}, "confidence": 1}}]}}')
    assert read_rules(tmp_path / "rules.json").rules[0].shared == shared


def test_a_version_2_file_keeps_its_levels():
    [rule] = read_rules(ROOT / "tests/formats/rules-v2/rules.json").rules
    assert (rule.consequent.event, rule.hold_s) == ("FilesystemAlmostFull", 120)
    assert rule.shared == ("instance", "mountpoint")
