import json
import re
import signal
from pathlib import Path

import httpx
import pytest

from tests.support.hub import TOKEN, USER, Dataset, stand_in
from tests.support.reports import store, timed
from tests.support.running import Command, read_rows, wait_for, write

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=120_000)

PASSWORD = "correct-horse"


@pytest.fixture
def serve(cache_dir):
    write("conf/local/site.yaml", f"cache_dir: {cache_dir}")
    # Or the test that runs beside this one would disturb its jobs.
    write("conf/hardware/cpu.yaml", "isolation: 'off'")
    commands = []

    def start(*arguments, **environment):
        commands.append(command := Command(["serve", "out", "--port", 0, *arguments], env=environment))
        line = command.process.stdout.readline()
        assert line, command.finish().err
        command.url = re.search(r"http://\S+", line)[0]
        return command

    yield start
    for command in commands:
        if command.process.poll() is None:
            command.process.send_signal(signal.SIGINT)
            command.finish()
        command.assert_nothing_left()


def field(page, name):
    return page.locator("#field-" + re.sub(r"\W", "-", name))


def fill(page, name, text):
    field(page, name).locator("input").fill(text)
    field(page, name).locator("input").press("Enter")


def submit(page):
    page.get_by_role("tab", name="New run").click()
    page.get_by_role("button", name="Run", exact=True).click()


def states():
    return [json.loads(file.read_text())["state"] for file in sorted(Path("out").glob("*/.request.json"))]


def test_a_visitor_runs_two_backends_reads_the_results_and_pushes_them(page, serve):
    with stand_in() as hub:
        page.goto(serve(**hub.environment).url)
        fill(page, "model", "builtin:gpt2-tiny")
        expect(field(page, "task").locator("input")).to_have_value("text-generation")
        page.get_by_text("Scenario: shapes and timing").click()
        fill(page, "scenario.duration", "601")
        expect(field(page, "scenario.duration")).to_contain_text("beyond the limit of 60")
        submit(page)
        for name in ("scenario.duration", "scenario.max_duration"):
            fill(page, name, "0")
        expect(field(page, "scenario.duration")).not_to_contain_text("beyond the limit")
        expect(page.locator("#command textarea")).to_have_value(
            "python -m runner model=builtin:gpt2-tiny task=text-generation scenario.duration=0.0 "
            "scenario.max_duration=0.0 backend=openvino,pytorch -m"
        )
        assert states() == []
        submit(page)
        expect(page.locator("#run")).to_contain_text("Running")
        page.reload()
        page.get_by_role("tab", name="Runs").click()
        expect(page.locator("#run h3")).to_have_text("Done")
        assert page.locator("#run summary").all_inner_texts() == ["openvino: ok", "pytorch: ok"]
        expect(page.locator("#run table").first).to_contain_text("baseline")
        [folder] = Path("out").glob("2*")
        assert [row["status"] for row in read_rows(folder)] == ["ok", "ok"]
        page.get_by_role("button", name="Push to the Hub").click()
        expect(page.locator("#pushed")).to_contain_text(f"Pushed 2 jobs to {hub.url}/datasets/{USER}/benchmarks")
        assert TOKEN not in page.content()
        page.get_by_role("tab", name="Leaderboard").click()
        lines = page.frame_locator("#results iframe").locator("tbody tr")
        expect(lines).to_have_count(2)
        store([timed("backend=onnxruntime")], "out/by-hand")
        expect(lines).to_have_count(3)


def test_refusals_stand_beside_their_field_and_a_failure_shows_its_reason_and_log(page, serve):
    write("models/broken/config.json", '{"model_type": "bert", "hidden_size": 33, "num_attention_heads": 2}')
    write("models/broken/model.safetensors", "")
    page.goto(serve("--allow", "models").url)
    for text, message in (("net.py:make", "Python files"), ("/etc", "may read"), ("${oc.env:HOME}", "interpolations")):
        fill(page, "model", text)
        expect(field(page, "model")).to_contain_text(message)
    fill(page, "model", "models/broken")
    field(page, "backend").get_by_label("openvino", exact=True).uncheck()
    expect(page.locator("#command textarea")).to_have_value(re.compile("broken backend=pytorch -m"))
    submit(page)
    expect(page.locator("#run .wrong")).to_contain_text("At load: ValueError")
    page.get_by_text("Log", exact=True).click()
    expect(page.locator("#run pre")).to_contain_text("Traceback")


def test_the_queue_holds_ten_survives_a_restart_and_a_run_can_be_cancelled(page, serve):
    form = {"model": "builtin:bert-tiny", "backend": ["pytorch"], "scenario.duration": "60"}
    for number in range(10):
        write(f"out/0{number}/.request.json", json.dumps({"values": form, "state": "waiting", "reason": ""}))
    server = serve()
    page.goto(server.url)
    submit(page)
    expect(page.locator("#run h3")).to_have_text("Waiting, at position 10 of 10")
    submit(page)
    expect(page.locator("#verdict")).to_contain_text("The queue is full")
    page.get_by_role("tab", name="Runs").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#run h3")).to_have_text("Cancelled")
    page.goto("about:blank")
    server.process.send_signal(signal.SIGTERM)
    server.finish()
    server.assert_nothing_left()
    assert states() == ["running", *["waiting"] * 9, "cancelled"]

    page.goto(serve().url)
    page.get_by_role("tab", name="Runs").click()
    page.get_by_label("Run", exact=True).click()
    page.get_by_role("option", name="00, builtin").click()
    expect(page.locator("#run")).to_contain_text("pytorch: timing")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#run")).to_contain_text("Interrupted")
    wait_for(lambda: states()[:3] == ["cancelled", "running", "waiting"])


