"""A backend that another package brings."""

from pathlib import Path

import pytest

from tests import support
from tests.support.running import write


@pytest.fixture
def outside_backend(site):
    write(site / "theirs/__init__.py", (Path(support.__file__).parent / "outside_backend.py").read_text())
    write(site / "theirs/conf/backend/outside.yaml", "runtime: outside\n")
    write(site / "theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1\n")
    write(site / "theirs-1.dist-info/entry_points.txt", "[runner.backends]\noutside = theirs\n")


@pytest.mark.slow
def test_a_backend_of_another_package_exports_quantises_and_runs(run, outside_backend):
    options = ("backend.quantization=int8", "backend.flavour=sweet", "backend.fault=null,packing")
    result = run("model=builtin:bert-tiny", "backend=outside", *options)
    report = result.report(status="ok")
    assert report["config"]["backend"]["flavour"] == "sweet"
    assert report["ran"]["flavour"] == "sweet"
    assert report["metrics"]["quantized_share"] == 0.5
    assert result.warnings(status="ok")["runtime"] == "Old."
    assert "Forked: False" in result.row(status="oom")["error"]
    assert result.row(status="oom")["stage"] == "packing"
