import asyncio

from aiokafka import TopicPartition
from aiokafka.cluster import ClusterMetadata
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import MessageAccumulator

from trueup.worker.faust.logs import _Quiet


async def test_a_batch_that_fails_before_its_retry_logs_no_traceback_but_other_errors_do(caplog):
    partition, waiting = TopicPartition("t", 0), MessageAccumulator(ClusterMetadata(), 1000, 0, 30)
    delivery = await waiting.add_message(partition, b"k", b"v", 1)
    waiting.reenqueue(waiting._pop_batch(partition))
    waiting.fail_all(KafkaError())
    asyncio.get_running_loop().call_soon({}.pop, "a real fault")
    await asyncio.sleep(0)

    assert isinstance(delivery.exception(), KafkaError)
    assert [(type(record.exc_info[1]), _Quiet().filter(record)) for record in caplog.records] == [
        (KeyError, False),
        (KeyError, True),
    ]
