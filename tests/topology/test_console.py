"""The console in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, browser_page
from tests.conftest import lacking
from tests.review_loop import call, review_loop
from tests.reviewed import CLAIM
from tests.support import hoaxwatch, produce

MARKUP = '<img src=x onerror="document.title=1"></a><script>document.title=1</script> {{ 7 * 7 }}'
TOKEN = "a-token-of-some-length"

expect.set_options(timeout=60_000)


@pytest.fixture
def loop(settings, tiny, tmp_path):
    with review_loop(settings, tiny, tmp_path) as running:
        yield running


@pytest.fixture
def page():
    if not CHROMIUM:
        lacking("there is no Chromium")
    with browser_page() as page:
        page.asked, errors = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


def test_live_verdicts_come_blurred_and_as_text_and_a_post_is_explained(loop, page, tmp_path):
    page.goto(address := loop.console())
    rows = page.locator("#items > li")
    expect(page.locator("#status")).to_have_text("No service is running")
    loop.post("plain", CLAIM, "0-0")
    loop.post(MARKUP, MARKUP, "1-0")
    expect(rows.locator(".text")).to_have_text([MARKUP, CLAIM])
    thumbnail = rows.first.locator("img")
    expect(thumbnail).to_have_js_property("naturalWidth", 320)
    expect(thumbnail).to_have_css("filter", "blur(24px)")
    thumbnail.click()
    expect(thumbnail).to_have_css("filter", "none")

    page.get_by_label("Words").fill("SHARK")
    expect(rows.locator(".text")).to_have_text([CLAIM])
    produce(loop.settings, [{"id": "plain", "deleted": True}])
    expect(rows).to_have_count(0)
    page.get_by_label("Words").fill("")
    rows.locator(".text").click()
    expect(page.locator("#explanation figcaption")).to_contain_text(["Image", "Frequency branch"])
    expect(page.locator(".words")).to_have_text(MARKUP)
    expect(page.locator(".shares th")).to_have_text(["Image", "Text"])

    page.get_by_label("Note").fill(MARKUP)
    page.get_by_role("button", name="Fake").click()
    expect(page.locator(".citation q")).to_have_text(MARKUP)
    assert page.title() == f"Post {MARKUP} · hoaxwatch"
    assert [url for url in page.asked if not url.startswith((address, "data:"))] == []

    shown = page.locator("#explanation").inner_text()
    assert (
        hoaxwatch("explain", MARKUP, "--out", tmp_path / "why.html", settings=loop.settings).returncode == 0
    )
    page.goto((tmp_path / "why.html").as_uri())
    assert (page.locator("#explanation").inner_text(), page.locator(".citation q").inner_text()) == (
        shown,
        MARKUP,
    )


def test_the_queue_is_worked_through_by_keyboard_behind_a_token(loop, page):
    for copy in range(3):
        loop.post(f"viral-{copy}", CLAIM if copy else "An honest caption", f"0-{copy}")
    loop.post("lone", "A cat", "1-0")
    page.goto(f"{loop.console(token=TOKEN)}queue")
    page.get_by_label("Token").fill("a wrong one")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_have_text("that is not the token")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.get_by_label("Your name").fill("Fred")
    page.keyboard.press("Escape")
    cards, current = page.locator("#items > li"), page.locator(".current .text")
    expect(cards).to_have_count(2)
    page.reload()
    expect(cards.locator(".text")).to_have_count(2)
    viral = cards.filter(has_text=CLAIM)
    expect(viral.locator(".spread")).to_have_text("3 posts, 3 in the last hour, 2 captions")
    viral.locator(".spread").click()

    page.keyboard.type("nfor real")
    page.keyboard.press("Enter")
    page.keyboard.press("f")
    made = loop.when("viral-2", "review").review
    assert (made.label, made.scope, made.reviewer, made.note) == ("fake", "claim", "Fred", "for real")
    expect(cards.locator(".text")).to_have_text(["A cat", "An honest caption"])
    expect(current).to_have_text("A cat")
    page.keyboard.type("jk")
    page.keyboard.type("pr")
    assert (loop.when("lone", "review").verdict, loop.stored("lone").review.scope) == ("real", "picture")
    page.keyboard.press("u")
    loop.when("lone", "model")
    expect(current).to_have_text("A cat")

    page.get_by_role("link", name="Reviews").click()
    page.get_by_role("button", name="Withdraw").click()
    loop.when("viral-2", "model")


def test_another_sites_page_cannot_write(loop, page, host):
    address, body = loop.console(), json.dumps({"label": "fake", "text": "a"})
    page.goto(f"{host.url}/status/200")
    attempt = """([url, body]) => Promise.allSettled([
        fetch(url, {method: "POST", body, mode: "no-cors"}),
        fetch(url, {method: "POST", body, headers: {"Content-Type": "application/json"}})])"""
    page.evaluate(attempt, [f"{address}api/reviews", body])
    assert f"{address}api/reviews" in page.asked
    assert call(address, "GET", "/api/reviews")[1]["total"] == 0
