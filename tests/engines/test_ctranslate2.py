"""CTranslate2 writes what transformers' `generate` writes under the saved generation config."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from runner.backends.ctranslate2 import CTranslate2Options
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.generation_config import generation_settings
from runner.models.load import load_model
from runner.models.source import ModelSpec, Source
from runner.pipeline.generation import Output, Sampling, generate_all, refuse_unhonoured, rules_for
from runner.pipeline.records import ModelError
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import InputShapes
from tests.support import folders
from tests.support.sounds import save_whisper, whisper_noise
from tests.support.tiny import SETTINGS, build, sentences

pytest.importorskip("ctranslate2")

from runner.backends.ctranslate2.convert import convert
from runner.backends.ctranslate2.runtime import is_broken
from runner.backends.ctranslate2.session import open_session

IDS = {"eos_token_id": 3, "decoder_start_token_id": 2, "pad_token_id": 0, "bos_token_id": 2}


def save_translator(family, **generation):
    shape = SETTINGS["t5"] if family.endswith("t5") else SETTINGS["bart"]
    usual = {"marian": {"decoder_start_token_id": 52, "pad_token_id": 52}, "m2m_100": {"pad_token_id": 1}}
    ids = IDS | usual.get(family, {})
    model = build(family, "ForSeq2SeqLM", **shape | ids | {"vocab_size": 53})
    if family == "marian":
        model.get_input_embeddings().weight.data[52] = 0
        generation = {"bad_words_ids": [[52]]} | generation
    model.generation_config = transformers.GenerationConfig(**ids, **{"max_new_tokens": 12} | generation)
    model.save_pretrained("m")
    pieces = [f"w{number}" for number in range(52)] + ["<pad>"]
    special = {"pad_token": pieces[ids["pad_token_id"]], "unk_token": "w1", "bos_token": "w2", "eos_token": "w3"}
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocabulary, cls_token="w2", sep_token="w3", mask_token="w4", **special).save_pretrained(
        "m"
    )
    return model.eval()


def opened(window_s=None):
    spec = ModelSpec(Source("folder", str(Path("m").resolve())), "auto", False, False, 0, {}, InputShapes())
    convert(spec, "float32", Path("model"))
    options = {"folder": "model", "compute_type": "float32", "window_s": window_s, "replicas": 2}
    return open_session(Path(), RuntimeSettings(2, options)), generation_settings(load_model(spec), spec, {})


def written(session, settings, prompts, watch=None):
    rules = [rules_for(settings, prompt) for prompt in prompts]
    outputs = [Output(one, str, watch) for one in rules]
    refuse_unhonoured(settings, session.runtime.honours)
    generate_all(session.runtime, prompts, rules, outputs)
    return [output.tokens for output in outputs]


def prompts_for(model):
    chance, start = np.random.default_rng(0), np.array([[model.generation_config.decoder_start_token_id]])
    texts = [chance.integers(5, 50, (1, length)) for length in (3, 9, 5, 7)]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "decoder_input_ids": start} for ids in texts]


def by_the_library(model, prompts):
    rows = [model.generate(torch.tensor(prompt["input_ids"]))[0, 1:].tolist() for prompt in prompts]
    return [row[:-1] if row[-1] == 3 else row for row in rows]


@pytest.mark.parametrize("family", ["t5", "mt5", "umt5", "bart", "mbart", "marian", "m2m_100", "pegasus"])
def test_each_family_has_the_librarys_logits_and_tokens(family):
    model = save_translator(family)
    (session, settings), prompts = opened(), prompts_for(model)
    assert written(session, settings, prompts) == by_the_library(model, prompts)
    prompt, forced = prompts[1], np.array([[7, 3, 9]])
    start = torch.tensor(np.hstack([prompt["decoder_input_ids"], forced[:, :-1]]))
    with torch.inference_mode():
        expected = model(torch.tensor(prompt["input_ids"]), decoder_input_ids=start).logits
    np.testing.assert_allclose(session.logits_along(prompt, forced, [0, 1, 2]), expected, atol=1e-3)
    assert "approximates" not in session.read_back().details


@pytest.mark.parametrize(("splits", "workers"), [(True, 2), (False, 1)])
def test_the_threads_split_a_batch_or_share_it(splits, workers):
    save_translator("t5")
    opened()
    settings = CTranslate2Options(split_batches=splits).runtime_settings(Placement([0, 1], 2), batch_size=4)
    assert open_session(Path(), settings).runtime.model.num_translators == workers


def test_a_tokenizer_needs_no_end_token():
    model = save_translator("t5")
    transformers.AutoTokenizer.from_pretrained("m", eos_token=None).save_pretrained("m")
    (session, settings), prompts = opened(), prompts_for(model)
    assert written(session, settings, prompts) == by_the_library(model, prompts)


@pytest.mark.parametrize(
    "setting",
    ["no_repeat_ngram_size", "min_length", "min_new_tokens", "suppress_tokens", "bad_words_ids", "forced_ends"],
)
def test_the_generation_config_holds(setting):
    plain = save_translator("bart")
    before = by_the_library(plain, prompts := prompts_for(plain))
    first, second = before[0][:2]
    choices = {
        "no_repeat_ngram_size": {"no_repeat_ngram_size": 2},
        "min_length": {"min_length": 5},
        "min_new_tokens": {"min_new_tokens": 5},
        "suppress_tokens": {"suppress_tokens": [first]},
        "bad_words_ids": {"bad_words_ids": [[first, second]]},
        "forced_ends": {"forced_bos_token_id": 7, "forced_eos_token_id": 3},
    }
    model = save_translator("bart", **choices[setting])
    if setting.startswith("min"):  # It would end at once.
        model.final_logits_bias[0, 3] = 100
        model.save_pretrained("m")
    session, settings = opened()
    assert written(session, settings, prompts) == by_the_library(model, prompts) != before
    assert written(session, settings, prompts, watch=lambda output: True) == by_the_library(model, prompts)


def test_what_it_cannot_do_as_the_library_is_refused_or_must_be_proven():
    prompts = prompts_for(save_translator("bart", num_beams=3))
    session, settings = opened()
    assert all(written(session, settings, prompts))
    assert session.read_back().details["approximates"] == ["beams"]
    rules = rules_for(settings, prompts[0], sampling=Sampling(seed=1))
    with pytest.raises(ModelError, match="seed"):
        session.runtime.generate(prompts[0], rules, Output(rules, str))
    Path("model").rename("first")
    save_translator("bart", repetition_penalty=1.2)
    with pytest.raises(ModelError, match=r"repetition_penalty=1\.2"):
        written(*opened(), prompts)
    build("llama").save_pretrained("m")
    with pytest.raises(Unsupported, match="runs these families"):
        opened()


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([], True),
        ([1, 2, 1, 2], True),
        ([9, 1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6], True),
        ([5], False),
        ([1, 2, 3, 7, 1, 2, 3, 8], False),
    ],
)
def test_a_transcript_that_is_empty_or_repeats_itself_is_broken(tokens, expected):
    assert is_broken(tokens) == expected


@pytest.mark.slow
def test_a_translators_folder_answers_in_batches_and_needs_no_pytorch(cli, cache_dir):
    model = save_translator("t5")
    records = [{"text": " ".join(f"w{len(word) + 5}" for word in text.split())} for text in sentences(7)]
    job = ("./m", "ctranslate2", "batch_size=3")
    result = folders.decide_one(cli, cache_dir, *job, records=records, generates=True)
    assert result.code == 0, result.out + result.err
    assert "all 7 texts unchanged word for word" in " ".join(result.out.split())
    assert json.loads(Path("ship/settings.json").read_bytes())["runtime"]["batch_size"] == 3
    assert "torch" not in Path("ship/requirements.txt").read_text()
    tokenizer = transformers.AutoTokenizer.from_pretrained("m")
    tokens = [model.generate(torch.tensor([tokenizer(record["text"])["input_ids"]]))[0] for record in records]
    answers = list(folders.load("ship").answers([*records[:2], {"txet": ""}, *records[2:]]))
    streamed = folders.predict("ship", records[0]["text"], "--stream")
    assert streamed.returncode == 0
    assert "".join(piece["text"] for piece in streamed.answers) == answers[0]["text"]
    assert "no use for txet" in str(answers.pop(2))
    assert [answer["text"] for answer in answers] == tokenizer.batch_decode(tokens, skip_special_tokens=True)


def test_whisper_hears_the_whole_recording():
    save_whisper("m", seed=2, language="en")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("m")
    extractor, (session, settings) = transformers.AutoFeatureExtractor.from_pretrained("m"), opened()
    for seconds, whole in ((0.6, {}), (3.7, {"truncation": False, "padding": "longest"})):
        features = extractor(whisper_noise("a.wav", seconds)[1], sampling_rate=16_000, **whole)["input_features"]
        expected = model.generate(torch.tensor(features), return_timestamps=bool(whole))[0].tolist()
        assert written(session, settings, [{"input_features": features}]) == [expected]
