"""The super node's settings. configs/server.toml explains each."""

import ssl
from base64 import b64decode
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import field, structs

from knockon.aggregator.settings import AdminSettings
from knockon.core.errors import InputError
from knockon.core.folders import default_state
from knockon.core.rules import By
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.notify import NotifySettings
from knockon.scoring import LiveSettings
from knockon.scoring.models.bindings import ModelBinding
from knockon.server.access.single_sign_on import OidcSettings
from knockon.sources.prometheus.settings import PrometheusSettings

ADMIN_FOLDER = "admin"  # in the state folder


class TlsSettings(Settings, frozen=True, kw_only=True):
    certificate: Path
    key: Path

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise InputError(f"cannot use {self.certificate} with the key {self.key}: {error}") from error
        return context

    def own_certificate(self) -> bytes:
        """The first of the file's chain, in DER."""
        after_its_heading = self.certificate.read_bytes().partition(b"CERTIFICATE-----")[2]
        return b64decode(after_its_heading.partition(b"-----")[0])


class MiningSettings(Settings, frozen=True, kw_only=True):
    every: Duration = Duration(6 * 3600)  # 0 mines only on request
    history: Duration = Duration(28 * 86400)
    window: Duration = Duration(600)
    by: By = "all"
    put_to_work: bool = True
    topology: Path | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.window < self.history:
            raise InputError("`window` must be above 0, and shorter than `history`")


class ServerSettings(AdminSettings, frozen=True, kw_only=True):
    """Those of the admin node that it embeds, and its own."""

    state: Path = field(default_factory=lambda: default_state("server"))
    listen: str = "127.0.0.1:8470"
    url: str | None = None  # as people reach it, for links; by default from `listen`
    database: str | None = None  # PostgreSQL's URL; by default SQLite in `state`
    peer_url: str | None = None  # as standbys reach it; by default from `listen`
    trusted_proxies: tuple[str, ...] = ()  # addresses or networks whose X-Forwarded-For is believed
    tls: TlsSettings | None = None
    oidc: OidcSettings | None = None
    live: LiveSettings = field(default_factory=LiveSettings)
    mining: MiningSettings = field(default_factory=MiningSettings)
    prometheus: PrometheusSettings = field(default_factory=PrometheusSettings)
    notify: NotifySettings = field(default_factory=NotifySettings)
    models: tuple[ModelBinding, ...] = field(default=(), name="model")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.server or self.token_file or self.server_ca_file:
            raise InputError("`server`, `token_file` and `server_ca_file` are for `knockon admin`")
        for name, url in (("url", self.url), ("peer_url", self.peer_url)):
            if url is not None and urlsplit(url).scheme not in ("http", "https"):
                raise InputError(f"`{name}` is {url!r}: write it like https://knockon.example.org")
        if self.database is not None:
            from knockon.database.postgres import describe

            describe(self.database)
        for proxy in self.trusted_proxies:
            ip_network(proxy, strict=False)  # Its error names the text.
        if len({model.name for model in self.models}) < len(self.models):
            raise InputError("two models have the same name")

    def embedded_admin(self) -> AdminSettings:
        shared = {name: getattr(self, name) for name in AdminSettings.__struct_fields__}
        return structs.replace(AdminSettings(**shared), state=self.state / ADMIN_FOLDER, listen=None)
