"""An alert that still fires in the same place is close, though it began long before."""

from knockon.scoring.incidents.grouping.closeness import REACH_S
from knockon.scoring.incidents.grouping.estates import separate_from
from knockon.scoring.incidents.grouping.pair import Pair
from knockon.scoring.incidents.groups import Group, Member

_CLOSENESS = 1.5
_LONGEST_WARNING_S = 3600.0
_LONGEST_HOLD_S = 1200.0


def find_forewarning(new: Member, pairs: dict[Group, Pair]) -> None:
    """Of a critical alert: a slow fault, such as a filling disk, warns on its host first."""
    host = new.things[0]
    for each in host.recent:
        group = each.member.group
        alone = group.incident.severity == "warning" and group.hosts == new.group.hosts
        if alone and REACH_S < new.onset - each.last <= _LONGEST_WARNING_S and _fires(each.member, new):
            pairs[group] = Pair(new, each.member, _CLOSENESS, host)


def find_outage(new: Member, pairs: dict[Group, Pair]) -> None:
    """Of a warning with no known onset: it may have been held since its service became critical."""
    event = new.event
    if event.onset is not None or not (event.lasting or event.end):
        return
    service = new.things[new.location.names.index(new.location.subject)]
    for each in service.recent:
        old, group = each.member, each.member.group
        if group.incident.severity == "critical" and 0 <= new.onset - each.last <= _LONGEST_HOLD_S:
            known = pairs.get(group)
            if _fires(old, new) and (known is None or known.closeness * known.company < _CLOSENESS):
                pairs[group] = Pair(new, old, _CLOSENESS, service)


def _fires(old: Member, new: Member) -> bool:
    """In the new alert's estate, as that begins."""
    event = old.event
    active = event.lasting if event.end is None else event.end > new.onset
    is_open = old.group.incident.resolved_at is None
    return active and is_open and not separate_from(new.location.estates)[old.location.estates]
