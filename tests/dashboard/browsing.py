from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.audit.test_page import QUIET, chromium

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 380, "height": 800}
expect.set_options(timeout=60_000)


@asynccontextmanager
async def page_at(url):
    """Chromium must have nothing to complain of, unless a test takes the server away."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page = await browser.new_page(viewport=DESKTOP)
        page.asked, page.complaints = [], []
        page.on("request", lambda request: page.asked.append((request.method, request.url)))
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        await page.goto(url)
        yield page
        assert [each for each in page.complaints if "ERR_CONNECTION" not in each] == []


def row(page, section, text):
    return page.locator(f"#{section} .rows > *", has_text=text)
