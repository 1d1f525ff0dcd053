"""Telling people: alerts are routed, threaded, queued durably and delivered to receivers."""

from knockon.notify.notifier import Notifier
from knockon.notify.outbox import Delivery, ReceiverStatus
from knockon.notify.routes import AlertRoute
from knockon.notify.settings import NotifySettings
from knockon.notify.silences import Silence
from knockon.notify.tables import OUTBOX_SCHEMA

__all__ = [
    "OUTBOX_SCHEMA",
    "AlertRoute",
    "Delivery",
    "Notifier",
    "NotifySettings",
    "ReceiverStatus",
    "Silence",
]
