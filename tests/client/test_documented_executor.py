import re
from pathlib import Path

import psutil

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "connecting.md"


async def test_the_executor_in_the_docs_is_short_and_works(log, trueup, connection, tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(source.splitlines()) <= 30
    (tmp_path / "executor.py").write_text(source)

    executor = trueup.start(connection.brokers, connection.prefix, program=["executor.py"])
    await log.heard("heartbeat", node="n1")
    first, second = children = sorted(psutil.Process(executor.pid).children(), key=psutil.Process.create_time)
    try:
        assert (await log.ask("kill", job="web", task="a", attempt=0, node="n1"))["result"] == "done"
        await log.ask("kill", job="other", task="b", attempt=0, node="n1")
        await log.ask("probe", node="n1")

        await log.heard("status", job="web", task="a", state="killed")
        await log.heard("status", job="other", task="b", state="lost")
        assert [entry["task"] for entry in (await log.heard("inventory"))["tasks"]] == ["b"]
        assert (first.is_running(), second.is_running()) == (False, True)
    finally:
        for child in children:
            if child.is_running():
                child.kill()