def test_a_run_is_checked_again_when_it_starts_and_ends_at_the_time_limit(serve):
    for name, model in (("a", "net.py:make"), ("b", "builtin:bert-tiny")):
        values = {"model": model, "backend": ["pytorch"], "scenario.duration": "60"}
        write(f"out/{name}/.request.json", json.dumps({"values": values, "state": "waiting", "reason": ""}))
    url = serve("--max-time", "2s").url
    wait_for(lambda: states() == ["stopped", "stopped"])
    reasons = [json.loads(Path("out", name, ".request.json").read_text())["reason"] for name in "ab"]
    assert ("Python files" in reasons[0], "limit of 2 s" in reasons[1]) == (True, True)

    secret = write("secret.txt", "secret").resolve()
    for path in (f"gradio_api/file={secret}", f"gradio_api/file={url}version", "gradio_api/upload", "report?run=.."):
        assert httpx.get(url + path).status_code == 404
    assert httpx.get(f"{url}static/..%2f..%2f__init__.py").status_code == 404
    assert httpx.get(url, headers={"Host": "example.org"}).status_code == 403
    assert (
        httpx.post(f"{url}gradio_api/run/predict", json={}, headers={"Origin": "http://example.org"}).status_code == 403
    )
    assert httpx.post(f"{url}gradio_api/run/predict", content=b"x" * 300_000).status_code == 413


def test_another_address_needs_a_login_which_guards_the_results_too(page, serve, cli):
    assert "RUNNER_LOGIN" in cli("serve", "--host", "0.0.0.0").err
    store([timed()], "out/earlier")
    url = serve(RUNNER_LOGIN=f"ann:{PASSWORD}").url
    assert {httpx.get(url + path).status_code for path in ("report", "version", "config")} == {401}
    assert httpx.post(f"{url}gradio_api/run/predict", json={"data": [], "fn_index": 0}).status_code == 401
    page.goto(url)
    for password in ("wrong", PASSWORD):
        page.get_by_label("username").fill("ann")
        page.get_by_label("password").fill(password)
        page.get_by_role("button", name="Login").click()
        if password == "wrong":
            expect(page.get_by_text("Incorrect Credentials")).to_be_visible()
    page.get_by_role("tab", name="Leaderboard").click()
    expect(page.frame_locator("#results iframe").locator("tbody tr")).to_have_count(1)


def test_a_read_only_app_serves_a_dataset_and_keeps_it_when_the_hub_fails(page, serve):
    first, second = timed(), timed("backend=openvino")
    with stand_in() as hub:
        dataset = hub.datasets["ann/board"] = Dataset(files={f"a/{first.job}/report.json": first.to_json().encode()})
        server = serve("--read-only", "--repo", "ann/board", "--refresh", "1s", **hub.environment)
        page.goto(server.url)
        expect(page.locator("tbody tr")).to_have_count(1)
        hub.faults["/api/datasets"] = [401] * 1000
        assert "the results of the last pull stay" in server.process.stderr.readline()
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(1)
        dataset.files = dataset.files | {f"a/{second.job}/report.json": second.to_json().encode()}
        hub.faults.clear()
        expect(page.locator("tbody tr")).to_have_count(2)
        assert httpx.post(f"{server.url}gradio_api/run/predict", json={}).status_code == 404


def test_on_a_space_only_the_visitors_own_sign_in_may_push(page, serve):
    store([timed()], "out/earlier")
    with stand_in() as hub:
        space = {"SYSTEM": "spaces", "SPACE_ID": "ann/app", "OAUTH_SCOPES": "openid", "OPENID_PROVIDER_URL": hub.url}
        page.goto(serve(**hub.environment, **space, OAUTH_CLIENT_ID="a", OAUTH_CLIENT_SECRET="b").url)
        page.get_by_role("tab", name="Runs").click()
        expect(page.get_by_role("button", name="Sign in with Hugging Face")).to_be_visible()
        page.get_by_role("button", name="Push to the Hub").click()
        expect(page.locator("#pushed")).to_contain_text("Sign in with Hugging Face first")
        assert hub.datasets == {}


@pytest.mark.parametrize(
    ("flags", "routes"),
    [([], ["", "report", "report?run=earlier", "version"]), (["--read-only"], ["", "version"])],
)
def test_the_released_routes_answer(serve, flags, routes):
    store([timed()], "out/earlier")
    url = serve(*flags).url
    assert {route: httpx.get(url + route, timeout=60).status_code for route in routes} == dict.fromkeys(routes, 200)
