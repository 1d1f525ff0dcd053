"""Floors under the figures of benchmarks/incidents.py, on less data."""

import pytest

from knockon.miner.simulate import Fleet, simulate
from knockon.miner.simulate.estate import Estate, simulate_estate
from testbed import measures
from testbed.measures import figures, incidents_of, outcomes
from testbed.support import outside_data


@pytest.fixture(scope="module")
def systems():
    return [measures.real_system(outside_data(f"storms/{name}")) for name in ("boutique-1", "gaia")]


def test_an_untrained_estate_pages_about_once_an_outage_and_names_the_cause():
    estate = measures.simulated(simulate_estate(Estate(days=14, seed=21)))
    found = figures(outcomes(estate, incidents_of(estate)))
    assert found.pages <= 1.2 and found.hidden <= 0.07 and found.noise <= 0.1
    assert found.first >= 0.8 and abs(found.stated - found.first) <= 0.12


def test_a_real_fault_is_one_incident_and_earlier_causes_help_to_name_the_next(systems):
    for system, first, among_three in zip(systems, (0.55, 0.4), (0.75, 0.7), strict=True):
        found = figures(outcomes(system, incidents_of(system, causes=True)), measures.second_half(system))
        assert found.incidents <= 1.3 and found.first >= first and found.among_three >= among_three


def test_two_real_systems_that_fail_at_once_stay_apart(systems):
    both = measures.failing_at_once(*systems)
    assert measures.system_purity(incidents_of(both), both, len(systems[0].faults)) >= 0.9


def test_in_a_busy_fleet_with_no_labels_chance_joins_little():
    fleet = Fleet(seed=7, days=2)
    simulation = simulate(fleet)
    found = measures.fleet_figures(simulation, simulation.truth, fleet.start)
    assert found.with_their_cause >= 0.9 and found.strays <= 0.15
