"""Prometheus's HTTP API, which Thanos, Mimir, Cortex and VictoriaMetrics also speak."""

import base64
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, Generic, TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import msgspec
from msgspec import Struct

from knockon.core.errors import InputError, KnockonError
from knockon.core.events import Labels

TIMEOUT_S = 150  # above Prometheus's own limit for a query
TOKEN_VARIABLE = "KNOCKON_PROMETHEUS_TOKEN"
TENANT_VARIABLE = "KNOCKON_PROMETHEUS_TENANT"

T = TypeVar("T")


class QueryTooLarge(KnockonError):
    """The query would load too many samples, or took too long. One over a shorter range may work."""


class RangeSeries(Struct):
    metric: Labels
    values: list[tuple[float, str]]


class Matrix(Struct):
    result: list[RangeSeries]


class _Answer(Struct, Generic[T], rename="camel"):
    data: T
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics's


class _Config(Struct):
    yaml: str


class _GlobalSection(Struct):
    external_labels: Labels = {}


class _ConfigFile(Struct):
    section: _GlobalSection = msgspec.field(name="global")


class PrometheusClient:
    """Blocking. The token and the tenant default to those in the environment."""

    def __init__(
        self, url: str, token: str | None = None, tenant: str | None = None, timeout_s: float = TIMEOUT_S
    ) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise InputError(f"the Prometheus URL is not valid: {error}") from None
        path = parts.path.rstrip("/").removesuffix("/graph").removesuffix("/query").removesuffix("/api/v1")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"  # with no password to print
        self._timeout_s = timeout_s
        self._headers = {}
        if token := token or os.environ.get(TOKEN_VARIABLE):
            self._headers["Authorization"] = f"Bearer {token}"
        if parts.username:
            pair = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        if tenant := tenant or os.environ.get(TENANT_VARIABLE):
            self._headers["X-Scope-OrgID"] = tenant
        if not all(value.isprintable() for value in self._headers.values()):
            raise InputError("Prometheus's token and tenant must each be on one line")

    def get(self, path: str, shape: type[T], parameters: Mapping[str, object] | None = None) -> T:
        """The `data` of /api/v1/PATH. A partial answer is an error: it would read as a quiet period."""
        kind: Any = _Answer
        try:
            request = urllib.request.Request(
                f"{self.url}/api/v1/{path}?{urlencode(parameters or {})}".rstrip("?")
            )
            for name, value in self._headers.items():
                request.add_unredirected_header(name, value)
            with urllib.request.urlopen(request, timeout=self._timeout_s) as response:
                answer: _Answer[T] = msgspec.json.decode(response.read(), type=kind[shape])
        except urllib.error.HTTPError as error:
            raise self._refusal(error) from None
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"{self.url} does not answer as Prometheus does: {error}") from None
        except (OSError, HTTPException) as error:
            raise KnockonError(f"cannot reach Prometheus at {self.url}: {error}") from None
        # Some releases of Prometheus 2 put their advice on a query's style among the warnings.
        warnings = [each for each in answer.warnings or () if not each.startswith("PromQL info:")]
        if warnings or answer.is_partial:
            raise KnockonError(
                f"{self.url} gave a partial answer: {'; '.join(warnings)[:300] or 'isPartial'!r}"
            )
        return answer.data

    def external_labels(self) -> Labels:
        """What Prometheus adds to all that it sends, but shows in no answer. Other servers have none."""
        import yaml

        try:
            config = yaml.load(self.get("status/config", _Config).yaml, yaml.BaseLoader)
            return msgspec.convert(config, _ConfigFile).section.external_labels
        except (InputError, yaml.YAMLError, msgspec.ValidationError):
            return {}

    def _refusal(self, error: urllib.error.HTTPError) -> KnockonError:
        cause = f"{self.url} answered {error.code}: {error.read(300).decode(errors='replace').strip()!r}"
        if error.code in (422, 503):
            return QueryTooLarge(cause)
        if error.code in (401, 403):
            cause += f"; put USER:PASSWORD@ in the URL, or set {TOKEN_VARIABLE} or {TENANT_VARIABLE}"
        return InputError(cause) if error.code < 500 or error.code == 501 else KnockonError(cause)
