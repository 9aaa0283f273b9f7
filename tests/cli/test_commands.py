import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from runner.cli.help import reference_page
from runner.codec import decode
from runner.results.stats.samples import Samples
from runner.results.stats.speedup import estimate_speedup
from runner.schema.option import walk
from runner.schema.root import Config
from tests.support.reports import made_up, store
from tests.support.running import BACKENDS, QUICK, REPOSITORY, Command, read_rows, write
from tests.support.scripts import script


def test_help_fits_a_screen_and_help_all_explains_every_option_in_100_columns(cli):
    short, whole = cli("--help"), cli("--help", "all")
    assert short.code == 0
    assert whole.code == 0
    assert len(short.out.splitlines()) <= 40
    assert "python -m runner backend=openvino,pytorch -m" in short.out
    assert all(f"  {key}=" in whole.out for key, _, _ in walk(Config()))
    assert max(map(len, whole.out.splitlines())) <= 100


@pytest.mark.parametrize(
    ("topic", "shown", "other"),
    [
        ("backend=openvino", "backend.static_shapes=false", "backend.provider"),
        ("scenario=load", "scenario.replicas=1", "scenario.num_beams"),
        ("backend=pytorch-compile", "backend.torch_compile=true", "backend.static_shapes"),
        ("Threads", "hardware.threads=", "hardware.device"),
    ],
)
def test_help_on_a_topic_has_only_that_topics_options(cli, topic, shown, other):
    printed = cli("--help", topic).out
    assert shown in printed
    assert other not in printed


def test_help_on_an_unknown_topic_names_the_nearest(cli):
    assert "Did you mean openvino?" in cli("--help", "backend=openvnio").err
    assert "Did you mean baseline?" in cli("--help", "basline").err


def test_the_reference_page_is_up_to_date():
    assert (REPOSITORY / "docs/options.md").read_text().strip() == reference_page()


def test_list_shows_built_in_presets_and_the_users_own(cli):
    write("conf/backend/mine.yaml", "# My variant.\ndefaults: [pytorch]\n")
    assert "My variant. (yours)" in cli("list", "backends").out
    assert all(
        name in cli("list").out
        for name in ("openvino", "inference", "cpu-1core", "slurm", "threads", "builtin:t5-tiny")
    )


def test_cfg_shows_each_job_and_the_flag_may_stand_anywhere(cli):
    configs = list(yaml.safe_load_all(cli("seed=1", "-m", "backend=openvino,pytorch", "--cfg", "job").out))
    assert [(config["seed"], config["backend"]["name"]) for config in configs] == [(1, "openvino"), (1, "pytorch")]
    assert not list(Path().iterdir())


def test_config_dir_comes_before_the_built_in_presets(cli):
    write("site/hardware/cpu.yaml", "threads: 7")
    assert yaml.safe_load(cli("--config-dir", "site", "--cfg", "job").out)["hardware"]["threads"] == 7


@pytest.mark.slow
def test_the_main_command_ends_with_one_table(cli, cache_dir):
    result = cli(
        "backend=openvino,pytorch", "-m", "scenario.duration=0.1", "scenario.max_duration=0", f"cache_dir={cache_dir}"
    )
    [result.folder] = Path("outputs").iterdir()
    result.assert_ok(2)
    fast, base = result.row(backend="openvino"), result.row(backend="pytorch")
    # The row's speed-up is that of the stored turns.
    stored = estimate_speedup(decode(Samples, json.loads(result.file("samples.json", backend="openvino").read_text())))
    shown = [float(fast[name]) for name in ("speedup_low", "speedup", "speedup_high")]
    assert shown == pytest.approx([stored.low, stored.value, stored.high], rel=1e-3)
    assert base["speedup"] == "1.0"
    assert base["speedup_low"] == ""
    assert base["export_s"] == ""
    assert float(fast["relative_error"]) < 1e-3
    assert 0 < float(fast["peak_memory_mib"]) < float(fast["process_memory_mib"]) < float(base["process_memory_mib"])
    files = {path.name for path in (result.folder / fast["job"]).iterdir() if not path.name.startswith(".")}
    assert files == {"config.yaml", "report.json", "report.md", "samples.json", "job.log"}
    assert (
        yaml.safe_load(result.file("config.yaml", backend="openvino").read_text())
        == result.report(backend="openvino")["config"]
    )
    assert "| openvino |" in (result.folder / "summary.md").read_text()
    assert "[1/2] openvino: ok" in result.out
    assert "random weights" in result.out
    assert "\x1b" not in result.out
    assert result.err == ""


@pytest.mark.slow
def test_chatter_goes_to_the_log_and_with_verbose_to_the_terminal(run):
    model = script("chatty", "os.write(2, b'a library says hello\\n')")
    quiet = run(f"model={model}")
    assert "says hello" in quiet.file("job.log").read_text()
    assert "says hello" not in quiet.out + quiet.err
    assert "says hello" in run(f"model={model}", "verbose=true", "rerun=true").out


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(cache_dir, converted):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "runner", *QUICK, *converted, f"cache_dir={cache_dir}"]
    with (
        subprocess.Popen(command, stdout=theirs, env={**os.environ, "TERM": "xterm"}),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        while b"Results:" not in shown:
            shown += screen.read(4096)
    assert "━" in shown.decode()
    assert "timing: openvino" in shown.decode()


def test_aggregate_names_a_truncated_report_and_loads_the_rest(cli):
    broken, *_ = store(made_up("seed=1,2,3"))
    broken.write_text(broken.read_text()[:100])
    result = cli("aggregate", "out")
    result.assert_ok(2)
    assert str(broken) in result.err


def test_aggregate_names_a_report_of_a_newer_format(cli):
    newer, _ = store(made_up("seed=1,2"))
    newer.write_text(json.dumps({"format_version": 99}))
    assert "newer runner" in cli("aggregate", "out").err


def test_aggregate_joins_folders_and_counts_each_job_once(cli):
    store(made_up("seed=1"), "a/deep")
    store(made_up("seed=2"), "b")
    assert cli("aggregate", "a", "b", "a/deep", "--out", "both").code == 0
    assert sorted(row["seed"] for row in read_rows(Path("both"))) == ["1", "2"]


@pytest.mark.slow
def test_inline_jobs_run_in_the_parent_alone_and_quietly(start):
    model = script("net", "print('pid', os.getpid())")
    command = start(f"model={model}", BACKENDS, "launcher=inline", "baseline=pytorch")
    result = command.finish()
    result.assert_ok(3)
    assert f"pid {command.process.pid}" in result.file("job.log", backend="pytorch").read_text()
    assert "pid" not in result.out
    assert result.err == ""
    assert "unpaired" in result.warnings(backend="openvino")
    assert result.row(backend="openvino")["process_memory_mib"] == ""


def test_version(cli):
    assert Command(["--version"]).finish().out.strip().count(".") == 2
