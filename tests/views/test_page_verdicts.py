"""The table and the charts agree with the answer above them."""

import dataclasses
import re
import shutil
from pathlib import Path

import pytest

from runner.results.limits import Limit, Limits, Miss
from runner.results.row import make_row
from runner.results.sections import Outcome, Result
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.verdict import Subject, Verdict
from runner.runs.race.record import record_verdict
from runner.runs.sweep.summary import Summary
from tests.support.load import under_load
from tests.support.page import only_in_chromium, ranked, traces
from tests.support.reports import store, timed
from tests.support.running import REPOSITORY

pytestmark = pytest.mark.browser

INT8 = "backend.quantization=int8"
ENDED = "2026-01-01T00:00:00+00:00"
TOO_SLOW = Miss(Limit.P95, 20.0, 15.0)


def candidate(backend, *arguments, batch=1, rate, agreement=1, **fields):
    """One that takes `rate` examples a second."""
    job = (f"backend={backend}", f"scenario.input_shapes.batch_size={batch}", *arguments)
    figures = {"agreement": agreement, "relative_error": 0.02 if INT8 in arguments else 0}
    usual = {"model": {"examples": {"count": 2000}}, "race": {"turns": ["a:0"]}, "finished_at": ENDED}
    return timed(*job, ms=1e3 * batch / rate, metrics=figures, **(usual | fields))


def fared(outcome, speed, *misses):
    return Result(Outcome(outcome), Estimate.around(speed, 0.02), list(misses))


def decided(results, *others, limits=None, **fields):
    """Stores a race whose best candidate comes first. `others` are reports that its verdict does not name."""
    store([*results, *others])
    by_row = {make_row(report): result for report, result in results.items()}
    best = next(iter(by_row))
    verdict = Verdict(Subject.of(best), limits or Limits(max_p95_ms=15), by_row, best, raced=True, **fields)
    record_verdict(verdict, Summary(Path("out")))


def headline(page):
    return page.text("#answers")


@pytest.fixture
def race():
    """Its winner has batch 8, and ran at a slow moment when it was measured in full."""
    results = {
        candidate("openvino", "scenario.iterations=130", batch=8, rate=700, race={}): fared("chosen", 1),
        candidate("onnxruntime", batch=8, rate=1010): fared("tied", 1.01),
        candidate("openvino", batch=4, rate=900): fared("slower", 0.9),
        candidate("openvino", batch=32, rate=2000): fared("misses", 2, TOO_SLOW),
    }
    for number, backend in enumerate(("openvino", "onnxruntime", "pytorch")):
        for threads in (1, 2, 3):
            rate = 500 - 100 * number - 20 * threads
            results[candidate(backend, f"threads={threads}", rate=rate)] = fared("slower", rate / 1000)
        agreement, rate = 0.97 + number / 5000, 1500 - 10 * number
        miss = Miss(Limit.AGREEMENT, agreement, 0.99)
        results[candidate(backend, INT8, rate=rate, agreement=agreement)] = fared("misses", rate / 1000, miss)
    decided(results, candidate("openvino", batch=8, rate=1000))


@only_in_chromium
def test_in_a_race_rank_1_is_the_answers_and_a_row_that_misses_a_limit_has_no_rank(page, show, race):
    show()
    assert re.search("Ship OpenVINO float32:.*batch 8", headline(page), re.DOTALL)
    lines = ranked(page, "rank", "backend", "batch_size", "outcome")
    assert lines[:3] == ["1 openvino 8 chosen", "1 onnxruntime 8 tied", "3 openvino 4 slower"]
    assert [line.split()[0] for line in lines[3:12]] == [str(rank) for rank in range(4, 13)]
    assert sorted(lines[12:]) == [
        "– onnxruntime 1 changes 2.98% of the answers",
        "– openvino 1 changes 3.00% of the answers",
        "– openvino 32 has a p95 of 20.0 ms",
        "– openvino 8 measured again",
        "– pytorch 1 changes 2.96% of the answers",
    ]


@only_in_chromium
def test_a_race_for_a_rate_ranks_only_the_rows_under_load_and_opens_on_them(page, show):
    winner = under_load("backend=openvino", finished_at=ENDED)
    results = {winner: fared("chosen", 1), candidate("pytorch", rate=20): fared("slower", 0.2)}
    decided(results, candidate("openvino", rate=100), limits=Limits(max_p95_ms=50, rate=10))
    show()
    assert ranked(page, "rank", "backend", "outcome") == [
        "1 openvino chosen",
        "– openvino replaced by a later measurement",
        "– pytorch slower",
    ]


