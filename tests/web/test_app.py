"""The two forms, a run from either, and the routes."""

import re
import shutil
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.app import expect, field, fill, press, stored, submit, tab
from tests.support.hub import TOKEN, USER
from tests.support.reports import store, timed
from tests.support.running import read_rows, wait_for, write
from tests.support.tiny import sentences, tiny, with_tokenizer

# Groups start first, so none of these long tests is left for the end.
pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("app")]


def upload(page, name, content):
    page.locator("#ask-upload input").set_input_files(write(f"mine/{name}", content))


def test_the_first_screen_takes_a_model_and_its_examples_to_a_download(page, app):
    write("sweeps/decide.yaml", "scenario: {duration: 0, max_duration: 0}\njobs: [{backend: openvino}]")
    saved = with_tokenizer(tiny("bert", "ForSequenceClassification")).removeprefix("model=")
    model = shutil.move(saved, "models")
    page.goto(app.url)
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

    expect(page.locator("#run .sentence")).to_contain_text("Ship OpenVINO", timeout=300_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the model").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.testzip() is None
        assert "ship/predict.py" in archive.namelist()
    [folder] = Path("out").glob("2*")
    assert (folder / ".examples/My_Texts.csv").read_bytes() == Path("mine/My Texts.CSV").read_bytes()
    press(page, "All runs")
    expect(page.locator("#run-list tbody tr")).to_contain_text(
        re.compile("bertFor.*Done.*took.*Ship OpenVINO", re.DOTALL)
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


def test_a_visitor_runs_two_backends_reads_the_results_and_pushes_them(page, app):
    page.goto(app.url)
    tab(page, "All options")
    fill(page, "model", "builtin:gpt2-tiny")
    expect(field(page, "task").locator("input")).to_have_value("text-generation")
    fill(page, "model", "builtin:bert-tiny")
    expect(field(page, "task").locator("input")).to_have_value("text-classification")
    expect(page.get_by_text("20 minutes for a run")).to_be_visible()
    page.get_by_text("Batch size, input size and timing").click()
    fill(page, "scenario.duration", "601")
    expect(field(page, "scenario.duration")).to_contain_text("beyond the limit of 60")
    submit(page)
    for name in ("scenario.duration", "scenario.max_duration"):
        fill(page, name, "0")
    expect(field(page, "scenario.duration")).not_to_contain_text("beyond the limit")
    command = (
        "python -m runner model=builtin:bert-tiny task=text-classification scenario.duration=0.0 "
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
    expect(page.locator("#said")).to_contain_text(f"Pushed 2 jobs to {app.hub.url}/datasets/{USER}/benchmarks")
    assert TOKEN not in page.content()
    tab(page, "Leaderboard")
    board = page.frame_locator("#results iframe")
    expect(board.locator("tbody tr")).to_have_count(2)
    store([timed("backend=onnxruntime")], "out/by-hand")
    expect(board.locator("tbody tr")).to_have_count(3)
    edges = board.locator("td").evaluate_all("cells => cells.map(c => innerWidth - c.getBoundingClientRect().right)")
    assert min(edges) >= 0


def test_refusals_stand_beside_their_field_and_a_failure_shows_its_reason_and_log(page, app):
    write("models/broken/config.json", '{"model_type": "bert", "hidden_size": 33, "num_attention_heads": 2}')
    write("models/broken/model.safetensors", "")
    page.emulate_media(color_scheme="dark")
    page.goto(app.url)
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


def test_the_released_routes_answer_and_all_others_are_closed(app):
    store([timed()], "out/earlier")
    url = app.url
    secret = write("secret.txt", "secret").resolve()
    wait_for(lambda: httpx.get(f"{url}report?run=earlier", timeout=60).is_success)
    routes = ["", "report", "report?run=earlier", "version"]
    assert {route: httpx.get(url + route, timeout=60).status_code for route in routes} == dict.fromkeys(routes, 200)
    closed = [f"gradio_api/file={secret}", f"gradio_api/file={url}version", "gradio_api/upload", "report?run=.."]
    for path in (*closed, "static/..%2f..%2f__init__.py", "ship?run=earlier", "ship?run=.."):
        assert httpx.get(url + path).status_code == 404
    assert httpx.get(url, headers={"Host": "example.org"}).status_code == 403
    predict = f"{url}gradio_api/run/predict"
    assert httpx.post(predict, json={}, headers={"Origin": "http://example.org"}).status_code == 403
    assert httpx.post(predict, content=b"x" * 300_000).status_code == 413
