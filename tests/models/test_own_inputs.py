"""inputs=: the user's examples are timed, calibrated on and checked."""

import json
import math
import statistics
from pathlib import Path

import pytest

from tests.support.prepared import Prepared
from tests.support.running import BACKENDS, read_rows, write
from tests.support.sounds import tone
from tests.support.tiny import WORDS, sentences, tiny, with_tokenizer

TEXTS = sentences(11)


@pytest.fixture
def classifier():
    names = {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}, "label2id": {"NEGATIVE": 0, "POSITIVE": 1}}
    return with_tokenizer(tiny("bert", "ForSequenceClassification", **names))


def one_by_one(argument, head, texts):
    """What transformers itself says of each text, without padding."""
    import torch
    import transformers

    folder = argument.removeprefix("model=")
    model, tokenizer = (
        getattr(transformers, head).from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    for text in texts:
        ids = torch.tensor([tokenizer(text)["input_ids"]])
        with torch.no_grad():
            yield model(ids, labels=ids if "Causal" in head else None), ids.shape[1]


def table(rows):
    return (
        f"inputs={write('my data/val.csv', 'text,label' + ''.join(f'{chr(10)}{text},{label}' for text, label in rows))}"
    )


@pytest.mark.slow
def test_accuracy_and_agreement_cover_all_examples_on_every_backend(run, classifier):
    tops = [
        int(output.logits.argmax()) for output, _ in one_by_one(classifier, "AutoModelForSequenceClassification", TEXTS)
    ]
    spelt = [["negative", "Positive"][tops[0]], f"{tops[1]}.0", *tops[2:7], *(1 - top for top in tops[7:10]), ""]
    result = run(classifier, table(zip(TEXTS, spelt, strict=True)), BACKENDS, "scenario.input_shapes.batch_size=4")
    result.assert_ok(3)
    for row in result.rows:
        assert row["accuracy"] == "0.7"
        assert row["reference_accuracy"] == "0.7"
        assert row["agreement"] == "1.0"
        assert row["examples"] == "11"
        assert row["sequence_length"] == ""
    rounds = json.loads(result.file("samples.json", backend="pytorch").read_text())["job"]
    assert {batch for item in rounds for batch in item["batches"]} == {0, 1, 2}
    assert "the reference's accuracy is 0.700" in result.out


def test_a_given_length_pads_and_cuts_and_says_so(run, classifier):
    result = run(classifier, table((text, "") for text in TEXTS), "scenario.input_shapes.sequence_length=5")
    cut = sum(len(text.split()) > 5 for text in TEXTS)
    assert result.report()["model"]["inputs"]["input_ids"] == [2, 5]
    assert f"{cut} of 11 examples were cut to 5 tokens" in result.warnings()["truncated"]
    assert result.row()["accuracy"] == ""


@pytest.mark.slow
def test_a_tokenizer_that_cuts_on_the_left_keeps_the_accuracy_that_the_pipeline_has(run, classifier):
    import transformers

    folder, texts = classifier.removeprefix("model="), sentences(40, longest=40)
    transformers.AutoTokenizer.from_pretrained(folder, truncation_side="left", model_max_length=8).save_pretrained(
        folder
    )
    pipeline = transformers.pipeline("text-classification", folder)
    # A random model gives every text one label, until its bias is moved to the middle of their margins.
    logits = [pipeline.model(**pipeline.tokenizer(text, truncation=True, return_tensors="pt")).logits for text in texts]
    pipeline.model.classifier.bias.data[0] += statistics.median((one[0, 1] - one[0, 0]).item() for one in logits)
    pipeline.model.save_pretrained(folder)
    labels = [answer["label"] for answer in pipeline(texts, truncation=True)]
    assert labels.count("POSITIVE") == 20
    row = run(classifier, table(zip(texts, labels, strict=True))).row()
    assert row["accuracy"] == "1.0"
    assert row["reference_accuracy"] == "1.0"
    assert row["agreement"] == "1.0"


@pytest.mark.slow
def test_a_model_that_the_library_answers_otherwise_is_refused_with_both_answers(run, classifier, monkeypatch):
    from runner.pipeline import texts

    monkeypatch.setattr(texts, "cut", lambda tokens, length, **settings: tokens.at(range(1, length + 1)))
    inputs = write("val.txt", "\n".join([*sentences(30), " ".join(sentences(30))]))
    row = run(classifier, f"inputs={inputs}", "launcher=inline", "cache_dir=cache").row()
    assert row["status"] == "unsupported", row["error"]
    assert "For line 31, transformers gives {" in row["error"], row["error"]


@pytest.mark.slow
def test_a_text_beyond_the_models_limit_is_cut_to_it(run, classifier):
    result = run(classifier, f"inputs={write('val.txt', 'good ' * 99)}")
    assert "1 of 1 examples were cut to 64 tokens" in result.warnings()["truncated"]


@pytest.mark.slow
def test_changed_examples_are_measured_again_and_max_examples_takes_a_sample(run, classifier):
    run(classifier, table((text, 0) for text in TEXTS[:3]), "max_examples=5")
    result = run(classifier, table((text, 0) for text in TEXTS), "max_examples=5")
    assert [row["examples"] for row in result.rows] == ["3", "5"]


def test_an_unknown_label_is_named_by_its_line(run, classifier):
    error = run(classifier, table([("good", "positive"), ("bad", "negativ")])).row(status="failed")["error"]
    assert "val.csv, line 3" in error
    assert "Did you mean NEGATIVE?" in error


def test_what_cannot_take_examples_says_why(run, classifier, saved):
    inputs = table([("good", 1)])
    assert "has none" in run("model=builtin:bert-tiny", inputs).err
    assert "No such file" in run(classifier, "inputs=absent.csv").err
    assert "only blank examples" in run(classifier, f"inputs={write('bad.csv', 'text,label' + chr(10) + ',1')}").err
    assert "has no tokenizer" in run(f"model={saved / 'enc'}", inputs).row()["error"]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [(), ("scenario=generation", "scenario.new_tokens=3")])
