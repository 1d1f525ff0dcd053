"""How a trained model says when it should raise an event, so that it goes live with no settings.

It is JSON in the model's header: `<Extension extender="knockon" name="trigger" value="{...}"/>`.
"""

import msgspec

from knockon.core.errors import InputError
from knockon.core.events import Severity

TRIGGER_EXTENSION = "trigger"
TRIGGER_VERSION = 1


class Trigger(msgspec.Struct, frozen=True, kw_only=True):
    version: int = TRIGGER_VERSION
    event: str
    """The kind of event that starts when `output` passes `above`, and ends under `recover_below`."""
    output: str
    above: float
    recover_below: float
    severity: Severity = "warning"
    causes: str | None = None
    """A text output that names the attributes to blame."""

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> "Trigger":
        try:
            if (version := msgspec.json.decode(text, type=_TriggerHeader).version) > TRIGGER_VERSION:
                raise InputError(f"the model's trigger has version {version}, which needs a newer knockon")
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"the model's trigger is damaged: {error}") from error


class _TriggerHeader(msgspec.Struct):
    version: int
