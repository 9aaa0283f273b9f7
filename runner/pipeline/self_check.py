"""Whether this machine, these libraries and these files give the outputs that the folder gave when it was written."""

import json
import math
import zlib
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from runner.pipeline.batcher import collate
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.records import ModelError, Record
from runner.pipeline.settings import SETTINGS_FILE

CHECK_FILE = "check.json"
# The neutral inputs. A file that they name lies in the folder.
EXAMPLE_FILE = "example.jsonl"
REQUIREMENTS_FILE = "requirements.txt"
# Loading reads at most this much for checksums, the smallest files first. The rest must only have the right size.
_QUICK_BYTES = 512 * 2**20
_KEPT_VALUES, _KEPT_TOKENS = 512, 3
_AGAIN = "Copy the folder again."


@dataclass(frozen=True)
class Expected:
    # The size and the CRC-32 of each file of the model.
    files: dict[str, list[int]]
    # For each input: some values of each output or, if it generates, the log-probability of the likeliest tokens.
    outputs: list[dict[str, list[float]]]
    # As a share of the outputs' norm, or as a difference of log-probabilities.
    tolerance: float

    @classmethod
    def load(cls, folder: Path) -> "Expected":
        return cls(**json.loads((folder / CHECK_FILE).read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / CHECK_FILE).write_text(json.dumps(asdict(self)) + "\n")


def expect(folder: Path, pipeline: Pipeline, tolerance: float) -> Expected:
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    sums = {file.relative_to(folder).as_posix(): [file.stat().st_size, _checksum(file)] for file in files}
    for name in (SETTINGS_FILE, REQUIREMENTS_FILE):  # Users may edit these.
        sums.pop(name, None)
    outputs = _outputs(folder, pipeline)
    if pipeline.settings.generation:
        outputs = [dict(list(found.items())[:_KEPT_TOKENS]) for found in outputs]
    return Expected(sums, outputs, tolerance)


def check_files(folder: Path, expected: Expected, *, thorough: bool) -> None:
    """Raises ModelError."""
    read = 0
    for name, (size, checksum) in sorted(expected.files.items(), key=lambda entry: entry[1]):
        if not (file := folder / name).is_file():
            raise ModelError(f"{file} is missing. {_AGAIN}")
        read += size
        if file.stat().st_size != size or ((thorough or read <= _QUICK_BYTES) and _checksum(file) != checksum):
            raise ModelError(f"{file} was damaged or changed after the model was measured. {_AGAIN}")


def check_outputs(folder: Path, expected: Expected, pipeline: Pipeline) -> float:
    """Raises ModelError. Returns how far they are from the stored ones."""
    measure = _token_difference if pipeline.settings.generation else _output_difference
    difference = measure(expected.outputs, _outputs(folder, pipeline))
    if not difference <= expected.tolerance:
        raise ModelError(
            f"The model answers otherwise here than where it was measured: its outputs differ by {difference:.2g}, "
            f"and {expected.tolerance:g} is allowed. {remedy(folder)}"
        )
    return difference


def pinned_versions(folder: Path) -> dict[str, str]:
    """Of each package that the folder requires. It is empty where the line names none."""
    requirements = folder / REQUIREMENTS_FILE
    lines = requirements.read_text().splitlines() if requirements.exists() else []
    return {name: version for name, _, version in (line.partition("==") for line in lines)}


def remedy(folder: Path) -> str:
    others = []
    for name, wanted in pinned_versions(folder).items():
        if not wanted:
            continue
        found = next(iter(metadata.distributions(name=name.partition("[")[0])), None)
        if found is None or found.version.partition("+")[0] != wanted:
            others.append(f"{name} is {found.version if found else 'missing'}, and was {wanted}")
    if others:
        return f"Here {'; '.join(others)}. Run: pip install -r {folder / REQUIREMENTS_FILE}"
    return "The libraries are the same, so the cause is this machine or an edit. Run `decide` on this kind of machine."


def neutral_records(folder: Path) -> list[Record]:
    records = [json.loads(line) for line in (folder / EXAMPLE_FILE).read_bytes().splitlines()]
    return [
        record | {name: folder / record[name] for name in ("image", "audio") if name in record} for record in records
    ]


def _outputs(folder: Path, pipeline: Pipeline) -> list[dict[str, list[float]]]:
    found = []
    for record in neutral_records(folder):
        row = pipeline.reader.read(record).rows[0]
        if pipeline.settings.generation:
            likeliest = pipeline.runtime.likeliest(collate([row], pipeline.settings.reader))
            found.append({str(token): [value] for token, value in likeliest.items()})
        else:
            found.append({name: _some_values(array) for name, array in pipeline.run([row])[0].items()})
    return found


def _some_values(array: np.ndarray) -> list[float]:
    places = np.linspace(0, array.size - 1, min(array.size, _KEPT_VALUES), dtype=int)
    return np.nan_to_num(array.ravel()[places].astype(np.float64), nan=1e9, posinf=1e9, neginf=-1e9).tolist()


def _output_difference(stored: list[dict[str, list[float]]], found: list[dict[str, list[float]]]) -> float:
    """Of the output that differs most, over all inputs."""
    differences = []
    for name in stored[0]:
        wanted, made = (np.concatenate([outputs.get(name, []) for outputs in side]) for side in (stored, found))
        if wanted.shape != made.shape:
            return math.inf
        differences.append(float(np.linalg.norm(made - wanted) / (np.linalg.norm(wanted) or 1)))
    return max(differences)


def _token_difference(stored: list[dict[str, list[float]]], found: list[dict[str, list[float]]]) -> float:
    differences = []
    for wanted, made in zip(stored, found, strict=True):
        listed = [value for (value,) in made.values()]
        if not listed or not np.isfinite(listed).all():
            return math.inf
        # A token that the runtime does not list is less likely than those that it does, and than all that is left.
        at_most = min(*listed, math.log(max(1 - sum(map(math.exp, listed)), 1e-9)))
        for token, (value,) in wanted.items():
            differences.append(abs(made[token][0] - value) if token in made else max(value - at_most, 0.0))
    return max(differences)


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as content:
        while chunk := content.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
