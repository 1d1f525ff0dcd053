"""The server's port, on which one application answers at a time."""

import hashlib
import logging
import socket
from ipaddress import ip_address

from aiohttp import web
from aiohttp.log import server_logger

from knockon.aggregator.settings import parse_listen
from knockon.core.errors import KnockonError
from knockon.server.settings import TlsSettings
from knockon.server.web.api.problems import is_our_fault

_SHUTDOWN_WAIT_S = 5

log = logging.getLogger(__name__)


class Listener:
    """It stays open between applications, so that a take-over refuses no connection."""

    def __init__(self, listen: str, tls: TlsSettings | None) -> None:
        self._tls = tls.context() if tls else None
        self.fingerprint = hashlib.sha256(tls.own_certificate()).digest() if tls else None
        host, port = parse_listen(listen)
        is_v6 = ":" in host
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
            )
        except OSError as error:
            raise KnockonError(f"cannot listen on {listen}: {error.strerror}; see --listen") from error
        address, port = self._socket.getsockname()[:2]
        if not tls and not ip_address(address).is_loopback:
            log.warning(
                "tokens and passwords cross the network unencrypted: set [tls], or put a TLS proxy in front"
            )
        name = socket.gethostname() if ip_address(address).is_unspecified else f"[{host}]" if is_v6 else host
        self.url = f"{'https' if tls else 'http'}://{name}:{port}"
        self._runner: web.AppRunner | None = None
        server_logger.addFilter(is_our_fault)

    async def answer_with(self, app: web.Application | None) -> None:
        """Give new connections to this application, and close those of the one before."""
        former, self._runner = self._runner, None
        if app is not None:
            self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_WAIT_S)
            await self._runner.setup()
            await web.SockSite(self._runner, self._socket.dup(), ssl_context=self._tls).start()
        if former:
            await former.cleanup()

    async def close(self) -> None:
        with self._socket:
            await self.answer_with(None)
