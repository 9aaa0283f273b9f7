"""The installed product, away from the checkout."""

import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.running import QUICK, REPOSITORY, Command, write

pytestmark = pytest.mark.slow


def shell(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_its_commands_from_an_empty_folder(way, tmp_path, monkeypatch, cache_dir):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = tmp_path / "source"
    shutil.copytree(
        REPOSITORY, source, ignore=shutil.ignore_patterns(".git", ".venv*", "outputs", "*cache*__", ".*_cache")
    )
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    # The dependencies come from this environment. A plain path does not bring its editable install along.
    write(next((tmp_path / "env/lib").glob("*/site-packages")) / "borrowed.pth", sysconfig.get_path("purelib"))
    if way == "wheel":
        shell(python, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            shell(*git, *step)
        package = f"git+file://{source}"
    shell(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", package)
    shutil.rmtree(source)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")

    where = subprocess.check_output([python, "-c", "import runner; print(runner.__file__)"], text=True)
    assert Path(where.strip()).is_relative_to(tmp_path / "env")
    script = tmp_path / "env/bin/runner"
    assert "\n  runner decide model=" in subprocess.check_output([script, "--help"], text=True)
    configs = subprocess.check_output([script, "sweep=threads", "--cfg", "job"], text=True)
    assert configs.count("model: builtin:bert-small") == 6
    short = [*QUICK, "model=builtin:bert-tiny", "output_dir=out", f"cache_dir={cache_dir}"]
    if way == "wheel":
        Command(["backend=openvino,onnxruntime", "-m", *short], python=python).finish().assert_ok(2)
    else:
        narrow = ["backend=onnxruntime", "backend.quantization=none", "hardware.threads=1", "--ship", "ship"]
        assert "Done." in subprocess.check_output([script, "decide", *short, *narrow], text=True)
