"""The checker can fail: each rule is broken in turn, and some seed must catch it."""

import pytest

from tests.simulator.broken_rules import BREAKS, broken
from trueup.simulator.config import FAULTS_LAST
from trueup.simulator.run import Simulation


def run(seed, fault):
    simulation = Simulation(seed)
    if fault is not None:
        simulation.faults.begin(fault, FAULTS_LAST)
    return simulation.run()


@pytest.mark.parametrize("name", BREAKS)
@pytest.mark.slow
def test_a_broken_rule_is_caught(name):
    change = BREAKS[name]
    with broken(change):
        for seed in range(400):
            violation = run(seed, change.fault)
            if violation is not None and violation.promise == change.promise:
                break
        else:
            pytest.fail(f"no seed found {change.promise}")
    print(f"seed {seed}: {violation.what}")
    assert run(seed, change.fault) is None
