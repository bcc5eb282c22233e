"""Every fault, by kind. Each is a function that does its harm and then lets the cluster recover."""

from functools import partial

from tests.chaos import kafka_faults as kafka
from tests.chaos import stop_faults as stops
from tests.chaos import worker_faults as workers
from tests.chaos.kafka_faults import ROLES
from tests.chaos.worker import STEPS

FAULTS = {
    "kill -9": [workers.kill, workers.kill, workers.kill_in_takeover, workers.kill_all],
    "kill -9 in the commit": [partial(workers.at_step, step, "kill") for step in STEPS],
    "freeze": [workers.freeze],
    "freeze in the commit": [partial(workers.at_step, step, "freeze") for step in STEPS],
    "error in the commit": [partial(workers.at_step, step, "error") for step in STEPS],
    "join": [workers.join],
    "leave": [workers.leave],
    "wiped disk": [workers.wipe],
    "stale disk": [workers.restore_backup],
    "damaged disk": [workers.damage],
    "full disk": [workers.fill_disk],
    "pause": [
        partial(stops.pause, "*"),
        partial(stops.pause, "job-[12]*"),
        stops.pause_and_kill,
        stops.pause_behind_backlog,
        stops.pause_behind_transaction,
    ],
    "outage": [partial(stops.outage, how) for how in ("killed", "stopped", "frozen", "cut off")],
    "worker cut off": [
        *(partial(kafka.cut_worker, what, end) for what in ("all", "replies") for end in ("late", "broken")),
        *(partial(kafka.cut_worker_from_one, role) for role in ROLES),
    ],
    "clock step": [
        partial(kafka.step_clocks, "journal leader", -3),
        partial(kafka.step_clocks, "cluster leader", -3),
        partial(kafka.step_clocks, "all", -15),
        partial(kafka.step_clocks, "all", 15),
        partial(kafka.leap_clocks, 3600),
    ],
    "broker restart": [
        *(partial(kafka.end_broker, "kill", role) for role in ROLES),
        partial(kafka.end_broker, "stop", "cluster leader"),
        kafka.kill_two_brokers,
    ],
    "broker freeze": [partial(kafka.freeze_broker, role) for role in ROLES],
    "broker cut off": [
        partial(kafka.cut_broker, whom, role) for whom in ("from all", "from its peers") for role in ROLES
    ],
    "leader change": [kafka.move_leaders],
}
NEED_THREE_BROKERS = {"broker restart", "broker freeze", "broker cut off", "leader change"}


def name_of(fault):
    function = getattr(fault, "func", fault)
    return ", ".join([function.__name__.replace("_", " "), *map(str, getattr(fault, "args", ()))])


def schedule(kinds, dice):
    """Every kind once in a random order, again and again, each time in its next variant."""
    variants = {kind: dice.sample(FAULTS[kind], len(FAULTS[kind])) for kind in kinds}
    while True:
        for kind in dice.sample(kinds, len(kinds)):
            variants[kind].append(variants[kind].pop(0))
            yield kind, variants[kind][-1]
