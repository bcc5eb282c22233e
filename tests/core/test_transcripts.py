from pathlib import Path

import pytest

from tests.core import transcript
from tests.core.lanes import Forgetful, Interrupted
from trueup.core import Pipeline

TRANSCRIPTS = [
    pytest.param(case, rules, id=f"{path.stem}: {case.name} ({rules})")
    for path in sorted(Path(__file__).with_name("transcripts").glob("*.txt"))
    for case in transcript.parse(path.read_text())
    for rules in case.versions
]


@pytest.mark.parametrize(("case", "rules"), TRANSCRIPTS)
def test_transcript(case, rules):
    outputs = case.play(Pipeline(rules=rules))
    assert sorted(case.lines(outputs)) == sorted(case.expected)
    if rules == max(case.versions):
        assert case.play(Pipeline(shard=Interrupted, rules=rules)) == outputs
        assert case.play(Pipeline(shard=Forgetful, rules=rules)) == outputs
