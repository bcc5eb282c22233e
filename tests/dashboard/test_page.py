"""The dashboard, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.audit.test_page import HOSTILE
from tests.dashboard.browsing import page_at
from tests.operate.site import POLICY, intent, node, running, status

pytestmark = pytest.mark.live


@pytest.fixture
async def page(site):
    async with page_at(site.url) as page:
        yield page


async def test_it_shows_drift_as_it_happens_and_explains_it_with_names_as_text(site, page, tmp_path):
    await expect(page.locator("#freshness")).to_have_text("live")
    await expect(page.locator("#headline")).to_have_text("No tasks")
    long = "x" * 1000
    await site.send(POLICY, node(HOSTILE, "draining"), node("n1", "up"), *running("calm", long))
    await site.send(*running(HOSTILE, "a\u202eb", node=HOSTILE))
    await expect(page.locator("#totals")).to_have_text("2 wanted, 2 found, in 2 jobs")
    await expect(page.locator("#headline")).to_have_text("No drift")

    await site.send(intent(HOSTILE, "a\u202eb", "stopping", HOSTILE), status("calm", "stray"))
    await site.cli("pause", "calm", "--by", "ana", "--why", HOSTILE)
    await expect(page.locator("#headline")).to_have_text("2 tasks drifted, in 2 jobs")
    await expect(page.locator("#jobs tbody tr")).to_have_text(["calm121 unknown", f"{HOSTILE}011 unwanted"])
    await expect(page.locator("#nodes li")).to_have_text(
        [f"{HOSTILE}draining, 1 task1 driftedno witness", "n12 tasks1 driftedno witness"]
    )
    await expect(page.locator("#holds")).to_contain_text(f"paused by ana: {HOSTILE}")
    await expect(page.locator("#holds code")).to_have_text("trueup resume calm")
    await site.send({"type": "notice", "job": "calm", "kind": "not_known_yet", "why": HOSTILE})
    await expect(page.locator("#findings li", has_text="not_known_yet")).to_contain_text(f"calm: {HOSTILE}")
    await expect(page.locator("#figures")).to_contain_text("version 2")
    await page.screenshot(path=tmp_path / "page.png", full_page=True)

    await page.locator("#commands a", has_text="kill").click()
    await expect(page.locator("#story-title")).to_have_text(f"The kill for task a\\u202eb of job {HOSTILE}")
    await expect(page.locator("#story .ruling")).to_contain_text("but the scheduler has it stopping")
    await page.screenshot(path=tmp_path / "story.png")
    await page.keyboard.press("Escape")

    await page.keyboard.press("/")
    await page.keyboard.type("XXX")
    await expect(page.locator("#tasks td:nth-child(2) a")).to_have_text([long])
    await expect(page.locator("#jobs td a")).to_have_text(["calm"])
    await page.set_viewport_size({"width": 380, "height": 800})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 380
    await page.locator("#ask a").click()
    await expect(page.locator("#story-body")).to_contain_text("the log has no job or task XXX")
    await page.locator("#close").click()
    await page.locator("#tasks td a").first.click()
    await expect(page.locator("#story-body")).to_contain_text("the scheduler wants it")

    assert await page.title() == "trueup"
    assert await page.locator("body script, main img, dialog img").count() == 0
    assert all(method == "GET" and url.startswith(site.url) for method, url in page.asked)


async def test_it_says_when_its_data_is_old(site, page):
    await expect(page.locator("#freshness")).to_have_text("live")
    await expect(page.locator("#notice")).to_be_hidden()
    await site.worker.stop()
    await expect(page.locator("#notice")).to_contain_text("s old. No worker is running.")
    await expect(page.locator("#freshness")).to_have_text("old data")
    assert await site.dashboard.stop() == 0
    await expect(page.locator("#notice")).to_contain_text("server does not answer. What you see is at least")
    await expect(page.locator("#headline")).to_be_visible()
    await expect(page.locator("#mode")).to_be_visible()
