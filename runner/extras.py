"""Optional parts of the install, and how to get a missing one."""

import importlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from runner import registry
from runner.errors import JobError, Unsupported, UsageError
from runner.files import locked

# scripts/run sets this to the script that installs extras.
_SETUP = "RUNNER_SETUP"
# The modules that each extra brings. A backend's extra is named after its folder, and lists them in `extra_modules`.
_MODULES = {
    "timm": ("timm", "torchvision"),
    "slurm": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
    "nvtx": ("nvtx",),
    "optuna": ("optuna", "hydra_plugins.hydra_optuna_sweeper"),
    "web": ("gradio",),
    "peft": ("peft", "accelerate"),
    "quantization": ("torchao", "bitsandbytes", "accelerate"),
}


def is_missing(extra: str) -> bool:
    return not all(_importable(module) for module in _modules_of(extra))


def require_extra(extra: str, subject: str, refusal: type[JobError | UsageError] = Unsupported) -> None:
    """`subject` is what needs it, such as "launcher=slurm"."""
    if is_missing(extra):
        raise refusal(f"{subject} needs the '{extra}' extra. Install it with: {_install_command(extra)}", extra=extra)


def installs_extras() -> bool:
    return _SETUP in os.environ


def install_extras(extras: Iterable[str]) -> bool:
    """Whether it has added any, and none is missing now. It installs only under scripts/run."""
    if not installs_extras():
        return False
    missing = sorted(filter(is_missing, set(extras)))
    if not missing:
        return False
    with locked(Path(sys.prefix, ".setup.lock")):
        ended = subprocess.run([os.environ[_SETUP], "--only", *missing], stdout=sys.stderr, check=False)
    importlib.invalidate_caches()
    if ended.returncode or any(map(is_missing, missing)):
        # Each later job would try again, and fail in the same way.
        del os.environ[_SETUP]
        return False
    return True


def _modules_of(extra: str) -> tuple[str, ...]:
    if extra in _MODULES:
        return _MODULES[extra]
    return registry.find("runner.backends", extra.replace("-", "_"), "extra").extra_modules


def _importable(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _install_command(extra: str) -> str:
    if Path(sys.prefix, "torch-build").exists():  # scripts/setup made this environment.
        return shlex.join([str(Path(sys.prefix).parent / "scripts" / "setup"), "--only", extra])
    from importlib import metadata

    # Names the packages, since `pip install runner[...]` would fetch an unrelated project of that name.
    try:
        requirements = metadata.requires("runner") or []
    except metadata.PackageNotFoundError:
        requirements = []
    packages = [line.split(";")[0].strip() for line in requirements if re.search(rf"extra == .{extra}['\"]", line)]
    # `uv tool install` makes an environment without pip.
    if find_spec("pip"):
        pip = [sys.executable, "-m", "pip", "install"]
    else:
        pip = ["uv", "pip", "install", "-p", sys.executable]
    return shlex.join([*pip, *(packages or [f".[{extra}]"])])
