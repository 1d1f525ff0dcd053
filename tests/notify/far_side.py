"""What PagerDuty, Slack, Alertmanager and a webhook's program hold open, going by the requests they get."""

import json
import time
from dataclasses import dataclass
from datetime import datetime


@dataclass(eq=False)
class Page:
    receiver: str
    kind: str
    alerts: set  # the ids of those that it stands for
    critical: bool = False
    acknowledged: bool = False
    last_heard: float = 0
    expires: float = float("inf")


class FarSide:
    def __init__(self):
        self.pages = {}  # the open ones, by receiver and key
        self.rung = []  # each page as it opened or became critical
        self.message = None  # the one that is being sent
        self._posts = 0

    async def post(self, receiver, channel, body, headers=None, url=None):
        self._posts += 1
        for change in getattr(self, f"_{receiver.kind}")(json.loads(body), receiver.name):
            self._change(*change)
        return json.dumps({"ok": True, "ts": str(self._posts)}).encode()

    def open_pages(self):
        self.pages = {key: page for key, page in self.pages.items() if page.expires > time.time()}
        return self.pages.values()

    def _change(self, name, key, step, severity, expires=float("inf")):
        if step == "resolved":
            self.pages.pop((name, key), None)
            return
        is_new = (name, key) not in self.pages
        if is_new and step == "acknowledged":
            return
        page = self.pages.setdefault((name, key), Page(name, "incident", set()))
        if notice := self.message and self.message.notice:
            page.kind = notice.kind
            page.alerts = {each["id"] for each in notice.details.get("alerts", [{"id": notice.id}])}
        page.last_heard, page.expires = time.time(), expires
        page.acknowledged |= step == "acknowledged"
        if step in ("repeated", "worse"):
            page.acknowledged = False
        if is_new or (severity == "critical" and not page.critical):
            page.critical = severity == "critical"
            self.rung.append(page)

    def _pagerduty(self, body, name):
        if action := body.get("event_action"):
            step = {"trigger": "updated", "acknowledge": "acknowledged", "resolve": "resolved"}[action]
            is_new = (name, body["dedup_key"]) not in self.pages  # Only then does it read the severity.
            yield name, body["dedup_key"], step, is_new and body.get("payload", {}).get("severity")

    def _slack(self, body, name):
        label = body["text"][1 : body["text"].index("]")].lower()
        steps = {
            "merged": "resolved",
            "came true": "resolved",
            "still open": "repeated",
            "now critical": "worse",
        }
        yield name, body.get("thread_ts", str(self._posts)), steps.get(label, label), label.split()[-1]

    def _webhook(self, body, name):
        data, step = body["data"], body["type"].split(".")[1]
        yield name, data["id"], "worse" if self.message.worse else step, data["severity"]

    def _alertmanager(self, body, name):
        """Its routing tree goes by the team, unless the receiver is somebody's own."""
        for alert in body:
            labels, end = alert["labels"], datetime.fromisoformat(alert["endsAt"]).timestamp()
            to = labels.get("team", "nobody") if name == "all" else name
            key, step = tuple(sorted(labels.items())), "updated" if end > time.time() else "resolved"
            is_new = (to, key) not in self.pages
            self._change(to, key, step, labels["severity"], end)
            if is_new and step != "resolved" and not self.message:
                self.pages[to, key].alerts = {labels["knockon_id"]}
        return ()
