"""The app for others: the login, a proxy, a public leaderboard and a Space."""

import contextlib
import getpass
import re
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.app import LOGIN, expect, log_in, press, stored, tab
from tests.support.hub import Dataset, stand_in
from tests.support.reports import store, timed
from tests.support.running import REPOSITORY, wait_for, write

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("app")]


@contextlib.contextmanager
def nginx_before(url):
    """With the manual's own lines. Yields the address."""
    if not (program := shutil.which("nginx")):
        pytest.skip("needs nginx on the PATH")
    location = re.search(r"```nginx\n(.*?)```", (REPOSITORY / "docs/web.md").read_text(), re.DOTALL)[1]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folders = "".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{port}; {location.replace('http://127.0.0.1:7860/', url)} }}"
    main = f"daemon off; master_process off; user {getpass.getuser()}; pid nginx.pid; events {{}}"
    write("nginx.conf", f"{main} http {{ access_log off; {folders} {server} }}")
    with subprocess.Popen([program, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "nginx.log"]) as process:
        try:
            wait_for(Path("nginx.pid").exists, seconds=20)
            yield f"http://127.0.0.1:{port}/bench/"
        finally:
            process.terminate()


def as_pushed(report):
    return {f"a/{report.job}/report.json": report.to_json().encode()}


def test_behind_nginx_a_login_guards_everything_and_a_logout_is_said(page, serve, cli):
    assert "RUNNER_LOGIN" in cli("serve", "--host", "0.0.0.0").err
    store([timed()], "out/earlier")
    with nginx_before(serve("--root-path", "/bench", **LOGIN).url) as url:
        guarded = ("report", "version", "runs", "config", "ship?run=earlier")
        assert {httpx.get(url + path, timeout=60).status_code for path in guarded} == {401}
        assert httpx.post(f"{url}upload?name=a.txt", content=b"a").status_code == 401
        assert httpx.post(f"{url}gradio_api/run/predict", json={"data": [], "fn_index": 0}).status_code == 401
        page.goto(url)
        log_in(page, "wrong")
        expect(page.get_by_text("Incorrect Credentials")).to_be_visible()
        log_in(page)
        # Beyond nginx's default limit of 1 MiB.
        page.locator("#ask-upload input").set_input_files(write("texts.txt", ("good " * 200 + "\n") * 1500))
        expect(page.locator("#ask-examples")).to_contain_text("Read 1,500 examples")
        tab(page, "Leaderboard")
        expect(page.frame_locator("#results iframe").locator("tbody tr")).to_have_count(1)

        other = page.context.new_page()
        other.goto(url)
        other.get_by_role("link", name="Log out").click()
        expect(other.get_by_label("password")).to_be_visible()
        assert other.url.startswith(url)
        tab(page, "All options")
        press(page, "Run")
        expect(page.locator("#offline")).to_contain_text("You are logged out")
        assert stored("state") == []
        page.goto("about:blank")


def test_a_public_leaderboard_names_no_path_runs_nothing_and_keeps_its_dataset_when_the_hub_fails(
    page, cli, serve, tmp_path
):
    model = write(tmp_path / "secret place/net/config.json", "{}").parent
    failed = {"status": "failed", "stage": "load", "error": f"Nothing in {model}/weights."}
    store([timed(f"model={model}"), timed(f"model={model}", "backend=openvino", **failed)], "outputs/monday")
    cli("aggregate", "outputs", "--out", "out/table")
    with stand_in() as hub:
        dataset = hub.datasets["ann/board"] = Dataset(files=as_pushed(timed()))
        server = serve("--read-only", "--repo", "ann/board", "--refresh", "1s", **hub.environment)
        served = httpx.get(server.url, timeout=60).text
        assert "/net" in served
        assert "secret place" not in served
        assert str(tmp_path) not in served
        assert httpx.get(f"{server.url}version").status_code == 200
        assert httpx.post(f"{server.url}gradio_api/run/predict", json={}).status_code == 404

        page.goto(server.url)
        pulled = page.locator("tbody tr", has_text="bert-")
        expect(pulled).to_have_count(1)
        hub.faults["/api/datasets"] = [401] * 1000
        assert "the results of the last pull stay" in server.process.stderr.readline()
        page.reload()
        expect(pulled).to_have_count(1)
        dataset.files = dataset.files | as_pushed(timed("backend=openvino"))
        hub.faults.clear()
        expect(pulled).to_have_count(2)


def test_a_space_follows_a_dataset_and_only_the_visitors_own_sign_in_may_push(page, serve):
    store([timed()], "out/earlier")
    with stand_in() as hub:
        dataset = hub.datasets["ann/board"] = Dataset(files=as_pushed(timed("backend=openvino")))
        space = {"SYSTEM": "spaces", "SPACE_ID": "ann/app", "OAUTH_SCOPES": "openid", "OPENID_PROVIDER_URL": hub.url}
        space |= {"OAUTH_CLIENT_ID": "a", "OAUTH_CLIENT_SECRET": "b"}
        url = serve("--repo", "ann/board", "--refresh", "1s", **hub.environment, **space).url
        page.goto(f"{url}#run=earlier")
        expect(page.get_by_role("button", name="Sign in with Hugging Face")).to_be_visible()
        press(page, "Push to the Hub")
        expect(page.locator("#said")).to_contain_text("Sign in with Hugging Face first")
        assert list(hub.datasets) == ["ann/board"]

        page.goto("about:blank")
        dataset.files = dataset.files | as_pushed(timed("backend=onnxruntime"))
        wait_for(lambda: httpx.get(f"{url}runs?run=ann--board/a", timeout=60).text.count(": ok</summary>") == 2)
