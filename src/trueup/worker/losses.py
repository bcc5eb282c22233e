"""Refuse to go on when a shard's state and its input no longer fit together, or say what going on means."""

from contextlib import aclosing

from aiokafka import AIOKafkaConsumer, TopicPartition

from trueup.errors import TrueupError
from trueup.log.changelog import Head
from trueup.log.shards import Shard
from trueup.worker.asking import Asker
from trueup.worker.context import Context
from trueup.worker.journal import Replaced, Trimmed


async def accepted_loss(context: Context, shard: Shard, head: Head | None, loss: Trimmed | Replaced) -> str:
    """What was lost. Raises TrueupError unless the operator has said to go on, and that can be done."""
    place = f"partition {shard.partition} of {context.source(shard.stage)}"
    if head is None:
        what = f"{context.changelog(shard.stage)} has no state for {shard}, and the start of {place} is gone"
    elif isinstance(loss, Trimmed):
        what = f"{place} no longer holds offset {head.position}, which is next to be read"
    else:
        what = f"{place} is not the one that {shard} has read up to offset {head.position}: it was made anew or cut"
        if not await _both_inputs_are_new(context, shard, head):
            names = context.connection.topics
            remedy = ", and run once with --accept-data-loss" if head.last_time else " and both changelogs"
            raise TrueupError(
                f"{what}. Going on could kill wanted tasks. Start again under a new --prefix; or delete "
                f"{names.events} and {names.cluster}{remedy}"
            )
    if not context.options.accept_data_loss:
        raise TrueupError(
            f"{what}. Going on could kill wanted tasks. Start again under a new --prefix, or run once with "
            "--accept-data-loss, which pauses all commands and replaces the policy with `shadow`"
        )
    return what


async def _both_inputs_are_new(context: Context, shard: Shard, head: Head) -> bool:
    """Each stage remembers offsets of the other's topic, so neither can start over without the other."""
    names, last_time = context.connection.topics, head.last_time
    if last_time is None:
        return False
    inputs = [TopicPartition(names.cluster, 0), TopicPartition(names.events, shard.partition)]

    async def are_new(consumer: AIOKafkaConsumer) -> bool:
        ends = await consumer.end_offsets(inputs)
        later = await consumer.offsets_for_times(dict.fromkeys(inputs, last_time + 1))
        return not any(found.offset if (found := later.get(each)) else ends[each] for each in inputs)

    async with aclosing(Asker(context.connection.consumer)) as asker:
        return await asker.ask(are_new)
