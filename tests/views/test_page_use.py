"""The page on a phone, by keyboard alone, and on paper."""

from pathlib import Path

import pytest

from tests.support.page import ranked, traces
from tests.support.reports import store, timed

pytestmark = pytest.mark.browser


def many(count):
    kinds = [timed(f"backend={name}") for name in ("openvino", "onnxruntime")]
    for number in range(count):
        report = timed(f"backend={kinds[number % 2].settings['backend.name']}", ms=1 + number, run=number + 2)
        report.config["model"] = f"org/model-{number}"
        yield report


def focused(page):
    return page.evaluate("document.activeElement.dataset.key ?? document.activeElement.textContent")


def tab_to(page, words):
    for _ in range(60):
        page.keyboard.press("Tab")
        if words in focused(page):
            return
    pytest.fail(f"Tab never reaches {words}.")


def test_at_390_px_every_figure_is_in_sight_and_a_swipe_over_a_chart_scrolls(browser, cli):
    store([timed("backend=openvino", ms=4, speedup=5), timed(ms=20, speedup=1), timed("backend=onnxruntime", ms=8)])
    cli("aggregate", "out")
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(Path("out/report.html").resolve().as_uri())
        boxes = page.locator(".sentence, td:not(:empty)").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect().toJSON())"
        )
        assert all(box["left"] >= 0 and box["right"] <= 390 for box in boxes)
        assert page.locator("[data-column=speedup]").first.bounding_box()["y"] < 800
        page.get_by_label("Sort by").select_option("latency")
        assert ranked(page, "backend") == ["openvino", "onnxruntime", "pytorch"]

        page.get_by_role("tab", name="Charts").tap()
        traces(page, "bars")
        page.locator("#chart-bars").scroll_into_view_if_needed()
        state = "[scrollY, document.getElementById('chart-bars').layout.yaxis.range]"
        (top, axis), box = page.evaluate(state), page.locator("#chart-bars").bounding_box()
        screen, start = phone.new_cdp_session(page), box["y"] + 0.8 * box["height"]
        for step in range(8):
            finger = [{"x": 200 - step, "y": start - 25 * step}]
            screen.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": finger}
            )
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function(f"scrollY > {top + 50}")
        assert page.evaluate(state)[1] == axis


def test_the_keyboard_keeps_its_place_after_a_filter_a_sort_and_more_rows(page, show):
    store(many(210))
    show()
    tab_to(page, "no-backend=onnxruntime")
    page.keyboard.press("Space")
    assert focused(page) == "no-backend=onnxruntime"
    assert set(ranked(page, "backend")) == {"openvino"}
    tab_to(page, " latency")
    for _ in range(2):
        page.keyboard.press("Enter")
    assert focused(page).endswith(" latency")
    assert ranked(page, "latency")[0] == "209"
    tab_to(page, "more ")
    page.keyboard.press("Enter")
    assert len(ranked(page)) == 105
    assert "org/model-8" in focused(page)
    page.get_by_role("button", name="Median latency").press("Enter")
    assert len(ranked(page)) == 105
    page.get_by_role("tab", name="Leaderboard").press("ArrowRight")
    assert focused(page) == "view=charts"
    assert "view=charts" in page.url


def test_sorting_keeps_a_table_that_show_more_brought(page, show):
    store([timed(f"scenario.input_shapes.sequence_length={length}") for length in range(1, 15)])
    show()
    page.get_by_role("button", name="Show more").click()
    page.get_by_role("button", name="Median latency").last.click()
    assert page.locator(".board").count() == 14


def test_paper_has_every_row_in_dark_ink_and_no_control(page, show):
    store(many(120))
    page.emulate_media(color_scheme="dark")
    show()
    page.set_viewport_size({"width": 720, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(ranked(page)) == 120
    assert not page.get_by_label("Search").is_visible()
    assert page.evaluate("document.querySelector('table').getBoundingClientRect().right") <= 720
    assert page.evaluate("getComputedStyle(document.body).color.match(/\\d+/g).every(part => part < 60)")
