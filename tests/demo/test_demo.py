import re
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.kafka


def processes_in(directory):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(directory.resolve())):
                found.append(process.name())
    return found


async def test_it_fixes_all_five_and_leaves_nothing(trueup, scratch):
    demo = await trueup.run("demo", env={"TMPDIR": str(scratch), "TRUEUP_PREFIX": "ignored"}, timeout=240)

    assert demo.returncode == 0, demo.stdout
    story, audit = demo.stdout.split("\nThe audit")
    assert re.search(r"^  ok +[1-9]\d+ commands, [1-9]\d* findings .* match", audit, re.MULTILINE)
    failures = re.split(r"^\d\. .*\n", story, flags=re.MULTILINE)[1:]
    assert [sorted(re.findall(r"^  (\w+)", text, re.MULTILINE)) for text in failures] == [
        ["adopt", "kill", "ok", "wrong"],
        ["cancel", "finalize", "kill", "ok", "requeue", "wrong"],
        ["cancel", "ok", "requeue", "wrong"],
        ["finalize", "kill", "ok", "release", "wrong"],
        ["ok", "place", "reap", "then", "wrong"],
    ]
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])


@pytest.mark.parametrize("running", ["java", "sleep"])
async def test_ctrl_c_leaves_nothing(trueup, scratch, running):
    demo = trueup.start("demo", env={"TMPDIR": str(scratch)})
    await eventually(lambda: running in processes_in(scratch), f"{running} to run", 120)

    # Pressed over and over, as an impatient user would.
    await eventually(lambda: demo.signal(signal.SIGINT) or demo.returncode is not None, "the demo to end")

    assert demo.returncode in (130, -signal.SIGINT)
    assert "Traceback" not in demo.stderr
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])


async def test_kill_9_leaves_nothing_running(trueup, scratch):
    demo = trueup.start("demo", env={"TMPDIR": str(scratch)})
    await eventually(lambda: "sleep" in processes_in(scratch), "a task to run", 120)
    await demo.stop(signal.SIGKILL)
    await eventually(lambda: not processes_in(scratch), "everything to end")


async def test_it_fails_when_a_repair_is_not_made(trueup, scratch):
    with_kills_withheld = """
from trueup.cli.main import main
from trueup.demo import cluster, scene

cluster.POLICY = cluster.POLICY.model_copy(update={"protect": True})
expect = scene.Scene.expect

async def impatiently(*arguments):
    cluster.PATIENCE_SECONDS = 5
    await expect(*arguments)

scene.Scene.expect = impatiently
main()
"""
    demo = await trueup.run(
        "demo", program=("-c", with_kills_withheld), env={"TMPDIR": str(scratch)}, timeout=120
    )

    assert demo.returncode == 1
    assert re.search(r"FAILED .* web has 2 processes", demo.stdout)
    assert processes_in(scratch) == []
    assert len(list(scratch.glob("*/worker.log"))) == 1
