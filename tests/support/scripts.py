"""FILE.py:FUNCTION models that misbehave on cue."""

import textwrap
from pathlib import Path

from tests.support.running import write

_TEMPLATE = """
import ctypes, os, pathlib, signal, subprocess, sys, time, traceback
import torch

HERE = pathlib.Path(__file__).parent

def inside(step):
    return any(frame.f_code.co_qualname == step + ".run" for frame, _ in traceback.walk_stack(None))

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
STEPS = {"reference": "Reference", "export": "Export", "timing": "RunRound", "traffic": "Answer"}


def script(name, action="pass", during=None):
    """Writes a model whose forward does `action`, and returns its value for `model=`."""
    body = f"if inside({STEPS[during]!r}):\n{textwrap.indent(action, '    ')}" if during else action
    write(Path(f"{name}.py"), _TEMPLATE.format(body=textwrap.indent(body, " " * 8)))
    return f"{name}.py:make"


def gated(name):
    """A model that, while timed, says so in NAME.reached and waits until NAME.open exists."""
    action = f"(HERE / '{name}.reached').touch()\nwhile not (HERE / '{name}.open').exists(): time.sleep(0.05)"
    return script(name, action, "timing")
