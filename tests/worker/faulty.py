"""`trueup`, with a fault at one step of the first commit that holds a kill or forwards a stray.

Usage: faulty.py FAULT ARGUMENTS...
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.errors import RequestTimedOutError

from trueup.cli.main import main
from trueup.worker.owner import Owner

fault = sys.argv.pop(1)
commit = Owner._commit
struck = False


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def holds(mail, text):
    return any(text in value for records in mail.values() for _, value, _ in records)


def sabotage(producer):
    async def begin_transaction():
        crash()

    async def commit_transaction():
        if fault in ("crash-after-commit", "lose-the-answer"):
            await AIOKafkaProducer.commit_transaction(producer)
        if fault.startswith("crash"):
            crash()
        raise RequestTimedOutError()

    async def send_offsets_to_transaction(*arguments):
        del producer.send_offsets_to_transaction
        await producer.send_offsets_to_transaction(*arguments)
        Path("stalled").touch()
        while Path("stalled").exists():
            await asyncio.sleep(0.02)

    if fault == "stall-before-commit":
        producer.send_offsets_to_transaction = send_offsets_to_transaction
    elif fault == "crash-after-forwards":
        producer.begin_transaction = begin_transaction
    else:
        producer.commit_transaction = commit_transaction


async def faulty_commit(owner, folded, *rest):
    global struck
    if fault == "crash-after-forwards":
        due = holds(folded.outbox.to_events, b'"stopping"')
    else:
        due = holds(folded.outbox.outputs, b'"kill"')
    if due and not struck:
        struck = True
        sabotage(owner._transactions)
    await commit(owner, folded, *rest)


Owner._commit = faulty_commit
main()
