"""Explanations, each made by a process of its own: a replay would stall the page, and a thread cannot be stopped."""

import asyncio
import sys
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from trueup.errors import TrueupError
from trueup.gc_tuning import collect_seldom
from trueup.kafka.connection import Connection

_AT_ONCE = 2
_MOST_SECONDS = 300


class Question(NamedTuple):
    what: str
    job: str | None
    since: int | None
    """Begin at the last checkpoint before this time."""
    node: bool


class Explainer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def answer(self, question: Question) -> dict[str, Any]:
        """A story, or an `error`."""
        try:
            async with asyncio.timeout(_MOST_SECONDS), self._turns:
                with tempfile.TemporaryDirectory(prefix="trueup-explain-") as scratch:
                    return await self._ask(question, scratch)
        except TimeoutError:
            return {"error": f"the replay takes more than {_MOST_SECONDS} s: use `trueup explain`"}
        except OSError as error:
            return {"error": f"cannot start a replay: {error}"}

    async def _ask(self, question: Question, scratch: str) -> dict[str, Any]:
        connection, pipe = self._connection, asyncio.subprocess.PIPE
        # On standard input, since the properties may hold secrets.
        request = [[connection.brokers, connection.prefix, connection.properties], [*question], scratch]
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
        )
        try:
            output, _ = await child.communicate(orjson.dumps(request))
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode:
            return {"error": f"the replay ended with status {child.returncode}; see the dashboard's log"}
        answer: dict[str, Any] = orjson.loads(output)
        return answer


def _tell(connection: Connection, question: Question) -> dict[str, Any]:
    from trueup.audit.explain import explain
    from trueup.audit.live import open_topics

    collect_seldom()
    with open_topics(connection, question.since) as evidence:
        story = explain(evidence, question.what, question.job, node=question.node)
    rulings = [
        each.command.model_dump(include={"id", "action", "reason", "why", "task"})
        | {"rule": each.rule, "settings": each.settings, "tries": each.tries, "closed": each.closed_at}
        for each in story.commands
    ]
    steps = [step._asdict() for step in story.steps]
    told = {"steps": steps, "rulings": rulings, "outlook": story.outlook, "notes": story.notes}
    return {"title": story.target.title, "now": story.now, **told}


def _main() -> None:
    from trueup.client.service import hide_kafka_logs

    hide_kafka_logs()
    where, question, tempfile.tempdir = orjson.loads(sys.stdin.buffer.read())
    try:
        answer = _tell(Connection(*where), Question(*question))
    except TrueupError as error:
        answer = {"error": str(error)}
    sys.stdout.buffer.write(orjson.dumps(answer))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _main()
