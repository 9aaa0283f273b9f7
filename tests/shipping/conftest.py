import functools
import json
import shutil

import pytest

from runner.job.shipping.trial import RunScript
from runner.machine.processes.launcher import Launcher
from runner.pipeline.self_check import pinned_versions
from tests.support import folders


@pytest.fixture
def decide_one(cli, cache_dir):
    return functools.partial(folders.decide_one, cli, cache_dir)


@pytest.fixture
def ship(decide_one, lasting_pool, monkeypatch):
    """Returns the Predictor of the folder that it has shipped."""
    opened, ask = [], Launcher.ask

    def ask_with_torch_imported(launcher, request, python=None):
        """A new interpreter would take longer than all the rest."""
        if not isinstance(request, RunScript) or "torch" not in pinned_versions(request.folder):
            return ask(launcher, request, python)
        limit = ["--max-new-tokens", str(request.max_new_tokens)] if request.max_new_tokens else []
        lines = folders.as_lines(request.records)
        printed = lasting_pool.run_script(request.folder / "predict.py", "--jsonl", "-", *limit, lines=lines)
        return [json.loads(line) for line in printed.splitlines()]

    def call(model, backend, *arguments, folder="ship", tried_afresh=False, **options):
        monkeypatch.setattr(Launcher, "ask", ask if tried_afresh else ask_with_torch_imported)
        if backend == "llamacpp" and not shutil.which("llama-server"):
            pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
        result = decide_one(model, backend, *arguments, folder=folder, **options)
        assert result.code == 0, result.out + result.err
        opened.append(folders.load(folder))
        return opened[-1]

    yield call
    for predictor in opened:
        predictor.close()
