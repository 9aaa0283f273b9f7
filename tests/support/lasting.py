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

from runner.backends.base import TORCH_IMPORTS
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
_MUCH_FORKED = (TORCH_IMPORTS, TensorFlowBackend.imports)


class LastingPool(Pool):
    """Its servers last, so each library is imported once. tests/job/test_pool.py has the real life cycle."""

    def close(self):
        pass

    def server(self, python, imports, group):
        if python == Interpreter(sys.executable, ()):
            imports = tuple((*modules, _HUGE_PAGES) if modules in _MUCH_FORKED else modules for modules in imports)
        return super().server(python, imports, group)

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
