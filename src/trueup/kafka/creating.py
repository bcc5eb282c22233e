"""Creates a topic on a broker that may refuse some of its settings, as managed services do."""

import logging
import re
from collections.abc import Mapping, Sequence

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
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

    `preferred` has the values to try for each setting, best first, and the least important setting comes first.
    When they run out, the setting has its `required` value, or else is left to the broker.
    """
    left = {setting: list(values) for setting, values in preferred.items()}
    first = settings = _settings(required, left)
    while True:
        answer = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=settings)])
        ((_, code, message),) = answer.topic_errors
        if not code:
            break
        error = for_code(code)
        if error is TopicAlreadyExistsError:
            return False
        named = [each for each in re.findall(r"[a-z]+(?:\.[a-z]+)+", message or "") if each in settings]
        # A refusal that names no setting may be about any of them.
        yielding = [each for each in dict.fromkeys(named or left) if left.get(each)]
        if error not in _REFUSALS or not yielding:
            raise TrueupError(f"cannot create the topic {name}: {printable(message or error.__name__)}")
        for setting in yielding if named else yielding[:1]:
            del left[setting][0]
        settings = _settings(required, left)
    if changes := [
        f"{setting}={settings.get(setting, 'its default')} in place of {value}"
        for setting, value in first.items()
        if settings.get(setting) != value
    ]:
        log.warning("The broker refused some settings of %s, which has %s", name, ", ".join(changes))
    return True


def _settings(required: Mapping[str, object], preferred: Mapping[str, Sequence[object]]) -> dict[str, str]:
    chosen = {**required, **{setting: values[0] for setting, values in preferred.items() if values}}
    return {setting: str(value) for setting, value in chosen.items()}
