import pytest

from knockon import load_model
from knockon.core.errors import InputError
from knockon.scoring.models.trigger import Trigger
from testbed.support import ROOT


def test_a_model_trained_by_version_1_still_says_when_to_alert_and_why():
    model = load_model(ROOT / "tests" / "formats" / "trained-model-v1" / "anomaly.pmml")
    trigger = Trigger.from_json(model.extensions["trigger"])
    usual, spike = model.predict({"cpu": 0.002}), model.predict({"cpu": 0.5})
    assert (trigger.event, trigger.severity) == ("anomaly", "warning")
    assert usual[trigger.output] < trigger.recover_below < trigger.above < spike[trigger.output]
    assert spike[trigger.causes] == "cpu"


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"version": 2, "when": []}', "newer knockon"), ('{"version": 1}', "damaged"), ("above 3", "damaged")],
)
def test_a_newer_or_damaged_trigger_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Trigger.from_json(text)
