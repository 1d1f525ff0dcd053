import pytest

from knockon.core.errors import InputError
from knockon.core.labels import (
    MAX_LABELS,
    MAX_LABELS_LENGTH,
    check_labels,
    host_of,
    known_severity,
    severity_of,
)

STATE_METRICS = {"job": "kube-state-metrics", "instance": "10.0.0.7:8080", "namespace": "shop"}
ITS_POD = {"pod": "monitoring-kube-state-metrics-6b9", "service": "kube-state-metrics"}


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        (STATE_METRICS | {"pod": "cart-1", "node": "n1", "deployment": "cart"}, "cart-1"),
        (STATE_METRICS | {"pod": "node-exporter-x7"}, "node-exporter-x7"),
        (STATE_METRICS | ITS_POD | {"exported_pod": "cart-1", "exported_namespace": "shop"}, "cart-1"),
        (STATE_METRICS | ITS_POD | {"deployment": "cart"}, "cart"),
        (STATE_METRICS | ITS_POD | {"node": "n1"}, "n1"),
        (STATE_METRICS | {"pod": "ksm-1", "exported_namespace": "shop", "statefulset": "pg"}, "pg"),
        (STATE_METRICS | {"node": "n1", "exported_node": "n2"}, "n2"),
        ({"job": "node-exporter", "instance": "n1:9100", "pod": "prometheus-node-exporter-x7"}, "n1"),
        ({"job": "kubelet", "instance": "10.0.0.2:10250", "node": "n1", "persistentvolumeclaim": "pg"}, "pg"),
        ({"job": "blackbox", "instance": "https://user:secret@shop.example:8443/a?b=c:1"}, "shop.example"),
        ({"instance": "http://[2001:db8::1]:80/"}, "2001:db8::1"),
        ({"instance": "gateway:9091", "exported_instance": "batch1"}, "batch1"),
        ({"instance": "db1:9100", "node": "0"}, "db1"),
        ({"host": "web1", "node": "n1", "service": "web"}, "web1"),
        ({"instance": "db1:9100", "pod": ""}, "db1"),
        ({"service": "cart", "job": "apps"}, "cart"),
    ],
)
def test_the_host_is_what_the_alert_is_about(labels, host):
    assert host_of(labels) == host


def test_a_chosen_host_label_comes_first_where_it_is_present():
    assert host_of({"machine": "m1:22", "pod": "cart-1"}, "machine") == "m1"
    assert host_of({"pod": "cart-1"}, "machine") == "cart-1"


@pytest.mark.parametrize(
    ("severity", "words"),
    [
        ("critical", ["High", "Major", "P1", "1 - Critical", "2-High", "err", "Disaster", "sev 2", "2"]),
        ("warning", ["Average", "Minor", "low", "3 - Moderate", "P4 (Low)", "4"]),
        ("info", ["Information", " none ", "5 - Info", "7"]),
        ("change", ["change"]),
    ],
)
def test_severities_are_read_as_tools_spell_them(severity, words):
    assert {known_severity(word) for word in words} == {severity}


@pytest.mark.parametrize("word", ["", "purple", "12", "-1", "1 - Purple"])
def test_an_unknown_severity_is_known_to_be_so_and_still_notifies(word):
    assert (known_severity(word), severity_of(word)) == (None, "warning")


@pytest.mark.limit
def test_labels_are_taken_up_to_the_limits_and_refused_by_name_beyond():
    most = {f"l{n}": "v" for n in range(MAX_LABELS)}
    check_labels(most)
    check_labels({"a": "x" * (MAX_LABELS_LENGTH - 1)})
    with pytest.raises(InputError, match="257 labels"):
        check_labels(most | {"more": "v"})
    with pytest.raises(InputError, match=r"annotations have 65,542 characters.*'trace'"):
        check_labels({"a": "", "trace": "x" * MAX_LABELS_LENGTH}, "annotations")


@pytest.mark.parametrize("labels", [{"": "v"}, {"a": "\udc80"}])
def test_labels_that_cannot_be_stored_are_refused(labels):
    with pytest.raises(InputError):
        check_labels(labels)
