"""With examples, a model that generates is judged on the texts that a shipped folder would write."""

import json
from pathlib import Path

import numpy as np
import pytest
import transformers

from runner.models.checks.cases import Cases
from runner.models.checks.judges import Span, Texts
from runner.models.data.examples import read_examples
from runner.pipeline.recordings import RecordingReader
from runner.pipeline.settings import AudioSettings, ReaderSettings, Settings
from runner.schema.examples import Case, Grading
from tests.support.folders import as_lines, save_wordpieces
from tests.support.running import write
from tests.support.sounds import save_whisper, whisper_noise
from tests.support.tiny import build, save_chat_model, sentences

GENERATE = ("scenario=generation", "scenario.iterations=1")


def notes(result, **wanted):
    rounds = json.loads(result.file("samples.json", **wanted).read_text())["job"]
    return [note for item in rounds for note in item["notes"]]


def test_a_text_is_the_same_as_a_whole_or_has_changed_and_matches_as_in_squad():
    judge, start = Texts(Grading("text-generation"), Cases()), "word " * 50
    judge.add(Case(answers=["Lima", "Peru"]), {"text": " The Peru."}, {"text": "The Peru."})
    judge.add(Case(answers=["A"]), {"text": "A"}, {"text": "The"})
    judge.add(Case(), {"text": f"{start}one"}, {"text": f"{start}two"})
    scores = judge.scores()
    assert scores["agreement"] == pytest.approx(1 / 3)
    assert scores["exact_match"] == 0.5
    assert scores["reference_exact_match"] == 1
    assert scores["quality_drop_count"] == 2
    assert judge.changed()[-1].answer == f"…{'word ' * 8}two"


def test_a_span_has_an_exact_match():
    judge = Span(Grading("question-answering"), Cases())
    right, longer = {"text": "Lima", "start": 3, "end": 7}, {"text": "in Lima", "start": 0, "end": 7}
    judge.add(Case(answers=["lima"]), right, longer)
    assert judge.scores()["quality_drop"] == 1


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("Lima", ["Lima"]),
        (1998, ["1998"]),
        (["Lima", "in Lima"], ["Lima", "in Lima"]),
        ({"text": ["Lima"], "answer_start": [9]}, ["Lima"]),
        ('{"text": ["Lima"]}', ["Lima"]),
        ([{"text": "Lima", "answer_start": 9}], ["Lima"]),
        ({"text": []}, None),
    ],
)
def test_answers_are_read_as_data_sets_hold_them(cell, answers):
    file = write("val.jsonl", as_lines([{"question": "Where?", "context": "It is in Lima.", "answers": cell}]))
    assert next(read_examples(file)).answers == answers


@pytest.mark.parametrize("seconds", [0.001, 0.3, 0.99, 1])
def test_whispers_spectrogram_is_that_of_transformers(seconds):
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    extractor.save_pretrained(".")
    record, wave = whisper_noise("a.wav", seconds)
    settings = Settings(ReaderSettings("recordings", audio=AudioSettings(16_000, "whole")))
    [row] = RecordingReader(Path(), settings).read(record).rows
    expected = extractor(wave, sampling_rate=16_000, return_tensors="np", return_attention_mask=True)
    np.testing.assert_allclose(row["input_features"], expected["input_features"], atol=1e-4)
    np.testing.assert_array_equal(row["attention_mask"], expected["attention_mask"])


@pytest.mark.slow
def test_an_encoder_decoder_is_timed_and_judged_on_its_whole_answers_in_batches(run):
    build("bart", "ForSeq2SeqLM", vocab_size=53).save_pretrained(model := "./m")
    save_wordpieces(model, model_input_names=["input_ids", "attention_mask"])
    transformers.GenerationConfig(eos_token_id=3, decoder_start_token_id=2, max_new_tokens=20).save_pretrained(model)
    original = transformers.AutoModelForSeq2SeqLM.from_pretrained(model)
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(model), sentences(6)
    written = [original.generate(**tokenizer(text, return_tensors="pt"))[0] for text in texts]
    answers = [*tokenizer.batch_decode(written[:4], skip_special_tokens=True), "wrong", "wrong"]
    file = write("val.jsonl", as_lines({"text": text, "answer": one} for text, one in zip(texts, answers, strict=True)))

    result = run(f"model={model}", f"inputs={file}", *GENERATE, "batch_size=3")
    row = result.row(status="ok", agreement="1.0", agreement_unfinished="0.0")
    assert "new tokens" not in result.out
    assert float(row["exact_match"]) == float(row["reference_exact_match"]) == pytest.approx(4 / 6)
    timed = {note["prompt_tokens"]: note["answer_tokens"] for note in notes(result)}
    lengths = sorted(len(tokenizer(text)["input_ids"]) for text in texts)
    assert sorted(timed) == [sum(lengths[:3]), sum(lengths[3:])]
    assert 3 * sum(timed.values()) == pytest.approx(sum(int((tokens[1:] != 3).sum()) for tokens in written))


@pytest.mark.slow
def test_whisper_is_timed_on_whole_recordings_in_seconds_of_audio(run):
    Path("audio").mkdir()
    for seconds in (0.5, 2.5):
        whisper_noise(f"audio/{seconds}.wav", seconds)
    result = run(f"model={save_whisper('./m', seed=2)}", "inputs=audio", *GENERATE, "batch_size=1")
    row = result.row(status="ok", agreement="1.0", ttft_p50_ms="")
    assert {note["audio_s"] for note in notes(result)} == {0.5, 2.5}
    assert float(row["audio_seconds_s"]) == pytest.approx(1.5 * float(row["throughput_samples_s"]))
    assert "audio s/s" in " ".join(result.out.split())


@pytest.mark.slow
def test_a_language_model_is_compared_as_far_as_it_is_timed(run):
    model = save_chat_model(Path("chat"))
    transformers.GenerationConfig(eos_token_id=2, max_new_tokens=12).save_pretrained(model)
    job = (f"model=./{model}", f"inputs={write('val.txt', chr(10).join(sentences(3)))}", *GENERATE, "batch_size=1")
    cut = run(*job, "scenario.new_tokens=4").row(new_tokens=4, agreement="1.0", next_token_agreement="1.0")
    assert cut["agreement_unfinished"] == "1.0"
    whole = run(*job, "scenario.whole_answers=true").row(new_tokens="", agreement="1.0")
    assert whole["agreement_unfinished"] == "0.0"
    assert whole["answer_tokens_mean"] == "12.0"
    assert "exact number of tokens" in run(*job, "scenario.whole_answers=true", "scenario.new_tokens=4").err
