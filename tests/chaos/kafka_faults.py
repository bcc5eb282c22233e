"""Faults of the brokers, their clocks and the network."""

import asyncio

from aiokafka.client import CoordinationType
from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest

from tests.chaos.fleet import SESSION_SECONDS
from tests.chaos.network import ANYONE
from tests.chaos.traffic import PARTITIONS

ROLES = ("cluster leader", "journal leader", "group coordinator", "transaction coordinator")
_CLOCK_SECONDS = 1.1


async def _broker(scene, role):
    # A worker that starts while Kafka is in trouble may exit, as it should.
    await scene.fleet.all_ready()
    prefix, topics, number = (
        scene.connection.prefix,
        scene.connection.topics,
        scene.dice.randrange(PARTITIONS),
    )
    if role == "group coordinator":
        found = await scene.admin._client.coordinator_lookup(CoordinationType.GROUP, prefix)
    elif role == "transaction coordinator":
        name = f"{prefix}-events-{number}"
        found = await scene.admin._client.coordinator_lookup(CoordinationType.TRANSACTION, name)
    else:
        partition = (topics.cluster, 0) if role == "cluster leader" else (topics.events, number)
        found = (await scene.partitions())[partition]["leader"]
    return scene.cluster.brokers[found]


async def _bring_back(scene, brokers):
    await asyncio.to_thread(scene.cluster.start, brokers)
    await scene.in_sync()


async def end_broker(how, role, scene):
    broker = await _broker(scene, role)
    await asyncio.to_thread(getattr(broker, how))
    await scene.commands_flow()
    await _bring_back(scene, [broker])


async def kill_two_brokers(scene):
    """Nothing can be written until they are back."""
    two = scene.cluster.others(await _broker(scene, "journal leader"))
    for broker in two:
        broker.kill()
    await _bring_back(scene, two)


async def freeze_broker(role, scene):
    with (await _broker(scene, role)).frozen():
        await scene.commands_flow()
    await scene.in_sync()


async def move_leaders(scene):
    """Half of the partitions, Kafka's own among them, lose their leader's replica and then get a new one."""
    partitions = await scene.partitions()
    moved = {key: partitions[key] for key in scene.dice.sample(sorted(partitions), len(partitions) // 2)}
    staying = {key: [n for n in each["replicas"] if n != each["leader"]] for key, each in moved.items()}
    await _reassign(scene, staying)

    async def has_moved():
        now = await scene.partitions()
        return all(now[key]["leader"] in replicas for key, replicas in staying.items())

    await scene.fleet.until(has_moved, "the leaders to move")
    await _reassign(scene, {key: [*staying[key], each["leader"]] for key, each in moved.items()})
    await scene.in_sync()


async def _reassign(scene, replicas):
    topics = {}
    for (topic, number), brokers in replicas.items():
        topics.setdefault(topic, []).append((number, brokers, {}))
    request = AlterPartitionReassignmentsRequest(10_000, [(*each, {}) for each in topics.items()], {})
    answer = await scene.admin._send_request(request)
    codes = [answer.error_code, *(each[1] for _, partitions, _ in answer.responses for each in partitions)]
    assert not any(codes), answer


async def cut_worker(what, healing, scene):
    """With only the replies lost, Kafka does what the worker asks, and the worker never learns of it."""
    await scene.fleet.all_ready()
    member = await scene.fleet.owner(scene.dice)
    routes = {member.process.pid: scene.cluster.brokers}
    with scene.network.cut(routes, replies_only=what == "replies", breaks=healing == "broken"):
        await scene.replaced(member)


async def cut_worker_from_one(role, scene):
    """Kafka thinks that broker healthy, so the worker's shards may have to wait for the network."""
    broker, member = await _broker(scene, role), await scene.fleet.owner(scene.dice)
    with scene.network.cut({member.process.pid: [broker]}, breaks=scene.dice.random() < 0.5):
        await asyncio.sleep(SESSION_SECONDS + 1)


async def cut_broker(whom, role, scene):
    """Cut off from only its peers, it goes on telling clients that it leads."""
    broker = await _broker(scene, role)
    peers = scene.cluster.others(broker)
    callers = [ANYONE] if whom == "from all" else [peer.pid for peer in peers]
    routes = {broker.pid: peers} | {caller: [broker] for caller in callers}
    with scene.network.cut(routes, breaks=scene.dice.random() < 0.5):
        await scene.commands_flow()
    await scene.in_sync()


async def step_clocks(whose, seconds, scene):
    """Kafka's own timers stand still until a clock has made up a step back, so those steps are short."""
    brokers = scene.cluster.brokers if whose == "all" else [await _broker(scene, whose)]
    await _step(brokers, seconds)
    await scene.commands_flow()
    await _step(brokers, -seconds)


async def leap_clocks(seconds, scene):
    await _step(scene.cluster.brokers, seconds)


async def _step(brokers, seconds):
    for broker in brokers:
        broker.set_clock(broker.ahead + seconds)
    await asyncio.sleep(_CLOCK_SECONDS)
