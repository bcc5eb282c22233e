"""Creates a topic on a broker that may refuse some of its settings, as managed services do."""

import logging
import re
from collections.abc import Mapping, Sequence

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    KafkaError,
    NoError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)

from trueup.errors import TrueupError
from trueup.messages.text import printable

log = logging.getLogger(__name__)

_REFUSALS = (PolicyViolationError, InvalidConfigurationError, InvalidRequestError)


async def create_topic(
    admin: AIOKafkaAdminClient,
    name: str,
    partitions: int,
    replicas: int,
    required: Mapping[str, object],
    preferred: Mapping[str, Sequence[object]],
) -> bool:
    """Returns false if it was there already.

    `preferred` has the values to try for each setting, best first. When they run out, the setting has its
    `required` value, or else is left to the broker.
    """

    async def attempt(settings: dict[str, str], only_ask: bool = False) -> tuple[type[KafkaError], str]:
        topic = NewTopic(name, partitions, replicas, topic_configs=settings)
        ((_, code, message),) = (await admin.create_topics([topic], validate_only=only_ask)).topic_errors
        return for_code(code), message or ""

    left = {setting: list(values) for setting, values in preferred.items()}
    first = settings = _settings(required, left)
    while True:
        error, message = await attempt(settings)
        if error is NoError:
            break
        if error is TopicAlreadyExistsError:
            return False
        named = set(re.findall(r"[a-z]+(?:\.[a-z]+)+", message)) & settings.keys()
        refused = [
            each for each in left if left[each] and error in _REFUSALS and (each in named or not named)
        ]
        if not named:
            alone = {each: await attempt(_settings(required, {each: left[each]}), True) for each in refused}
            refused = [each for each in refused if alone[each][0] in _REFUSALS]
        if not refused:
            raise TrueupError(f"cannot create the topic {name}: {printable(message or error.__name__)}")
        for setting in refused:
            del left[setting][0]
        settings = _settings(required, left)
    if changes := [
        f"{setting}={value} (it has {settings.get(setting, 'the default')})"
        for setting, value in first.items()
        if settings.get(setting) != value
    ]:
        log.warning("For the topic %s, the broker refused %s", name, ", ".join(changes))
    return True


def _settings(required: Mapping[str, object], preferred: Mapping[str, Sequence[object]]) -> dict[str, str]:
    chosen = {**required, **{setting: values[0] for setting, values in preferred.items() if values}}
    return {setting: str(value) for setting, value in chosen.items()}
