"""backend=endpoint on stand-ins that behave as the sources of vLLM, SGLang, TGI and Ollama say."""

import pytest
import torch
import transformers

from tests.support.endpoint import OLLAMA, TGI, VLLM, stand_in
from tests.support.folders import BATCH
from tests.support.running import write

pytestmark = pytest.mark.slow


@pytest.fixture
def on(generate, chat_model, chats):
    def call(habits, *arguments, model=chat_model):
        with stand_in(model, **habits) as server:
            job = (f"model={model}", chats, "backend=endpoint", f"backend.url={server.url}")
            return generate(*job, *arguments), server

    return call


def timed(server):
    return [body for _, _, body in server.requests if body["max_tokens"] == 8 and "ignore_eos" in body]


@pytest.mark.parametrize("ignored", [(), ("min_tokens",)])
def test_a_right_vllm_is_no_mismatch_under_load_where_the_answers_are_short(on, chat_model, ignored):
    model = transformers.AutoModelForCausalLM.from_pretrained(chat_model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_model)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "the film was good"}], add_generation_prompt=True)
    third = model.generate(torch.tensor([chat["input_ids"]]), max_new_tokens=3, do_sample=False)[0, -1]
    model.lm_head.weight.data[tokenizer.eos_token_id] = 1.1 * model.lm_head.weight.data[third]
    model.save_pretrained("brief")
    tokenizer.save_pretrained("brief")
    traffic = ("scenario=load", "scenario.arrivals=closed", "scenario.iterations=8")
    result, server = on(VLLM | {"ignored_fields": ignored}, *traffic, model="./brief")
    result.assert_ok(1)
    assert result.row()["load_agreement"] == "1.0"
    assert {body["min_tokens"] for body in timed(server)} == {8}


def test_vllm_samples_as_the_row_says_and_unchecked_answers_are_called_so(on):
    result, server = on(VLLM, "scenario.strategy=sample", "scenario.top_k=0,5", "check=false")
    result.assert_ok(2)
    sent = {(body["top_k"], body["top_p"], body["min_p"], body["repetition_penalty"]) for body in timed(server)}
    assert sent == {(-1, 1, 0, 1), (5, 1, 0, 1)}
    assert "its answers are unchecked" in " ".join(result.out.split())
    assert "checked on" not in " ".join(result.out.split())


def test_vllm_embeds_no_input_from_its_cache(run, chat_model):
    write("texts.txt", "the film was good\nit is fine")
    job = (f"model={chat_model}", "task=sentence-similarity", "inputs=texts.txt", "scenario.iterations=3")
    with stand_in(chat_model, **VLLM) as server:
        run(*job, f"{BATCH}=1", "backend=endpoint", f"backend.url={server.url}").assert_ok(1)
    assert len(server.hits) > 4
    assert not any(server.hits)


def test_tgi_samples_without_top_k_and_is_refused_with_it(on):
    result, server = on(TGI, "scenario.strategy=sample", "scenario.top_k=0,50")
    assert sorted(result.statuses) == ["ok", "unsupported"], result.out
    assert "ignores top_k" in result.row(status="unsupported")["error"]
    assert not any("top_p" in body for body in timed(server))


def test_ollama_gets_prompts_that_miss_its_cache_and_its_template_is_named(on):
    result, server = on(OLLAMA, "backend.api=chat,completions")
    assert sorted(result.statuses) == ["ok", "unsupported"], result.out
    assert "puts its chat template around the prompt" in result.row(status="unsupported")["error"]
    assert result.row(status="ok")["agreement"] == "1.0"
    assert "began with a random number" in result.row(status="ok")["warnings"]
    prompts = [body["messages"][0]["content"] for body in timed(server)]
    assert len(set(prompts)) == len(prompts) > 2
    under_load, _ = on(OLLAMA, "scenario=load", "scenario.arrivals=closed", "tag=load")
    assert under_load.row(tag="load")["status"] == "ok", under_load.out
    assert under_load.row(tag="load")["checked_requests"] == "0"
