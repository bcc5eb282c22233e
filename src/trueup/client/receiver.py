"""A receiver's side of the contract: once for each id, nothing expired or paused, and always an answer."""

import logging
import time
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from trueup.client.errors import Refused, Unreachable
from trueup.client.ledger import Answer, Ledger
from trueup.errors import TrueupError
from trueup.messages import Ack, Command, printable
from trueup.messages.codec import describe
from trueup.messages.text import clipped

log = logging.getLogger(__name__)

Handler = Callable[[Command], Awaitable[object]]
Filter = Callable[[Command], bool]

_REPEATED = ("kill", "probe")
_MESSAGE_LENGTH = 1000


def for_node(node: str) -> Filter:
    """Chooses the commands for the executor of one node."""
    return lambda command: command.for_executor and command.node == node and not command.witness


def for_witness(node: str) -> Filter:
    """Chooses the commands for the witness of one node."""
    return lambda command: bool(command.witness) and command.node == node


def for_scheduler(command: Command) -> bool:
    """Chooses the commands for the scheduler."""
    return not command.for_executor


def read_command(value: bytes | None) -> Command | None:
    try:
        return Command.model_validate_json(value or b"")
    except ValidationError as error:
        log.warning("Skipped a record that is not a command: %s", printable(describe(error)))
        return None


async def receive(
    command: Command, handler: Handler, ledger: Ledger, paused: Callable[[], Awaitable[bool]]
) -> Ack | None:
    """Act on one try of a command if that is due, and return the answer to send."""
    if _has_expired(command):
        return None
    answer = ledger.answer(command.id)
    if answer is None or (command.action in _REPEATED and command.try_ > answer.try_):
        # Nothing is remembered of it, so the try that follows the resume is acted on. The look may take long.
        if await paused() or _has_expired(command):
            return None
        answer = await _act(command, handler)
        ledger.remember(command.id, answer, command.expires.timestamp())
    elif command.try_ < answer.try_:
        return None
    # A command that was answered before is answered again, since the first answer may not have been sent.
    return Ack(
        job=command.job, node=command.node, command=command.id, result=answer.result, message=answer.message
    )


def _has_expired(command: Command) -> bool:
    return command.expires.timestamp() < time.time()


async def _act(command: Command, handler: Handler) -> Answer:
    try:
        await handler(command)
    except Refused as refusal:
        return Answer(command.try_, "refused", _message(str(refusal)))
    except Unreachable:
        # The fault is not the command's, so it stays unanswered and is acted on after reconnecting.
        raise
    except Exception as error:
        # trueup's own errors name their cause, and need no traceback.
        log.error(
            "The handler of %s %s failed: %s",
            command.action,
            printable(command.id),
            printable(str(error)),
            exc_info=not isinstance(error, TrueupError),
        )
        return Answer(command.try_, "failed", _message(f"{type(error).__name__}: {error}"))
    return Answer(command.try_, "done", None)


def _message(text: str) -> str | None:
    return printable(clipped(text, _MESSAGE_LENGTH)) or None
