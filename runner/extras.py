"""Optional parts of the install, and how to get a missing one."""

import re
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

_MODULES = {
    "timm": ("timm", "torchvision"),
    "slurm": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
    "tensorflow": ("tensorflow", "keras", "keras_hub"),
    "nvtx": ("nvtx",),
    "optuna": ("optuna", "hydra_plugins.hydra_optuna_sweeper"),
    "openvino-genai": ("openvino_genai",),
    "onnxruntime-genai": ("onnxruntime_genai", "accelerate"),
    "llamacpp": ("gguf", "accelerate"),
    "web": ("gradio",),
    "peft": ("peft", "accelerate"),
    "quantization": ("torchao", "bitsandbytes", "accelerate"),
    "neural-compressor": ("neural_compressor", "torchao", "accelerate"),
}


def missing_extra(extra: str) -> str | None:
    """The sentence that says how to install `extra`, or None if it is there."""
    if all(_importable(module) for module in _MODULES[extra]):
        return None
    return f"needs the '{extra}' extra. Install it with: {_install_command(extra)}"


def _importable(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _install_command(extra: str) -> str:
    # Names the packages, since `pip install runner[...]` would fetch an unrelated project of that name.
    try:
        requirements = metadata.requires("runner") or []
    except metadata.PackageNotFoundError:
        requirements = []
    packages = [line.split(";")[0].strip() for line in requirements if re.search(rf"extra == .{extra}.", line)]
    return shlex.join([sys.executable, "-m", "pip", "install", *(packages or [f".[{extra}]"])])
