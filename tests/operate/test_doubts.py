"""`status` says so wherever trueup has reason to doubt its own picture."""

from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from tests.audit.runs import at, timeline
from tests.operate.site import SYNC, running
from trueup.core import Pipeline
from trueup.core.rules import kills
from trueup.log.changelog import HEAD_KEY, NEWEST_FORMAT, Head, format_headers
from trueup.log.shards import Shard
from trueup.messages import Tick
from trueup.messages.internal import DamagedJob
from trueup.operate import status as statuses
from trueup.operate.state import State


def status_after(pipeline, edit=lambda value: value):
    """As if the pipeline's rows had come from changelogs."""
    shards = {Shard("cluster", 0): pipeline.cluster, Shard("events", 0): pipeline.journal[0]}
    link = SimpleNamespace(shards=[*shards], changelog=lambda shard: TopicPartition(*shard))
    link.shard_of = lambda _: Shard("events", 0)
    state = State(link, None)
    headers = format_headers(NEWEST_FORMAT)
    for shard, memory in shards.items():
        memory.flush()
        rows = memory.store.values | {HEAD_KEY: Head("id", 0, "signature").encode()}
        state.apply(
            shard, [SimpleNamespace(key=k, value=edit(v), headers=headers, offset=0) for k, v in rows.items()]
        )
    return statuses.status_of(state, statuses.KafkaFacts("p", [], dict.fromkeys(shards, 0), {}, [], None))


def fed(pipeline, second, *events):
    for event, time in timeline((second, each) for each in events):
        pipeline.feed(event, time)
    return pipeline


def test_it_lists_the_holds_of_version_2_and_one_that_it_does_not_know():
    budgeted = {"type": "job", "job": "slow", "policy": {"max_disruptions_per_minute": 0}}
    pipeline = fed(Pipeline(), 0, budgeted, *running("slow", "t", "stopping"))
    pipeline.feed(DamagedJob(job="odd", may_restrain=True, cause="count"), at(0))
    pipeline.journal[0].stage.close_gate(pipeline.journal[0].offset)
    fed(pipeline, 1, *running("odd", "t", "stopping"), *running("late", "t", "stopping"))

    def holds(**options):
        return {
            each["by"]: (each["scope"], each["withheld"])
            for each in status_after(pipeline, **options)["holds"]
        }

    assert holds() == {
        "catching_up": ("events-0", 1),
        "disruption_budget": ("jobs slow", 1),
        "unreadable_definition": ("jobs odd", 1),
    }
    assert holds(edit=lambda row: row.replace(b'"disruption_budget"', b'"approval"'))["approval"] == (
        "jobs slow",
        1,
    )


@pytest.mark.patches_core
def test_it_warns_of_a_job_that_is_set_aside_and_of_a_clock_that_stepped_back(monkeypatch):
    monkeypatch.setattr(kills, "not_wanted", lambda _: 1 / 0)
    pipeline = fed(Pipeline(), 100, *running("it's", "t", "stopping"))
    pipeline.feed(Tick(), at(40))

    shown = status_after(pipeline)

    aside, stepped = shown["warnings"]
    assert (shown["jobs_set_aside"], aside["kind"]) == (1, "set_aside")
    assert aside["advice"].endswith("trueup reset --job='it'\"'\"'s'")
    assert stepped["why"] == "at 2026-01-01 00:00:40Z the clock of cluster-0 stepped back by 1m"


async def test_it_shows_a_switch_two_epochs_findings_and_an_open_transaction(empty_site, monkeypatch):
    site = empty_site
    await site.start_worker("a", "--rules", 1)
    held = await site.status(lambda s: s["rules"]["state"] == "held")
    assert (held["rules"]["version"], held["workers"][0]["rules"]) == (1, {"supported": 2, "allowed": 1})
    refused = await site.cli("policy", "--set", "superseded=report", "--yes")
    assert (refused.status, "ignores superseded" in refused.err) == (1, True)
    await site.worker.stop()

    await site.start_worker()
    await site.status(lambda s: s["rules"]["state"] == "done")
    await site.send(SYNC | {"epoch": 7}, SYNC | {"epoch": 1}, SYNC | {"epoch": 7})
    shown = await site.status(lambda s: s["sync"]["contested"] and s["findings"])
    assert (shown["stale"], [each["by"] for each in shown["holds"]]) == ({"sync": 1}, ["stale_epoch"])
    [finding] = shown["findings"]
    assert (finding["kind"], finding["count"]) == ("stale_epoch", 1)
    assert finding["advice"].startswith("stop the second scheduler")

    monkeypatch.setattr(statuses, "OLD_SECONDS", 2)
    async with site.connection.producer(transactional_id=f"{site.connection.prefix}-hung") as hung:
        await hung.begin_transaction()
        receipt = await hung.send_and_wait(site.topics.events, b"{}", partition=1)
        await site.status(lambda s: s["warnings"])
        rows = (await site.cli("status")).rows
        await hung.abort_transaction()
    [warning] = (row for row in rows if row.startswith("WARNING"))
    assert f"open_transaction: events-1 cannot read beyond offset {receipt.offset}," in warning
    assert {"Rules version 2", "Stale records dropped so far: 1 sync"} <= set(rows)
