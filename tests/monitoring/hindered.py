"""`trueup`, hindered for as long as a file of a certain name is in its directory."""

import asyncio
import time
from pathlib import Path

from trueup.cli.main import main
from trueup.worker.faust import overrides
from trueup.worker.faust.inbox import Inbox

take, fetch = Inbox.take, overrides.ConsumerThread.fetch


async def hindered_take(inbox, *arguments):
    while Path("block").exists():
        time.sleep(0.05)
    while Path("hang").exists():
        await asyncio.sleep(0.05)
    batch = await take(inbox, *arguments)
    if batch and Path("long-changelog").exists():
        # As if there were always more to read.
        batch.log_end += 1000
        inbox.log_end = None
    return batch


async def hindered_fetch(thread, reading):
    return await fetch(thread, {} if Path("deaf").exists() else reading)


Inbox.take, overrides.ConsumerThread.fetch = hindered_take, hindered_fetch
main()
