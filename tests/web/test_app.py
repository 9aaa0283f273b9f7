"""The two forms, and a run from either."""

import re
import zipfile
from pathlib import Path

import pytest

from tests.support.app import expect, field, fill, press, stored, submit, tab
from tests.support.hub import TOKEN, USER, stand_in
from tests.support.reports import store, timed
from tests.support.running import read_rows, write
from tests.support.tiny import sentences, tiny, with_tokenizer

pytestmark = pytest.mark.browser


def upload(page, name, content):
    page.locator("#ask-upload input").set_input_files(write(f"mine/{name}", content))


def test_the_first_screen_takes_a_model_and_its_examples_to_a_download(page, serve):
    write("sweeps/decide.yaml", "scenario: {duration: 0, max_duration: 0}\njobs: [{backend: onnxruntime}]")
    model = with_tokenizer(tiny("bert", "ForSequenceClassification")).removeprefix("model=")
    page.goto(serve("--allow", model).url)
    fill(page, "model", model, "ask")
    for name, content, said in (
        ("scores.csv", "a,b\n1,2\n", "Call the columns text and label"),
        ("photos.csv", "image\ncat.png\n", "cat.png|images or audio"),
        ("large.txt", b"a\n" * 11 * 2**20, "limit of 20 MiB"),
        ("run.py", "", "one of these kinds"),
    ):
        upload(page, name, content)
        expect(page.locator("#ask-examples .mistake")).to_contain_text(re.compile(said))
    upload(page, "My Texts.CSV", "\ufeffText;x\r\n" + "".join(f"{text};1\r\n" for text in sentences(12)))
    expect(page.locator("#ask-examples")).to_contain_text("Read 12 examples from My_Texts.csv")
    fill(page, "min_agreement", "0.99", "ask")
    expect(field(page, "min_agreement", "ask")).to_contain_text("write 99")
    fill(page, "min_agreement", "90%", "ask")
    expect(page.locator("#ask-command")).to_contain_text("inputs=My_Texts.csv --min-agreement 90% --budget 10m")
    press(page, "Find what to ship")

    expect(page.locator("#run .sentence")).to_contain_text("Ship ONNX Runtime float32", timeout=300_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the model").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.testzip() is None
        assert "ship/predict.py" in archive.namelist()
    [folder] = Path("out").glob("2*")
    assert (folder / ".examples/My_Texts.csv").read_bytes() == Path("mine/My Texts.CSV").read_bytes()
    press(page, "All runs")
    expect(page.locator("#run-list tbody tr")).to_contain_text(
        re.compile("bertFor.*Done.*took.*Ship ONNX Runtime", re.DOTALL)
    )

    tab(page, "Decide")
    press(page, "Remove it")
    fill(page, "model", "distilbert/distilbert-base-uncased", "ask")
    expect(page.locator("#ask-command")).to_contain_text("decide model=distilbert/distilbert-base-uncased --min")
    page.reload()
    expect(field(page, "model", "ask").locator("input")).to_have_value("distilbert/distilbert-base-uncased")
    tab(page, "Runs")
    page.locator("#run-list [data-run]").click()
    press(page, "Load into the form")
    expect(field(page, "model", "ask").locator("input")).to_have_value(model)
    expect(page.locator("#ask-examples")).to_contain_text("Read 12 examples")


def test_a_visitor_runs_two_backends_reads_the_results_and_pushes_them(page, serve):
    with stand_in() as hub:
        page.goto(serve(**hub.environment).url)
        tab(page, "All options")
        fill(page, "model", "builtin:gpt2-tiny")
        expect(field(page, "task").locator("input")).to_have_value("text-generation")
        page.get_by_text("Batch size, input size and timing").click()
        fill(page, "scenario.duration", "601")
        expect(field(page, "scenario.duration")).to_contain_text("beyond the limit of 60")
        submit(page)
        for name in ("scenario.duration", "scenario.max_duration"):
            fill(page, name, "0")
        expect(field(page, "scenario.duration")).not_to_contain_text("beyond the limit")
        command = (
            "python -m runner model=builtin:gpt2-tiny task=text-generation scenario.duration=0.0 "
            "scenario.max_duration=0.0 backend=openvino,pytorch -m"
        )
        expect(page.locator("#command textarea")).to_have_value(command)
        assert stored("state") == []
        submit(page)
        expect(page.locator("#run")).to_contain_text("Running")
        page.reload()
        tab(page, "All options")
        expect(page.locator("#command textarea")).to_have_value(command)
        tab(page, "Runs")
        page.locator("#run-list [data-run]").click()
        expect(page.locator("#run h3")).to_have_text("Done")
        expect(page.locator("#run .sentence")).to_contain_text("the same answers")
        [folder] = Path("out").glob("2*")
        assert [row["status"] for row in read_rows(folder)] == ["ok", "ok"]
        press(page, "Push to the Hub")
        expect(page.locator("#said")).to_contain_text(f"Pushed 2 jobs to {hub.url}/datasets/{USER}/benchmarks")
        assert TOKEN not in page.content()
        tab(page, "Leaderboard")
        board = page.frame_locator("#results iframe")
        expect(board.locator("tbody tr")).to_have_count(2)
        store([timed("backend=onnxruntime")], "out/by-hand")
        expect(board.locator("tbody tr")).to_have_count(3)
        edges = board.locator("td").evaluate_all(
            "cells => cells.map(c => innerWidth - c.getBoundingClientRect().right)"
        )
        assert min(edges) >= 0


def test_refusals_stand_beside_their_field_and_a_failure_shows_its_reason_and_log(page, serve):
    write("models/broken/config.json", '{"model_type": "bert", "hidden_size": 33, "num_attention_heads": 2}')
    write("models/broken/model.safetensors", "")
    page.emulate_media(color_scheme="dark")
    page.goto(serve("--allow", "models").url)
    tab(page, "All options")
    for text, message in (("net.py:make", "Python files"), ("/etc", "may read"), ("${oc.env:HOME}", "interpolations")):
        fill(page, "model", text)
        expect(field(page, "model")).to_contain_text(message)
    expect(field(page, "model").locator(".info-text")).to_have_css("color", "rgb(255, 145, 136)")
    fill(page, "model", "models/broken")
    field(page, "backend").get_by_label("openvino", exact=True).uncheck()
    expect(page.locator("#command textarea")).to_have_value(re.compile("broken backend=pytorch -m"))
    submit(page)
    expect(page.locator("#run h3")).to_have_text("Failed")
    expect(page.locator("#run .mistake")).to_contain_text("At load: ValueError")
    page.get_by_text("Log", exact=True).click()
    expect(page.locator("#run pre")).to_contain_text("Traceback")
