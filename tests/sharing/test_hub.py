import getpass
import json
import platform
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import constants

import runner
from runner.results.warnings import JobWarning
from tests.support.hub import TOKEN, Dataset, stand_in
from tests.support.reports import store, timed
from tests.support.running import snapshot, write

REPO = "ann/benchmarks"
PUSH = ("push", "monday", "--repo", REPO)
PULL = ("pull", REPO, "--out", "pulled")


@pytest.fixture
def hub(monkeypatch):
    with stand_in() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", "no-token")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server


@pytest.fixture
def monday(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    for file in store([timed("backend=pytorch"), timed("backend=openvino", ms=4)], "monday"):
        write(file.with_name("samples.json"), "{}")
        write(file.with_name("job.log"), "private")


def test_a_push_is_one_commit_to_a_private_dataset_and_a_second_changes_nothing(cli, hub, monday):
    assert f"Pushed 2 jobs to {hub.url}/datasets/{REPO} (private)" in cli(*PUSH).out
    dataset = hub.datasets[REPO]
    jobs = [path.name for path in Path("monday").iterdir()]
    names = ("config.yaml", "report.json", "samples.json")
    assert set(dataset.files) == {"README.md", *(f"monday/{job}/{name}" for job in jobs for name in names)}
    assert "already" in cli(*PUSH).out
    assert dataset.commits == 1
    assert dataset.private
    assert "(public)" in cli("push", "monday", "--repo", "ann/open", "--public").out


def test_a_pull_gives_the_same_rows_and_follows_the_dataset(cli, hub, monday):
    cli(*PUSH)
    hub.datasets[REPO].files |= {"../escape.csv": b"x", ".request.json": b"x", "run.py": b"x"}
    assert "6 files, of which 6 changed" in cli(*PULL).out
    columns = ["job", "backend", "latency_p50_ms", "checked"]
    assert runner.load("pulled")[columns].equals(runner.load("monday")[columns])
    assert not list(Path().rglob("escape.csv")) + list(Path().rglob("run.py"))
    assert "of which 0 changed" in cli(*PULL).out
    files = hub.datasets[REPO].files
    hub.datasets[REPO].files = {name: data for name, data in files.items() if "openvino" not in name}
    cli(*PULL)
    assert runner.load("pulled")["backend"].tolist() == ["pytorch"]
    edited = write(next(Path("pulled").rglob("report.json")), "mine")
    assert "was not pulled from" in cli(*PULL).err
    assert edited.read_text() == "mine"


@pytest.mark.parametrize("place", ["/repos/create", "/validate-yaml", "/preupload", "/commit"])
@pytest.mark.parametrize("fault", [429, 500, "drop", "drop after"])
def test_a_passing_fault_is_tried_again_without_a_second_commit(cli, hub, monday, place, fault):
    hub.faults[place] = [fault]
    assert cli(*PUSH).code == 0
    assert hub.datasets[REPO].commits == 1
    assert hub.faults[place] == []


@pytest.mark.parametrize(
    ("fault", "message"),
    [(401, "hf auth login"), (429, "Wait a few minutes"), (500, "HTTP 500"), ("drop", "connection")],
)
def test_a_failed_push_or_pull_loses_nothing_and_says_how_to_retry(cli, hub, monday, fault, message):
    before, hub.faults["/commit"] = snapshot(Path("monday")), [fault] * 3
    result = cli(*PUSH)
    assert result.code == 1
    assert hub.datasets[REPO].files == {}
    assert snapshot(Path("monday")) == before
    assert all(words in result.err for words in (message, f"python -m runner {' '.join(PUSH)}")), result.err
    assert TOKEN not in result.err + result.out
    hub.faults.clear()
    assert cli(*PUSH).code == 0
    assert cli(*PULL).code == 0
    store([timed("backend=onnxruntime")], "monday")
    cli(*PUSH)
    before, hub.faults["/report.json"] = snapshot(Path("pulled")), [fault] * 100
    result = cli(*PULL)
    assert result.code == 1
    assert snapshot(Path("pulled")) == before
    assert "Traceback" not in result.err


def test_another_measurement_of_the_same_name_is_never_replaced_nor_is_the_card(cli, hub, monday):
    hub.datasets[REPO] = Dataset(files={"README.md": b"Ours."})
    cli(*PUSH)
    store([timed("backend=openvino", ms=9)], "monday")
    assert "--name" in cli(*PUSH).err
    assert cli(*PUSH, "--name", "again").code == 0
    assert hub.datasets[REPO].files["README.md"] == b"Ours."
    cli(*PULL)
    assert sorted(set(runner.load("pulled")["latency_p50_ms"])) == [4, 9, 10]


def test_an_upload_has_no_user_name_host_path_or_token(cli, hub, monday, monkeypatch, tmp_path):
    monkeypatch.setattr(getpass, "getuser", lambda: "zelda")
    model = write(tmp_path / "secret place/zelda-net/config.json", "{}").parent
    error = f"No /home/link/data/x.bin for zelda in {model}, with {TOKEN}, on hyrule."
    report = timed(
        f"model={model}", "tag=zelda's", f"cache_dir={tmp_path}/cache", status="failed", stage="load", error=error
    )
    report = replace(report, machine={"host": "hyrule", "cpu": "EPYC"}, warnings=[JobWarning("x", f"See {model}.", "")])
    store([report], "zelda")
    assert cli("push", "zelda", "--repo", REPO).code == 0
    uploaded = json.dumps({name: data.decode() for name, data in hub.datasets[REPO].files.items()})
    assert [word for word in ("zelda", "link", "hyrule", "secret", str(tmp_path), TOKEN) if word in uploaded] == []
    assert all(word in uploaded for word in ("EPYC", "user-net", "x.bin"))


@pytest.mark.slow
def test_a_sweep_pushes_itself_and_is_refused_at_once_without_a_token(run, hub, monkeypatch, saved):
    shutil.copytree(saved / "enc", "models/enc")
    run("model=models/enc", f"push_to={REPO}").assert_ok(1)
    [report] = [data.decode() for name, data in hub.datasets[REPO].files.items() if name.endswith("report.json")]
    assert [text for text in ("models/enc", str(Path.cwd()), f'"{platform.node()}"') if text in report] == []
    assert not any(TOKEN.encode() in data for data, _ in snapshot(Path("out")).values())
    monkeypatch.delenv("HF_TOKEN")
    result = run("seed=1", f"push_to={REPO}")
    assert result.code == 2
    assert "hf auth login" in result.err
    assert len(result.rows) == 1
    assert "OWNER/NAME" in run("push_to=benchmarks").err
