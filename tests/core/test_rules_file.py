import pytest

from knockon.core.errors import InputError
from knockon.core.rules import read_rules

RULE = '{"antecedent": [{"host": "db", "event": "io"}], "consequent": {"event": "slow"}, "confidence": %s}'


def test_a_hand_written_rule_needs_only_items_and_a_confidence(tmp_path):
    (tmp_path / "rules.json").write_text(f'{{"rules": [{RULE % 0.5}]}}')
    assert [str(rule) for rule in read_rules(tmp_path / "rules.json").rules] == ["db io → slow"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 2, "rules": {}}', "its version is 2"),
        (f'{{"rules": [{RULE % 82}]}}', r"rules\[0\].confidence"),
        ('{"rules": [%s]}' % (RULE % '1, "lift": "nan"'), "lift is not a finite number"),
        ("[" * 100_000, "rules.json"),
    ],
    ids=["newer", "percent", "nan", "deep"],
)
def test_a_bad_rules_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rules(tmp_path / "rules.json")
