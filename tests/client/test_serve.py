import orjson
import pytest

from tests.client.serving import serving
from tests.support.commands import command
from trueup.client import Client, TrueupError, Unreachable, for_node, for_scheduler
from trueup.client.storage import open_database
from trueup.messages import encode


async def test_a_command_is_acted_on_once_and_every_try_is_answered(connection, log):
    async with serving(connection) as seen:
        for number in (1, 1, 2):
            assert (await log.ask("place", id="same", job="web", try_=number))["result"] == "done"
    assert len(seen) == 1


@pytest.mark.parametrize("action", ["kill", "probe"])
async def test_kills_and_probes_are_acted_on_at_each_try(connection, log, action):
    async with serving(connection) as seen:
        for number in (1, 1, 2, 2, 3):
            await log.ask(action, id="same", job="web", task="a", try_=number)
    assert [one.try_ for one in seen] == [1, 2, 3]


async def test_refusals_and_failures_are_answered_and_not_repeated(connection, log):
    async with serving(connection) as seen:
        for number in (1, 2):
            refused = await log.ask("place", id="r", job="web", why="refuse", try_=number)
            failed = await log.ask("place", id="f", job="web", why="fail", try_=number)
            assert (refused["result"], refused["message"]) == ("refused", "slot 0 is taken")
            assert (failed["result"], failed["message"]) == ("failed", "OSError: disk full")
    assert [one.id for one in seen] == ["r", "f"]


async def test_what_is_expired_aborted_unreadable_or_for_others_is_passed_over(connection, log):
    await log.write(
        command("kill", job="web", task="expired", node="n1", lifetime=-1),
        command("kill", job="web", task="elsewhere", node="n2"),
        command("adopt", job="web", task="for the scheduler", node="n1"),
    )
    await log.producer.send_and_wait(connection.topics.actions, b"{not json", partition=0)
    async with connection.producer(transactional_id=connection.prefix) as producer:
        await producer.begin_transaction()
        aborted = encode(command("kill", job="web", task="aborted", node="n1"))
        await producer.send_and_wait(connection.topics.actions, aborted, partition=0)
        await producer.abort_transaction()

    async with serving(connection, for_node("n1")) as seen:
        await log.ask("kill", job="web", task="ours", node="n1")
    assert [one.task for one in seen] == ["ours"]
    assert len(log.find("ack")) == 1
    async with serving(connection, for_scheduler) as seen:
        await log.ask("cancel", job="web", task="last")
    assert [one.task for one in seen] == ["for the scheduler", "last"]


async def test_a_reason_or_a_field_from_a_later_release_is_no_obstacle(connection, log):
    later = orjson.loads(encode(command("kill", job="web"))) | {"reason": "too_hot", "degrees": 90}
    await log.producer.send_and_wait(connection.topics.actions, orjson.dumps(later), partition=0)
    async with serving(connection) as seen:
        assert (await log.heard("ack", command=later["id"]))["result"] == "done"
    assert [one.reason for one in seen] == ["too_hot"]


async def test_the_ledger_outlasts_a_restart(connection, log, tmp_path):
    async with serving(connection, ledger=tmp_path / "ledger"):
        await log.ask("place", id="before", job="web")
        await log.ask("kill", id="kill", job="web", task="a")
    await log.write(
        command("place", id="before", job="web", try_=2), command("place", id="meanwhile", job="web")
    )
    async with serving(connection, ledger=tmp_path / "ledger") as seen:
        await log.ask("place", id="after", job="web")
    assert [one.id for one in seen] == ["meanwhile", "after"]


async def test_a_command_cut_short_by_an_outage_is_acted_on_again(connection, log, tmp_path):
    async def cut_off(_):
        raise Unreachable("no answer")

    await log.write(command("place", id="cut", job="web"))
    async with Client(connection.brokers, connection.prefix) as client:
        with pytest.raises(Unreachable):
            await client.serve(cut_off, only=for_scheduler, ledger=tmp_path / "ledger")
    async with serving(connection, ledger=tmp_path / "ledger") as seen:
        assert (await log.heard("ack", command="cut"))["result"] == "done"
    assert len(seen) == 1


async def test_a_ledger_in_use_or_of_another_format_is_refused(connection, log, tmp_path):
    open_database(tmp_path / "newer", "CREATE TABLE t (x)", version=9).close()
    before = (tmp_path / "newer").read_bytes()
    async with (
        serving(connection, ledger=tmp_path / "used"),
        Client(connection.brokers, connection.prefix) as client,
    ):
        await log.ask("place", job="web")
        for name, cause in [("used", "in use"), ("newer", "has format 9")]:
            with pytest.raises(TrueupError, match=cause):
                await client.serve(print, only=for_scheduler, ledger=tmp_path / name)
    assert (tmp_path / "newer").read_bytes() == before
