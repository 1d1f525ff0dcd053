from .notifier import Notifier as Notifier
from .outbox import Delivery as Delivery
from .outbox import ReceiverStatus as ReceiverStatus
from .routes import AlertRoute as AlertRoute
from .settings import NotifySettings as NotifySettings
from .silences import Silence as Silence
from .tables import OUTBOX_SCHEMA as OUTBOX_SCHEMA
