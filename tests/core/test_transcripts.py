from pathlib import Path

import pytest

from tests.core import transcript
from tests.core.lanes import Forgetful, Interrupted
from trueup.core import Pipeline

TRANSCRIPTS = [
    pytest.param(case, id=f"{path.stem}: {case.name}")
    for path in sorted(Path(__file__).with_name("transcripts").glob("*.txt"))
    for case in transcript.parse(path.read_text())
]


@pytest.mark.parametrize("case", TRANSCRIPTS)
def test_transcript(case):
    outputs = case.play(Pipeline())
    assert sorted(case.lines(outputs)) == sorted(case.expected)
    assert case.play(Pipeline(shard=Interrupted)) == outputs
    assert case.play(Pipeline(shard=Forgetful)) == outputs