def test_perplexity_is_that_of_transformers_own_loss(run, scenario):
    model = with_tokenizer(tiny("gpt2"))
    losses = [(float(output.loss), length - 1) for output, length in one_by_one(model, "AutoModelForCausalLM", TEXTS)]
    expected = math.exp(sum(loss * count for loss, count in losses) / sum(count for _, count in losses))
    result = run(model, f"inputs={write('val.txt', chr(10).join(TEXTS))}", *scenario, "backend=pytorch,openvino")
    result.assert_ok(2)
    for row in result.rows:
        assert [float(row[name]) for name in ("perplexity", "reference_perplexity")] == pytest.approx(
            [expected] * 2, 1e-4
        )
        assert row["agreement"] == "1.0"


@pytest.mark.slow
def test_an_encoder_decoder_generates_from_prompts_of_mixed_lengths(run):
    model, inputs = with_tokenizer(tiny("t5", "ForSeq2SeqLM")), write("val.txt", "\n".join(TEXTS[:6]))
    result = run(model, f"inputs={inputs}", "scenario=generation", "scenario.new_tokens=3", "scenario.iterations=3")
    result.assert_ok(1)
    rounds = json.loads(result.file("samples.json").read_text())["job"]
    assert sum(note["prompt_tokens"] for item in rounds for note in item["notes"]) == len(" ".join(TEXTS[:6]).split())


@pytest.mark.slow
def test_a_folder_of_images_is_preprocessed_and_labelled_by_its_folders(run):
    import transformers
    from PIL import Image

    model = tiny("vit", "ForImageClassification", id2label={0: "tabby, tabby cat", 1: "dog"})
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(model.removeprefix("model="))
    for name in ("tabby_cat/1.png", "Dog/1.png", "Dog/2.jpg", "Dog/3.gif"):
        Image.new("L", (40, 30), 128).save(write(Path("images", name), ""))
    result = run(model, "inputs=images", "scenario.input_shapes.batch_size=3")
    result.assert_ok(1)
    assert (result.row()["examples"], result.row()["accuracy"]) in (("4", "0.25"), ("4", "0.75"))
    write("images/Dog/4.png", "not an image")
    assert "4.png cannot be read as an image" in run(model, "inputs=images").row(status="failed")["error"]


@pytest.mark.slow
def test_a_pair_is_read_whole_and_what_is_unused_is_said_first(run, classifier):
    import transformers

    path = write("val.csv", "id,question,sentence,category\n1,is it good,very dull,POSITIVE\n")
    result = run(classifier, f"inputs={path}", "cache_dir=cache")
    assert result.out.startswith("Read 1 example from val.csv: question + sentence; 19 to 19 characters")
    assert Prepared().tokens() == [
        transformers.AutoTokenizer.from_pretrained(classifier[6:])("is it good", "very dull")["input_ids"]
    ]
    assert result.warnings()["unused_columns"].endswith("unused: category.")
    assert run(classifier, f"inputs={path}", "columns.label=category").row(**{"columns.label": "category"})["accuracy"]
    assert "without `inputs`" in run(classifier, "columns.label=category").err


