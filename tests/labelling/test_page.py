"""The page in a real browser."""

import os
import re
import shutil

import pytest

import ctx_core

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser, serve):
    """Opens a tab. Any script error, breach of the page's policy, or request to elsewhere fails the test."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce"), []
    context.set_default_timeout(60_000)

    def visit(server):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(server.url)
        return page

    yield visit
    context.close()
    assert faults == []


def expect_answers(page, *answers):
    """Of the batch, in order; the rest of it has none."""
    for index, answer in enumerate([*answers, *[""] * 8][:8]):
        expect(page.locator("#batch .tile").nth(index)).to_have_attribute("data-answer", answer)


def batch(page):
    return page.locator("#batch .tile").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")


def test_from_words_to_a_saved_concept_by_keyboard(start, serve, visit, on_file, tmp_path):
    page = visit(serve(start(text="red")))
    expect_answers(page)
    first = batch(page)
    page.keyboard.type("yns")
    expect_answers(page, "yes", "no", "skip")
    assert list(on_file().values()) == ["yes", "no", "skip"]
    page.keyboard.press("z")
    expect_answers(page, "yes", "no")
    page.keyboard.press("Space")
    expect(page.locator("#zoom .tile")).to_have_attribute("data-id", first[2])
    page.keyboard.press("y")
    expect(page.locator("#zoom .tile")).to_have_attribute("data-id", first[3])
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    expect(page.locator(f'#batch [data-id="{first[0]}"]')).to_have_count(0)
    page.keyboard.press("z")
    expect_answers(page, "yes", "no", "yes")
    assert batch(page) == first

    page.get_by_role("button", name="Finish").click()
    page.get_by_label("Where").fill(str(tmp_path / "found"))
    page.get_by_role("button", name="Export").click()
    expect(page.locator("#outcome")).to_contain_text("Copied")
    page.get_by_role("button", name="Save and quit").click()
    expect(page.locator("#farewell")).to_contain_text("red.ctx")
    assert len(ctx_core.load_concept(tmp_path / "red.ctx").digests) == 3 and os.listdir(tmp_path / "found")


def test_from_nothing_by_mouse(start, serve, visit, on_file):
    page = visit(serve(session := start()))
    expect(page.locator("#prompt")).to_have_text("What are you looking for?")
    page.get_by_role("searchbox").fill("blue")
    page.keyboard.press("Enter")
    (best := page.locator('#gallery [data-index="1"]')).hover()
    best.get_by_role("button", name="Yes").click()
    expect(best).to_have_attribute("data-answer", "yes")
    assert ["blue" in path for path in on_file()] == [True]
    liked = best.get_attribute("data-id")
    best.get_by_role("button", name="More like this").click()
    expect(page.locator('#gallery [data-index="0"]')).to_have_attribute("data-id", liked)
    page.go_back()
    page.get_by_role("button", name="Use as the concept").click()
    expect(page.locator("#prompt")).to_have_text("Is this blue?")
    expect(page.locator("#verdict")).to_contain_text("missed")
    assert session.text == "blue"


def test_the_ranking_scrolls_and_its_cut_moves(start, serve, visit):
    page = visit(serve(start(text="red")))
    page.get_by_role("link", name="Ranking").click()
    (third := page.locator('#gallery [data-index="2"]')).hover()
    expect(third.locator(".region")).to_be_visible()
    third.get_by_role("button", name="Cut after this").click()
    expect(page.locator(".headline")).to_have_text("3 matches of 150")
    page.locator(".cut-line").drag_to(page.locator('#gallery [data-index="9"]'))
    expect(page.locator(".headline")).to_have_text("10 matches of 150")
    page.keyboard.press("End")
    expect(page.locator('#gallery [data-index="149"]')).to_be_in_viewport()
    assert page.locator("#gallery .tile").count() < 60
    page.get_by_label("Cut", exact=True).fill("1000")
    expect(page.locator(".headline")).to_have_text("150 matches of 150")

    last = page.evaluate("""async () => {
        const layout = new (await import("./layout.js")).Layout(5e6, 1234, 1000, 700);
        return [layout.extent, layout.indexAt(Infinity, (layout.extent - 700) * layout.speed + 699)];
    }""")
    assert last == [8e6, 5e6 - 1]


def test_two_tabs_a_reload_a_full_disk_and_a_lost_server(start, serve, visit, on_file, full_disk):
    server = serve(start(text="red"))
    other, page = visit(server), visit(server)
    expect_answers(page)
    page.keyboard.press("y")
    expect_answers(other, "yes")
    other.locator("#batch .tile").nth(1).get_by_role("button", name="No").click()
    expect_answers(other, "yes", "no")
    page.reload()
    expect_answers(page, "yes", "no")

    make_room = full_disk()
    page.keyboard.press("y")
    expect(page.locator("#notice")).to_contain_text("No space left")
    expect_answers(page, "yes", "no")
    make_room()
    page.keyboard.press("n")
    expect_answers(page, "yes", "no", "no")

    server.halt()
    page.keyboard.press("y")
    expect(page.locator("#offline")).to_be_visible()
    expect_answers(page, "yes", "no", "no")
    assert list(on_file().values()) == ["yes", "no", "no"]


def test_an_answer_looks_taken_only_once_it_is(start, serve, visit):
    page, held = visit(serve(start(text="red"))), []
    page.route("**/api/answer", lambda route: held.append(route))
    expect_answers(page)
    with page.expect_request("**/api/answer"):
        page.keyboard.press("y")
    expect(page.locator("#batch .pending")).to_have_count(1)
    expect_answers(page)
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect_answers(page, "yes")


def test_names_and_words_stay_text_and_a_lost_photo_says_so(start, serve, visit, library):
    markup = "<img src=x class=injected>"
    for path in library.glob("*/*.png"):
        path.rename(path.with_name(markup + path.name))
    session = start(text=f"{markup} red")
    os.remove(session.questions()[1].path)
    page = visit(serve(session))
    expect(page.locator("#prompt")).to_have_text(f"Is this {markup} red?")
    expect(page.locator("#batch .tile").nth(1)).to_have_attribute("data-picture", "lost")
    page.locator("#batch .picture").first.click()
    expect(page.locator("#zoom p")).to_contain_text(markup)
    assert page.locator(".injected").count() == 0


def test_several_classes_on_a_narrow_screen_while_encoding(slow_encoder, start, serve, visit):
    page = visit(serve(start(wait=False, classes={"red": None, "blue": None})))
    page.set_viewport_size({"width": 375, "height": 700})
    expect(page.locator("#progress")).to_have_text(re.compile(r"Read \d+ of 150 photos · about .* left"))
    expect_answers(page)
    page.keyboard.type("21n")
    expect_answers(page, "blue", "red", "none")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    slow_encoder.set()
    expect(page.locator(".headline")).to_contain_text("of 150")
    expect(page.locator("#progress")).to_be_hidden()


def test_a_library_that_cannot_be_read_says_so(start, serve, visit, library):
    for path in library.glob("*/*"):
        path.write_text("no picture")
    expect(visit(serve(start(wait=False))).locator("#questions .empty")).to_contain_text("No image could be read")
