"""The report in a real browser."""

import os
import shutil

import pytest
from filters import by_words, hams, spams
from playwright.sync_api import sync_playwright

import unhorse

SCRIPT = "<script>document.title='hacked'</script><img src=x onerror=alert(1)>"
LABEL = "</td><b>$\\x$ & " + "long" * 30


@pytest.fixture(scope="module")
def hostile(make_reviews, write_csv, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    rows = [(f"{text} {SCRIPT}", LABEL if label == "bad" else label) for text, label in make_reviews(240)]
    data = write_csv(folder / "<i>data.csv", rows)
    return unhorse.compare(data, folder / "run", seeds=2, workers=1, **quick), folder / "run" / "report.html"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if path is None:
        pytest.skip("install chromium, or set CHROMIUM to a Chrome or Chromium binary")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, hostile):
    def open_page(width=1100, **options):
        page, requests = browser.new_page(viewport={"width": width, "height": 800}, **options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(hostile[1].as_uri())
        assert requests == [hostile[1].as_uri()]
        return page

    return open_page


def channels(element, style):
    colour = element.evaluate(f"node => getComputedStyle(node).{style}")
    return [int(channel) for channel in colour.removeprefix("rgb(").removesuffix(")").split(",")]


def test_users_text_stays_text(visit, hostile):
    page = visit()
    assert page.locator("script, img, i").count() == 0
    assert "<i>data.csv" in page.title()
    assert LABEL in page.locator("#classes").inner_text()
    page.add_style_tag(content="ins { display: none }")
    page.locator("#raw summary").click()
    shown = page.locator("#raw .text").all_inner_texts()
    assert shown[::2] == shown[1::2] == [example.text for example in hostile[0].examples]
    assert SCRIPT in shown[0]


def test_it_holds_the_verdict_first_and_every_part(visit, hostile):
    page, result = visit(), hostile[0]
    assert page.locator("h1").inner_text() == result.summary[0]
    chart = page.locator("#arms svg").first.bounding_box()
    assert chart["y"] + chart["height"] / 2 < page.viewport_size["height"]  # It shows without scrolling.
    assert [page.locator(f"#{part} figure > svg").count() for part in ("arms", "curves", "growth")] == [
        2,
        2,
        1,
    ]
    assert f"{100 * result.arms['nbsvm'].accuracy:.1f}%" in page.locator("#arms tr").last.inner_text()
    views = [view for one in result.examples for view in (one.views.nearest_words, one.views.fluent)]
    changes = [edit.word for view in views for edit in view.edits]
    assert page.locator("#raw article ins").all_text_contents() == changes != []
    assert result.command in page.locator("#repeat").inner_text()
    assert f"torch {result.versions['torch']}" in page.locator("#repeat").inner_text()


def test_examples_that_can_be_read_come_first_and_the_raw_views_are_folded(visit, hostile):
    page, (result, report) = visit(), hostile
    tops = [page.locator(part).bounding_box()["y"] for part in ("#fooling", "#examples", "#raw", "#curves")]
    assert tops == sorted(tops)
    assert not page.locator("#raw article").first.is_visible()
    minimal = [edit.word for one in result.examples for edit in one.views.minimal.edits]
    assert page.locator("#examples > article ins").all_text_contents() == minimal != []
    vanilla, adversarial = (unhorse.load(report.parent / arm) for arm in ("vanilla", "adversarial"))
    assert result.fooling
    for one, card in zip(result.fooling, page.locator("#fooling article").all_inner_texts(), strict=True):
        before, after = unhorse.predict(vanilla, text=[one.original, one.edited]).predictions
        (other,) = unhorse.predict(adversarial, text=one.edited).predictions
        assert before.label == one.label != after.label
        assert one.fools_both == (other.label != one.label) == ("wrong too" in card)


def test_it_holds_the_verdict_on_robustness(visit, hostile):
    section, robustness = visit().locator("#robustness"), hostile[0].robustness
    assert robustness.summary in " ".join(section.inner_text().split())
    assert f"{robustness.arms['nbsvm'].mean:.1%}" in section.locator("tr", has_text="NB-SVM").inner_text()


def test_an_audits_examples_stay_text_and_can_be_searched(browser, hostile, tmp_path):
    folder = hostile[1].parents[1]
    arguments = {"limit": 30, "substitutes": "typos", "progress": False}
    audit = unhorse.attack(folder / "run/vanilla", folder / "<i>data.csv", tmp_path, **arguments)
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert (page.locator("script").count(), page.locator("img, i").count()) == (1, 0)
    assert page.locator("#figures figure > svg").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.add_style_tag(content="del { display: none }")
    shown = page.locator("#examples article:visible .text")
    assert sorted(shown.all_inner_texts()) == sorted(one.adversarial for one in audit.examples)
    typo = audit.examples[0].edits[0].word.lower()
    page.fill("#search", f"{typo.upper()} hacked")
    wanted = [one for one in audit.examples if typo in one.adversarial.lower()]
    assert 0 < shown.count() == len(wanted) < len(audit.examples)


def test_a_hardening_shows_its_scorecard_and_examples_as_text_on_a_phone(browser, hardened):
    result, page = hardened[0], browser.new_page(viewport={"width": 360, "height": 800})
    page.goto((hardened[1] / "report.html").as_uri())
    assert (page.locator("script, img, i").count(), page.locator("h1").inner_text()) == (0, result.summary[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    leet = result.robustness.threats["leet"]
    figures = [f"{one.mean:.1%}" for one in (leet.arms[result.before], leet.arms["hardened"])]
    assert page.locator("#scorecard tr", has_text="leet").locator(".strong").all_inner_texts() == [
        "leet",
        *figures,
    ]
    page.add_style_tag(content="del { display: none }")
    assert page.locator("#examples .text").first.inner_text() == result.stopped.adversarial


def test_an_audit_opens_with_a_scorecard_that_spells_out_invisible_characters(browser, tmp_path):
    rows = [(f"{text} {SCRIPT}", label) for text, label in spams(6) + hams(4)]
    settings = {"threat": ["invisible", "padding", "case"], "target": "ham", "progress": False}
    audit = unhorse.attack(by_words, rows, tmp_path, **settings)
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("section").first.get_attribute("id") == "scorecard"
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    shown = {name: page.locator("#scorecard tr", has_text=name).first.inner_text() for name in audit.threats}
    for name, figures in audit.threats.items():
        assert f"{100 * figures.robust_accuracy:.1f}%" in shown[name]
    hidden = [one for one in audit.threats["invisible"].example.adversarial if not one.isascii()]
    assert f"⟨{ord(hidden[0]):04X}⟩" in page.locator("#scorecard article", has_text="invisible").inner_text()
    assert "none found" in shown["case"]
    assert "prize" in page.locator("#words").inner_text()
    assert page.locator("#cure .code").inner_text() == audit.cure


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_failed_gate_is_the_headline_in_red(browser, tmp_path, scheme):
    settings = {"threat": "case", "target": "ham", "threshold": 0.01, "progress": False}
    audit = unhorse.attack(by_words, spams(6) + hams(4), tmp_path, fail_under=0.5, **settings)
    page = browser.new_page(color_scheme=scheme)
    page.goto((tmp_path / "report.html").as_uri())
    assert (audit.robust_recall, page.locator("h1").inner_text()) == (1, f"Failed: {audit.failures[0]}")
    red, green, blue = channels(page.locator("h1"), "color")
    assert red > 100 + max(green, blue)
    assert max(bar := channels(page.locator(".share span").first, "backgroundColor")) - min(bar) < 30


def test_a_notebooks_element_styles_nothing_around_it(browser, hostile):
    host = "<h1>a</h1><p class='soft card'>b</p><table><tr><th>c<td class='left'><bdi>d</table><svg><text>e"
    page = browser.new_page()

    def styles(element):
        page.set_content(f"{element}<div id='host'>{host}</text></svg></div>")
        every = "node => Array.from(s = getComputedStyle(node), name => s.getPropertyValue(name))"
        return page.locator("#host *").evaluate_all(f"nodes => nodes.map({every})")

    assert styles("") == styles(hostile[0]._repr_html_())
    assert (
        page.locator(".unhorse-result header").first.evaluate("n => getComputedStyle(n).borderLeftStyle")
        == "solid"
    )


def test_it_fits_a_phone(visit):
    page = visit(width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#classes table").bounding_box()["width"] < 420
    assert min(label.bounding_box()["height"] for label in page.locator("#growth svg text").all()) >= 8


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_and_charts_stand_out_from_the_page(visit, scheme):
    page = visit(color_scheme=scheme)

    def brightness(selector, style):
        return sum(channels(page.locator(selector).first, style)) / 765

    background = brightness("body", "backgroundColor")
    assert (background < 0.5) == (scheme == "dark")
    assert abs(brightness("h1", "color") - background) > 0.7
    assert abs(brightness("svg text", "fill") - background) > 0.7