@pytest.mark.slow
def test_labels_the_other_way_round_are_pointed_out(run, classifier):
    tops = [
        int(output.logits.argmax()) for output, _ in one_by_one(classifier, "AutoModelForSequenceClassification", TEXTS)
    ]
    result = run(classifier, table(zip(TEXTS, (1 - top for top in tops), strict=True)))
    assert "another order than the model's" in result.warnings()["below_chance"]


@pytest.fixture
def chat_model():
    """Its tokenizer starts each text with [END], token 2, as does its template."""
    import tokenizers
    import transformers

    folder = with_tokenizer(tiny("llama")).removeprefix("model=")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"bos_token": "[END]"})
    start = tokenizers.processors.TemplateProcessing("[END] $A", special_tokens=[("[END]", 2)])
    tokenizer.backend_tokenizer.post_processor = start
    tokenizer.chat_template = (
        "[END]{% for turn in messages %} {{ 'the' if turn.role == 'user' else 'a' }} {{ turn.content }}{% endfor %}"
        "{{ ' a' if add_generation_prompt }}"
    )
    tokenizer.save_pretrained(folder)
    return f"model={folder}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("auto", ["the film a", "plot", "was"]),
        ("true", ["the film a", "the plot a"]),
        ("false", ["film", "plot", "was"]),
    ],
)
def test_chats_go_through_the_template_and_get_one_start_token(run, chat_model, template, expected):
    chat = [{"role": "user", "content": "film"}, {"role": "assistant", "content": "good"}]
    path = write("val.jsonl", "\n".join(map(json.dumps, [{"messages": chat}, "plot", "[END] was"][: len(expected)])))
    result = run(
        chat_model,
        f"inputs={path}",
        f"chat_template={template}",
        "scenario=generation",
        "scenario.new_tokens=2",
        "cache_dir=cache",
    )
    result.assert_ok(1)
    assert Prepared().tokens() == [[2, *(3 + WORDS.index(word) for word in text.split())] for text in expected]


@pytest.mark.parametrize(
    ("mode", "grey", "suffix"),
    [
        ("I;16", 32896, "png"),
        ("I", 32896, "tiff"),
        ("F", 0.502, "tiff"),
        ("LA", (128, 255), "png"),
        ("CMYK", (0, 0, 0, 127), "tiff"),
    ],
)
def test_every_image_mode_keeps_its_brightness(mode, grey, suffix):
    from PIL import Image

    from runner.pipeline.images import open_image

    Image.new(mode, (4, 4), grey).save(file := Path(f"grey.{suffix}"))
    assert open_image(file).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.slow
@pytest.mark.parametrize("norm", ["group", "layer"])
def test_audio_is_resampled_and_a_ctc_model_transcribes_it(run, norm):
    import numpy as np
    import transformers

    sizes = {"conv_dim": [8, 8], "conv_stride": [8, 8], "conv_kernel": [8, 8], "num_conv_pos_embedding_groups": 2}
    model = tiny("wav2vec2", "ForCTC", vocab_size=6, feat_extract_norm=norm, num_conv_pos_embeddings=4, **sizes)
    letters = write("letters.json", json.dumps({letter: number for number, letter in enumerate(["<pad>", *"|abcd"])}))
    transformers.Wav2Vec2CTCTokenizer(letters).save_pretrained(model[6:])
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(model[6:])
    tone("audio/1.wav", 0.1, rate=44_100, channels=2)
    tone("audio/2.flac", 0.1)
    tone("audio/3.wav", 0.05, rate=8000)
    write("audio/1.txt", "a b")
    job = (model, "inputs=audio", "cache_dir=cache")
    if norm == "group":  # It normalises over the padding too, and the reference hears each recording alone.
        run(*job, "scenario.input_shapes.batch_size=3", "output_dir=padded")
        assert [row["status"] for row in read_rows(Path("padded"))] == ["mismatch"]
    result = run(*job, "backend=pytorch,openvino", f"scenario.input_shapes.batch_size={1 if norm == 'group' else 3}")
    result.assert_ok(2)
    first, second, _ = Prepared().inputs("input_values")
    assert np.abs(first - second)[100:-100].max() < 0.02
    assert all(row["agreement"] == "1.0" and row["wer"] == row["reference_wer"] != "" for row in result.rows)
