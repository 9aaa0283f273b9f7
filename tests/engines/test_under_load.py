"""Engines that batch for themselves get their requests concurrently."""

import json

import pytest

from tests.support.endpoint import stand_in

LOAD = ("scenario=load", "scenario.new_tokens=6", "scenario.iterations=12", "hardware.threads=1")
FOUR_CLIENTS = ("scenario.arrivals=closed", "scenario.concurrency=4")


def most_at_once(result, **wanted):
    run = json.loads(result.file("samples.json", **wanted).read_text())["load"][-1]
    spans = list(zip(run["start_s"], run["end_s"], strict=True))
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


@pytest.mark.slow
@pytest.mark.xdist_group("engines")
def test_each_engine_answers_rightly_with_several_requests_open(run, chat_model, chats, llama_server):
    engines = "backend=llamacpp,openvino-genai,onnxruntime-genai"
    result = run(*LOAD, *FOUR_CLIENTS, f"model={chat_model}", chats, engines)
    result.assert_ok(3)
    for row in result.rows:
        batches = row["backend"] != "onnxruntime-genai"
        assert (most_at_once(result, job=row["job"]) > 1) == batches
        assert (row["queue_p95_ms"] == "") == batches
        assert row["load_agreement"] == "1.0"
        assert float(row["ttft_p95_ms"]) > 0


@pytest.mark.slow
def test_requests_that_a_server_refuses_are_counted(run, chat_model, chats):
    with stand_in(chat_model, most_at_once=2, thinks_s=0.05) as server:
        job = (f"model={chat_model}", chats, "backend=endpoint", f"backend.url={server.url}")
        result = run(*LOAD, *job, "scenario.rate=1000")
    row = result.row()
    assert row["status"] == "ok", result.out
    assert row["response_p95_ms"] == "", result.out
    assert int(row["failed_requests"]) > 0, result.out
    assert "HTTP 429" in json.dumps(result.report()["warnings"])


def test_load_goes_to_loopback_only(run, chat_model):
    result = run(
        *LOAD, f"model={chat_model}", "backend=endpoint", "backend.url=http://server.invalid/v1", "dry_run=true"
    )
    assert "sends only to this" in result.out + result.err
