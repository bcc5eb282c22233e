"""What someone on call does with the page, in Chromium. The tests share a cluster, and each has names of its own."""

import re

import pytest
from playwright.async_api import expect

from tests.dashboard.browsing import PHONE, page_at, row
from tests.operate.site import POLICY, SYNC, intent, node, running, status
from tests.support.records import read_json
from tests.support.waiting import eventually

pytestmark = pytest.mark.live

SEEN_WHOLE = """element => {
    const box = element.getBoundingClientRect();
    const top = document.elementFromPoint(box.right - 2, box.top + box.height / 2);
    return box.left >= 0 && box.right <= innerWidth && element.contains(top);
}"""
# The words of a name that lie on more than one line.
BROKEN_WORDS = """() => [...document.querySelectorAll("main .name")].flatMap((name) => {
    const texts = document.createTreeWalker(name, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
    }
    return broken;
})"""


@pytest.fixture
async def page(site):
    await site.send(POLICY | {"grace": 600})
    async with page_at(site.url) as page:
        yield page


def job(name, **fields):
    return {"type": "job", "job": name, **fields}


async def test_a_task_on_two_nodes_or_on_a_down_one_shows_everywhere(site, page):
    await site.send(node("a1", "up"), node("a2", "up"), *running("twice", "t", node="a1"))
    await site.send(job("single", policy={"at_most_one": True}), *running("single", "s", node="a2"))
    await expect(page.locator("#totals")).to_contain_text("2 wanted, 2 found")
    await expect(page.locator("#headline")).to_have_text("No drift")

    await site.send(status("twice", "t", node="a2"))
    await expect(page.locator("#headline")).to_have_text("1 task drifted, in 1 job")
    await expect(row(page, "jobs", "twice")).to_contain_text("1 duplicate")
    await expect(row(page, "tasks", "duplicate")).to_contain_text("a1, a2")
    await expect(page.locator("#nodes .is-troubled b")).to_have_text(["a1", "a2"])
    await expect(row(page, "findings", "duplicate")).to_contain_text("it is alive on a1, but a2 reports it")
    assert "Health 1 task drifted, in 1 job" in (await site.cli("status")).rows
    await site.send(status("twice", "t", "killed", "a2"))
    await expect(page.locator("#headline")).to_have_text("No drift")

    await site.send(node("a2", "down"))
    await expect(page.locator("#headline")).to_have_text("1 task drifted, in 1 job")
    await expect(row(page, "jobs", "single")).to_contain_text("1 stranded")
    await expect(row(page, "tasks", "stranded")).to_contain_text("single")
    await expect(page.locator("#nodes .is-down")).to_contain_text("down, 1 task1 drifted")
    await expect(row(page, "attention", "node_down")).to_contain_text("a2")
    await expect(page.locator("#figures .wrong", has_text="Nodes")).to_contain_text("1 down")
    await row(page, "holds", "not_fenced").get_by_role("link", name="1 withheld").click()
    await expect(page.locator("#withheld li")).to_contain_text(["single/s on a2"])
    await expect(page.locator("#trend .stranded").last).to_be_visible()
    assert "Still so, node_down: a node is down" in (await site.cli("status")).rows
    await site.send(node("a2", "up"))
    await expect(page.locator("#headline")).to_have_text("No drift")


async def test_a_count_that_nobody_places_is_listed_before_and_after_a_sync(site, page):
    await site.send(job("lonely", count=3))
    await expect(page.locator("#headline")).to_have_text("3 tasks drifted, in 1 job")
    await expect(page.locator("#tasks h2")).to_have_text("Drifted tasks 3")
    await expect(row(page, "tasks", "lonely")).to_contain_text(["3 not placed"])
    await site.send(SYNC)
    await expect(row(page, "tasks", "lonely")).to_contain_text(["slot 0", "slot 1", "slot 2"])
    await expect(page.locator("#tasks h2")).to_have_text("Drifted tasks 3")
    await site.send(job("lonely", deleted=True))
    await expect(page.locator("#headline")).to_have_text("No drift")


async def test_a_node_has_its_own_view_with_all_its_tasks_and_back_leaves_it(site, page):
    await site.send(node("n1", "up"), node("n10", "up"), *running("other", "on-n10", node="n10"))
    await site.send(
        *(each for n in range(60) for each in running("many", f"m{n:02}")), node("n1", "draining")
    )
    await site.send({"type": "inventory", "witness": True, "node": "n10", "obeys": True, "tasks": []})
    await expect(row(page, "nodes", "n10")).to_contain_text("witness watching")
    tile = page.locator("#nodes a", has=page.get_by_text("n1", exact=True))
    await expect(tile).to_contain_text("draining, 60 tasksno witness")

    await tile.click()
    await expect(page.locator("#node dl")).to_contain_text(re.compile(r"draining since \d\d:\d\d:\d\dZ"))
    await expect(page.locator("#node dl")).to_contain_text("a node event says that it is draining")
    await expect(page.locator("#tasks .more")).to_have_text("1 to 50 of 60Next")
    await expect(page.locator("#history")).to_contain_text(re.compile("up.*draining"))
    assert "n10" not in await page.locator("main").inner_text()
    await page.get_by_role("link", name="Next").click()
    await expect(page.locator("#tasks td:nth-child(2) a")).to_have_text([f"m{n}" for n in range(50, 60)])

    await page.go_back()
    await expect(page.locator("#tasks .more")).to_contain_text("1 to 50")
    await page.go_back()
    await expect(page.locator("#node")).to_be_hidden()
    await expect(row(page, "nodes", "n10")).to_be_visible()
    assert page.url == site.url


