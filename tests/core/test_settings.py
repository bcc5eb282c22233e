import re
from pathlib import Path

from msgspec import structs

from trueup.core.settings import Settings, cluster_settings
from trueup.files.policy import policy_from
from trueup.messages.settings import ClusterSettings

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"


def documented():
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \|", PAGE.read_text(), re.MULTILINE)
    words = {"true": True, "false": False, "none": []}
    return {name: words.get(value, value) for name, value in rows}


def test_the_docs_give_every_setting_with_its_default():
    assert set(documented()) == set(ClusterSettings.model_fields) == set(structs.asdict(Settings()))
    written = policy_from(documented()).model_dump(exclude_none=True, exclude={"type"})
    assert cluster_settings(written) == Settings()
