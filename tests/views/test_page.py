import csv
import re
from pathlib import Path

import pytest

from runner.results.warnings import JobWarning, WarningKind
from tests.support.load import under_load
from tests.support.page import ranked, traces
from tests.support.reports import store, timed
from tests.support.running import write

pytestmark = pytest.mark.browser

BATCH = "scenario.input_shapes.batch_size"
HUB = {"model": {"source": "hub"}}
OOM = {"status": "oom", "stage": "run", "error": "No room."}


@pytest.fixture
def board(show):
    store(
        [
            timed("model=org/alpha", "backend=pytorch", ms=20, speedup=1, **HUB),
            timed("model=org/alpha", "backend=openvino", ms=5, speedup=4, metrics={"process_memory_mib": 900}, **HUB),
            timed("model=org/beta", "backend=pytorch", "backend.dtype=bf16", ms=10, **HUB),
            timed("model=builtin:bert-tiny", "backend=onnxruntime", ms=2, metrics={"process_memory_mib": 60}),
            timed("model=org/alpha", "backend=onnxruntime", ms=1, status="mismatch", stage="check", error="Wrong."),
            timed("model=org/alpha", "backend=pytorch", f"{BATCH}=8", ms=40, speedup=1, **HUB),
            timed("model=org/alpha", "backend=pytorch", "hardware=cuda", ms=3, **HUB),
            timed("model=org/alpha", "backend=openvino", "hardware=cuda", **OOM),
        ]
    )
    scores = write("scores.csv", "model,average\norg/alpha,70\norg/beta,39.96\n")
    show("out", "--scores", scores, "--title", "Our <b>models", "--intro", "One.\n\nTwo.", "--citation", "@misc{a}")


TINY, FAST, BETA, SLOW = "builtin:bert-tiny onnxruntime", "org/alpha openvino", "org/beta pytorch", "org/alpha pytorch"


def test_the_answer_is_on_top_and_the_rows_of_all_hardware_stand_together(page, board):
    assert re.search("Ship PyTorch float32.* on cuda", page.locator("#answers").inner_text())
    assert page.locator("#answers").bounding_box()["y"] < page.locator(".board").bounding_box()["y"]
    assert ranked(page) == [TINY, SLOW, FAST, SLOW, BETA, SLOW]
    assert ranked(page, "hardware", "batch_size")[1:4] == ["cuda 2", "cpu 2", "cpu 8"]
    assert page.locator(".board a").first.get_attribute("href") == "https://huggingface.co/org/alpha"
    assert page.get_by_role("link", name="builtin:bert-tiny").count() == 0


def test_the_filters_work_alone_and_together_live_in_the_url_and_back_undoes_them(page, board):
    page.get_by_label("Hardware", exact=True).select_option("cpu")
    page.get_by_label("Batch size", exact=True).select_option("2")
    page.get_by_label("Search").press_sequentially("ORG/")
    assert ranked(page) == [FAST, BETA, SLOW]
    page.go_back()
    assert ranked(page) == [TINY, FAST, BETA, SLOW]
    assert page.get_by_label("Search").input_value() == ""
    page.get_by_label("openvino").uncheck()
    assert ranked(page) == [TINY, BETA, SLOW]
    page.get_by_label("Least score").fill("40")
    assert ranked(page) == [BETA, SLOW]
    page.get_by_label("bfloat16").uncheck()
    page.get_by_label("Search").fill("pytorch")
    page.reload()
    assert ranked(page) == [SLOW]
    assert page.get_by_label("Least score").input_value() == "40"
    page.get_by_label("Least score").fill("71")
    assert page.get_by_text("No row passes").is_visible()


def test_a_column_sorts_both_ways_with_empty_cells_last(page, board):
    page.goto(f"{page.url}hardware=cpu&batch-size=2")
    for expected in ([FAST, SLOW, BETA, TINY], [BETA, FAST, SLOW, TINY]):
        page.get_by_role("button", name="Score").first.click()
        assert ranked(page) == expected
    page.reload()
    assert ranked(page) == expected


def test_the_front_the_failures_and_the_information_are_there(page, board):
    assert page.locator("h1").inner_text() == page.title() == "Our <b>models"
    assert page.locator("#introduction p").all_inner_texts()[1:] == ["One.", "Two."]
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy citation").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "@misc{a}"
    page.get_by_role("tab", name="Failures (2)").click()
    assert page.locator("tbody td p").all_inner_texts() == ["Wrong.", "No room."]
    page.get_by_role("tab", name="Information").click()
    said = page.locator("main").inner_text()
    assert all(
        words in said for words in ("torch 2.0", "700", f"python -m runner model=org/alpha backend=pytorch {BATCH}=8")
    )


