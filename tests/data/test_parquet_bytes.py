"""Images and audio as bytes in a Parquet file."""

import io
import json
from pathlib import Path

import pandas
import pytest
import soundfile
from PIL import Image

from runner.errors import UsageError
from runner.models.data.sampling import sample_examples
from runner.models.data.survey import examples_fingerprint, survey
from runner.schema.examples import Columns
from runner.views.examples import what_was_read
from tests.support.running import write
from tests.support.sounds import tone
from tests.support.tiny import tiny


def picture(colour, kind="PNG"):
    Image.new("RGB", (20, 20), colour).save(content := io.BytesIO(), kind)
    return content.getvalue()


def parquet(**columns):
    pandas.DataFrame(columns).to_parquet("val.parquet")
    return Path("val.parquet")


def stored(contents, path=None):
    return [{"bytes": content, "path": path} for content in contents]


def files_by_label(path, **columns):
    Path("scratch").mkdir()
    examples = list(sample_examples(path, Columns(**columns), None, 0, Path("scratch")))
    return {example.label: example.image or example.audio for example in examples}


@pytest.mark.parametrize(
    ("column", "cells"),
    [("image", stored), ("img", lambda contents: stored(contents, "../same.jpg")), ("photo", list)],
)
def test_each_image_becomes_a_file_of_its_own_in_the_given_folder(column, cells):
    contents = {"a": picture("red"), "b": picture("blue", "JPEG"), "c": picture("green", "WEBP")}
    path = parquet(**{column: cells(contents.values()), "label": list(contents)})
    files = files_by_label(path, file="photo" if column == "photo" else None)
    assert {label: file.read_bytes() for label, file in files.items()} == contents
    assert files["b"] == Path("scratch/row/2")


def test_a_cell_without_bytes_names_a_file_and_an_empty_one_is_blank():
    write("blue.png", picture("blue"))
    cells = [*stored([picture("red"), None]), None, {"bytes": None, "path": "blue.png"}]
    path = parquet(image=cells, label=list("abcd"))
    assert files_by_label(path) == {"a": Path("scratch/row/1"), "d": Path("blue.png")}
    assert survey(path, Columns()).blank == 2


def test_recordings_are_described_and_their_bytes_count_in_the_fingerprint():
    sounds = [tone(name, seconds).read_bytes() for name, seconds in (("a.wav", 0.25), ("a.flac", 0.5), ("a.ogg", 1))]
    path = parquet(file=["/gone/a.flac"] * 3, audio=stored(sounds), text=["one", "two", ""])
    assert what_was_read("val.parquet", survey(path, Columns())) == (
        "Read 3 examples from val.parquet: audio + text, 2 transcripts; 0.250 to 1.00 seconds (median 0.500). "
        "Left out: the column file."
    )
    before = examples_fingerprint(path, Columns())
    parquet(file=["/gone/a.flac"] * 3, audio=stored(sounds[::-1]), text=["one", "two", ""])
    assert examples_fingerprint(path, Columns()) != before


@pytest.mark.parametrize("content", [b"<html>Not found</html>", bytes(400), picture("red")[:12]])
def test_bytes_that_are_no_file_are_refused_by_their_row(content):
    with pytest.raises(UsageError, match="row 2: its bytes are no image or audio"):
        survey(parquet(image=stored([picture("red"), content])), Columns())


@pytest.mark.slow
def test_a_job_classifies_a_sample_of_the_images_and_reports_the_blank_row(run):
    import transformers

    model = tiny("vit", "ForImageClassification", id2label={0: "cat", 1: "dog"})
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    processor.save_pretrained(folder := model.removeprefix("model="))
    contents = [picture(colour) for colour in ("red", "blue", "white", "black", "green", "yellow")]
    classify = transformers.pipeline("image-classification", folder)
    labels = [classify(Image.open(io.BytesIO(content)))[0]["label"] for content in contents]
    assert set(labels) == {"cat", "dog"}
    path = parquet(image=[*stored(contents), None], label=[*labels, "cat"])
    result = run(model, f"inputs={path}", "max_examples=5")
    result.assert_ok(1)
    assert result.row()["examples"] == "5"
    assert result.row()["accuracy"] == "1.0"
    assert result.warnings()["left_out"] == "Blank examples were skipped: 1."


@pytest.mark.slow
def test_each_of_many_images_is_judged_by_the_library(run):
    import transformers

    model = tiny("vit", "ForImageClassification", id2label={0: "cat", 1: "dog"})
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(model.removeprefix("model="))
    contents = [picture(colour) for colour in ("red", "blue", "white", "black", "green", "yellow")]
    classify = transformers.pipeline("image-classification", model.removeprefix("model="))
    labels = [classify(Image.open(io.BytesIO(content)))[0]["label"] for content in contents]
    wrong = ["cat" if label == "dog" else "dog" for label in labels]
    path = parquet(image=stored(contents * 16), label=labels * 12 + wrong * 4)
    result = run(model, f"inputs={path}", "scenario=inference,pipeline", "batch_size=5")
    result.assert_ok(2)
    figures = {(row["examples"], row["agreement"], row["accuracy"], row["reference_accuracy"]) for row in result.rows}
    assert figures == {("96", "1.0", "0.75", "0.75")}


@pytest.mark.slow
def test_a_job_transcribes_the_recordings_as_it_does_their_files(run):
    import transformers

    sizes = {"conv_dim": [8, 8], "conv_stride": [8, 8], "conv_kernel": [8, 8], "num_conv_pos_embedding_groups": 2}
    model = tiny("wav2vec2", "ForCTC", vocab_size=6, feat_extract_norm="layer", num_conv_pos_embeddings=4, **sizes)
    letters = write("letters.json", json.dumps({letter: number for number, letter in enumerate(["<pad>", *"|abcd"])}))
    transformers.Wav2Vec2CTCTokenizer(letters).save_pretrained(folder := model.removeprefix("model="))
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    files = [tone("1.flac", 0.1), tone("2.wav", 0.05, hertz=880), tone("3.mp3", 0.2, hertz=220)]
    transcribe = transformers.pipeline("automatic-speech-recognition", folder)
    texts = [transcribe(soundfile.read(file, dtype="float32")[0])["text"] for file in files]
    path = parquet(audio=stored(file.read_bytes() for file in files), text=texts)
    result = run(model, f"inputs={path}")
    result.assert_ok(1)
    assert result.row()["examples"] == "3"
    assert result.row()["wer"] == "0.0"
