import csv
import re
from pathlib import Path

import pytest

from runner.results.warnings import JobWarning, WarningKind
from tests.support.load import under_load
from tests.support.page import only_in_chromium, ranked, traces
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
    assert re.search("Ship PyTorch float32.* on cuda", page.text("#answers"))
    assert page.boxes("#answers")[0]["y"] < page.boxes(".board")[0]["y"]
    assert ranked(page) == [TINY, SLOW, FAST, SLOW, BETA, SLOW]
    assert ranked(page, "hardware", "batch_size")[1:4] == ["cuda 2", "cpu 2", "cpu 8"]
    assert page.each(".board a", "link => link.href")[0] == "https://huggingface.co/org/alpha"
    assert "builtin:bert-tiny" not in page.texts("a")


def test_the_filters_work_alone_and_together_live_in_the_url_and_back_undoes_them(page, board):
    page.choose("Hardware", "cpu")
    page.choose("Batch size", "2")
    page.fill("Search", "O")
    page.type("RG/")
    assert ranked(page) == [FAST, BETA, SLOW]
    page.driver.back()
    page.wait_until(lambda: page.evaluate("document.querySelector('[type=search]').value") == "")
    assert ranked(page) == [TINY, FAST, BETA, SLOW]
    page.toggle("openvino")
    assert ranked(page) == [TINY, BETA, SLOW]
    page.fill("Least score", "40")
    assert ranked(page) == [BETA, SLOW]
    page.toggle("bfloat16")
    page.fill("Search", "pytorch")
    page.reload()
    assert ranked(page) == [SLOW]
    assert page.value("Least score") == "40"
    page.fill("Least score", "71")
    assert "No row passes" in page.text("#boards")


def test_a_column_sorts_both_ways_with_empty_cells_last(page, board):
    page.open(at="hardware=cpu&batch-size=2")
    page.wait_until(lambda: len(ranked(page)) == 4)
    for expected in ([FAST, SLOW, BETA, TINY], [BETA, FAST, SLOW, TINY]):
        page.press("Score")
        assert ranked(page) == expected
    page.reload()
    assert ranked(page) == expected


def test_the_front_the_failures_and_the_information_are_there(page, board):
    assert page.text("h1") == page.driver.title == "Our <b>models"
    assert page.texts("#introduction p")[1:] == ["One.", "Two."]
    page.press("Copy citation")
    page.wait_until(lambda: page.buttons("Copied"))
    page.fill("Search", "")
    page.paste()
    assert page.value("Search") == "@misc{a}"
    page.press("Failures (2)")
    assert page.texts("tbody td p") == ["Wrong.", "No room."]
    page.press("Information")
    said = page.text("main")
    assert all(
        words in said for words in ("torch 2.0", "700", f"python -m runner model=org/alpha backend=pytorch {BATCH}=8")
    )


def test_each_chart_draws_its_data_and_one_without_data_is_left_out(page, board):
    page.press("Charts")
    page.choose("Model", "org/alpha")
    bars = traces(page, "bars")
    assert bars["pytorch"]["y"] == [20, 3]
    assert bars["openvino"]["y"] == [5, None]
    assert sorted(page.texts("#chart-bars .annotation")) == ["out of memory", "wrong answers"]
    [speedup] = traces(page, "speedup").values()
    assert speedup["x"] == [4]
    assert speedup["error_x"]["array"] == [pytest.approx(0.08)]
    assert traces(page, "distribution")["openvino, cpu"]["upperfence"] == [6.25]
    assert traces(page, "batch")["pytorch, cpu"]["y"] == [100, 200]
    assert traces(page, "quality")["Frontier"]["x"] == [pytest.approx(2000 / 3)]
    assert traces(page, "memory")["Frontier"]["y"] == [60]
    assert page.count("#chart-funnel, #chart-history") == 0
    page.toggle("openvino")
    assert "openvino" not in traces(page, "bars")
    assert page.count("#chart-speedup") == 0


@only_in_chromium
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
        "3 onnxruntime slower",
        "– pytorch-compile disturbed",
    ]
    assert page.count(".board .good") == 3
    assert "It is tied with" in page.text("#answers")
    page.press("Charts")
    assert list(traces(page, "speedup")) == ["openvino", "pytorch-aoti", "onnxruntime"]
    assert page.texts("#chart-bars .annotation") == ["disturbed"]


@only_in_chromium
def test_a_row_that_is_in_doubt_is_marked(page, show):
    store(
        [timed(warnings=[JobWarning(WarningKind.OTHER_LOAD, "Other work ran.", "")]), timed("backend=openvino", ms=1)]
    )
    show()
    assert page.each(".board .bad", "mark => mark.title") == ["Other work ran."]


@only_in_chromium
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
        page.press(strategy)
        assert traces(page, "bars")["pytorch"]["y"] == [ms]


def test_users_text_stays_text_in_the_page_the_search_and_the_download(page, show):
    names = ["=1+1", "</script><img src=x>", "a|b(", "<!--<script>", "<a href='//a.b'>%{x}"]
    with Path("odd.csv").open("w", newline="") as file:
        rows = [[name, name, name, 1 + number] for number, name in enumerate(names)]
        csv.writer(file).writerows([["model", "backend", "tag", "latency_p50_ms"], *rows])
    show("odd.csv")
    assert ranked(page) == [f"{name} {name}" for name in names]
    assert [row["model"] for row in page.downloaded()] == ["'=1+1", *names[1:]]
    for name in names:
        page.fill("Search", name)
        assert ranked(page) == [f"{name} {name}"]
    page.press("Charts")
    page.choose("Model", names[-1])
    traces(page, "bars")
    assert page.texts("#chart-bars .legendtext") == names[-1:]
    assert page.count("img, a") == 0


@only_in_chromium
def test_a_real_sweep_leaves_a_page_that_fits_a_phone_in_the_dark(page, run, emulate):
    run("model=builtin:bert-tiny", "backend=pytorch,openvino", "baseline=pytorch").assert_ok(2)
    page.resize(360, 700)
    emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    page.open()
    assert len(ranked(page, "backend")) == 2
    for view in ("Leaderboard", "Information", "Charts"):
        page.press(view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len(traces(page, "distribution")) == 2
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"


def test_response_time_is_drawn_against_rate_with_the_limit(page, show):
    store([under_load("backend=openvino"), under_load("backend=onnxruntime", ms=20)])
    show()
    assert ranked(page, "backend") == ["openvino", "onnxruntime"]
    page.press("Charts")
    assert len(traces(page, "load")) == 2
    assert page.evaluate("document.getElementById('chart-load').layout.shapes[0].y0") == 50
