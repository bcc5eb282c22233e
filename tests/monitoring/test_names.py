"""What the alerts, the panels and the manual name must be in the tables of messages/."""

import re
from pathlib import Path

from trueup.messages.reasons import FINDINGS, HOLDS, REASONS

ROOT = Path(__file__).parents[2]
KNOWN = {"reason": set(REASONS), "hold": set(HOLDS), "kind": {*FINDINGS, "notice"}}


def named_in(page, heading):
    """In the first column of the table with that heading."""
    rows = page.partition(heading)[2].partition("\n\n")[0].splitlines()[2:]
    return {name for row in rows for name in re.findall(r"\w+", row.split("|")[1])}


def test_alerts_and_panels_select_only_reasons_holds_and_findings_that_exist():
    text = "".join(path.read_text() for path in (ROOT / "deploy" / "monitoring").iterdir()).replace("\\", "")
    selected = re.findall(r'\b(reason|hold|kind)[=!]~?=?"([\w|]+)"', text)
    assert {label for label, _ in selected} == set(KNOWN)
    assert [(label, names) for label, names in selected if not set(names.split("|")) <= KNOWN[label]] == []


def test_each_finding_and_hold_has_an_alert_or_the_manual_says_why_not():
    rules = (ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text()
    page = (ROOT / "docs" / "guides" / "monitoring.md").read_text()
    for label, heading, known in (("kind", "Finding", FINDINGS), ("hold", "Hold", HOLDS)):
        selected = re.findall(rf'\b{label}=~?"([\w|]+)"', rules)
        alerted = {name for names in selected for name in names.split("|")} - {"notice"}
        assert named_in(page, f"| {heading} | Why it has no alert of its own |") == set(known) - alerted


def test_the_manual_says_what_to_do_about_each_hold_and_finding():
    page = (ROOT / "docs" / "guides" / "operating.md").read_text()
    assert named_in(page, "| Hold | What to do |") == set(HOLDS)
    assert named_in(page, "| Finding | What to do |") == set(FINDINGS) - {
        "held",
        "unknown_task",
        "node_unknown",
        "node_down",
    }
