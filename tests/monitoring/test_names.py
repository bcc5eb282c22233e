"""What the alerts, the panels and the manual name must be in the tables of messages/."""

import re
from pathlib import Path

from trueup.messages.reasons import FINDINGS, HOLDS, REASONS

ROOT = Path(__file__).parents[2]
KNOWN = {"reason": set(REASONS), "hold": set(HOLDS), "kind": {*FINDINGS, "notice"}}


def test_alerts_and_panels_select_only_reasons_holds_and_findings_that_exist():
    text = "".join(path.read_text() for path in (ROOT / "deploy" / "monitoring").iterdir()).replace("\\", "")
    selected = re.findall(r'\b(reason|hold|kind)[=!]~?=?"([\w|]+)"', text)
    assert {label for label, _ in selected} == set(KNOWN)
    assert [(label, names) for label, names in selected if not set(names.split("|")) <= KNOWN[label]] == []


def test_the_manual_says_what_to_do_about_each_hold_and_finding():
    page = (ROOT / "docs" / "guides" / "operating.md").read_text()

    def named_in(heading):
        rows = page.partition(f"| {heading} | What to do |")[2].partition("\n\n")[0].splitlines()[2:]
        return {name for row in rows for name in re.findall(r"\w+", row.split("|")[1])}

    assert named_in("Hold") == set(HOLDS)
    assert named_in("Finding") == set(FINDINGS) - {"held", "unknown_task", "node_unknown", "node_down"}
