"""Finding a client's address when its request came through a proxy or a standby."""

import hmac
from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from aiohttp import web

# From a standby: the active server's secret, a space, and the client's address.
RELAY_HEADER = "Knockon-Relay"


class ClientAddresses:
    def __init__(self, trusted_proxies: Sequence[str], relay_secret: str = "") -> None:
        self._proxies = [ip_network(each, strict=False) for each in trusted_proxies]
        self._relay_secret = relay_secret.encode()

    def of(self, request: web.Request) -> str:
        """The last address on its way that is not a trusted proxy's. Earlier ones may be made up."""
        secret, _, relayed = request.headers.get(RELAY_HEADER, "").partition(" ")
        if secret and hmac.compare_digest(secret.encode(errors="replace"), self._relay_secret):
            return relayed
        address = request.remote or ""
        earlier = [hop for line in request.headers.getall("X-Forwarded-For", ()) for hop in line.split(",")]
        while earlier and self._is_proxy(address):
            address = _without_port(earlier.pop().strip())
        return address

    def _is_proxy(self, address: str) -> bool:
        try:
            return any(ip_address(address) in network for network in self._proxies)
        except ValueError:
            return False


def _without_port(hop: str) -> str:
    """
    >>> [_without_port(hop) for hop in ("10.0.0.1:5000", "[2001:db8::1]:5000", "2001:db8::1")]
    ['10.0.0.1', '2001:db8::1', '2001:db8::1']
    """
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop
