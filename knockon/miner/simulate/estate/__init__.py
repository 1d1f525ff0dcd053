"""A Kubernetes and VM estate, labelled as kube-prometheus labels it, whose faults have known causes."""

from knockon.miner.simulate.estate.faults import HELD_OUT_FAULTS, USUAL_FAULTS
from knockon.miner.simulate.estate.history import EstateHistory, Outage, simulate_estate
from knockon.miner.simulate.estate.inventory import Estate

__all__ = ["HELD_OUT_FAULTS", "USUAL_FAULTS", "Estate", "EstateHistory", "Outage", "simulate_estate"]
