"""Nothing that deserves a finding may look healthy, on the page or in `status`. The core's findings are the judge."""

from collections import Counter

import pytest
from hypothesis import given, settings

import tests.core.conftest  # noqa: F401
from tests.core import transcript
from tests.core.logs import any_logs, play
from tests.core.test_transcripts import TRANSCRIPTS
from tests.dashboard.in_memory import Shown
from trueup.core.inspect import DRIFTS, Drift
from trueup.dashboard.trend import Trend
from trueup.messages import Finding
from trueup.messages.reasons import FINDINGS
from trueup.operate.attention import FROM_ROWS

# As for the core's properties, EXAMPLES=1000 searches further.
SEARCH = settings(settings.get_profile("core"), max_examples=settings.get_profile("core").max_examples // 2)
TICK = transcript.event_from({"type": "tick"})
SYNC = {"type": "sync"}
ABOUT_A_TASK = {"unknown_task", "reused_id", "duplicate", "orphan", "ghost", "replaced_alive", "gave_up"}
ABOUT_A_NODE = {
    "node_unknown",
    "node_down",
    "fenced_node_alive",
    "node_unheard",
    "witness_silent",
    "witness_blind",
}


def is_over_at_once(finding, shown):
    """These tell of an end, of an operator's own act, or of one moment."""
    node = shown.state.nodes.get(finding.node)
    return (
        finding.kind == "orphan_ended"
        or (finding.kind == "node_down" and node.state == "gone")
        or (finding.kind == "held" and finding.action not in ("kill", "requeue", None))
        or (finding.kind == "held" and finding.reason == "draining")
        or (
            finding.kind == "duplicate" and finding.why.endswith(("complete too", "failed too", "killed too"))
        )
    )


class Judged(Shown):
    """It stops at each second in which a timer is due, so that it looks while each finding is fresh."""

    def __init__(self):
        super().__init__()
        self.judged, self._time = Counter(), None

    def feed(self, event, time):
        outputs = []
        while self._time is not None and self._time < time:
            dues = [lane.stage.context.soonest for lane in (self.cluster, *self.journal)]
            self._time = max(self._time + 1, min(time, *dues))
            outputs += self._judge(super().feed(TICK, self._time))
        self._time = time
        return outputs + self._judge(super().feed(event, time))

    def _judge(self, outputs):
        if not outputs:
            return outputs
        page = self.page()
        check_that_lists_agree(page)
        for finding in (each for each in outputs if isinstance(each, Finding)):
            if is_over_at_once(finding, self):
                continue
            self.judged[finding.kind] += 1
            # What the rows can tell must show without the finding, which is forgotten after an hour.
            seen = page if finding.kind in FROM_ROWS or finding.kind not in FINDINGS else self.page([finding])
            assert not seen["status"]["healthy"], finding
            assert seen["status"]["headline"] not in ("No drift", "No tasks"), finding
            if finding.kind in ABOUT_A_TASK:
                named = [row for each in seen["status"]["attention"] for row in each["examples"]]
                listed = [row for row in seen["tasks"]["rows"] + named if row["job"] == finding.job]
                assert listed, finding
                assert finding.task is None or finding.task in {row["task"] for row in listed}, finding
            if finding.kind in ABOUT_A_NODE | {"duplicate", "orphan"} and finding.node:
                assert self.page(node=finding.node)["node"]["troubled"], finding
        return outputs


def check_that_lists_agree(page):
    status, rows = page["status"], page["tasks"]["rows"]
    if len(rows) == page["tasks"]["total"]:
        listed = Counter()
        for row in rows:
            listed[row["job"], row["verdict"]] += row["count"]
        assert listed == {(job["job"], n): job[n] for job in page["jobs"]["rows"] for n in DRIFTS if job[n]}
    assert page["tasks"]["count"] == Drift(**status["tasks"]).drifted


@SEARCH
@given(any_logs)
def test_no_finding_of_a_random_log_looks_healthy(log):
    for _ in play(log, Judged()):
        pass


def test_no_finding_of_any_transcript_looks_healthy():
    judged = Counter()
    for case, rules in (each.values for each in TRANSCRIPTS):
        if rules == 2:
            case.play(shown := Judged())
            judged += shown.judged
    assert set(FINDINGS) - set(judged) <= {"orphan_ended", "set_aside", "key_refused"}


@SEARCH
@given(any_logs)
def test_a_task_that_looks_healthy_gets_no_finding_while_nothing_changes(log):
    for _ in play(log, shown := Shown()):
        pass
    page, end = shown.page(), log[-1][0]
    calm_jobs = {row["job"] for row in page["jobs"]["rows"] if not any(row[name] for name in DRIFTS)}
    calm_nodes = {row["node"] for row in page["nodes"]["rows"] if not row["troubled"]}
    calm = {
        (row["job"], row["task"], row["attempt"])
        for row in shown.page(q="agreed")["tasks"]["rows"]
        if row["job"] in calm_jobs and row["node"] in calm_nodes and not row["commands"]
    }
    beats = [{"type": "heartbeat", "node": name} for name, node in shown.state.nodes.items() if node.heard_at]
    sync = SYNC | {"epoch": page["status"]["sync"]["epoch"]}
    later = [(end + 5000 * step, fields) for step in range(1, 40) for fields in (*beats, sync)]
    for _, _, outputs in play(later, shown):
        for each in (each for each in outputs if isinstance(each, Finding) and each.kind != "held"):
            assert (each.job, each.task, each.attempt) not in calm or each.kind == "stuck", each


def played(script):
    [case] = transcript.parse("== case\nend 20\n" + script.replace("; ", "\n"))
    case.play(shown := Shown())
    return shown.page()


@pytest.mark.parametrize(
    ("then", "headline"),
    [
        ("", "1 task drifted, in 1 job"),
        ("9 inventory n2 a", "1 task drifted, in 1 job"),
        ("9 inventory n1 a", "1 task drifted, in 1 job"),
        ("9 inventory n2 partial=true", "1 task drifted, in 1 job"),
        ("9 status a killed n2; 10 status a running n2", "1 task drifted, in 1 job"),
        ("9 status a killed n2", "No drift"),
        ("9 status a lost n2", "No drift"),
        ("9 inventory n2", "No drift"),
        ("9 node n2 gone", "No drift"),
        ("9 run a n2", "No drift"),
    ],
)
def test_a_second_copy_shows_until_its_node_no_longer_has_it(then, headline):
    assert played(f"0 run a n1; 1 status a running n2; {then}")["status"]["headline"] == headline


def test_a_notice_shows_until_it_is_cleared():
    notice = "notice kind=half_dead task=a node=n'1 slot=3"
    [concern] = played(f"1 {notice}")["status"]["attention"]
    assert (concern["kind"], concern["examples"]) == ("half_dead", [{"job": "j", "task": "a", "node": "n'1"}])
    assert played(f"1 {notice}; 2 {notice} cleared=true")["status"]["healthy"]


def test_the_trend_keeps_a_spike_and_tells_calm_from_unwatched():
    trend = Trend()
    for second in (*range(100), *range(200, 290)):
        trend.add(second, Drift(missing=7 * (second == 12)))
    assert trend.chart(299)["seconds"] == 15
    assert trend.chart(299)["columns"][-20:] == [{"missing": 7}, *[{}] * 6, *[None] * 6, *[{}] * 7]
    for second in range(300, 80_000, 10):
        trend.add(second, Drift())
    assert [each for each in trend.chart(80_000)["columns"] if each] == [{"missing": 7}]
