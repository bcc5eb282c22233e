"""`trueup`, which crashes, freezes or loses its connection at a step of the commit when a file tells it to.

The file holds a step and what to do there. It is removed as the trap springs.
"""

import os
import signal
import sys
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.errors import RequestTimedOutError

from trueup.cli.main import main
from trueup.store.shard_store import ShardStore
from trueup.worker import owner

STEPS = ("folded", "between forwards", "forwarded", "begun", "sent", "committed", "stored")

trap = Path()
batch = ContextVar("batch", default=None)


def reached(step):
    folded = batch.get()
    # Only a batch with something to lose or to double.
    if folded is None or not (folded.outbox.to_events if "forward" in step else folded.outbox.outputs):
        return
    with suppress(FileNotFoundError):
        wanted, deed = trap.read_text().split(":")
        if wanted == step:
            trap.unlink()
            if deed == "error":
                raise RequestTimedOutError()
            os.kill(os.getpid(), signal.SIGKILL if deed == "kill" else signal.SIGSTOP)


def around(holder, name, before=None, after=None):
    original = getattr(holder, name)

    async def wrapped(*args):
        if before:
            reached(before)
        result = await original(*args)
        if after:
            reached(after)
        return result

    setattr(holder, name, wrapped)


def lay_traps():
    commit, send_each, write = owner.Owner._commit, owner.send_each, ShardStore.write

    async def trapped_commit(self, folded, *rest):
        token = batch.set(folded)
        try:
            reached("folded")
            await commit(self, folded, *rest)
        finally:
            batch.reset(token)

    async def trapped_send_each(producer, mail):
        if mail is batch.get().outbox.to_cluster:
            reached("between forwards")
        await send_each(producer, mail)

    def trapped_write(*args):
        write(*args)
        reached("stored")

    owner.Owner._commit, owner.send_each, ShardStore.write = trapped_commit, trapped_send_each, trapped_write
    around(AIOKafkaProducer, "begin_transaction", "forwarded", "begun")
    around(AIOKafkaProducer, "commit_transaction", "sent", "committed")


def run(log, trap_file, arguments):
    global trap
    trap = trap_file
    with log.open("ab") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    for name in [name for name in os.environ if name.startswith("TRUEUP_")]:
        del os.environ[name]
    sys.argv = ["trueup", *arguments]
    lay_traps()
    main()
