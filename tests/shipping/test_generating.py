"""On each runtime, a shipped folder writes what transformers' `generate` writes under the saved generation config."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers

from tests.support.folders import predict, save_wordpieces
from tests.support.sounds import save_whisper, whisper_noise
from tests.support.tiny import WORDS, build, save_chat_model, sentences

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("engines")]

CHATS = [{"messages": [{"role": "user", "content": text}]} for text in sentences(4)]
BEGUN = {"messages": [*CHATS[1]["messages"], {"role": "assistant", "content": "the film"}]}
RECORDS = [*CHATS, BEGUN, {"prompt": "the plot was"}]
# These choose each token in a loop of their own, which has no settings beyond WITH_ANY. The others share ours.
OWN_LOOPS = ["openvino-genai", "llamacpp"]
WITH_ANY = {"repetition_penalty": [1.3, 0.8], "stop_strings": [["ll"], ["ea", "ot"]], "max_new_tokens": [9, 20]}
WITH_OURS = {"no_repeat_ngram_size": [1, 2], "min_new_tokens": [3, 5], "bad_words_ids": [[[5]], [[9], [20, 21]]]}


def chat_model(family="llama", **settings):
    """transformers needs those letters for stop strings."""
    folder = save_chat_model(Path("chat"), family, [*WORDS, "abcdef"], **settings)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    # While it is timed, ONNX Runtime GenAI may not choose one of the last tokens. In a real model they are rare.
    model.lm_head.weight.data[-8:] = 0
    model.save_pretrained(folder)
    return "./chat"


def generated(folder, record, kind=transformers.AutoModelForCausalLM, **more):
    model, tokenizer = kind.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    if "messages" in record:
        asks = record["messages"][-1]["role"] == "user"
        inputs = tokenizer.apply_chat_template(
            record["messages"], add_generation_prompt=asks, continue_final_message=not asks, return_tensors="pt"
        )
    else:
        inputs = tokenizer(*record.values(), return_tensors="pt", return_token_type_ids=False)
    more |= {"tokenizer": tokenizer} if model.generation_config.stop_strings else {}
    tokens = model.generate(**inputs, do_sample=False, **more)[0].tolist()
    new = tokens[1:] if model.config.is_encoder_decoder else tokens[inputs["input_ids"].shape[1] :]
    has_ended = new[-1] in torch.tensor(model.generation_config.eos_token_id)
    return tokenizer.decode(new[:-1] if has_ended else new, skip_special_tokens=True), new, has_ended


@pytest.mark.parametrize("backend", ["pytorch", *OWN_LOOPS])
def test_a_chat_model_ends_where_its_config_says(ship, backend):
    model, records = chat_model(), RECORDS
    first = generated(model, CHATS[0], max_new_tokens=1)[1][0]
    # Many chat models are saved to sample. One of the ends is an ordinary token, and comes first.
    transformers.GenerationConfig(
        eos_token_id=[2, first], do_sample=True, temperature=0.6, max_length=40
    ).save_pretrained(model)
    predictor = ship(model, backend, records=CHATS, generates=True)
    answers = list(predictor(records))
    assert answers[0] == {"text": "", "finish_reason": "stop"}
    expected = [generated(model, record) for record in records]
    assert answers == [{"text": text, "finish_reason": "stop" if ended else "length"} for text, _, ended in expected]
    assert max(len(tokens) for _, tokens, _ in expected) > 6, "More than were timed."
    assert list(predictor([{"text": CHATS[2]["messages"][0]["content"]}])) == answers[2:3]


@pytest.mark.parametrize("backend", ["onnxruntime-genai", *OWN_LOOPS])
def test_a_chat_model_follows_its_settings_streams_and_samples(ship, backend):
    model, records, chance = chat_model(), RECORDS, random.Random(backend)
    choices = WITH_ANY | ({} if backend in OWN_LOOPS else WITH_OURS)
    drawn = {name: chance.choice(values) for name, values in choices.items()}
    transformers.GenerationConfig(eos_token_id=2, **drawn).save_pretrained(model)
    predictor = ship(model, backend, records=CHATS, generates=True)
    answers = list(predictor(records))
    assert [answer["text"] for answer in answers] == [generated(model, record)[0] for record in records]

    for record, answer in zip(records, answers, strict=True):
        pieces = list(predictor.stream(record))
        assert "".join(piece["text"] for piece in pieces) == answer["text"]
        assert [piece.get("finish_reason") for piece in pieces] == [None] * (len(pieces) - 1) + [
            answer["finish_reason"]
        ]
    assert len(list(predictor.stream(max(records, key=lambda record: len(answers[records.index(record)]["text"]))))) > 2

    def sampled(**settings):
        return [answer["text"] for answer in predictor(records, **settings)]

    assert sampled(seed=1, temperature=2) == sampled(seed=1, temperature=2) != sampled(seed=2, temperature=2)
    assert sampled(sample=True) != sampled(sample=True)
    assert sampled(top_k=1) == sampled(top_p=1e-6) == sampled()

    # A caller who stops reading holds up no other.
    next(abandoned := predictor.stream(records[1]))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda record: next(predictor([record])), records * 4)) == answers * 4
    abandoned.close()


def test_a_translator(ship):
    build("bart", "ForSeq2SeqLM", vocab_size=53).save_pretrained(model := "./m")
    save_wordpieces(model, model_input_names=["input_ids", "attention_mask"])
    ids = {"eos_token_id": 3, "decoder_start_token_id": 2, "pad_token_id": 0, "forced_bos_token_id": 7}
    search = {"num_beams": 3, "length_penalty": 2.0, "no_repeat_ngram_size": 2, "min_length": 5, "max_length": 16}
    transformers.GenerationConfig(**ids, **search).save_pretrained(model)
    records = [{"text": text} for text in sentences(4)]
    found = ship(model, "pytorch", records=records, generates=True)(records)
    kind = transformers.AutoModelForSeq2SeqLM
    assert [answer["text"] for answer in found] == [generated(model, record, kind)[0] for record in records]
    timed = json.loads(next(Path("out").glob("*/report.json")).read_text())["config"]["scenario"]
    assert timed["strategy"] == "beam"
    assert timed["num_beams"] == 3


def test_whisper_hears_the_whole_recording(ship):
    model = save_whisper("./m", seed=2)
    records, waves = zip(*(whisper_noise(f"{seconds}.wav", seconds) for seconds in (0.6, 3.7)), strict=True)
    predictor = ship(model, "openvino", records=records, generates=True)
    pipeline = transformers.pipeline("automatic-speech-recognition", model)
    original, tokenizer, expected = pipeline.model, pipeline.tokenizer, []
    for wave, is_long in zip(waves, (False, True), strict=True):
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = pipeline.feature_extractor(wave, sampling_rate=16_000, return_tensors="pt", **whole)
        tokens = original.generate(**inputs, return_timestamps=is_long, max_new_tokens=20)[0]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True))
    assert [answer["text"] for answer in predictor(records)] == expected
    assert len(expected[1]) > len(expected[0]) > 0


@pytest.mark.parametrize("backend", ["openvino-genai", "onnxruntime-genai", "openvino"])
def test_a_sliding_window_holds_for_prompts_longer_than_those_that_were_measured(ship, backend):
    model = chat_model("mistral", sliding_window=24, max_position_embeddings=256)
    transformers.GenerationConfig(eos_token_id=2, max_new_tokens=8).save_pretrained(model)
    predictor = ship(model, backend, records=[{"text": "the film"}], generates=True)
    records = [{"prompt": " ".join(sentences(count))} for count in (6, 9, 12)]
    assert [answer["text"] for answer in predictor(records)] == [generated(model, record)[0] for record in records]


def test_llama_server_takes_the_models_whole_context_and_a_prompt_beyond_it_is_cut(ship):
    model = chat_model(max_position_embeddings=5000)
    transformers.GenerationConfig(eos_token_id=2, max_new_tokens=4).save_pretrained(model)
    predictor = ship(model, "llamacpp", records=CHATS, generates=True)
    fits, too_long = ({"prompt": " ".join(sentences(count))} for count in (800, 1200))
    assert 4096 < len(transformers.AutoTokenizer.from_pretrained(model)(fits["prompt"])["input_ids"]) < 5000
    whole, cut = predictor([fits, too_long])
    assert whole == {"text": generated(model, fits)[0], "finish_reason": "length"}
    assert cut["truncated"] is True

    import psutil

    [server] = [child for child in psutil.Process().children() if child.name() == "llama-server"]
    assert server.environ()["LLAMA_ARG_CACHE_RAM"] == "0"
    private = Path(server.cmdline()[-1]).parent
    predictor.close()
    assert not server.is_running()
    assert not private.exists()

    done = predict("ship", "the film", "--stream", env={"LLAMA_ARG_N_PREDICT": "1"})
    assert done.returncode == 0
    assert done.stderr == ""
    assert len(done.answers) == 5
    missing = predict("ship", "--check", env={"LLAMA_SERVER": "absent"})
    assert missing.returncode == 1
    assert "Install llama.cpp" in missing.stderr


def test_a_setting_that_a_runtime_cannot_honour_is_named_before_anything_runs(decide_one):
    transformers.GenerationConfig(eos_token_id=2, no_repeat_ngram_size=2).save_pretrained(model := chat_model())
    result = decide_one(model, "llamacpp", generates=True)
    assert result.code == 2
    assert not Path("out").exists()
    assert "cannot honour no_repeat_ngram_size=2" in " ".join(result.err.split())
