import re
from pathlib import Path

from trueup.core.settings import Settings, cluster_settings
from trueup.files.policy import policy_from
from trueup.messages.settings import ClusterSettings

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"


def documented():
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \|", PAGE.read_text(), re.MULTILINE)
    words = {"true": True, "false": False, "none": [], "unlimited": None}
    return {name: words.get(value, value) for name, value in rows}


def test_the_docs_give_every_setting_with_its_default():
    assert set(documented()) == set(ClusterSettings.model_fields) == set(Settings.__struct_fields__)
    written = policy_from({k: v for k, v in documented().items() if v is not None}).model_dump(
        exclude_none=True, exclude={"type"}
    )
    assert cluster_settings(written) == cluster_settings({})
