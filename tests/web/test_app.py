"""The two forms, the runs, and the routes. All tests share one app and one page."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import httpx
import pytest

from runner.results.collect import Collector
from runner.results.limits import Limit, Limits, Miss
from runner.results.sections import Outcome, Result, StoredVerdict
from runner.results.stats.estimate import Estimate
from tests.support.app import busy_machine, expect, field, fill, open_run, press, stored, submit, tab, upload
from tests.support.hub import TOKEN, USER
from tests.support.reports import store, timed
from tests.support.running import REPOSITORY, wait_for, write
from tests.support.tiny import sentences, tiny, with_tokenizer

# Groups start first, so none of these long tests is left for the end.
pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("app")]

START = "Find what to ship"
CLASSIFIER = json.dumps({"architectures": ["BertForSequenceClassification"], "id2label": {"0": "neg", "1": "pos"}})
FAILED = {"status": "failed", "stage": "load", "error": "It has no weights."}


@pytest.fixture
def form(visitor):
    """The first screen, with a classifier and without examples."""
    write("models/clf/config.json", CLASSIFIER)
    write("models/clf/vocab.txt", "")
    if visitor.get_by_role("button", name="Remove it").count():
        press(visitor, "Remove it")
    ask(visitor, model="models/clf", min_agreement="99", max_p95_ms="", rate="", budget="10")
    expect(visitor.locator("#ask-command")).to_contain_text("models/clf --min-agreement 99% --budget 10m")
    return visitor


def ask(page, **values):
    for name, text in values.items():
        field(page, name, "ask").locator("input").fill(text)


def refusal(page):
    """Presses the button, and returns what is said below it."""
    press(page, START)
    return page.locator("#ask-verdict")


def cancel(page):
    expect(page.locator("#run h3")).to_contain_text("Running")
    press(page, "Cancel")


def store_a_race(folder):
    """By their settings, the winner would come last."""
    fared = {
        "backend=pytorch": Result(Outcome.CHOSEN, Estimate(1, 1, 1)),
        "backend=openvino": Result(Outcome.SLOWER, Estimate(0.8, 0.7, 0.9)),
        "backend=openvino threads=1": Result(Outcome.MISSES, Estimate(2, 1.9, 2.1), [Miss(Limit.MEMORY, 950, 900)]),
        "backend=onnxruntime": Result(Outcome.SLOWER, Estimate(0.5, 0.4, 0.6)),
    }
    until = "2025-01-01T00:00:00+00:00"
    reports = [timed(*job.split(), race={"result": result}, finished_at=until) for job, result in fared.items()]
    untimed = {"result": Result(Outcome.UNTIMED)}
    reports.append(timed("backend=onnxruntime", "threads=1", race=untimed, finished_at=until, **FAILED))
    results = {report.job: report.race["result"] for report in reports}
    reports[0].race["verdict"] = StoredVerdict(Limits(max_memory_mib=900), results, True, True, False, until)
    store(reports, folder)


def test_decide_waits_for_a_file_that_is_still_uploading(form):
    held, button = [], form.get_by_role("button", name=START)
    with form.route("**/upload?*", lambda route: held.append(route)):
        upload(form, "removed.csv", "text\na\n")
        expect(button).to_be_disabled()
        press(form, "Remove it")
        expect(button).to_be_enabled()
        upload(form, "slow.csv", "text,label\na,neg\nb,pos\n")
        expect(form.locator("#ask-examples")).to_have_text("Uploading…")
        expect(button).to_be_disabled()
        for route in reversed(held):
            route.continue_()
    with busy_machine():
        button.click()
        cancel(form)
        expect(form.locator("#run h3")).to_have_text("Cancelled")
    assert [file.name for file in Path("out").glob("*/.examples/*")] == ["slow.csv"]


def test_no_limit_applies_that_the_form_does_not_show(form):
    ask(form, rate="200", min_agreement="")
    expect(field(form, "max_p95_ms", "ask")).to_contain_text("give a time limit too")
    expect(refusal(form)).to_contain_text("give a time limit too")
    assert stored("state") == []
    ask(form, max_p95_ms="50")
    expect(form.locator("#ask-command")).to_contain_text("--min-agreement 99% --max-p95-ms 50 --rate 200 --budget")
    expect(form.locator("#decide")).to_contain_text(re.compile("Empty is 99.*MiB for a job, 20 minutes", re.DOTALL))


def test_the_most_minutes_are_said_at_their_field(form):
    ask(form, budget="60")
    expect(field(form, "budget", "ask")).to_contain_text("up to 16.")
    ask(form, budget="")
    expect(field(form, "budget", "ask")).to_contain_text("Empty is 16, the most allowed")
    expect(form.locator("#ask-command")).to_contain_text("--budget 16m")


def test_examples_that_the_model_cannot_read_are_caught_in_the_form(form):
    examples = form.locator("#ask-examples")
    upload(form, "reviews.csv", "text,label\nfine,pos\nawful,bad\n")
    expect(examples).to_contain_text("reviews.csv, line 3: the model has no label 'bad'. Its labels are neg, pos.")
    press(form, "A quick try, with no download")
    expect(examples).to_contain_text("cannot read examples. Remove the examples, or name a real model.")

    write("hub/models--ann--clf/refs/main", "0" * 40)
    write(f"hub/models--ann--clf/snapshots/{'0' * 40}/config.json", CLASSIFIER)
    ask(form, model="ann/clf")
    expect(examples).to_contain_text("Read 2 examples")
    expect(refusal(form)).to_contain_text("the model has no label 'bad'")
    assert stored("state") == []


def test_a_file_that_holds_no_examples_is_refused_with_the_true_cause(form):
    for name, content, said in (
        ("empty.csv", "", "empty.csv is empty"),
        ("photo.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "photo.csv is a PNG file"),
        ("large.txt", b"a\n" * 11 * 2**20, "limit of 20 MiB"),
        ("run.py", "", "one of these kinds"),
    ):
        upload(form, name, content)
        expect(form.locator("#ask-examples .mistake")).to_contain_text(said)


def test_a_path_may_start_at_the_home_folder_as_that_of_allow_does(form):
    ask(form, model="~/private")
    expect(field(form, "model", "ask")).to_contain_text("a folder that this app may read")
    ask(form, model="~/models/clf")
    expect(form.locator("#ask-command")).to_contain_text(f"model={Path('models/clf').resolve()} ")


def test_a_decide_run_lists_its_winner_first_and_why_each_other_lost(visitor):
    store_a_race("out/race")
    shutil.copytree(REPOSITORY / "tests/formats/runs-daebee5/decide", "out/released")
    outcomes = visitor.locator("#run .race td:nth-child(2)")
    open_run(visitor, "race")
    expect(outcomes).to_have_text(["Winner", "slower", "slower", "needs 950 MiB", "failed: It has no weights."])
    expect(visitor.locator("#run .race td:nth-child(3)")).to_have_text(["1.00×", "0.80×", "0.50×", "2.00×", ""])
    expect(visitor.locator("#run .winner")).to_contain_text("PyTorch")
    visitor.go_back()
    open_run(visitor, "released")
    expect(outcomes).to_have_text(["Winner", "slower", re.compile("^unsupported: ")])
    expect(visitor.locator("#run .winner")).to_contain_text("ONNX Runtime")


def test_each_run_has_an_address_and_opens_on_its_own_answer(form):
    for number in range(20):
        store([timed(started_at=f"2025-01-01T00:{number:02}:00+00:00")], f"out/newer {number}")
    name, answer = "a&b #1/é+", form.locator("#run .sentence")
    store_a_race(f"out/{name}")
    tab(form, "Runs")
    expect(form.locator("#run-list tbody tr")).to_have_count(21)
    expect(form.locator("#run-list tbody tr").last).not_to_be_in_viewport()
    open_run(form, name)
    expect(answer).to_contain_text("Ship PyTorch")
    expect(answer).to_be_in_viewport()
    form.reload()
    expect(answer).to_be_in_viewport()
    expect(form.locator("#run")).to_contain_text(f"This is the run {name}.")
    form.go_back()
    expect(form.locator("#run-list")).to_be_visible()
    form.go_forward()
    expect(answer).to_be_visible()

    # However long the new run takes to arrive, the last one's answer does not stand in for it.
    tab(form, "Decide")
    expect(form.locator("#ask-command")).to_contain_text("models/clf")
    held = []
    with busy_machine():
        with form.route("**/runs?*", lambda route: held.append(route)), form.expect_request("**/runs?run=2*"):
            press(form, START)
            expect(form.get_by_role("tab", name="Runs")).to_have_attribute("aria-selected", "true")
            assert answer.count() == 0
        cancel(form)
        expect(form.locator("#run h3")).to_have_text("Cancelled")
    form.goto(f"{form.url}-gone")
    expect(form.locator(".panel")).to_contain_text("There is no run called 2")


def test_the_first_screen_ends_in_a_download_that_outlasts_a_cancelled_resume(form):
    write("sweeps/decide.yaml", "scenario: {duration: 0, max_duration: 0}\njobs: [{backend: openvino}]")
    saved = with_tokenizer(tiny("bert", "ForSequenceClassification")).removeprefix("model=")
    model = shutil.move(saved, "models")
    upload(form, "My Texts.CSV", "\ufeffText;x\r\n" + "".join(f"{text};1\r\n" for text in sentences(12)))
    expect(form.locator("#ask-examples")).to_contain_text("Read 12 examples from My_Texts.csv")
    ask(form, model=model, min_agreement="90%")
    expect(form.locator("#ask-command")).to_contain_text("inputs=My_Texts.csv --min-agreement 90% --budget 10m")
    press(form, START)
    expect(form.locator("#run .sentence")).to_contain_text("Ship OpenVINO", timeout=300_000)
    expect(form.locator("#run .winner")).to_contain_text("OpenVINO")
    answer = form.locator("#run .sentence").inner_text()

    [folder] = Path("out").glob("2*")
    with busy_machine():
        press(form, "Resume")
        # As a resumed race leaves it, when it is interrupted.
        later = {"race": {"turns": ["a:0"]}, "finished_at": "2999-01-01T00:00:00+00:00"}
        store([timed(f"model={Collector().collect([folder]).reports[0].config['model']}", **later)], folder)
        cancel(form)
        expect(form.locator("#run h3")).to_have_text("Done")
    expect(form.locator("#run .sentence")).to_have_text([answer])
    with form.expect_download() as download:
        form.get_by_role("link", name="Download the model").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.testzip() is None
        assert "ship/predict.py" in archive.namelist()
    assert (folder / ".examples/My_Texts.csv").read_bytes() == Path("mine/My Texts.CSV").read_bytes()
    form.get_by_role("link", name="All runs").click()
    expect(form.locator("#run-list tbody tr")).to_contain_text(re.compile("bertFor.*Done.*took.*Ship Open", re.DOTALL))

    tab(form, "Decide")
    press(form, "Remove it")
    ask(form, model="distilbert/distilbert-base-uncased")
    expect(form.locator("#ask-command")).to_contain_text("decide model=distilbert/distilbert-base-uncased --min")
    open_run(form, folder.name)
    press(form, "Load into the form")
    expect(field(form, "model", "ask").locator("input")).to_have_value(model)
    expect(form.get_by_text("Read 12 examples")).to_be_visible()


def test_the_leaderboard_leads_with_what_to_ship_and_follows_the_results(visitor, app):
    store([timed("backend=openvino", speedup=2), timed()], "out/good")
    for model in ("bert-tiny", "gpt2-tiny"):
        store([timed(f"model=builtin:{model}", **FAILED)], f"out/{model}")
    open_run(visitor, "good")
    press(visitor, "Push to the Hub")
    expect(visitor.locator("#said")).to_contain_text(f"Pushed 2 jobs to {app.hub.url}/datasets/{USER}/benchmarks")
    assert TOKEN not in visitor.content()
    tab(visitor, "Leaderboard")
    board = visitor.frame_locator("#results iframe")
    sentences = [re.compile(start) for start in ("^Ship OpenVINO", "^Nothing to ship", "^Nothing to ship")]
    expect(board.locator(".answer .sentence")).to_have_text(sentences)
    expect(board.locator("tbody tr")).to_have_count(2)
    store([timed("backend=onnxruntime")], "out/by-hand")
    expect(board.locator("tbody tr")).to_have_count(3)
    edges = board.locator("td").evaluate_all("cells => cells.map(c => innerWidth - c.getBoundingClientRect().right)")
    assert min(edges) >= 0


def test_all_options_refuses_beside_the_field_and_a_failure_shows_its_reason_and_log(visitor):
    page = visitor
    page.emulate_media(color_scheme="dark")
    tab(page, "All options")
    fill(page, "model", "net.py:make")
    expect(field(page, "model")).to_contain_text("Python files")
    expect(field(page, "model").locator(".info-text")).to_have_css("color", "rgb(255, 145, 136)")
    fill(page, "model", "builtin:gpt2-tiny")
    expect(field(page, "task").locator("input")).to_have_value("text-generation")
    page.get_by_text("Batch size, input size and timing").click()
    fill(page, "scenario.duration", "601")
    expect(field(page, "scenario.duration")).to_contain_text("beyond the limit of 60")
    submit(page)
    fill(page, "scenario.duration", "0")
    expect(field(page, "scenario.duration")).not_to_contain_text("beyond the limit")
    for backend in ("faulty", "openvino", "pytorch"):
        field(page, "backend").get_by_label(backend, exact=True).click()
    command = "python -m runner model=builtin:gpt2-tiny task=text-generation scenario.duration=0.0 backend=faulty -m"
    expect(page.locator("#command textarea")).to_have_value(command)
    assert stored("state") == []
    submit(page)
    expect(page.locator("#run h3")).to_have_text("Failed")
    expect(page.locator("#run .mistake")).to_contain_text("ValueError: no such kernel")
    page.get_by_text("Log", exact=True).click()
    expect(page.locator("#run pre")).to_contain_text("Traceback")


def test_a_reload_keeps_both_forms_and_says_that_an_upload_was_cut_short(form):
    tab(form, "All options")
    fill(form, "model", "builtin:t5-tiny")
    expect(form.locator("#command textarea")).to_have_value(re.compile("t5-tiny task=text2text"))
    tab(form, "Decide")
    with form.route("**/upload?*", lambda route: None):
        upload(form, "slow.txt", "a")
        expect(form.locator("#ask-examples")).to_have_text("Uploading…")
        form.reload()
    expect(form.locator("#ask-examples")).to_contain_text("The upload did not finish")
    expect(field(form, "model", "ask").locator("input")).to_have_value("models/clf")
    tab(form, "All options")
    expect(form.locator("#command textarea")).to_have_value(re.compile("t5-tiny task=text2text"))


def test_the_released_routes_answer_and_all_others_are_closed(app):
    store([timed()], "out/earlier")
    url = app.url
    secret = write("secret.txt", "secret").resolve()
    wait_for(lambda: httpx.get(f"{url}report?run=earlier", timeout=60).is_success)
    routes = ["", "report", "report?run=earlier", "version", "runs?run=earlier"]
    assert {route: httpx.get(url + route, timeout=60).status_code for route in routes} == dict.fromkeys(routes, 200)
    closed = [f"gradio_api/file={secret}", f"gradio_api/file={url}version", "gradio_api/upload", "report?run=.."]
    for path in (*closed, "static/..%2f..%2f__init__.py", "ship?run=earlier", "ship?run=.."):
        assert httpx.get(url + path).status_code == 404
    assert httpx.get(url, headers={"Host": "example.org"}).status_code == 403
    predict = f"{url}gradio_api/run/predict"
    assert httpx.post(predict, json={}, headers={"Origin": "http://example.org"}).status_code == 403
    assert httpx.post(predict, content=b"x" * 300_000).status_code == 413
