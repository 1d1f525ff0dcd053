"""A receiver's share of an alert, divided by team, for a receiver that routes each part by itself."""

from collections import defaultdict

from msgspec.structs import replace

from knockon.core.alerts import stable_id
from knockon.core.events import SEVERITIES, Event
from knockon.notify.notices import TeamPart
from knockon.notify.shares import OVER_AFTER_S, EventGroup, Mode, ReceiverShare, ThreadHistory, ends_of


def note_parts(
    share: ReceiverShare,
    history: ThreadHistory,
    own: list[EventGroup],
    left: list[EventGroup],
    split_by: tuple[str, ...],
    lead: Event | None,
    now: float,
) -> None:
    """Give the share a part for each team and severity that has yet to recover, the gravest first.

    Those of its `own` events that it is not told of make parts that are held. What is `left` to the owner
    of the suspect goes to the team of the `lead` event.
    """
    told = [] if share.mode is Mode.HELD else share.events.copy()
    told_ids = set(map(id, told))
    held = [event for group in own for event in group.events if id(event) not in told_ids]
    if lead and share.owns_suspect:
        for event in (_addressed(event, lead, split_by) for group in left for event in group.unsilenced):
            is_over = event.end is not None and event.end < now - OVER_AFTER_S - share.wait_s
            (held if is_over or share.mode is not Mode.TOLD else told).append(event)
    groups: dict[tuple[int, bool, tuple[str | None, ...]], list[Event]] = defaultdict(list)
    for is_held, events in enumerate((told, held)):
        for event in events:
            team = tuple([event.event if n == "alertname" else event.labels.get(n) for n in split_by])
            groups[-SEVERITIES.index(event.severity), bool(is_held), team].append(event)
    parts, going_on = [], []
    for (_, is_held, team), events in sorted(groups.items(), key=lambda item: item[0][:2]):
        first = lead if lead and lead in events else events[0]
        parts.append(
            part := TeamPart(stable_id(team), first.item, first.severity, first.annotations, is_held)
        )
        if not (ends := ends_of(events)) or ends[1] > now:
            going_on.append(part)
            share.changes_at += [ends[1]] if ends else []
    # A first message has to name its teams, even if all is over.
    share.parts = going_on if history.told or (going_on and not share.recovered) else parts


def _addressed(event: Event, lead: Event, split_by: tuple[str, ...]) -> Event:
    """Another team's event, with the labels that take it to the suspect's owner."""
    labels = {name: value for name, value in event.labels.items() if name not in split_by}
    owner = {name: value for name, value in lead.labels.items() if name in split_by}
    return replace(event, labels=labels | owner)
