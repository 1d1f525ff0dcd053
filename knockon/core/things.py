"""The things that an event is about, at every level, and how things depend on one another."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from knockon.core.events import Labels
from knockon.core.labels import ESTATE_LABELS, KUBERNETES_LABELS, bare_name, is_exporters_pod

SERVICE_LABELS = ("service", "deployment", "statefulset", "app", "application", "service_name")
"""Their values name a set of like hosts."""

MACHINE_LABELS = ("node", "host", "hostname", "hypervisor", "rack", "switch")
"""Their values name something that unlike hosts run on."""

SCOPE_LABELS = ("team", *ESTATE_LABELS)
"""Their values hold too much to be a cause. The narrowest come first."""

# These say what was measured, or by whom. Any other label may name a thing.
_NOT_THINGS = {
    *("alertname", "severity", "priority", "job", "instance", "endpoint", "prometheus", "prometheus_replica"),
    *("replica", "container", "uid", "id", "mountpoint", "device", "fstype", "cpu", "mode", "reason"),
    *("condition", "status", "code", "method", "le", "quantile", "resource", "interface"),
}
_KNOWN = {
    *_NOT_THINGS,
    *SERVICE_LABELS,
    *MACHINE_LABELS,
    *SCOPE_LABELS,
    "namespace",
    *KUBERNETES_LABELS,
}
_OWN_LABELS = (*SERVICE_LABELS, *KUBERNETES_LABELS, *MACHINE_LABELS, "instance")
_MOST_OTHER_LABELS = 4
_EXPORTED = "exported_"
_EXPORTER = re.compile(r"kube-state-metrics|-exporter|kubelet")
_POD_OF_DEPLOYMENT = re.compile(r"(.+)-[0-9a-z]{8,10}-[0-9a-z]{5}")


class Place(NamedTuple):
    """A thing that an event is in, and the label that says so."""

    name: str
    label: str


class Places(Struct, eq=False, gc=False):
    """The things that an event is in."""

    host: str
    label: str  # that names the host, or "host" if none does
    subject: str  # its service or else its host: what stays the same when pods are replaced
    names: tuple[str, ...]  # of its host, its service and its machines
    service: Place | None  # which may be the host itself
    machines: tuple[Place, ...]
    others: tuple[Place, ...]  # by labels that are not well known, and may not be things at all


def places_of(host: str, labels: Labels) -> Places:
    """
    >>> places_of("cart-5d8f7c9b4d-x2x7z", {"pod": "cart-5d8f7c9b4d-x2x7z", "node": "n1"}).names
    ('cart-5d8f7c9b4d-x2x7z', 'cart', 'n1')
    >>> database = places_of("pg-1", {"instance": "pg-1:9100", "service": "node-exporter"})
    >>> database.label, database.service
    ('instance', None)
    """
    if not labels:
        return Places(host, "host", host, (host,), None, (), ())
    labels = subject_labels(labels)
    own_labels, service_labels, machine_labels, other_labels = _roles(tuple(labels))
    own, service = "host", None
    for label in own_labels:
        if (value := labels[label]) == host or (":" in value and bare_name(value) == host):
            own = label
            break
    for label in service_labels:
        if service := _service(labels[label], label):
            break
    if service is None and own == "pod" and (pod := _POD_OF_DEPLOYMENT.fullmatch(host)):
        service = _service(pod[1], "deployment")
    machines = _places(
        *[(labels[label], label) for label in machine_labels if bare_name(labels[label]) != host]
    )
    others = _places(*[(labels[label], label) for label in other_labels]) if other_labels else ()
    subject = service.name if service else host
    names = tuple(dict.fromkeys([host, subject, *[each.name for each in machines]]))
    return Places(host, own, subject, names, service, machines, others)


@lru_cache(maxsize=1024)
def placing_values(names: tuple[str, ...]) -> Callable[[Labels], object]:
    """For labels of these names, what picks the values that `places_of` and the scopes depend on."""
    placing = [name for name in names if name not in _NOT_THINGS or name in ("job", "instance")]
    return itemgetter(*placing) if placing else len


# These are cached to share their results, too: a server may hold the places of very many alerts.
@lru_cache(maxsize=1024)
def _roles(names: tuple[str, ...]) -> list[list[str]]:
    known = (
        [name for name in role if name in names] for role in (_OWN_LABELS, SERVICE_LABELS, MACHINE_LABELS)
    )
    return [*known, sorted(set(names) - _KNOWN)[:_MOST_OTHER_LABELS]]


@lru_cache(maxsize=8192)
def _service(name: str, label: str) -> Place | None:
    return None if _EXPORTER.search(name) else Place(name, label)


@lru_cache(maxsize=8192)
def _places(*pairs: tuple[str, str]) -> tuple[Place, ...]:
    return tuple(Place(bare_name(value), label) for value, label in pairs)


def subject_labels(labels: Labels) -> Labels:
    """The labels that describe an alert's subject: none that is empty, and none of its exporter's own."""
    dropped = ("pod", "service") if is_exporters_pod(labels) else ()
    if not dropped and all(labels.values()):
        return labels
    kept = {name: value for name, value in labels.items() if value and name not in dropped}
    for name in [name for name in kept if dropped and name.startswith(_EXPORTED)]:
        kept[name.removeprefix(_EXPORTED)] = kept.pop(name)
    return kept


def in_one_estate(labels: Labels, others: Labels) -> bool:
    """Whether no label such as `cluster` or `env` sets the two apart."""
    return all(
        labels[name] == others[name] for name in ESTATE_LABELS if labels.get(name) and others.get(name)
    )


class Topology:
    """Pairs of names. If it is directed, the first of a pair depends on the second."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = (), directed: bool = False) -> None:
        self.pairs, self.directed = list(pairs), directed
        needs, needed_by = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for pair in self.pairs:
            one, other = map(bare_name, pair)
            if one != other:
                needs[one].add(other)
                (needed_by if directed else needs)[other].add(one)
        self.depends_on = {name: sorted(names) for name, names in needs.items()}  # or its neighbours
        self.dependants = {name: sorted(names) for name, names in needed_by.items()}

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    def all_dependants(self, name: str) -> set[str]:
        """What depends on a thing, directly or through others.

        >>> sorted(Topology([("web", "api"), ("api", "db")], directed=True).all_dependants("db"))
        ['api', 'web']
        """
        found, pending = {name}, [name]
        while pending:
            fresh = [each for each in self.dependants.get(pending.pop(), ()) if each not in found]
            found.update(fresh)
            pending += fresh
        return found - {name}
