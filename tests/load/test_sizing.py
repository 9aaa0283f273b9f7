"""recommend --rate and --minimise cost."""

import json
import math

import pytest

from runner.codec import encode
from runner.results.stats.samples import Round, Samples
from tests.support.load import under_load
from tests.support.reports import store, timed
from tests.support.running import write

ONE = "scenario.input_shapes.batch_size=1"


@pytest.fixture
def choose(cli):
    def call(*flags):
        [choice] = json.loads(cli("recommend", "out", *flags, "--json").out)["choices"]
        return choice

    return call


def test_it_names_the_row_the_machines_and_the_cost(choose):
    price = "hardware.price_per_hour=0.09"
    fast, slow = under_load("backend=openvino", price), under_load("backend=onnxruntime", price, ms=20)
    store([slow, fast])
    choice = choose("--rate", 200, "--max-p95-ms", 50)
    assert choice["job"] == fast.job
    assert choice["tied"] == []
    assert choice["machines"] == 3
    assert choice["predicted"] is False
    assert choice["cost_per_million"] == pytest.approx(0.27 / 200 / 3600 * 1e6)
    assert "3 machines take 200 requests a second within a p95 of 50 ms" in choice["reason"]
    other = choose("--rate", 200, "--max-p95-ms", 30.6)
    assert other["capacity_requests_s"] == pytest.approx(50, rel=0.05)
    assert other["predicted"] is True
    assert "Nothing fits" in choose("--rate", 200, "--max-p95-ms", 5)["reason"]
    # A call of 10 ms meets this limit now, and would miss it on a slower day.
    assert "Raise --max-p95-ms from 11 to 12.5" in choose("--rate", 200, "--max-p95-ms", 11)["reason"]


def test_the_cheapest_hardware_depends_on_the_rate(choose):
    small = under_load("hardware=cpu-1core", "hardware.price_per_hour=1")
    large = under_load("hardware=cpu", "hardware.price_per_hour=3", ms=1)
    store([small, large])
    assert [choose("--minimise", "cost", "--rate", rate)["job"] for rate in (40, 900)] == [small.job, large.job]


def test_a_row_that_ran_while_the_machine_was_slow_does_not_lose_for_that(choose):
    lucky = under_load("backend=onnxruntime", ms=10, baseline_ms=20)
    better = under_load("backend=openvino", ms=12, baseline_ms=40)
    store([lucky, better])
    choice = choose("--rate", 10)
    assert better.job in (choice["job"], *choice["tied"])


def test_rows_timed_one_at_a_time_give_a_prediction_and_say_so(choose):
    [file] = store([timed("backend=openvino", ONE)])
    assert "no row has its samples.json" in choose("--rate", 200)["reason"]
    write(file.with_name("samples.json"), encode(Samples([Round([0.01] * 50)])))
    choice = choose("--rate", 200, "--max-p95-ms", 50)
    assert choice["capacity_requests_s"] == pytest.approx(69, rel=0.03)
    # That of calls which take a quarter longer.
    assert choice["capacity_low"] == pytest.approx(49, rel=0.05)
    assert choice["machines"] == math.ceil(200 / choice["capacity_low"])
    assert choice["predicted"] is True
    assert "predicted" in choice["reason"]
    assert "one request at a time" in " ".join(choose("--max-p95-ms", 50)["notes"])


def test_a_cost_needs_a_price(cli):
    store([under_load()])
    result = cli("recommend", "out", "--minimise", "cost")
    assert result.code == 2
    assert "hardware.price_per_hour" in result.err


def test_compare_fails_a_capacity_that_fell(cli):
    store([under_load("backend=openvino")], "old")
    store([under_load("backend=openvino", ms=20)], "new")
    assert cli("compare", "old", "new", "--fail-over", "5%").code == 1
    assert cli("compare", "new", "old", "--fail-over", "5%").code == 0
