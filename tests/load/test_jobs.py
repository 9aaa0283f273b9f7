"""scenario=load from the command line, with real workers. What is asserted holds however slow the machine is."""

import json

import pytest

from tests.support.running import BACKENDS, wait_for, write
from tests.support.scripts import cue, script
from tests.support.tiny import sentences, tiny, with_tokenizer

BRIEF = ("scenario=load", "scenario.iterations=12", "scenario.max_p95_ms=5000")


@pytest.fixture
def load(run):
    return lambda *arguments: run(*BRIEF, *arguments)


def reported(result, **wanted):
    return [run for run in json.loads(result.file("samples.json", **wanted).read_text())["load"] if run["reported"]]


def test_time_runs_from_when_a_request_was_due(load):
    model = script("slow", "time.sleep(0.03)", "traffic")
    result = load(f"model={model}", "scenario.arrivals=constant", "scenario.rate=1000")
    result.assert_ok(1)
    [run] = reported(result)
    assert run["due_s"] == pytest.approx([number / 1000 for number in range(12)])
    assert float(result.row()["response_p95_ms"]) >= 12 * 30 - 11
    assert float(result.row()["queue_p95_ms"]) >= 11 * 30 - 11
    assert result.row()["speedup"] == ""
    assert result.row()["checked_requests"] != ""


@pytest.mark.slow
def test_a_closed_loop_never_has_more_open_than_its_clients_and_a_file_sets_the_times(load):
    model = f"model={script('quick')}"
    [run] = reported(load(model, "scenario.arrivals=closed", "scenario.concurrency=3"))
    assert run["due_s"][:3] == [0] * 3
    assert run["due_s"][3:] == run["end_s"][:-3]
    write("times.csv", "time_ms\n1000\n1010\n1200\n")
    [run] = reported(load(model, "scenario.arrivals=times.csv", "tag=file"), tag="file")
    assert run["due_s"] == [0, 0.01, 0.2]


@pytest.mark.slow
def test_the_capacity_has_an_interval_and_a_cost_and_its_job_is_not_run_twice(load, cli):
    job = (f"model={script('slow', 'time.sleep(0.005)')}", "hardware.price_per_hour=3.6", "baseline=pytorch")
    result = load(*job, "scenario.duration=0.5")
    result.assert_ok(1)
    low, value, high, cost = (
        float(result.row()[key]) for key in ("capacity_low", "capacity_requests_s", "capacity_high", "cost_per_million")
    )
    assert 0 < low < value < high
    assert value < 200
    assert cost == pytest.approx(1000 / value)
    assert "(done before)" in load(*job, "scenario.duration=0.5").out
    [choice] = json.loads(cli("recommend", "out", "--rate", 2.5 * low, "--json").out)["choices"]
    assert choice["machines"] == 3
    assert choice["cost_per_hour"] == pytest.approx(10.8)


@pytest.mark.slow
def test_a_limit_that_one_request_misses_gives_a_capacity_of_zero(load, cli):
    result = load(f"model={script('slow', 'time.sleep(0.01)')}", "scenario.max_p95_ms=5")
    assert result.row()["capacity_requests_s"] == "0"
    assert result.row()["rank"] == ""
    assert "even one request at a time" in result.warnings()["no_capacity"]
    assert cli("recommend", "out", "--rate", 1).code == 1


@pytest.mark.slow
def test_an_overloaded_run_stops_early_and_has_no_rank(load):
    model = f"model={script('slow', 'time.sleep(0.02)', 'traffic')}"
    result = load(model, "scenario.rate=1000", "scenario.iterations=100000", "scenario.max_p95_ms=50")
    row = result.row()
    assert row["response_p95_ms"] == ""
    assert row["rank"] == ""
    assert "overloaded" in result.warnings()
    assert 0 < int(row["failed_requests"]) < int(row["requests"]) < 20_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "status", "words"),
    [
        ("y = y.flip(0)", "mismatch", "nder load"),
        ("if len(y) > 1: raise ValueError('one at a time')", "failed", "one at a time"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crashed", "SIGKILL"),
    ],
)
def test_what_goes_wrong_only_under_load_is_caught(load, action, status, words):
    row = load(f"model={script('m', action, 'traffic')}", "scenario.rate=500", "scenario.max_batch_size=4").row()
    assert row["status"] == status, row["error"]
    assert words in row["error"], row["error"]


@pytest.mark.slow
def test_replicas_share_one_queue_and_batch_the_users_texts_on_each_runtime(load):
    model = with_tokenizer(tiny("bert", "ForSequenceClassification"))
    write("val.txt", "\n".join(sentences(9)))
    traffic = ("scenario.rate=2000", "scenario.iterations=200", "scenario.max_batch_size=4", "scenario.max_wait_ms=20")
    result = load(model, "inputs=val.txt", BACKENDS, *traffic, "scenario.replicas=2", "hardware.threads=1")
    result.assert_ok(3)
    for row in result.rows:
        [run] = reported(result, job=row["job"])
        assert set(run["replica"]) == {0, 1}
        assert max(run["batch_size"]) == 4
        assert set(run["example"]) == set(range(9))
        assert row["failed_requests"] == "0"
        assert row["load_agreement"] == "1.0"
        assert float(row["load_relative_error"]) < 1e-4
    alone = load(model, "inputs=val.txt", "backend=openvino", *traffic, "hardware.threads=1", "tag=alone")
    one, two = (float(alone.row(backend="openvino", tag=tag)["process_memory_mib"]) for tag in ("alone", ""))
    assert two == pytest.approx(2 * one, rel=0.2)


@pytest.mark.slow
def test_a_model_that_generates_has_its_tokens_timed(load):
    result = load(tiny("llama"), "scenario.new_tokens=4", "scenario.rate=200", "scenario.max_batch_size=1,2")
    result.assert_ok(2)
    for row in result.rows:
        assert 0 < float(row["tpot_p95_ms"]) < float(row["response_p95_ms"]) > float(row["ttft_p95_ms"]) > 0
        assert row["new_tokens"] == "4"
        assert row["load_agreement"] == "1.0"


@pytest.mark.slow
def test_no_replica_outlives_a_killed_sweep(load, start, cued, tmp_path):
    traffic = (*cued, "scenario.request=inference", "scenario.rate=10")
    load(*traffic, "backend=pytorch", "scenario.iterations=2", "output_dir=prepared")
    busy = cue("m", "(HERE / f'{os.getpid()}.busy').touch()\ntime.sleep(0.05)", "traffic")
    command = start(*BRIEF, *traffic, f"backend.script={busy}", "scenario.replicas=2", "scenario.duration=20")
    wait_for(lambda: len(list(tmp_path.glob("*.busy"))) == 2)
    command.process.kill()
    command.assert_nothing_left()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("scenario.rate=fast", "requests a second above 0"),
        ("scenario.rate=1e6 scenario.duration=5", "limit of 1,000,000"),
        ("scenario.arrivals=poison", "poisson"),
        ("scenario.arrivals=./missing.csv", "missing.csv"),
        ("scenario.concurrency=4", "arrivals=closed"),
        ("scenario.arrivals=closed scenario.rate=5", "open arrivals"),
        ("scenario.max_wait_ms=5", "max_batch_size"),
        ("scenario.input_shapes.batch_size=4", "one example"),
        ("launcher=torchrun", "replicas"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(load, arguments, words):
    result = load(*arguments.split())
    assert result.code == 2, result.err
    assert words in result.err, result.err
