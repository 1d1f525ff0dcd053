"""One module a service. A receiver is its own table of settings, chosen by `type`."""

from knockon.notify.receivers.alertmanager import Alertmanager
from knockon.notify.receivers.base import Channel, DeliveryError, PartlyDelivered, Receiver, open_channel
from knockon.notify.receivers.discard import Discard
from knockon.notify.receivers.email import Email
from knockon.notify.receivers.heartbeat import HeartbeatReceiver
from knockon.notify.receivers.pagerduty import PagerDuty
from knockon.notify.receivers.slack import Slack
from knockon.notify.receivers.webhook import Webhook

AnyReceiver = Webhook | Slack | PagerDuty | Alertmanager | Email | HeartbeatReceiver | Discard

__all__ = [
    "Alertmanager",
    "AnyReceiver",
    "Channel",
    "DeliveryError",
    "Discard",
    "Email",
    "HeartbeatReceiver",
    "PagerDuty",
    "PartlyDelivered",
    "Receiver",
    "Slack",
    "Webhook",
    "open_channel",
]
