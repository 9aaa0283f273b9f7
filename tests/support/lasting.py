"""What the sweeps that run in the tests' own process share, where a user's sweep would start from nothing."""

import contextlib
import copy
import io
import os
import runpy
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from runner.backends.base import TORCH_IMPORTS
from runner.backends.endpoint import EndpointBackend
from runner.backends.tensorflow import TensorFlowBackend
from runner.codec import encode
from runner.config.compose import Composer
from runner.config.presets import BUILT_IN
from runner.job.context import _WORKER_MODULES
from runner.job.worker.checking import CheckBackend
from runner.machine.processes.launcher import Launcher
from runner.machine.processes.pool import Interpreter, Pool
from runner.machine.processes.requests import Request
from runner.machine.processes.workers import WorkerGroup

_HUGE_PAGES = "tests.support.huge_pages"
# Each of a job's workers would import its model's family again, and SciPy's resampler for audio.
_FAMILIES = tuple(f"transformers.models.{name}.modeling_{name}" for name in ("bert", "gpt2", "llama", "t5"))
_ALSO_IMPORTED = {TORCH_IMPORTS: (*_FAMILIES, "scipy.signal", _HUGE_PAGES), TensorFlowBackend.imports: (_HUGE_PAGES,)}


def _comes_to_import_torch(modules):
    """A worker under load does so for its tokenizer, and so does a client of a server that takes only text."""
    return set(TORCH_IMPORTS) <= set(modules) or modules in EndpointBackend.generation_imports


class LastingPool(Pool):
    """Its servers last, so each library is imported once. tests/job/test_pool.py has the real life cycle."""

    def __init__(self, folder):
        super().__init__()
        self.site, self._code_of_models = folder / "site", folder / "modules"
        self.site.mkdir()

    def close(self):
        pass

    def server(self, python, imports, group):
        if python == Interpreter(sys.executable, ()):
            if any(map(_comes_to_import_torch, imports)) and not set(TORCH_IMPORTS) <= set(imports[1]):
                imports = (imports[0], TORCH_IMPORTS, *imports[1:])
            imports = tuple((*modules, *_ALSO_IMPORTED.get(modules, ())) for modules in imports)
        return super().server(python, imports, group)

    def _root(self, python, group):
        path = os.pathsep.join(filter(None, [str(self.site), os.environ.get("PYTHONPATH")]))
        with mock.patch.dict(os.environ, PYTHONPATH=path, HF_MODULES_CACHE=str(self._code_of_models)):
            return super()._root(python, group)

    def _evict(self, python, imports):
        """Only the servers of single architectures, which are quick to start again."""
        spare = [key for key in self._servers if key[1][-1][0].startswith("transformers.models.")]
        if len(spare) > 4:
            self._servers.pop(spare[0]).close()

    def run_script(self, file, *arguments, lines=""):
        """What it prints. It runs in its own folder, in a clean worker that has PyTorch imported already."""
        group = WorkerGroup(Path("script.log").resolve(), 600)
        imports = (_WORKER_MODULES, TORCH_IMPORTS)
        with contextlib.closing(self.start(imports, group, python=None, fork=True)) as worker:
            return worker.call(RunFile(Path(file).resolve(), list(arguments), lines))


@dataclass(frozen=True)
class RunFile(Request[str]):
    file: Path
    arguments: list[str]
    lines: str

    def run(self, worker) -> str:
        with tempfile.TemporaryFile() as given, contextlib.redirect_stdout(io.StringIO()) as printed:
            given.write(self.lines.encode())
            given.seek(0)
            os.dup2(given.fileno(), 0)
            os.chdir(self.file.parent)
            sys.argv, sys.dont_write_bytecode = [str(self.file), *self.arguments], True
            try:
                runpy.run_path(str(self.file), run_name="__main__")
            except SystemExit as ending:
                if ending.code:
                    raise
        return printed.getvalue()


def share_built_in_presets(patch):
    """Hydra takes a tenth of a second for each choice of presets. A test that has presets of its own pays it."""
    compose, composed = Composer._compose, {}

    def compose_once(self, choices, root):
        if self.presets.conf != [BUILT_IN / "conf"]:
            return compose(self, choices, root)
        if (key := (root, *sorted(choices.items()))) not in composed:
            composed[key] = compose(self, choices, root)
        tree, hydra = copy.deepcopy(composed[key])
        hydra["runtime"]["cwd"] = str(Path.cwd())
        return tree, hydra

    patch.setattr(Composer, "_compose", compose_once)


def share_passed_checks(patch):
    """Whether a backend can run here with some options is asked of a worker only until the answer is yes."""
    ask, passed = Launcher.ask, set()

    def ask_once(self, request, python=None):
        if not isinstance(request, CheckBackend) or self._settings.start_method != "auto":
            return ask(self, request, python)
        if (key := encode([request, python, self._settings.env])) not in passed:
            ask(self, request, python)
            passed.add(key)
        return None

    patch.setattr(Launcher, "ask", ask_once)
