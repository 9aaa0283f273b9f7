"""What was released keeps working. The files in version-1/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest

import runner
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.results.report import read_report
from runner.results.samples import Round, Samples
from runner.results.timings import timing_metrics
from tests.formats.interface import public_names

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("version-1/*/report.json"))


def test_no_public_name_has_gone_and_each_new_one_is_listed():
    listed, present = set((HERE / "interface.txt").read_text().splitlines()), public_names()
    assert listed - present == set(), "Programs rely on these. Keep them working."
    assert present - listed == set(), "Add these to interface.txt."


def test_a_folder_of_format_1_opens_whole_in_every_view(cli):
    shutil.copytree(HERE / "version-1", "out")
    assert cli("aggregate", "out").err == ""
    rows = runner.load("out").set_index("job")
    assert set(rows["scenario"]) == {"inference", "generation", "training", "export"}
    for report in (json.loads(file.read_text()) for file in STORED):
        row, metrics = rows.loc[report["job"]], report["metrics"]
        assert row["status"] == report["status"]
        assert {name: row[name] for name in metrics if metrics[name] is not None} == {
            name: value for name, value in metrics.items() if value is not None
        }
    assert "best" in cli("recommend", "out").out
    assert cli("compare", "out", HERE / "version-1", "--fail-over", "5%").code == 0


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.parent.name)
def test_a_job_of_format_1_keeps_its_name_and_its_samples_give_its_figures(file):
    report = json.loads(file.read_text())
    [config] = expand(report["config"]["arguments"], Presets(), sweeping=False)
    assert job_name(config) == report["job"], "Its sweep would not resume."
    if report["status"] == "ok":
        rounds = [Round(**stored) for stored in json.loads(file.with_name("samples.json").read_text())["job"]]
        derived = timing_metrics(Samples(rounds), config.scenario.input_shapes.batch_size)
        assert derived == pytest.approx({name: report["metrics"][name] for name in derived})


def test_reports_that_are_read_compactly_are_the_same_and_share_their_keys():
    one, other = (read_report(file, compact=True) for file in STORED[:2])
    assert one.to_json() == read_report(STORED[0]).to_json()
    assert next(iter(one.config)) is next(iter(other.config))
