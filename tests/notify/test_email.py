import email
import ssl
import time
from email import policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from msgspec.structs import replace

from knockon.core.errors import KnockonError
from testbed.support import free_port
from tests.notify.desk import incident
from tests.notify.servers import drained, running

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


class Mailbox:
    def __init__(self):
        self.mails, self.answers, self.answers_for = [], [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answers := self.answers_for.get(address):
            return answers.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.answers:
            return self.answers.pop(0)
        self.mails.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=policy.default))
        )
        return "250 OK"


@pytest.fixture
def mailbox(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    mailbox, port = Mailbox(), free_port()
    server = Controller(
        mailbox,
        "127.0.0.1",
        port,
        ready_timeout=60,
        tls_context=context,
        require_starttls=True,
        auth_required=True,
        authenticator=lambda *args: AuthResult(success=args[-1].password == b"secret", handled=False),
    )
    mailbox.receiver = {
        "type": "email",
        "name": "mail",
        "host": "127.0.0.1",
        "port": port,
        "username": "knockon",
        "password": "secret",
        "sender": "knockon@example.test",
        "to": "ops@example.test",
    }
    server.start()
    yield mailbox
    server.stop()


async def test_an_incident_is_one_mail_thread_and_a_name_cannot_add_a_header(tmp_path, mailbox):
    mailbox.answers = ["451 Try later"]
    alert = incident("db1 größe\r\nBcc: other@example.test =?utf-8?q?=0ABcc:_x@example.test?=")
    async with running(tmp_path, mailbox.receiver) as notifier:
        notifier.submit([replace(alert, resolved_at=1.0)], time.time())
        await drained(notifier, 2)
    (recipients, opened), (_, resolved) = mailbox.mails
    assert (recipients, opened["Bcc"]) == (["ops@example.test"], None)
    assert opened["Subject"].startswith("[Critical] db1 größe")
    assert (resolved["In-Reply-To"], resolved["Subject"][:14]) == (opened["Message-ID"], "Re: [Critical]")
    assert resolved.get_content().startswith("[Resolved]")
    assert f"http://knockon.test/incidents/{alert.id}" in opened.get_content()


async def test_a_recipient_who_is_put_off_gets_the_mail_later_and_holds_nobody_up(tmp_path, mailbox):
    mailbox.answers_for = {"late@example.test": ["451 Greylisted"], "gone@example.test": ["550 No"] * 9}
    receiver = mailbox.receiver | {
        "to": ["ops@example.test", "Late <late@example.test>", "gone@example.test"]
    }
    async with running(tmp_path, receiver) as notifier:
        notifier.submit([incident("a x")], time.time())
        await drained(notifier, 1)
    async with running(tmp_path, receiver) as notifier:
        await drained(notifier, 2)
        assert (notifier.status()[0].waiting, notifier.status()[0].failed) == (0, 0)
    (first_to, first), (second_to, second) = mailbox.mails
    assert (first_to, second_to) == (["ops@example.test"], ["late@example.test"])
    assert first.items() == second.items()


async def test_a_wrong_password_and_an_unknown_certificate_are_named(tmp_path, mailbox, monkeypatch):
    async with running(tmp_path, mailbox.receiver | {"password": "wrong"}) as notifier:
        with pytest.raises(KnockonError, match="SMTP 535"):
            await notifier.test("mail")
        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(KnockonError, match="certificate verify failed"):
            await notifier.test("mail")
