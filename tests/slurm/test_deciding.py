"""`decide` on two kinds of node."""

import json
from pathlib import Path

import pytest

from tests.support.folders import predict
from tests.support.running import QUICK, wait_for, write

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]


def test_each_kind_of_node_races_and_the_cheapest_is_shipped(slurm, cli, cache_dir):
    def preset(name, partition, price):
        text = f"defaults: [cpu]\nprice_per_hour: {price}\nslurm: {{partition: {partition}}}"
        write(f"conf/hardware/{name}.yaml", text)

    job = ("model=builtin:bert-tiny", "backend=openvino", "backend.quantization=none", "backend.dtype=float32")
    job += ("scenario.replicas=1", "scenario.max_batch_size=1", "hardware.threads=1")
    job += ("launcher=slurm", "hardware=dear,cheap", f"cache_dir={cache_dir}")
    limits = ("--rate", "1", "--max-p95-ms", "5000", "--minimise", "cost", "--ship", "ship", "--json")
    command = ("decide", *QUICK, "output_dir=out", *job, *limits)
    preset("dear", "first", 9)
    preset("cheap", "closed", 1)
    assert "Did you mean openvino" in cli(*command, "backend=openvno").err
    assert cli(*command, "launcher.wait=false").err.count("Submitted") == 2
    assert "the race on cheap" in cli("status", "out").out
    wait_for(lambda: not slurm("squeue", "-h", "-p", "first"), 300)
    assert "Cancelled 1" in cli("cancel", "out").out
    wait_for(lambda: not slurm("squeue", "-h"), 60)

    write("conf/hardware/cheap.yaml", "defaults: [dear]\nexpects: {cpu: Abacus}")
    refused = cli(*command)
    assert refused.code == 1
    assert json.loads(refused.out)["without_answer"] == ["cheap"]
    assert "Abacus" in refused.err
    assert not Path("ship").exists()

    preset("cheap", "second", 1)
    result = cli(*command)
    assert result.code == 0, result.err
    assert result.err.count("Submitted") == 1
    ending = result.err.rpartition("\n\n")[2]
    assert ending.startswith("Ship OpenVINO float32 on cheap: ")
    assert "On dear, the best candidate costs 9" in ending
    assert "the best of hardware cheap, dear" in Path("out/report.html").read_text()
    [choice] = json.loads(result.out)["choices"]
    assert choice["cost_per_hour"] == 1
    assert json.loads(Path(choice["path"], "report.json").read_text())["machine"]["slurm"]["node"] == "node2"
    shipped = json.loads(Path("ship/decision.json").read_text())["candidates"]
    outcomes = {candidate["name"].rpartition(" on ")[2]: candidate["outcome"] for candidate in shipped}
    assert outcomes == {"cheap": "chosen", "dear": "slower"}
    assert predict("ship", "--check").returncode == 0
    again = cli(*command)
    assert "Submitted" not in again.err
    assert json.loads(again.out)["choices"] == [choice]
