"""Our own generation loop chooses the tokens that transformers' `generate` chooses, under any config that it takes."""

import functools
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.models.generation_config import generation_settings
from runner.models.model import Model
from runner.models.source import ModelSpec, Source
from runner.pipeline.generation import Output, Rules, refuse_unhonoured, rules_for
from runner.pipeline.next_token import draw
from runner.pipeline.records import ModelError
from runner.pipeline.stepwise import Stepwise
from runner.schema.groups import InputShapes
from tests.support.sounds import save_whisper, whisper_noise
from tests.support.tiny import build

TOKEN = st.integers(0, 15)
WORDS = st.lists(TOKEN, min_size=1, max_size=2)
CONFIGS = st.fixed_dictionaries(
    {"eos_token_id": st.lists(TOKEN, min_size=1, max_size=2, unique=True), "max_new_tokens": st.integers(5, 10)},
    optional={
        "num_beams": st.integers(2, 4),
        "length_penalty": st.sampled_from([-1.0, 0.0, 0.6, 2.0]),
        "early_stopping": st.sampled_from([True, False, "never"]),
        "repetition_penalty": st.sampled_from([0.7, 1.5]),
        "no_repeat_ngram_size": st.integers(2, 3),
        "encoder_no_repeat_ngram_size": st.integers(1, 2),
        "bad_words_ids": st.lists(WORDS, min_size=1, max_size=2),
        "sequence_bias": st.tuples(
            st.lists(st.integers(1, 15), min_size=1, max_size=2), st.sampled_from([-3.0, 2.0])
        ).map(lambda pair: [list(pair)]),
        "min_length": st.integers(1, 6),
        "min_new_tokens": st.integers(1, 4),
        "forced_bos_token_id": st.integers(0, 7),
        "forced_eos_token_id": st.integers(0, 7),
        "suppress_tokens": st.lists(st.integers(8, 15), max_size=2),
        "begin_suppress_tokens": st.lists(st.integers(8, 15), max_size=2),
        "renormalize_logits": st.booleans(),
    },
)


class WithoutCache(Stepwise):
    """A PyTorch model that reads the whole sequence at each step."""

    has_cache = False

    def __init__(self, module):
        self.module = module

    def begin(self, source, beams):
        self.source = {name: torch.from_numpy(array.repeat(beams, 0)) for name, array in source.items()}

    def step(self, ids, mask, positions):
        with torch.no_grad():
            name = "decoder_input_ids" if self.source else "input_ids"
            return self.module(**self.source, **{name: torch.from_numpy(ids)}).logits.numpy()

    def reorder(self, rows):
        pass


def saved_settings(module, folder):
    spec = ModelSpec(Source("folder", str(folder)), "auto", False, False, 0, {}, InputShapes())
    return generation_settings(Model(module, "", {}), spec, {})


def ours(module, folder, prompt):
    saved = saved_settings(module, folder)
    refuse_unhonoured(saved, WithoutCache.honours)
    rules = rules_for(saved, prompt)
    WithoutCache(module).generate(prompt, rules, output := Output(rules, str))
    return output


@functools.cache
def tiny_module(family):
    return build(family, "ForSeq2SeqLM" if family == "bart" else "ForCausalLM", vocab_size=16).eval()


@pytest.mark.slow
@settings(max_examples=150)
@given(st.sampled_from(["bart", "llama"]), st.lists(st.integers(3, 15), min_size=1, max_size=4), CONFIGS)
def test_any_config_gives_the_tokens_of_generate(tmp_path, family, prompt, drawn):
    module, ids = tiny_module(family), torch.tensor([prompt])
    config = module.generation_config = transformers.GenerationConfig(pad_token_id=0, decoder_start_token_id=2, **drawn)
    config.to_json_file(tmp_path / "generation_config.json")
    if all(words[0] in drawn["eos_token_id"] and len(words) == 1 for words in drawn.get("bad_words_ids", [[0, 0]])):
        return  # transformers refuses it.
    expected = module.generate(ids, attention_mask=torch.ones_like(ids))[
        0, 1 if family == "bart" else len(prompt) :
    ].tolist()
    start = {"decoder_input_ids": np.array([[2]])} if family == "bart" else {}
    output = ours(module, tmp_path, {"input_ids": ids.numpy(), "attention_mask": np.ones_like(ids), **start})
    assert output.tokens == (expected[:-1] if expected[-1] in drawn["eos_token_id"] else expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "generation"),
    [(0, {}), (1, {"language": "de", "task": "translate"}), (2, {"return_timestamps": True}), (3, {"num_beams": 2})],
)
def test_whisper_goes_through_a_long_recording_as_generate_does(seed, generation):
    folder = save_whisper("m", seed, **generation)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    for seconds in (0.5, 1.01, 4.3):
        module = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
        whole = {"truncation": False, "padding": "longest"} if seconds > 1 else {}
        features = extractor(whisper_noise("a.wav", seconds)[1], sampling_rate=16_000, **whole)["input_features"]
        expected = module.generate(torch.tensor(features), return_timestamps=True if whole else None)[0].tolist()
        assert ours(module, folder, {"input_features": features}).tokens == expected


def test_a_setting_that_is_not_honoured_is_refused_by_name_and_an_authors_own_is_not(tmp_path):
    config = {"guidance_scale": 1.5, "typical_p": 0.5, "do_sample": True, "chat_format": "chatml", "num_beams": 1}
    transformers.GenerationConfig(**config).save_pretrained(tmp_path)
    saved = saved_settings(tiny_module("llama"), tmp_path)
    with pytest.raises(ModelError, match=r"honour guidance_scale=1\.5 of"):
        refuse_unhonoured(saved, WithoutCache.honours)
    refuse_unhonoured(saved, ["guidance_scale"])
    with pytest.raises(ModelError, match=r"typical_p=0\.5"):
        refuse_unhonoured(saved, ["guidance_scale"], samples=True)


@pytest.mark.parametrize("config", [(0.7, 0, 1.0, 0), (1.5, 4, 1.0, 0), (1.0, 0, 0.8, 0), (2.0, 6, 0.9, 0.4)])
def test_tokens_are_drawn_with_the_shares_that_transformers_gives_them(config):
    temperature, top_k, top_p, min_p = config
    logits = np.random.default_rng(0).normal(0, 1.5, 10).astype(np.float32)
    steps = [transformers.TemperatureLogitsWarper(temperature), transformers.TopKLogitsWarper(top_k or 10)]
    steps += [transformers.TopPLogitsWarper(top_p), transformers.MinPLogitsWarper(min_p)]
    shares = transformers.LogitsProcessorList(steps)(None, torch.tensor(logits[None])).softmax(-1)[0].numpy()
    rules, chance = (
        Rules(1, dict(zip(("temperature", "top_k", "top_p", "min_p"), config, strict=True))),
        np.random.default_rng(0),
    )
    drawn = Counter(draw(logits, rules, chance) for _ in range(4000))
    assert set(drawn) <= set(np.flatnonzero(shares))
    assert [drawn[token] / 4000 for token in range(10)] == pytest.approx(shares, abs=0.025)
