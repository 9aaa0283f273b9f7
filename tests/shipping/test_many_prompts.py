"""OpenVINO GenAI answers several prompts at a time, or guesses tokens ahead. Neither may change a text."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import transformers

from tests.support.tiny import save_chat_model, sentences

pytestmark = pytest.mark.slow

CHATS = [{"messages": [{"role": "user", "content": text}]} for text in sentences(7)]


def save_model():
    folder = save_chat_model(Path("chat"), max_position_embeddings=128)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def written(model):
    """The texts, and the tokens of each."""
    model.save_pretrained("chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained("chat")
    as_asked = {"add_generation_prompt": True, "return_tensors": "pt"}
    prompts = [tokenizer.apply_chat_template(chat["messages"], **as_asked) for chat in CHATS]
    new = [model.generate(**prompt)[0, prompt["input_ids"].shape[1] :].tolist() for prompt in prompts]
    without_end = [[token for token in tokens if token != model.generation_config.eos_token_id] for tokens in new]
    return tokenizer.batch_decode(without_end, skip_special_tokens=True), new


class Counting:
    """Stands around the engine, and notes the prompts that it has been given before each step."""

    def __init__(self, pipeline):
        self._pipeline, self.begun, self.steps = pipeline, 0, []

    def add_request(self, *arguments):
        self.begun += 1
        return self._pipeline.add_request(*arguments)

    def step(self):
        self.steps.append(self.begun)
        self._pipeline.step()

    def has_non_finished_requests(self):
        return self._pipeline.has_non_finished_requests()


def test_a_prompt_takes_the_place_of_one_that_has_ended(ship):
    model = save_model()
    model.generation_config = transformers.GenerationConfig(eos_token_id=2, max_new_tokens=24)
    model.generation_config.eos_token_id = written(model)[1][0][3]
    expected, tokens = written(model)
    assert len(set(map(len, tokens))) > 1
    predictor = ship("./chat", "openvino-genai", "batch_size=3", records=CHATS, generates=True)
    engine = predictor.runtime.engine = Counting(predictor.runtime.engine)
    assert [answer["text"] for answer in predictor(CHATS)] == expected
    assert engine.steps[0] == 3
    assert set(engine.steps) - {3, 6, 7}, "It did not wait for a whole batch."

    def ask(number):
        """As serve.py does, with a thread for each request. The first samples."""
        [answer] = predictor([CHATS[number]], **({} if number else {"seed": 1}))
        return answer["text"]

    engine.steps.clear()
    alone = list(map(ask, range(len(CHATS))))
    steps_alone = len(engine.steps)
    with ThreadPoolExecutor(len(CHATS)) as callers:
        together = list(callers.map(ask, range(len(CHATS))))
    assert together == alone
    assert together[1:] == expected[1:]
    assert len(engine.steps) - steps_alone < steps_alone, "The callers shared steps."


def test_prompt_lookup_takes_fewer_steps_to_the_same_texts(ship):
    model = save_model()
    for layer in model.model.layers:  # Each token then follows from the last alone, so the texts run in circles.
        layer.self_attn.o_proj.weight.data.zero_()
    model.generation_config = transformers.GenerationConfig(eos_token_id=2, max_new_tokens=40)
    expected, tokens = written(model)
    guessing = ("backend.prompt_lookup=4", "scenario.whole_answers=true", "scenario.new_tokens=64")
    predictor = ship("./chat", "openvino-genai", *guessing, records=CHATS, generates=True)
    engine = predictor.runtime.engine = Counting(predictor.runtime.engine)
    assert [answer["text"] for answer in predictor(CHATS)] == expected
    assert len(engine.steps) < sum(map(len, tokens))
    assert list(predictor(CHATS, seed=1)) == list(predictor(CHATS, seed=1)) != list(predictor(CHATS, seed=2))


def test_prompt_lookup_is_not_timed_on_forced_tokens(run):
    [row] = run("model=builtin:llama-tiny", "scenario=generation", "backend=openvino-genai", "prompt_lookup=4").rows
    assert "Add scenario.whole_answers=true" in row["error"]
