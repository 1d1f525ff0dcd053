"""Telling people: alerts are routed, threaded, queued durably and delivered to receivers."""

from knockon.notify.notifier import Notifier
from knockon.notify.outbox import Delivery, ReceiverStatus
from knockon.notify.routing import Route, Silence
from knockon.notify.settings import NotifySettings

__all__ = ["Delivery", "Notifier", "NotifySettings", "ReceiverStatus", "Route", "Silence"]
