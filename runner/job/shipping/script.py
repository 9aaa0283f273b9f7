"""Copies the pipeline's code into a folder, and pins what it needs."""

import importlib.util
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from runner import pipeline
from runner.errors import JobError
from runner.pipeline.self_check import REQUIREMENTS_FILE
from runner.pipeline.service import SERVER_REQUIREMENTS_FILE

SCRIPT_FILE = "predict.py"
SERVER_FILE = "serve.py"
CODE_FOLDER = "pipeline"
_FOR_THE_SERVER = ("httptools", "msgspec", "prometheus-client", "python-multipart", "starlette", "uvicorn", "uvloop")
_OF_THE_PIPELINE = re.compile(r"^(\s*from )runner\.pipeline\.?", re.MULTILINE)
_OF_THIS_PROJECT = re.compile(r"^\s*(?:from|import) (runner\b[\w.]*)", re.MULTILINE)


def write_code(folder: Path, runtime_module: str) -> None:
    """Each module is copied whole. Only its imports of the others become relative. Users' text is never in it."""
    found = importlib.util.find_spec(runtime_module)
    if found is None or found.origin is None:
        raise JobError(f"Its backend names the runtime {runtime_module}, which is no module. See CHANGELOG.md.")
    sources = {file.name: file for file in Path(pipeline.__file__).parent.glob("*.py")}
    (folder / CODE_FOLDER).mkdir()
    for name, source in (sources | {"runtime.py": Path(found.origin)}).items():
        code = _OF_THE_PIPELINE.sub(r"\1.", source.read_text("utf-8"))
        if other := _OF_THIS_PROJECT.search(code):
            raise JobError(f"{runtime_module} imports {other[1]}, which a shipped folder lacks. Use runner.pipeline.")
        (folder / CODE_FOLDER / name).write_text(code, "utf-8")
    # Read and not imported, since importing them would change this process's environment.
    for name in (SCRIPT_FILE, SERVER_FILE):
        (folder / name).write_bytes(Path(__file__).with_name(name).read_bytes())
    (folder / SERVER_REQUIREMENTS_FILE).write_text(f"-r {REQUIREMENTS_FILE}\n{_pinned(_FOR_THE_SERVER)}")


def write_requirements(folder: Path, packages: list[str]) -> None:
    (folder / REQUIREMENTS_FILE).write_text(_pinned({"numpy", *packages}))


def _pinned(packages: Iterable[str]) -> str:
    """Without a local version such as +cpu, which PyPI does not have."""
    lines = []
    for package in sorted(packages):
        if found := next(iter(metadata.distributions(name=package.partition("[")[0])), None):
            lines.append(f"{package}=={found.version.partition('+')[0]}\n")
    return "".join(lines)
