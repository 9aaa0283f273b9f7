"""backend=endpoint, on a stand-in for the habits and faults of servers, and on two real ones."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.backends.endpoint.events import read_answer
from runner.runs.sharing.anonymous import anonymous
from tests.engines.conftest import save_chat_model
from tests.support.endpoint import stand_in
from tests.support.left_out import needs_extra
from tests.support.running import write

ENDPOINT = "backend=endpoint"
KEY = "sk-" + "s3cret" * 5


@pytest.fixture
def ask(generate, chat_model, chats):
    """Runs a job on a stand-in with these habits, and returns the result and the requests that it got."""

    def call(*arguments, serving=chat_model, **habits):
        with stand_in(serving, **habits) as server:
            result = generate(f"model={chat_model}", chats, ENDPOINT, f"backend.url={server.url}", *arguments)
            return result, server.requests

    return call


@pytest.mark.slow
def test_what_a_server_does_not_tell_is_unknown_and_the_role_is_no_first_token(ask):
    result, requests = ask("scenario.energy=true", thinks_s=0.05)
    result.assert_ok(1)
    row, ran = result.row(), result.report()["ran"]
    assert [row[key] for key in ("dtype", "quantization", "hardware")] == ["unknown"] * 3
    assert [row[key] for key in ("threads", "process_memory_mib", "energy_j")] == [""] * 3
    assert ran["checked_by"] == "next tokens"
    assert ran["prompt_cache"] == "unknown"
    assert row["agreement"] == "1.0"
    assert float(row["ttft_p50_ms"]) >= 50
    timed = [body for _, _, body in requests if body["max_tokens"] == 8 and body.get("ignore_eos")]
    assert len({body["cache_salt"] for body in timed}) == len(timed) > 0
    assert {(path, body["model"]) for path, _, body in requests} == {("/v1/chat/completions", "theirs")}
    assert "127.0.0.1" not in json.dumps(anonymous(result.report()))


@pytest.mark.slow
def test_it_joins_a_sweep_of_other_backends_once_whatever_the_precisions(ask):
    result, _ = ask("backend=pytorch,endpoint", "backend.dtype=float32,bfloat16")
    assert [(row["backend"], row["dtype"]) for row in result.rows if row["status"] == "ok"] == [
        ("endpoint", "unknown"),
        ("pytorch", "bfloat16"),
        ("pytorch", "float32"),
    ]


@pytest.mark.slow
def test_a_strict_server_gets_only_what_it_takes(ask):
    refused = {"max_tokens", "ignore_eos", "cache_salt", "logprobs"}
    result, requests = ask("backend.api=completions", refused_fields=refused, takes_token_ids=False, tokens_an_event=2)
    assert result.row()["tpot_p50_ms"] != ""
    assert result.report()["ran"]["prompts_sent_as"] == "text"
    assert "tokens of a prompt" not in result.row()["error"]
    assert not requests[-1][2].keys() & refused


@pytest.mark.slow
def test_a_server_that_stops_early_is_counted_truly_and_gets_no_speed_up(ask):
    result, _ = ask("baseline=pytorch", stops_after=5)
    row = result.row()
    assert row["status"] == "ok"
    assert row["speedup"] == ""
    assert "after 5.0 tokens" in result.warnings()["stopped_early"]
    assert float(row["output_tokens_s"]) == pytest.approx(2 * 5 / float(row["latency_mean_ms"]) * 1e3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("habits", "status", "words"),
    [
        ({"fault": "stall"}, "timeout", "stalled"),
        ({"fault": "ping"}, "timeout", "stalled"),
        ({"fault": "finish error"}, "failed", "finish_reason is error"),
        ({"fault": "cut"}, "failed", "cut short"),
        ({"fault": "error"}, "failed", "engine dead"),
        ({"fault": 429}, "failed", "HTTP 429"),
        ({"fault": 500}, "failed", "HTTP 500"),
        ({"fault": 307}, "failed", "Redirects are not followed"),
        ({"cached_tokens": 3}, "failed", "reused 3 tokens"),
    ],
)
def test_a_servers_fault_is_a_row_with_its_reason(ask, habits, status, words):
    result, requests = ask("backend.timeout=1", "backend.api=completions", good_requests=7, **habits)
    assert result.row()["status"] == status, result.row()["error"]
    assert words in result.row()["error"], result.row()["error"]
    assert not any("elsewhere" in path for path, _, _ in requests)


@pytest.mark.slow
def test_another_model_or_template_behind_the_url_is_a_mismatch(ask, chat_model):
    result, _ = ask("tag=model", serving=save_chat_model(Path("other"), initializer_range=0.1))
    assert "another model" in result.row(status="mismatch")["error"]
    template = save_chat_model(Path("same")) / "chat_template.jinja"
    template.write_text("the plot" + template.read_text())
    result, _ = ask("tag=template", serving=template.parent)
    assert "tokens of a prompt" in result.row(status="mismatch", tag="template")["error"]


@pytest.mark.slow
def test_the_key_is_sent_to_the_url_alone_and_is_in_no_file(run, start, chat_model):
    with stand_in(chat_model, fault=401) as server:
        job = (f"model={chat_model}", "scenario=generation", "scenario.new_tokens=4", f"backend.url={server.url}")
        # With the reference in the cache, the new process need not import PyTorch.
        run(*job, ENDPOINT, "output_dir=prepared")
        server.requests.clear()
        proxy = {"MY_KEY": f"{KEY}\n", "http_proxy": f"{server.url}/proxy"}
        result = start(*job, ENDPOINT, "backend.api_key_env=MY_KEY", env=proxy).finish()
    assert {(path, key) for path, key, _ in server.requests} == {("/v1/completions", f"Bearer {KEY}")}
    assert "HTTP 401" in result.row()["error"]
    files = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in (*files, (result.out + result.err).encode()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["backend.url=localhost:8000"], "not an HTTP address"),
        ([f"backend.url=http://ann:{KEY}@localhost/v1"], "no password"),
        (["backend.url=http://localhost/v1/chat/completions"], "base URL"),
        (["backend.url=http://localhost/v1", f"backend.api_key_env={KEY}"], "name of a variable"),
        ([f"backend.command=serve --port {{port}} --api-key {KEY}"], "must hold no key"),
        (["backend.command=serve --port 8000"], "{port}"),
        (["backend.command=serve --port {port} > log"], "without a shell"),
        (["backend.url=http://localhost/v1", "backend.quantization=int8"], "has no effect"),
        (["backend=pytorch", "backend.url=http://localhost/v1"], "backend=endpoint"),
    ],
)
def test_mistakes_are_refused_without_repeating_a_key(generate, arguments, words):
    result = generate(ENDPOINT, *arguments)
    assert result.code == 2, result.err
    assert words in result.err, result.err
    assert KEY not in result.err, result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("print('no such model'); exit(3)", "crashed", "no such model"),
        ("import time; time.sleep(60)", "timeout", "ready"),
    ],
)
def test_a_command_that_does_not_become_a_server_is_a_row(generate, chat_model, code, status, words):
    command = f"backend.command={shlex.join([sys.executable, str(write('serve.py', code).resolve())])} {{port}}"
    row = generate(f"model={chat_model}", ENDPOINT, command, "backend.start_timeout=1").row()
    assert row["status"] == status
    assert words in row["error"]


@pytest.mark.slow
def test_a_command_is_not_started_where_another_server_answers(ask):
    assert "answers at backend.url already" in ask("backend.command=true")[0].row()["error"]


@given(st.lists(st.text(max_size=3), max_size=6), st.sampled_from(["content", "reasoning", "reasoning_content"]))
def test_the_first_token_is_the_first_text_and_a_hidden_one_counts_after_that(texts, field):
    events = [{"choices": [{"delta": {"role": "assistant"}}]}, *({"choices": [{"delta": {field: t}}]} for t in texts)]
    answer = read_answer(enumerate([*events, {"choices": [], "usage": None}]))
    with_text = [number for number, text in enumerate(texts, 1) if text]
    assert answer.marks == (list(range(with_text[0], len(events))) if with_text and field == "content" else with_text)
    assert answer.text == "".join(texts)
    assert not answer.finish_reason


def test_the_tokens_of_a_tool_call_and_those_without_an_event_are_timed():
    deltas = [{"tool_calls": [{"function": {"arguments": "a"}}]}] * 12 + [{"content": "b"}] * 5
    events = [(200 + 50 * number, {"choices": [{"delta": delta}]}) for number, delta in enumerate(deltas)]
    end = {"choices": [{"delta": {}, "finish_reason": "length"}]}
    answer = read_answer([*events, (1001, end | {"usage": {"completion_tokens": 17}})])
    assert answer.marks == list(range(200, 1001, 50))
    assert answer.pieces == []
    assert read_answer([*events, (1150, end | {"usage": {"completion_tokens": 20}})]).marks[-1] == 1150


def serving(generate, llama_server, model, *more):
    saved = generate(f"model={model}", "backend=llamacpp", "task=text-generation", "save_model=true", "output_dir=made")
    [file] = Path("made").resolve().glob("*/model/model.gguf")
    assert saved.code == 0
    return f"backend.command={shlex.join([llama_server, '-m', str(file), *more])} --port {{port}} -t {{threads}}"


@pytest.mark.slow
def test_llama_server_gives_chats_and_completions(generate, llama_server, chat_model, chats):
    command = serving(generate, llama_server, chat_model)
    result = generate(f"model={chat_model}", chats, ENDPOINT, command, "backend.api=chat,completions")
    result.assert_ok(2)
    for row in result.rows:
        ran = result.report(job=row["job"])["ran"]
        assert ran["checked_by"] == "log-probabilities of its own tokens"
        assert ran["prompt_cache"] is False
        assert float(row["process_memory_mib"]) > 10
        assert "stopped early" not in row["warnings"]


@pytest.mark.slow
@pytest.mark.parametrize(("pooling", "status"), [("last", "ok"), ("mean", "mismatch")])
def test_llama_server_gives_embeddings(run, generate, llama_server, chat_model, pooling, status):
    """sentence-transformers pools a language model by its last token."""
    command = serving(
        generate, llama_server, chat_model, "--embeddings", "--pooling", pooling, "--embd-normalize", "-1"
    )
    write("texts.txt", "the film was good\na very dull plot but it really is not bad\nit is fine")
    job = (f"model={chat_model}", "task=sentence-similarity", "inputs=texts.txt", "hardware.threads=1")
    result = run(*job, ENDPOINT, command, "+backend.extra_body.embd_normalize=-1")
    assert result.row()["status"] == status, result.out
    assert result.report()["ran"]["api"] == "embeddings", result.out


@pytest.mark.slow
def test_transformers_serve_gives_chats(generate, chat_model, chats):
    needs_extra("web")
    program = shlex.quote(str(Path(sys.executable).with_name("transformers")))
    command = f"backend.command={program} serve {{model}} --host 127.0.0.1 --port {{port}}"
    result = generate(f"model={chat_model}", chats, ENDPOINT, command)
    result.assert_ok(1)
    assert result.report()["ran"]["checked_by"] == "next tokens"
    assert result.row()["agreement"] == "1.0"
