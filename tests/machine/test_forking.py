"""Workers beside a stand-in for NVIDIA's driver which, like the real one, is of no use after a fork."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.running import write
from tests.support.scripts import cue

DRIVER = """
#include <unistd.h>
static int started_by;
int cuInit(int flags) { if (!started_by) started_by = getpid(); return started_by == getpid() ? 0 : 3; }
int cuDeviceGetCount(int *count) { *count = 0; return started_by == getpid() ? 0 : 3; }
"""
# As torchao does when transformers imports it. NumPy stands in, since each spawned worker imports it anew.
STARTS_CUDA_ON_IMPORT = """
import ctypes, sys
def hook(event, given):
    if event == "import" and given[0] == "numpy":
        ctypes.CDLL("libcuda.so.1").cuInit(0)
sys.addaudithook(hook)
"""


@pytest.mark.slow
def test_a_server_whose_imports_started_cuda_spawns_its_workers(start, cued):
    write("driver/sitecustomize.py", STARTS_CUDA_ON_IMPORT)
    compile_it = ["g++", "-x", "c", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "driver/libcuda.so.1", "-"]
    subprocess.run(compile_it, input=DRIVER, text=True, check=True)
    file = cue("net", "assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0")
    folder = str(Path("driver").resolve())
    env = {"LD_LIBRARY_PATH": folder, "PYTHONPATH": os.pathsep.join([folder, os.environ["PYTHONPATH"]])}
    start(*cued, f"backend.script={file}", env=env).finish().assert_ok(1)
