import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "concepts.md"


async def test_the_examples_print_what_the_page_shows(trueup, tmp_path):
    page = PAGE.read_text()
    for name, content in re.findall(r" as `([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(content)
    examples = re.findall(r"```console\n\$ trueup (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```console") > 0

    for arguments, shown in examples:
        result = await trueup.run(*shlex.split(arguments))
        assert (result.returncode, result.stdout) == (0, shown)
        assert re.fullmatch(r"Read \d+ events\.\n", result.stderr)
