"""The tables of reasons, findings, holds and settings agree with their types, with each other and with the docs."""

import re
from pathlib import Path
from typing import get_args

import pytest

from tests.released.test_rules import REASONS as RELEASED_REASONS
from trueup.messages import Command, Finding
from trueup.messages.codec import Unreadable, encode, read_fields
from trueup.messages.reasons import FINDINGS, HOLDS, REASONS, FindingKind, Hold, Reason
from trueup.messages.settings import SETTINGS
from trueup.messages.versions import rules_of

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def table(page, heading):
    section = (REFERENCE / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \|(.*)", section, re.MULTILINE))


def test_each_table_has_every_name_of_its_type():
    assert (set(REASONS), set(FINDINGS), set(HOLDS)) == tuple(
        set(get_args(t)) for t in (Reason, FindingKind, Hold)
    )
    assert {name for reason in REASONS.values() for name in reason.settings} <= set(SETTINGS)


def test_the_docs_have_every_reason_finding_and_hold():
    rules = (REFERENCE / "rules.md").read_text()
    assert [reason for reason in REASONS if f"`{reason}`" not in rules] == []
    assert set(table("contract.md", "Findings")) - {"kind"} == set(FINDINGS)
    assert set(table("rules.md", "Holds")) == set(HOLDS)


def test_the_docs_agree_on_which_kills_are_doubts_and_which_are_budgeted():
    for reason, row in table("rules.md", "Kills").items():
        assert row.endswith("| yes |") == REASONS[reason].doubt, reason
    named = set(re.findall(r"`(\w+)`", table("rules.md", "Holds")["kill_budget"])) & set(REASONS)
    assert named == {name for name, reason in REASONS.items() if reason.budgeted}


def test_a_reason_that_the_first_release_cannot_read_is_off_by_default():
    off = {name for name, setting in SETTINGS.items() if not setting.default or setting.default == "0s"}
    on_by_default = {name for name, reason in REASONS.items() if reason.enabled_by not in off}
    assert on_by_default == set(RELEASED_REASONS.split())


def test_readers_take_words_that_they_do_not_know():
    time = "2026-01-01T00:00:00Z"
    common = {"reason": "later", "time": time, "why": ""}
    command = {"id": "1", "action": "kill", "expires": time, "cause": {"partition": 0, "offset": 0}}
    assert Command.model_validate(command | common).reason == "later"
    assert Finding.model_validate({"kind": "newer", "by": "newest"} | common).by == "newest"


@pytest.mark.parametrize(
    "fields",
    [
        {"policy": {"shadow": True}},
        {"colour": 1, "shadow": None},
        {"jobs": {"web": {"settings": {"protect": True}}}},
    ],
)
def test_a_policy_with_no_known_name_is_refused_from_version_2_on(fields):
    assert read_fields({"type": "policy"} | fields, rules=rules_of(1)).ignored() == []
    with pytest.raises(Unreadable, match="nothing else is set"):
        read_fields({"type": "policy"} | fields)


def test_version_1_reads_nothing_that_came_later():
    policy = read_fields(
        {"type": "policy", "shadow": True, "superseded": "x", "supersede": 1}, rules=rules_of(1)
    )
    assert encode(policy) == b'{"shadow":true,"type":"policy"}'
    for fields in ({"type": "reset", "epoch": 1}, {"type": "job", "job": "j", "count": "many"}):
        with pytest.raises(Unreadable) as error:
            read_fields(fields, rules=rules_of(1))
        assert error.value.salvage is None


@pytest.mark.parametrize("forwarded", [False, True])
def test_only_a_signed_record_switches_the_rules(forwarded):
    assert read_fields({"type": "upgrade", "rules": 2}, signed=True).rules == 2
    with pytest.raises(Unreadable, match="no event type"):
        read_fields({"type": "upgrade", "rules": 2}, forwarded=forwarded)
