import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("path", "start"), [("concepts.md", "# "), ("guides/connecting.md", "## A job queue")]
)
async def test_the_examples_print_what_the_page_shows(trueup, tmp_path, path, start):
    page = (DOCS / path).read_text().partition(start)[2]
    for name, content in re.findall(r" as `([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(content)
    examples = re.findall(r"```console\n\$ trueup (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```console") > 0

    for arguments, shown in examples:
        result = await trueup.run(*shlex.split(arguments))
        assert (result.returncode, result.stdout) == (0, shown)
        assert re.fullmatch(r"Read \d+ events\.\n", result.stderr)
