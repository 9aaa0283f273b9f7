"""What scripts/check-gpu runs. It needs only the standard library, so that it can say what else is missing."""

import argparse
import contextlib
import csv
import signal
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The rest of the 8 minutes is for stopping what still runs.
TESTS_END_S, SWEEPS_END_S = 280, 450
# Module: its package.
NEEDED = {
    "hydra": "hydra-core",
    "yaml": "pyyaml",
    "pynvml": "nvidia-ml-py",
    "charset_normalizer": "charset-normalizer",
    "PIL": "pillow",
    **{name: name for name in ("torch", "transformers", "numpy", "scipy", "pandas", "psutil", "rich", "httpx")},
    **{name: name for name in ("platformdirs", "plotly", "xlsxwriter")},
}
SMALL = "model=builtin:bert-small"
GENERATE = ("model=builtin:llama-small", "scenario=generation", "scenario.new_tokens=16")
# Name: the modules that it needs, and its arguments.
SWEEPS = {
    "float32 and bfloat16, paired": ((), (SMALL, "backend.dtype=float32,bfloat16", "baseline=pytorch")),
    "generation": ((), GENERATE),
    "ONNX Runtime": (("onnxruntime", "onnx", "onnxscript"), (SMALL, "backend=onnxruntime")),
    "torchao's int8": (("torchao", "bitsandbytes", "accelerate"), (SMALL, "backend.quantization=int8")),
}


def missing(modules):
    return [name for name in modules if find_spec(name) is None]


def run_until(deadline, *arguments):
    """The exit code, or None if the time ran out. Ctrl-C's signal lets the command say how far it got."""
    if time.monotonic() >= deadline:
        return None
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(deadline - time.monotonic())
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
    return None


def run_tests(deadline):
    if absent := missing(("pytest", "hypothesis")):
        return f"skipped for want of {', '.join(absent)}"
    # Other files may import libraries that this Python lacks.
    files = [str(file) for file in ROOT.glob("tests/*/test_*.py") if "@needs_gpu" in file.read_text()]
    code = run_until(deadline, "-m", "pytest", "-m", "gpu", "-v", "--tb=short", "-p", "no:cacheprovider", *files)
    return {0: "ok; any that were left out are listed above", None: "FAILED: out of time"}.get(
        code, "FAILED: see above"
    )


def run_sweep(deadline, modules, arguments, device, folder):
    if absent := missing(modules):
        return f"skipped for want of {', '.join(absent)}"
    brief = ("baseline=none", "scenario.duration=1", "scenario.max_duration=0", f"hardware={device}")
    places = (f"output_dir={folder}", f"cache_dir={folder.parent / '.cache'}")
    if run_until(deadline, "-m", "runner", *brief, *places, *arguments, "-m") is None:
        return "FAILED: out of time"
    if not (folder / "summary.csv").exists():
        return "FAILED: it did not start; see above"
    with (folder / "summary.csv").open(encoding="utf-8-sig") as file:
        faults = [row for row in csv.DictReader(file) if row["status"] != "ok"]
    if not faults:
        return "ok"
    return f"{'skipped' if faults[0]['status'] == 'unsupported' else 'FAILED'}: {faults[0]['error']}"


def main():
    parser = argparse.ArgumentParser("scripts/check-gpu")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the libraries alone")
    parser.add_argument("--out", type=Path, help="keep the sweeps' results in this folder")
    given, start = parser.parse_args(), time.monotonic()
    if sys.version_info[:2] not in [(3, minor) for minor in (11, 12, 13)]:
        sys.exit(f"Stopped: runner needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}.")
    if absent := [NEEDED[name] for name in missing(NEEDED)]:
        sys.exit(f"Stopped for want of libraries. Install them: {sys.executable} -m pip install {' '.join(absent)}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers")), flush=True)
    probe = "import torch, sys; print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit(1)"
    if given.device == "cuda" and run_until(start + 60, "-c", probe) != 0:
        sys.exit("Stopped: this PyTorch sees no CUDA device. Check nvidia-smi, or try the rest with --device cpu.")
    outcomes = {"the gpu tests": run_tests(start + TESTS_END_S)}
    if given.device == "cpu" and outcomes["the gpu tests"].startswith("ok"):
        outcomes["the gpu tests"] = "collected, but they need a CUDA device"
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, (modules, arguments)) in enumerate(SWEEPS.items()):
            folder = (given.out or Path(scratch)).resolve() / str(number)
            outcomes[name] = run_sweep(start + SWEEPS_END_S, modules, arguments, given.device, folder)
    print(
        f"\nAfter {time.monotonic() - start:.0f} s:",
        *(f"  {name}: {text}" for name, text in outcomes.items()),
        sep="\n",
    )
    sys.exit(any(text.startswith("FAILED") for text in outcomes.values()))


if __name__ == "__main__":
    main()
