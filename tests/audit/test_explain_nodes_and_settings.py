"""The story of a node, and the settings that a story lists."""

import pytest

from tests.audit.runs import every, incident, intent, job, policy, status
from tests.audit.test_explain import story_of  # noqa: F401
from trueup.errors import TrueupError

CLOCK = [*every(5, 0, 200, type="sync"), *every(5, 0, 200, type="tick")]
RUNNING = [(1, intent("j", "x")), (1, status("j", "x"))]
STOPPING = [(1, intent("j", "x", "stopping")), (1, status("j", "x"))]
SILENCE = [(0, {"type": "heartbeat", "node": "n1"}), *every(10, 0, 200, type="heartbeat", node="n2")]
DOWN = (10, {"type": "node", "node": "n1", "state": "down"})
ONCE = {"retry": "1h", "max_retry": "2h"}
APPLIED = {
    "told to stop": (ONCE, STOPPING, ""),
    "finished": (ONCE, [(1, intent("j", "x", "finished")), (1, status("j", "x"))], "exit_grace"),
    "unknown": (ONCE, [(1, status("j", "x"))], "grace unknown"),
    "patient": (ONCE | {"patience": 5}, STOPPING, "patience"),
    "retried": ({"force_after": "1h"}, STOPPING, "retry"),
    "forced": ({}, STOPPING, "retry force_after"),
    "stuck": ({"max_tries": 1}, STOPPING, "max_tries"),
    "was protected": (ONCE | {"protect": True}, [*STOPPING, (20, policy(**ONCE))], "protect"),
    "silent node": (ONCE, [*SILENCE, *RUNNING], "grace heartbeat_timeout lost_after rerun"),
    "node declared down": (ONCE, [*RUNNING, DOWN], "grace rerun"),
    "counted": (ONCE, [(0, job("j", count=1)), *RUNNING, (10, status("j", "x", "failed"))], "backoff"),
}


@pytest.mark.parametrize("case", APPLIED)
def test_only_the_settings_that_applied_are_listed(story_of, case):  # noqa: F811
    settings, script, expected = APPLIED[case]
    [told] = story_of([(0, policy(**settings)), *script, *CLOCK], "x").commands
    assert " ".join(told.settings) == expected
    assert told.settings.get("protect", "true") == "true"


def test_a_nodes_story_has_its_states_and_what_was_done_about_its_tasks(story_of):  # noqa: F811
    story = story_of([*incident(), (150, {"type": "node", "node": "n2", "state": "gone"})], "n2")
    expected = [
        "Known: n2 is up",
        "Known: n2 is silent",
        "Known: n2 is down",
        "trueup sends requeue for d0 of job db",
        "A node event declares n2 gone",
    ]
    remaining = (step.text for step in story.steps)
    assert [start for start in expected if not any(text.startswith(start) for text in remaining)] == []
    assert not any("stray" in step.text for step in story.steps)
    assert story.outlook[0] == "n2 has been gone since 2026-01-01 00:02:30Z."


def test_a_job_outranks_a_node_of_its_name_unless_a_node_is_asked_for(story_of):  # noqa: F811
    script = [(1, status("same", "x", node="same")), *CLOCK]
    assert story_of(script, "same").target.title == "job same"
    story = story_of(script, "same", node=True, most=1)
    assert [step.text.partition(" [")[0] for step in story.steps] == ["trueup sends kill for x of job same"]
    assert story.notes[0].startswith("Earlier steps left out: 1.")
    with pytest.raises(TrueupError, match="no node x"):
        story_of(script, "x", node=True)
