"""Prometheus's text format, from an HTTP endpoint or a file. A file may also hold just a number."""

import re
from contextlib import closing, suppress
from typing import BinaryIO
from urllib.parse import urlsplit

from knockon.agent.collectors.interface import Measures, Rates
from knockon.agent.settings import EndpointSettings, FileSettings
from knockon.core.errors import InputError
from knockon.core.globs import glob_matcher

MAX_TEXT_BYTES = 8 * 2**20

# prometheus_client's parser would add 2.3 MiB to an agent, and takes three times the CPU: seven times
# when a few metrics are chosen, since it cannot skip the rest. It also refuses a page for one bad line.
_QUOTED = r'"((?:[^"\\]|\\.)*+)"'
_LABEL = re.compile(rf"\b(\w++)\s*+=\s*+{_QUOTED}")
_SERIES = re.compile(rf'(?!\d)([\w:][\w:.-]*+)(?:\s*+\{{((?:[^"}}]|{_QUOTED})*+)\}}|\s)\s*+(\S++)')


class Endpoint:
    """Follows no redirect: only the host's own settings say what an agent reads."""

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._rates = Rates[str]()
        try:
            self._url = urlsplit(settings.url)
            if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.port == 0:
                raise ValueError("it must start with http:// or https://")
        except ValueError as error:
            raise InputError(f"the url of prometheus {settings.name!r}: {error}") from error

    def __call__(self) -> dict[str, float]:
        from http.client import HTTPConnection, HTTPSConnection  # A megabyte that most agents need not carry.

        url = self._url
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        with closing(connect(url.hostname or "", url.port, timeout=self._settings.timeout)) as connection:
            target = f"{url.path or '/metrics'}?{url.query}".removesuffix("?")
            connection.request("GET", target, headers={"Accept": "text/plain;version=0.0.4"})
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RuntimeError(f"HTTP status {response.status}")
                text = _read_text(response)
                if response.length:  # Its last number may have lost digits.
                    raise RuntimeError("the answer was cut short")
        return parse_text(text, self._settings.metrics).attributes(self._settings.name, self._rates)


class TextFile:
    def __init__(self, settings: FileSettings) -> None:
        self._settings = settings
        self._rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        with self._settings.path.open("rb") as file:
            text = _read_text(file)
        with suppress(ValueError):
            return {self._settings.name: float(text)}
        if not any(measures := parse_text(text)):
            raise ValueError(f"{self._settings.path} holds neither a number nor lines of `name value`")
        return measures.attributes(self._settings.name, self._rates)


def parse_text(text: str, metrics: tuple[str, ...] = ("*",)) -> Measures:
    """Each series is named by its metric and then its labels' values, in the order of the labels' names.

    >>> parse_text('# TYPE hits counter\\nhits{path="/",code="200"} 7\\nqueue 3 1700000000')
    Measures(gauges={'queue': 3.0}, counters={'hits_200_/': 7.0})
    """
    measures = Measures({}, {})
    counters: set[str] = set()
    is_chosen = glob_matcher(metrics)
    for line in re.split(r"[\r\n]+", text):
        match line.split(maxsplit=4):
            case ["#", "TYPE", family, "counter"]:
                counters |= {family, f"{family}_total"}
            case ["#", "TYPE", family, "histogram" | "summary"]:
                counters |= {f"{family}_{part}" for part in ("bucket", "sum", "count")}
            case _ if (series := _SERIES.match(line.strip())) and is_chosen(series[1]):
                name = "_".join([series[1], *(value for _, value in sorted(_LABEL.findall(series[2] or "")))])
                with suppress(ValueError):
                    (measures.counters if series[1] in counters else measures.gauges)[name] = float(series[4])
    return measures


def _read_text(stream: BinaryIO) -> str:
    if len(data := stream.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise ValueError(f"more than {MAX_TEXT_BYTES // 2**20} MiB of text")
    return data.decode("utf-8-sig", errors="replace")