def test_each_chart_draws_its_data_and_one_without_data_is_left_out(page, board):
    page.get_by_role("tab", name="Charts").click()
    page.get_by_label("Model").select_option("org/alpha")
    bars = traces(page, "bars")
    assert bars["pytorch"]["y"] == [20, 3]
    assert bars["openvino"]["y"] == [5, None]
    assert sorted(page.locator("#chart-bars .annotation").all_text_contents()) == ["mismatch", "oom"]
    [speedup] = traces(page, "speedup").values()
    assert speedup["x"] == [4]
    assert speedup["error_x"]["array"] == [pytest.approx(0.08)]
    assert traces(page, "distribution")["openvino, cpu"]["upperfence"] == [6.25]
    assert traces(page, "batch")["pytorch, cpu"]["y"] == [100, 200]
    assert traces(page, "quality")["Frontier"]["x"] == [pytest.approx(2000 / 3)]
    assert traces(page, "memory")["Frontier"]["y"] == [60]
    assert page.locator("#chart-funnel, #chart-history").count() == 0
    page.get_by_label("openvino").uncheck()
    assert "openvino" not in traces(page, "bars")
    assert page.locator("#chart-speedup").count() == 0


def test_the_board_shows_the_shared_order_with_ties_and_no_rank_for_a_disturbed_row(page, show):
    store(
        [
            timed("backend=openvino", ms=12, speedup=3),
            timed("backend=pytorch-aoti", ms=9, speedup=2.98),
            timed("backend=onnxruntime", ms=10, speedup=2),
            timed("backend=pytorch-compile", ms=1, speedup=210, disturbed=True),
        ]
    )
    show()
    assert ranked(page, "rank", "backend", "outcome") == [
        "1 openvino chosen",
        "1 pytorch-aoti tied",
        "3 onnxruntime ",
        "– pytorch-compile disturbed",
    ]
    assert page.locator(".board .good").count() == 3
    assert "It is tied with" in page.locator("#answers").inner_text()
    page.get_by_role("tab", name="Charts").click()
    assert list(traces(page, "speedup")) == ["openvino", "pytorch-aoti", "onnxruntime"]
    assert page.locator("#chart-bars .annotation").all_text_contents() == ["disturbed"]


def test_a_row_that_is_in_doubt_is_marked(page, show):
    store(
        [timed(warnings=[JobWarning(WarningKind.OTHER_LOAD, "Other work ran.", "")]), timed("backend=openvino", ms=1)]
    )
    show()
    assert [mark.get_attribute("title") for mark in page.locator(".board .bad").all()] == ["Other work ran."]


def test_strategies_have_tabs_and_tags_and_suites_have_their_charts(page, show):
    generation = ("model=builtin:gpt2-tiny", "scenario=generation")
    store([timed(*generation, f"scenario.strategy={name}", ms=ms) for name, ms in (("beam", 9), ("sample", 7))])
    store([timed(*generation, f"tag={tag}", ms=ms, finished_at=f"2026-01-0{ms}") for tag, ms in (("z", 1), ("a", 2))])
    store([timed("scenario=export", "suite=issues", f"models={n}", **fate) for n, fate in enumerate([{}, OOM])])
    show(at="view=charts")
    history = traces(page, "history")["pytorch"]
    assert history["x"] == ["tag=z", "tag=a"]
    assert history["y"] == [1, 2]
    assert [trace["y"] for trace in traces(page, "funnel").values()] == [[2, 2, 2, 1, 1, None]]
    for strategy, ms in (("greedy", 2), ("sample", 7), ("beam", 9)):
        page.get_by_role("tab", name=strategy).click()
        assert traces(page, "bars")["pytorch"]["y"] == [ms]


def test_users_text_stays_text_in_the_page_the_search_and_the_download(page, show):
    names = ["=1+1", "</script><img src=x>", "a|b(", "<!--<script>", "<a href='//a.b'>%{x}"]
    with Path("odd.csv").open("w", newline="") as file:
        rows = [[name, name, name, 1 + number] for number, name in enumerate(names)]
        csv.writer(file).writerows([["model", "backend", "tag", "latency_p50_ms"], *rows])
    show("odd.csv")
    assert ranked(page) == [f"{name} {name}" for name in names]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        assert [row["model"] for row in csv.DictReader(file)] == ["'=1+1", *names[1:]]
    for name in names:
        page.get_by_label("Search").fill(name)
        assert ranked(page) == [f"{name} {name}"]
    page.get_by_role("tab", name="Charts").click()
    page.get_by_label("Model").select_option(names[-1])
    traces(page, "bars")
    assert page.locator("#chart-bars .legendtext").all_text_contents() == names[-1:]
    assert page.locator("img, a").count() == 0


def test_a_real_sweep_leaves_a_page_that_fits_a_phone_in_the_dark(page, run):
    run("model=builtin:bert-tiny", "backend=pytorch,openvino", "baseline=pytorch").assert_ok(2)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(Path("out/report.html").resolve().as_uri())
    assert len(ranked(page, "backend")) == 2
    for view in ("Leaderboard", "Information", "Charts"):
        page.get_by_role("tab", name=view).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(traces(page, "distribution")) == 2
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"


def test_response_time_is_drawn_against_rate_with_the_limit(page, show):
    store([under_load("backend=openvino"), under_load("backend=onnxruntime", ms=20)])
    show()
    assert ranked(page, "backend") == ["openvino", "onnxruntime"]
    page.get_by_role("tab", name="Charts").click()
    assert len(traces(page, "load")) == 2
    assert page.evaluate("document.getElementById('chart-load').layout.shapes[0].y0") == 50
