"""What one call to the scorer did."""

from msgspec import Struct

from knockon.core.alerts import Alert


class Update(Struct):
    raised: list[Alert] = []
    changed: list[Alert] = []
    resolved: list[Alert] = []

    def alerts(self) -> list[Alert]:
        """Each alert that is new or different, once."""
        return list({id(alert): alert for alert in (*self.raised, *self.changed, *self.resolved)}.values())
