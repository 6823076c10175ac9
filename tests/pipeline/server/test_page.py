"""The page, in headless Chromium."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("#stage").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(serve, browser):
    """The page, open. Asking for anything from elsewhere, or an error in a script, fails the test."""
    address, faults = str(serve(threshold=0.3).base_url), []
    with browser.new_context(base_url=address) as context:
        context.route(lambda url: not url.startswith(address), lambda route: (faults.append(route), route.abort()))
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.goto("/")
        page.get_by_text("net.cfg").wait_for()
        yield page
    assert not faults


def captions(found):
    return sorted(f"{row.class_name} {row.confidence:.0%}" for row in found)


def test_a_dropped_picture_gets_boxes_that_follow_the_threshold(page, detector, picture):
    page.evaluate(DROP, ["noise.png", list(picture())])
    page.locator("#picture").wait_for()
    at_first = detector.detect(picture(), 0.3)
    assert sorted(page.locator(".box").all_text_contents()) == captions(at_first)

    photo, best = page.locator("#photo").bounding_box(), page.locator(".box").last.bounding_box()
    left, top, right, bottom = at_first.xyxy[0].clip(0, [80, 60, 80, 60]) * photo["width"] / 80
    place = {"x": photo["x"] + left, "y": photo["y"] + top, "width": right - left, "height": bottom - top}
    assert best == pytest.approx(place, abs=1)

    for threshold in (0.05, 0.45):
        page.locator("#threshold").fill(str(threshold))
        found = detector.detect(picture(), threshold)
        assert len(found) != len(at_first)
        assert sorted(page.locator(".box").all_text_contents()) == captions(found)
        assert page.locator("#list li").count() == len(found)


def test_class_and_file_names_stay_text(page, detector, picture):
    name = "<img src=x onerror=alert(1)>.png"
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": picture()})
    page.locator("#picture").wait_for()
    page.locator("#threshold").fill("0.01")
    assert name in page.text_content("#status")
    assert all(class_name in page.text_content("#list") for class_name in detector.names)
    assert page.locator("img").count() == 1


def test_a_refusal_is_shown_in_place_of_the_last_picture(page, picture):
    page.evaluate(DROP, ["noise.png", list(picture())])
    page.locator("#picture").wait_for()
    page.evaluate(DROP, ["notes.txt", list(b"not a picture")])
    assert "notes.txt: send a picture" in page.text_content("#status.error")
    assert page.locator(".box").count() == 0


def test_the_api_docs_load_from_the_server_alone(page):
    page.get_by_text("API docs").click()
    page.get_by_text("/detect", exact=True).click()
    page.locator("input[type=file]").wait_for()
    assert page.get_by_text("The lowest score.").is_visible()
