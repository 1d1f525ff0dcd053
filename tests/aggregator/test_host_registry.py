from knockon.aggregator.host_registry import HostRegistry
from knockon.core.requests import MonitoringRequest, Orders
from knockon.core.wire import Heartbeat

ORDERS = Orders(
    requests=(MonitoringRequest(id="r", hosts=("db1", "secret"), attributes=("cpu",), until=1000),)
)


def answer(registry, now=0, **heartbeat):
    registry.hear("db1", Heartbeat(interval_s=10, **heartbeat), sent=now, now=now)
    return registry.missing_assignment("db1", now)


def test_an_assignment_is_sent_until_a_heartbeat_shows_it_and_names_no_other_host():
    registry = HostRegistry([], ORDERS)
    assignment = answer(registry)
    assert [(request.id, request.hosts) for request in assignment.requests] == [("r", ())]
    assert answer(registry, assignment=assignment.digest, requests=("r",)) is None


def test_a_host_that_ended_a_request_early_gets_it_again():
    registry = HostRegistry([], ORDERS)
    digest = answer(registry).digest
    assert answer(registry, now=500, assignment=digest).sent == 500
    assert answer(registry, now=1000, assignment=digest) is None


def test_until_a_super_node_has_spoken_hosts_keep_what_they_have():
    assert answer(HostRegistry([], None), assignment="from before", requests=("r",)) is None
