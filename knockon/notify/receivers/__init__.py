"""One module a service. A receiver is its own table of settings, chosen by `type`."""

from knockon.notify.receivers.alertmanager import Alertmanager
from knockon.notify.receivers.discard import Discard
from knockon.notify.receivers.email import Email
from knockon.notify.receivers.heartbeat import HeartbeatReceiver
from knockon.notify.receivers.pagerduty import PagerDuty
from knockon.notify.receivers.slack import Slack
from knockon.notify.receivers.webhook import Webhook

AnyReceiver = Webhook | Slack | PagerDuty | Alertmanager | Email | HeartbeatReceiver | Discard
