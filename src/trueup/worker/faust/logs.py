"""Keep the libraries' warnings down to those that tell an operator something."""

import logging
import time

from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import MessageBatch

_REPEAT_SECONDS = 30
# These log, with a traceback, a failure that the shard reports in one line.
_ECHOES = ("asyncio", "aiokafka.producer.sender")
_ROUTINE = (
    "because it is rebalancing",
    # A new cluster makes its offsets topic when the first group asks for it.
    "GroupCoordinatorNotAvailableError",
    # How a broker asks a client like aiokafka to wait for its last transaction's markers. If replicas really
    # are missing, the commit times out and the shard says so.
    "NotEnoughReplicasError",
)


def quieten_libraries() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_Quiet())


def silence_libraries() -> None:
    """Stopping cuts connections off half-way, and the complaints would bury the reason for the stop."""
    for name in ("aiokafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _is_echo(error: BaseException | None) -> bool:
    if isinstance(error, KeyError):
        # When a batch fails while it waits for a retry, aiokafka forgets it twice.
        return any(isinstance(argument, MessageBatch) for argument in error.args)
    return isinstance(error, KafkaError)


class _Quiet(logging.Filter):
    """While a broker is away, aiokafka says so many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name in _ECHOES and record.exc_info and _is_echo(record.exc_info[1]):
            return False
        if record.name.startswith("trueup") or record.exc_info:
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if now < self._quiet_until.get(place, now) or any(text in record.getMessage() for text in _ROUTINE):
            return False
        self._quiet_until[place] = now + _REPEAT_SECONDS
        return True