@only_in_chromium
def test_a_released_race_ranks_its_winner_first(page, show):
    shutil.copytree(REPOSITORY / "tests/formats/runs-daebee5/decide", "out")
    show()
    assert ranked(page, "rank", "backend", "outcome") == [
        "1 onnxruntime chosen",
        "2 openvino slower",
        "– onnxruntime measured again",
    ]


@only_in_chromium
def test_a_disturbed_race_that_names_no_winner_ranks_none(page, show):
    disturbed = candidate("openvino", rate=200, disturbed=True)
    decided({disturbed: fared("chosen", 1), candidate("pytorch", rate=100): fared("slower", 0.5)}, out_of_time=True)
    show()
    assert "Cannot tell: other processes disturbed" in headline(page)
    assert "best so far" not in headline(page)
    assert sorted(ranked(page, "rank", "backend", "outcome")) == ["– openvino disturbed", "– pytorch slower"]


@pytest.mark.parametrize("width", [1280, 390])
def test_charts_open_on_the_winner_and_can_be_read(page, show, race, width):
    page.resize(width, 800)
    show(at="view=charts")
    assert page.value("Batch size") == "8"
    assert traces(page, "batch")["openvino float32"]["y"] == pytest.approx([900, 700, 2000])
    assert page.count("#chart-history") == 0
    measure = """chart => {
        const boxes = parts => [...chart.querySelectorAll(parts)]
            .filter(part => getComputedStyle(part).visibility === "visible")
            .map(part => ({...part.getBoundingClientRect().toJSON(), text: part.textContent}));
        return [chart.offsetHeight, boxes(".legend .bg"), boxes(".annotation-text")];
    }"""
    charts = page.each(".js-plotly-plot", measure)
    assert max(legend["height"] / height for height, legends, _ in charts for legend in legends) < 0.3
    for *_, labels in charts:
        assert [(a["text"], b["text"]) for a in labels for b in labels if a is not b and overlap(a, b)] == []
    assert any(label["text"] == "openvino float32" for *_, labels in charts for label in labels)
    page.choose("Batch size", "1")
    assert "batch 1." in page.text(".chart:has(#chart-bars)")


def overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def test_under_load_the_table_has_the_answers_figures_and_the_download_has_them_all(page, show):
    # The machine was slow while ONNX Runtime ran, so the capacities are further apart than the runtimes.
    fast = under_load("backend=openvino", ms=5, baseline_ms=20)
    slow = under_load("backend=onnxruntime", ms=12, baseline_ms=24)
    store([dataclasses.replace(job, metrics=job.metrics | {"cost_per_million": 2.5}) for job in (fast, slow)])
    show()
    said = float(re.search(r"([\d.]+)× as fast", headline(page))[1])
    first, second = map(float, ranked(page, "adjusted_throughput"))
    assert first / second == pytest.approx(said, abs=0.06)
    assert fast.metrics["capacity_requests_s"] / slow.metrics["capacity_requests_s"] > 1.1 * said
    assert "the ranks and the answer go by it" in page.text("#boards")
    line = page.downloaded()[0]
    for name in ("capacity_low", "capacity_high"):
        assert float(line[name]) == fast.metrics[name]
    assert line["cost_per_million"] == "2.5"


@only_in_chromium
def test_a_sweep_says_why_each_row_lost_and_has_the_answers_p95(page, show):
    swept = {"race": {}}
    winner = candidate("onnxruntime", INT8, rate=200, **swept)
    winner.metrics["preprocess_p95_ms"] = 2.0
    lossy = candidate("openvino", INT8, rate=400, agreement=0.9, **swept)
    store([winner, lossy, candidate("pytorch", rate=100, **swept)])
    show()
    assert "p95 is 8.25 ms" in headline(page)
    assert ranked(page, "rank", "backend", "p95_ms", "answers", "outcome") == [
        "1 onnxruntime 8.25 all agree, numbers near chosen",
        "2 pytorch 12.5 same slower",
        "– openvino 3.13 90% agree, numbers near changes 10.0% of the answers",
    ]
