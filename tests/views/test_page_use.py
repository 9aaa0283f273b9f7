"""The page on a phone, by keyboard alone, and on paper."""

import pytest
from selenium.webdriver import Keys

from tests.support.page import only_in_chromium, ranked, traces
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
        page.type(Keys.TAB)
        if words in focused(page):
            return
    pytest.fail(f"Tab never reaches {words}.")


@pytest.fixture
def three_rows():
    store([timed("backend=openvino", ms=4, speedup=5), timed(ms=20, speedup=1), timed("backend=onnxruntime", ms=8)])


def test_at_390_px_every_figure_is_in_sight_and_a_sort_can_be_reversed(page, show, three_rows):
    page.resize(390, 800)
    show()
    assert all(box["left"] >= 0 and box["right"] <= 390 for box in page.boxes(".sentence, td:not(:empty), .sorter *"))
    assert page.boxes("[data-column=speedup]")[0]["y"] < 800
    for column in ("latency", ""):
        page.choose("Sort by", column)
        assert ranked(page, "backend") == ["openvino", "onnxruntime", "pytorch"]
        page.press("Reverse")
        assert ranked(page, "backend") == ["pytorch", "onnxruntime", "openvino"]


@only_in_chromium
def test_a_swipe_over_a_chart_scrolls(page, show, three_rows, emulate):
    page.resize(390, 800)
    emulate("setTouchEmulationEnabled", enabled=True)
    show(at="view=charts")
    traces(page, "bars")
    page.evaluate("document.getElementById('chart-bars').scrollIntoView({block: 'center'})")
    state = "[scrollY, document.getElementById('chart-bars').layout.yaxis.range]"
    (top, axis), [box] = page.evaluate(state), page.boxes("#chart-bars")
    start = box["y"] + 0.8 * box["height"]
    for step in range(8):
        finger = [{"x": 200 - step, "y": start - 25 * step}]
        touch = {"type": "touchMove" if step else "touchStart", "touchPoints": finger}
        page.driver.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
    page.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_until(lambda: page.evaluate("scrollY") > top + 50)
    assert page.evaluate(state)[1] == axis


def test_the_keyboard_keeps_its_place_after_a_filter_a_sort_and_more_rows(page, show):
    store(many(210))
    show()
    tab_to(page, "no-backend=onnxruntime")
    page.type(Keys.SPACE)
    assert focused(page) == "no-backend=onnxruntime"
    assert set(ranked(page, "backend")) == {"openvino"}
    tab_to(page, " latency")
    for _ in range(2):
        page.type(Keys.ENTER)
    assert focused(page).endswith(" latency")
    assert ranked(page, "latency")[0] == "209"
    tab_to(page, "more ")
    page.type(Keys.ENTER)
    assert len(ranked(page)) == 105
    assert "org/model-8" in focused(page)
    page.buttons("Median latency")[0].send_keys(Keys.ENTER)
    assert len(ranked(page)) == 105
    page.buttons("Leaderboard")[0].send_keys(Keys.ARROW_RIGHT)
    assert focused(page) == "view=charts"
    assert "view=charts" in page.evaluate("location.hash")


def test_sorting_keeps_a_table_that_show_more_brought(page, show):
    store([timed(f"scenario.input_shapes.sequence_length={length}") for length in range(1, 15)])
    show()
    page.press("Show more")
    page.press("Median latency", which=-1)
    assert page.count(".board") == 14


@only_in_chromium
def test_paper_has_every_row_in_dark_ink_and_no_control(page, show, emulate):
    store(many(120))
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    emulate("setEmulatedMedia", features=dark)
    show()
    page.resize(720, 1000)
    emulate("setEmulatedMedia", media="print", features=dark)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(ranked(page)) == 120
    assert not page.field("Search").is_displayed()
    assert page.evaluate("document.querySelector('table').getBoundingClientRect().right") <= 720
    assert page.evaluate("getComputedStyle(document.body).color.match(/\\d+/g).every(part => part < 60)")
