"""trueup's side of a live test: a worker, bridges, and what passes between them."""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.processes import flags
from tests.support.records import read_json, read_records
from tests.support.waiting import eventually
from trueup.bridges.runtime.run_on import run_on
from trueup.client.client import client_for
from trueup.core import Pipeline
from trueup.messages import Policy
from trueup.messages.codec import decode

DOCS = Path(__file__).parents[3] / "docs" / "guides"


def documented(page, language):
    """The code blocks of a page, so that the rights which it lists are the ones that are tested."""
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@asynccontextmanager
async def listed(system):
    """Connect and list, with no Kafka. Gives the translation."""
    async with system.connect(1, 0) as translation:
        sink = SimpleNamespace(listed=lambda record: [update.apply() for update in translation.read(record)])
        await system.list_all(sink)
        yield translation


class Scene:
    def __init__(self, connection, processes, log):
        self.connection, self.log, self._processes = connection, log, processes

    async def worker(self):
        async with client_for(self.connection) as client:
            await client.publish(Policy(grace=1.0, retry=2.0, force_after=60.0))
        await self._processes.start("run", *flags(self.connection), "--session-timeout", 3).logged("Ready:")

    def launch(self, system, *arguments, env=None):
        return self._processes.start("bridge", system, *flags(self.connection), *arguments, env=env)

    async def bridge(self, system, *arguments, env=None):
        bridge = self.launch(system, "--json", *arguments, env=env)
        await bridge.logged("Following")
        return bridge

    async def printed(self, bridge, **fields):
        """Wait for the bridge to print such a line."""

        def find():
            lines = [json.loads(line) for line in bridge.stdout.split("\n")[:-1]]
            return next((line for line in lines if fields.items() <= line.items()), None)

        return await eventually(find, f"the bridge to print {fields}")

    async def synced(self):
        """Wait for a sync that was sent after this moment, and return its epoch."""
        return (await self.log.heard("sync", len(self.log.find("sync")) + 2))["epoch"]

    async def findings(self):
        return await read_json(self.connection, self.connection.topics.findings)

    async def found(self, **fields):
        """Wait for such a finding."""

        async def find():
            return next((each for each in await self.findings() if fields.items() <= each.items()), None)

        return await eventually(find, f"the finding {fields}")

    async def corrections(self):
        commands = await read_json(self.connection, self.connection.topics.actions)
        return [command for command in commands if command["action"] != "probe"]

    async def in_an_hour(self, **settings):
        """All that the rules would have said, other than probes, if the cluster stayed as it is now."""
        topics = self.connection.topics
        records = [
            *await read_records(self.connection, topics.events),
            *await read_records(self.connection, topics.cluster),
        ]
        sent = [record for record in records if not record.headers]
        timeline = [
            (decode(record.value), record.timestamp) for record in sorted(sent, key=lambda r: r.timestamp)
        ]
        timeline.insert(0, (Policy(**settings), timeline[0][1]))
        pipeline = Pipeline()
        events = run_on(((event, time) for event, time in timeline if event.type != "start"), 3_600_000)
        outputs = [output for event, time in events for output in pipeline.feed(event, time)]
        return {
            getattr(output, "kind", None) or output.action for output in outputs if output.action != "probe"
        }
