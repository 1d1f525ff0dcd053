"""Synthetic fleets whose true rules are known, and the paper's N × A × T table."""

from knockon.miner.simulate.fleet import Fleet
from knockon.miner.simulate.history import Simulation, simulate, stretches
from knockon.miner.simulate.paper import paper_pieces, paper_table
from knockon.miner.simulate.plan import plan_fleet
from knockon.miner.simulate.score import Score, score_levels, score_rules

__all__ = [
    "Fleet",
    "Score",
    "Simulation",
    "paper_pieces",
    "paper_table",
    "plan_fleet",
    "score_levels",
    "score_rules",
    "simulate",
    "stretches",
]
