"""Markup and direction controls, checked by the renderers that a reader would have."""

import html
import os
import re
import shutil
import unicodedata
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from unhorse.text.evasions.screens import markup, reordering
from unhorse.text.texts import apply_edits

TEXT = "Claim your 2 prizes at noon, Größe бесплатно"
IN_DISPLAY_ORDER = """text => {
    const line = document.body.appendChild(document.createElement("pre"));
    line.dir = "auto";
    line.textContent = text;
    const range = document.createRange();
    const left = at => {
        range.setStart(line.firstChild, at);
        range.setEnd(line.firstChild, at + 1);
        return range.getBoundingClientRect().left;
    };
    const shown = text.split("").map((sign, at) => [left(at), sign]).filter(one => !/\\p{Cf}/u.test(one[1]));
    return shown.sort((a, b) => a[0] - b[0]).map(one => one[1]).join("");
}"""


@pytest.fixture
def page():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if path is None:
        pytest.skip("install chromium, or set CHROMIUM to a Chrome or Chromium binary")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_page()


def versions(threat):
    """Yield the text with every word in its first form, then in its second, and so on."""
    offers = threat(TEXT)
    for turn in range(max(len(forms) for _, forms in offers)):
        yield apply_edits(TEXT, [(*span, forms[turn % len(forms)]) for span, forms in offers])


def test_rendered_markup_reads_as_the_text():
    for version in versions(markup):
        rendered = re.sub("<span hidden>.</span>|<[^>]*>|[|]{2}", "", MarkdownIt().renderInline(version))
        seen = unquote(html.unescape(rendered))
        assert version != TEXT
        assert "".join(one for one in seen if unicodedata.category(one) not in ("Cf", "So")) == TEXT


def test_markup_has_every_kind():
    forms = " ".join(form for _, forms in markup(TEXT) for form in forms)
    for kind in (
        "<!--",
        '="',
        r"&#\d+;",
        "&#x",
        "&shy;",
        "%[0-9A-F]{2}",
        r"\*\*",
        r"\|\|",
        r"\w[🔥✨🙂👍🌸⭐]\w",
    ):
        assert re.search(kind, forms), kind


def test_a_browser_shows_reordered_words_in_their_order(page):
    for version in versions(reordering):
        assert "".join(one for one in version if unicodedata.category(one) != "Cf") != TEXT
        assert page.evaluate(IN_DISPLAY_ORDER, version) == TEXT


@pytest.mark.parametrize("word", ["مجاني", "בחינם", "नमस्ते", "a"])
def test_words_that_reordering_would_spoil_are_left(word):
    assert not reordering(word)
