"""Turns each integration of an Alertmanager receiver into a receiver."""

import re
import secrets
from base64 import b64encode
from email.utils import formataddr, getaddresses

from knockon.core.settings import convert_settings
from knockon.notify.from_alertmanager.config import TRUE, AlertmanagerConfig, Table

_ALERTMANAGER_URL = "http://127.0.0.1:9093"


class _NoEquivalentError(Exception):
    pass


class ConvertedReceivers:
    """What has no equivalent becomes an `alertmanager` receiver, with a note."""

    def __init__(self, config: AlertmanagerConfig) -> None:
        self._config = config
        self.tables: list[Table] = []
        self.names: dict[str, list[str]] = {}  # ours, for each of theirs
        self.notes: list[str] = []
        used = {route.receiver for route in self._config.route.walk()}
        taken = {str(receiver.get("name")) for receiver in self._config.receivers}
        for receiver in self._config.receivers:
            if (name := str(receiver.get("name"))) not in used:
                self.notes.append(f"the receiver {name}, which no route names")
                continue
            lists = {key: value for key, value in receiver.items() if key != "name"}
            configs = convert_settings(lists, dict[str, list[Table]], where=f"the receiver {name}")
            tables = [self._integration(name, kind, dict(each)) for kind in configs for each in configs[kind]]
            self.names[name] = []
            distinct = [each for index, each in enumerate(tables) if each not in tables[:index]]
            for table in distinct or [{"type": "discard"}]:
                unique = f"{name}-{table['type']}" if self.names[name] else name
                while self.names[name] and unique in taken:
                    unique += "+"
                taken.add(unique)
                self.names[name].append(unique)
                self.tables.append({"name": unique} | table)

    def _integration(self, name: str, kind: str, config: Table) -> Table:
        converters = {
            "webhook_configs": self._webhook,
            "slack_configs": self._slack,
            "pagerduty_configs": self._pagerduty,
            "email_configs": self._email,
        }
        try:
            if kind not in converters:
                raise _NoEquivalentError("knockon has no such receiver")
            table = converters[kind](config)
        except _NoEquivalentError as reason:
            self.notes.append(
                f"{kind} of {name}: {reason}. Its alerts go to Alertmanager at {_ALERTMANAGER_URL}: set that "
                "`url`, and there remove the receivers that knockon now tells itself"
            )
            split_by = sorted(
                {matcher.name for matcher in self._config.route.matchers_within()} - {"severity"}
            )
            return {"type": "alertmanager", "url": _ALERTMANAGER_URL, "split_by": split_by}
        if kind == "webhook_configs":
            self.notes.append(f"the body of the webhook {name}: it gets knockon's, signed with a new secret")
        if config.get("send_resolved", "").lower() in TRUE:
            del config["send_resolved"]
        if config:
            self.notes.append(f"{', '.join(config)} in {kind} of {name}")
        return table

    def _take(self, config: Table, key: str, default_key: str = "", required: bool = True) -> str:
        """Remove a setting from the receiver's, or find it under `global`."""
        value = config.pop(key, None) or self._config.defaults.get(default_key, "")
        if not value and (f"{key}_file" in config or f"{default_key}_file" in self._config.defaults):
            raise _NoEquivalentError(f"its {key} is in a file")
        if not isinstance(value, str) or "{{" in value:
            raise _NoEquivalentError(f"its {key} is a template")
        if required and not value:
            raise _NoEquivalentError(f"it has no {key}")
        return value

    def _webhook(self, config: Table) -> Table:
        if config.get("http_config") or self._config.defaults.get("http_config"):
            raise _NoEquivalentError("it needs an http_config")
        secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
        return {"type": "webhook", "url": self._take(config, "url"), "secret": secret}

    def _slack(self, config: Table) -> Table:
        url = self._take(config, "api_url", "slack_api_url")
        if url.endswith("/chat.postMessage"):
            raise _NoEquivalentError("it uses a bot's token, which a slack receiver takes as `token`")
        return {"type": "slack", "url": url}

    def _pagerduty(self, config: Table) -> Table:
        url = self._take(config, "url", "pagerduty_url", required=False)
        return {"type": "pagerduty", "routing_key": self._take(config, "routing_key"), "url": url}

    def _email(self, config: Table) -> Table:
        smarthost = re.fullmatch(r"\[?(.+?)\]?:(\d+)", self._take(config, "smarthost", "smtp_smarthost"))
        if not smarthost:
            raise _NoEquivalentError("its smarthost is not a host and a port")
        username, password, require_tls = (
            self._take(config, key, f"smtp_{key}", required=False)
            for key in ("auth_username", "auth_password", "require_tls")
        )
        if username and not password:
            raise _NoEquivalentError("it logs in without a password")
        encrypted = password or (require_tls or "true").lower() in TRUE
        return {
            "type": "email",
            "host": smarthost[1],
            "port": int(smarthost[2]),
            "security": "tls" if smarthost[2] == "465" else "starttls" if encrypted else "none",
            "username": username,
            "password": username and password,
            "sender": self._take(config, "from", "smtp_from"),
            "to": list(map(formataddr, getaddresses([self._take(config, "to")]))),
        }
