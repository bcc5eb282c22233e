"""`trueup simulate`."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trueup.simulator.checker import Violation
    from trueup.simulator.run import Simulation


@click.command("simulate", short_help="Run the rules in a simulated cluster full of faults.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="Decides the whole run.  [default: 0]"
)
@click.option(
    "--runs", type=click.IntRange(1), default=1, metavar="N", help="Run this many seeds, from --seed upwards."
)
@click.option("--faults", metavar="FILE", help="Take the nodes and their faults from this trace.")
@click.option(
    "--log",
    metavar="FILE",
    help="Write the log of one run here, even if it passes.  [default: seed-N.jsonl.gz, if it fails]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: each run, and then the totals.")
def command(seed: int, runs: int, faults: str | None, log: str | None, as_json: bool) -> int:
    """Run the real rules in a simulated cluster full of faults, and check them against what really happened.

    If a promise is broken the exit status is 1, and the run's log is written for `replay` and `explain` to read.
    """
    from trueup.gc_tuning import collect_seldom
    from trueup.messages import printable
    from trueup.simulator.log import write_log
    from trueup.simulator.run import Simulation
    from trueup.simulator.trace import read_trace, stretch

    if log is not None and (runs > 1 or log == "-"):
        raise click.UsageError("--log names a file for one run: give that run's --seed, and no --runs.")
    trace = None if faults is None else read_trace(faults)
    collect_seldom()
    results = []
    for number in range(seed, seed + runs):
        simulation = Simulation(number, stretch(trace, number) if trace else ())
        violation = simulation.run()
        target = log or (f"seed-{number}.jsonl.gz" if violation else None)
        if target is not None:
            write_log(simulation, target)
        results.append(result := _result(simulation, violation, target))
        if as_json:
            click.echo(json.dumps(result))
        elif violation:
            click.echo(
                printable("seed {seed}: {broken} at {time}: {what}; the log is {log}".format(**result))
            )
    totals = _totals(results)
    click.echo(json.dumps(totals) if as_json else _summary(totals))
    return 1 if totals["failed"] else 0


def _result(simulation: "Simulation", violation: "Violation | None", log: str | None) -> dict[str, Any]:
    from trueup.messages.times import from_millis

    result: dict[str, Any] = {"type": "run", "seed": simulation.seed, "log": log}
    if violation is None:
        result["settled_in"] = simulation.settled_in / 1000
    else:
        time = from_millis(violation.time).strftime("%Y-%m-%dT%H:%M:%SZ")
        result |= {"broken": violation.promise, "time": time, "what": violation.what, "job": violation.job}
    counts = {"faults": +simulation.faults.counts, "commands": simulation.commands}
    return result | counts | {"within_limits": simulation.world.checker.within_limits}


def _totals(results: list[dict[str, Any]]) -> dict[str, Any]:
    settled = sorted(result["settled_in"] for result in results if "settled_in" in result)
    return {
        "type": "totals",
        "passed": len(settled),
        "failed": len(results) - len(settled),
        "median_settled_in": settled[len(settled) // 2] if settled else None,
        "longest_settled_in": max(settled, default=None),
        **{
            name: sum((result[name] for result in results), Counter[str]())
            for name in ("faults", "commands", "within_limits")
        },
    }


def _summary(totals: dict[str, Any]) -> str:
    lines = []
    for name in ("faults", "commands"):
        kinds = ", ".join(f"{count} {kind}" for kind, count in totals[name].most_common())
        lines.append(f"{totals[name].total()} {name}: {kinds}")
    for limit, count in totals["within_limits"].items():
        lines.append(f"{count} commands against healthy tasks fall under the stated limit {limit}")
    if totals["passed"]:
        times = "{median_settled_in:.0f}s after the last fault (median), {longest_settled_in:.0f}s at most"
        lines.append("settled " + times.format(**totals))
    return "\n".join([*lines, "{passed} passed, {failed} failed".format(**totals)])
