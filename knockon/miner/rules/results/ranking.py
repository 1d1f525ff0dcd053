"""The rules that survive the number of pairs tried, strongest first."""

import math

import numpy as np
from msgspec.structs import replace

from knockon.core.rules import Rule
from knockon.miner.rules.results.findings import Finding

MAX_Q_VALUE = 0.01
DISCOUNT = 0.9  # curves are fitted to the data; with this, q-values match the false rules in simulated fleets


def significant(findings: list[Finding]) -> list[Rule]:
    """Benjamini-Hochberg, taking the chance of `evidence` nats to be e to the minus that.

    Each rule is weighted by the number of its shape that were tried. Of two with the same items, one stays.
    """
    distinct: dict[object, Finding] = {}
    for each in sorted(findings, key=lambda each: (_log_chance(each), str(each.rule))):
        distinct.setdefault((each.rule.antecedent, each.rule.consequent, each.rule.shared), each)
    ranked = list(distinct.values())
    ratios = [math.exp(max(_log_chance(each), -690)) / rank for rank, each in enumerate(ranked, 1)]
    q_values = np.minimum.accumulate(np.array(ratios[::-1]))[::-1]
    return [
        replace(finding.rule, q_value=float(f"{q_value:.2g}"))
        for finding, q_value in zip(ranked, q_values, strict=True)
        if q_value <= MAX_Q_VALUE
    ]


def _log_chance(finding: Finding) -> float:
    return math.log(max(finding.tried, 1)) - DISCOUNT * finding.evidence
