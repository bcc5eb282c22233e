"""The HTML report, in Chromium."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright

from tests.audit.runs import PARTITIONS, append, changed, home, incident, record_run
from trueup.audit.evidence import Recorded
from trueup.audit.export import write_export

pytestmark = pytest.mark.live

HOSTILE = "<script>document.title='run'</script><img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, (shutil.which(name) for name in names if name)), None)
    return path or pytest.fail(
        "this test needs Chromium: `apt-get install chromium`, or set CHROMIUM to its path"
    )


async def test_the_report_shows_a_hostile_name_as_text_and_fetches_nothing(cli, tmp_path):
    logs = record_run(incident(web=HOSTILE))
    write_export(Recorded(PARTITIONS, logs), "clean.jsonl")
    log = logs[home(HOSTILE)]
    forged = append(
        log, changed(next(raw for raw in log if b'"kill"' in raw.value), id="f" * 16, task="a\u202eb")
    )
    write_export(Recorded(PARTITIONS, logs), "forged.jsonl")
    (tmp_path / "policy.toml").write_text("grace = 10\ninventory_every = 0")
    assert cli("audit", "clean.jsonl", "--html", "clean.html")[0] == 0
    assert cli("audit", "forged.jsonl", "--html", "forged.html", "--policy", "policy.toml")[0] == 1

    assert cli("report", "clean.jsonl", "--html", "report.html")[0] == 0

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page = await browser.new_page(offline=True, viewport={"width": 1200, "height": 900})
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))

        async def rows(table):
            return [row.split("\t") for row in await page.locator(f"#{table} tbody tr").all_inner_texts()]

        await page.goto((tmp_path / "forged.html").as_uri())
        await page.screenshot(path=tmp_path / "forged.png", full_page=True)
        assert await page.title() == "Not clean: audit of trueup"
        assert await page.locator("script, img").count() == 0
        assert (await rows("counts"))[0] == ["tries of commands", "3", "0", "1", "0"]
        assert await rows("jobs") == [[HOSTILE, "1", "1", "2"], ["db", "0", "1", "1"]]
        assert await rows("nodes") == [["n1", "1", "1", "2"], ["n2", "0", "1", "1"]]
        [difference] = await rows("differences")
        assert difference[2].endswith(f"offset {forged}")
        assert f"{HOSTILE} a\\u202eb" in difference[3]
        assert [row[1] for row in await rows("changes")] == ["moved 20s earlier"]
        assert await page.locator("#chart rect title").all_text_contents() == [
            "2026-01-01 00:00:50Z: 1 unknown_task",
            "2026-01-01 00:01:55Z: 1 lost",
        ]
        kill, requeue = [await bar.bounding_box() for bar in await page.locator("#chart rect").all()]
        assert kill["x"] < requeue["x"]
        assert kill["height"] > 50

        await page.set_viewport_size({"width": 380, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= 380

        await page.goto((tmp_path / "clean.html").as_uri())
        assert (await page.inner_text("#verdict")).startswith("Clean:")

        await page.goto((tmp_path / "report.html").as_uri())
        assert await page.locator("script, img").count() == 0
        assert "2 tasks of 2 jobs drifted" in await page.inner_text("#headline")
        assert [row[0] for row in await rows("jobs")] == [HOSTILE, "db"]
        assert await page.locator("#legend li").all_inner_texts() == ["unknown", "missing"]
        assert await page.evaluate("document.documentElement.scrollWidth") <= 380

        assert requests == [(tmp_path / f"{name}.html").as_uri() for name in ("forged", "clean", "report")]
        assert complaints == []
