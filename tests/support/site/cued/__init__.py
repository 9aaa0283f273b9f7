"""A backend that runs a script in place of a model. A new process then spends no seconds on importing PyTorch."""

import runpy
from dataclasses import dataclass

from runner.backends.base import Backend, Call, RuntimeInfo
from runner.schema.groups import BackendOptions
from runner.schema.option import option


@dataclass
class Options(BackendOptions):
    script: str | None = option(None, "A file from tests.support.scripts.cue.")


class Session:
    def __init__(self, script, threads):
        self._act = runpy.run_path(script)["act"] if script else lambda: None
        self._threads = threads

    def forward(self, inputs):
        return Call(self._act, self._answer)

    def _answer(self):
        self._act()
        return []

    def read_back(self):
        return RuntimeInfo("cpu", "float32", self._threads)


class Cued(Backend):
    Options = Options
    imports = ("numpy",)

    def check(self, placement):
        if self.options.script:
            runpy.run_path(self.options.script)["act"]()

    def load(self, model, export, placement):
        return Session(self.options.script, placement.threads)


PLUGIN = Cued
