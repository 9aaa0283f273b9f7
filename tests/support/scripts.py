"""FILE.py:FUNCTION models that misbehave on cue, and scripts that do so for the `cued` backend."""

import textwrap
from pathlib import Path

from tests.support.running import write

_START = """
import ctypes, os, pathlib, signal, subprocess, sys, time, traceback

HERE = pathlib.Path(__file__).parent

def inside(step):
    return any(frame.f_code.co_qualname == step + ".run" for frame, _ in traceback.walk_stack(None))
"""
_MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 4)

    def forward(self, x):
        y = self.linear(x)
{body}
        return y

def make(shapes):
    return Net(), {{"x": torch.randn(shapes["batch_size"], 8)}}
"""
# Where a line can act: the request that it runs in.
STEPS = {
    "check": "CheckBackend",
    "reference": "Reference",
    "export": "Export",
    "timing": "RunRound",
    "traffic": "Answer",
}


def script(name, action="pass", during=None):
    """Writes a model whose forward does `action`, and returns its value for `model=`."""
    body = f"if inside({STEPS[during]!r}):\n{textwrap.indent(action, '    ')}" if during else action
    write(Path(f"{name}.py"), _START + _MODEL.format(body=textwrap.indent(body, " " * 8)))
    return f"{name}.py:make"


def cue(name, action="pass", during="timing"):
    """Writes a script that does `action` in each timed call, and returns its value for `backend.script=`."""
    body = textwrap.indent(action, " " * 8)
    return write(Path(f"{name}.py"), f"{_START}\ndef act():\n    if inside({STEPS[during]!r}):\n{body}\n").name


def gated(name):
    """A script that says in NAME.reached that it is being timed, and waits until NAME.open exists."""
    return cue(name, f"(HERE / '{name}.reached').touch()\nwhile not (HERE / '{name}.open').exists(): time.sleep(0.05)")
