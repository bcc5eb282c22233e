import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
INDEX = ROOT / "docs" / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


@cache
def tokens(page):
    return MarkdownIt("js-default").parse(page.read_text())


def links(page):
    """The file and the anchor of each relative link or image."""
    for block in tokens(page):
        for token in block.children or ():
            if address := token.attrGet("href") or token.attrGet("src"):
                url = urlsplit(address)
                if not url.scheme:
                    target = page.parent / unquote(url.path) if url.path else page
                    yield target.resolve(), unquote(url.fragment)


def anchors(page):
    """As GitHub names headings: lower case, no punctuation, and a number on each repeat."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            name = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def test_every_relative_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)} links to {target}#{anchor}"
        for page in [ROOT / "README.md", *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page_and_the_readme_links_it():
    assert set(PAGES) - {target for target, _ in links(INDEX)} - {INDEX} == set()
    assert INDEX in {target for target, _ in links(ROOT / "README.md")}
