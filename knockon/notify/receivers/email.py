"""E-mail over SMTP. A thread's messages reply to its first."""

import asyncio
import logging
import smtplib
import ssl
from contextlib import closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from knockon.core.errors import InputError
from knockon.notify.notices import Message, one_line, shorten
from knockon.notify.receivers.base import TIMEOUT_S, Channel, DeliveryError, PartlyDelivered, Receiver

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SUBJECT_CHARACTERS = 200

log = logging.getLogger(__name__)


class Email(Receiver, frozen=True, kw_only=True):
    for_people: ClassVar[bool] = True

    host: Annotated[str, Meta(min_length=1)]
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str | None = None
    password: str | None = None
    sender: str
    to: str | Annotated[tuple[str, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        for address in (self.sender, *self._recipients()):
            if "@" not in parseaddr(address)[1] or one_line(address) != address:
                raise InputError(f"{address!r} is not an e-mail address")
        if (self.username is None) != (self.password is None):
            raise InputError("`username` and `password` go together")
        if self.password is not None and self.security == "none":
            raise InputError('a `password` would travel in the clear with `security = "none"`')

    async def send(self, channel: Channel, message: Message, handle: str | None) -> str:
        mail = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
        mail["Message-ID"] = message_id = f"<{message.id.partition('-')[0]}@knockon.invalid>"
        # Many mail programs thread by subject as well, so it changes only when the severity rises.
        # "=?" would start an encoded word, by which a name could hide any text in it.
        subject = shorten(message.headline, _SUBJECT_CHARACTERS).replace("=?", "= ?")
        first_id, _, first_subject = (handle or f"{message_id} {subject}").partition(" ")
        is_reply = first_id != message_id
        subject = subject if message.worse or not is_reply else first_subject
        mail["Subject"] = f"Re: {subject}" if is_reply and not message.worse else subject
        if is_reply:
            mail["In-Reply-To"] = mail["References"] = first_id
        mail["From"], mail["To"] = self.sender, ", ".join(self._recipients())
        mail["Date"], mail["Auto-Submitted"] = formatdate(message.created), "auto-generated"
        mail.set_content("\n\n".join(filter(None, [message.headline, message.text, message.notice.link])))
        try:
            refused = await asyncio.to_thread(self._submit, mail, message.recipients, channel)
        except smtplib.SMTPRecipientsRefused as error:
            code, text = min(error.recipients.values())
            raise _refusal(code, text) from error
        except smtplib.SMTPResponseException as error:
            raise _refusal(error.smtp_code, error.smtp_error) from error
        except UnicodeError as error:
            raise DeliveryError(
                "the host, user name and password must be plain ASCII", retry=False
            ) from error
        except OSError as error:
            raise DeliveryError(f"cannot send through {self.host}: {error}", retry=True) from error
        handle = f"{first_id} {subject}"
        for address, answer in refused.items():
            log.warning(f"notifying {self.name}: {address} was refused: {_refusal(*answer)}")
        if deferred := tuple(address for address, (code, _) in refused.items() if code < 500):
            raise PartlyDelivered(
                f"{', '.join(deferred)}: {_refusal(*refused[deferred[0]])}", deferred, handle
            )
        return handle

    def _recipients(self) -> tuple[str, ...]:
        return (self.to,) if isinstance(self.to, str) else self.to

    def _submit(
        self, mail: EmailMessage, only: tuple[str, ...], channel: Channel
    ) -> dict[str, tuple[int, bytes]]:
        """Return the server's answer for each recipient that it refused while it took others."""
        port = self.port or _PORTS[self.security]
        connection: smtplib.SMTP
        if self.security == "tls":
            connection = smtplib.SMTP_SSL(
                self.host, port, timeout=TIMEOUT_S, context=ssl.create_default_context()
            )
        else:
            connection = smtplib.SMTP(self.host, port, timeout=TIMEOUT_S)
        with closing(connection):
            if self.security == "starttls":
                connection.starttls(context=ssl.create_default_context())
            if self.username is not None and self.password is not None:
                connection.login(self.username, self.password)
            channel.require_active()
            refused = connection.send_message(mail, to_addrs=only or None)
            with suppress(OSError):  # The mail has been accepted, so a bad goodbye must not send it again.
                connection.quit()
        return refused


def _refusal(code: int, text: bytes | str) -> DeliveryError:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return DeliveryError(shorten(f"SMTP {code} {words}", 200), retry=code < 500)