async def test_the_focus_stays_on_a_row_that_changes_and_moves(site, page):
    await site.send(*running("focused", "f"))
    link = row(page, "jobs", "focused").get_by_role("link")
    await link.focus()
    await site.send(*(status("focused", f"stray{n}") for n in range(5)))
    await expect(page.locator("#jobs tbody tr").first).to_have_text("focused165 unknown")
    await expect(link).to_be_focused()
    await site.send(*(status("focused", f"stray{n}", "killed") for n in range(5)))
    await expect(row(page, "jobs", "focused")).to_have_text("focused11")
    await page.keyboard.press("Enter")
    await expect(page.locator("#story-title")).to_contain_text("focused")


async def test_a_search_finds_a_job_and_task_a_state_and_a_probe(site, page):
    await site.send(POLICY, *running("shop/web", "w1"), *running("shop/web", "w2"))
    await site.send(intent("shop/web", "slow", "assigned"), status("shop/web", "slow", "pending"))
    await site.send(intent("shop/web", "unseen-one"))

    async def probe():
        commands = await read_json(site.connection, site.topics.actions)
        return next((each["id"] for each in commands if each.get("task") == "unseen-one"), None)

    for query, task in (
        ("shop/web/w2", "w2"),
        ("pending", "slow"),
        (await eventually(probe, "a probe"), "unseen-one"),
    ):
        await page.fill("#search", query)
        await expect(page.locator("#tasks td:nth-child(2) a")).to_have_text([task])
        await expect(page.locator("#jobs td a")).to_have_text(["shop/web"])
        await expect(page.locator("#ask")).not_to_contain_text("Nothing matches")
    await expect(page.locator("#commands li")).to_contain_text(["probeshop/web / unseen-one"])
    await page.fill("#search", "draining")
    await expect(page.locator("#nodes b")).to_have_text(["n1"])


async def test_on_a_phone_the_drift_is_in_view_and_no_word_is_broken(site, page):
    name, host = (
        "payments/reconciliation_scheduler.production/nightly-settlement",
        "worker.frankfurt.compute.internal",
    )
    await site.send(status(name, "settlement_reconciliation_" + "unbreakable" * 6, node=host))
    await page.set_viewport_size(PHONE)
    await expect(row(page, "tasks", "settlement_")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for shown in ("#headline", "#mode", "#tasks .tag"):
        assert await page.locator(shown).first.evaluate(SEEN_WHOLE), shown
    for section in ("jobs", "tasks"):
        tag = row(page, section, "payments").locator(".tag")
        await tag.evaluate("tag => scrollBy(0, tag.getBoundingClientRect().top - 300)")
        assert await tag.evaluate(SEEN_WHOLE), section
    assert await page.evaluate(BROKEN_WORDS) == []
    subject, why = [
        await each.bounding_box() for each in await page.locator("#commands li").first.locator(".name").all()
    ]
    assert subject["y"] + subject["height"] <= why["y"] + 1

    await row(page, "nodes", "a1").click()
    await expect(page.locator("#history .steps")).to_be_visible()
    assert await page.locator("#node dd").first.evaluate(SEEN_WHOLE)


async def test_a_pause_stays_in_view_under_a_search_and_lists_what_it_withholds(site, page):
    await expect(page.locator("#mode")).to_have_text("enforcing at level all")
    await site.cli("pause", "--by", "ana")
    await site.cli("pause", "apart", "--by", "bo")
    await site.send(*(each for n in range(16) for each in running("held", f"h{n}", "stopping")))
    await site.send(*running("apart", "x", "stopping"))
    await expect(page.locator("#mode")).to_contain_text("paused at level all: not enforcing")
    await page.fill("#search", "no-such-name")
    await expect(page.locator("#ask")).to_contain_text("Nothing matches")

    await row(page, "holds", "paused by ana").get_by_role("link").click()
    await expect(row(page, "withheld", "held/h")).to_have_count(16)
    await expect(row(page, "withheld", "apart")).to_have_count(0)
    await row(page, "holds", "paused by bo").get_by_role("link", name="1 withheld").click()
    await expect(page.locator("#withheld li")).to_contain_text(["killapart/x on n1 not_wanted"])
    await site.send({"type": "enforce", "level": "shadow"}, {"type": "pause", "paused": False})
    await expect(page.locator("#mode")).to_have_text("in shadow: not enforcing")


async def test_it_lists_what_awaits_approval_with_the_line_that_gives_it(site, page):
    await site.send(
        job("careful", policy={"approve_reasons": ["not_wanted"]}), {"type": "enforce", "level": "stop"}
    )
    await site.send(*running("careful", "c", "stopping"))
    await expect(page.locator("#mode")).to_contain_text("enforcing at level stop")
    await expect(page.locator("#approvals li")).to_contain_text(["killcareful/c on n1"])
    _, *arguments = (await page.locator("#approvals code").inner_text()).split()
    assert (await site.cli(*arguments, "--yes")).status == 0
    await expect(row(page, "commands", "careful")).to_contain_text("kill")
    await expect(page.locator("#approvals")).to_be_hidden()
