"""The checker can fail: each rule is broken in turn, and some seed must catch it."""

import pytest

from tests.simulator.broken_rules import BREAKS, FIRST_SEEDS
from trueup.simulator import config
from trueup.simulator.run import Simulation


def run(seed, fault):
    simulation = Simulation(seed)
    if fault is not None:
        for second in (30, 100, 170):
            simulation.world.clock.after(second * config.SECOND, simulation.faults.begin, fault)
    return simulation.run()


@pytest.mark.parametrize("name", BREAKS)
@pytest.mark.slow
@pytest.mark.patches_core
def test_a_broken_rule_is_caught(name, monkeypatch):
    change = BREAKS[name]
    for setting in change.policy:
        monkeypatch.delitem(config.POLICY, setting)
    first = FIRST_SEEDS.get(name, 0)
    for seed in range(first, first + 300):
        with change.apply():
            violation = run(seed, change.fault)
        if violation is not None and violation.promise == change.promise:
            sound = run(seed, change.fault)
            # Under other settings, even the sound rules may need longer to settle than a run gives them.
            if sound is None or not change.policy:
                break
    else:
        pytest.fail(f"no seed found {change.promise}")
    print(f"seed {seed}: {violation.what}")
    assert sound is None
