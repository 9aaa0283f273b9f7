"""What `model=` names. Nothing here imports an ML library or uses the network."""

import re
from dataclasses import dataclass
from pathlib import Path

from runner.codec import JsonObject
from runner.errors import UsageError, suggest
from runner.models.builtin import CATALOGUE
from runner.models.layout import ADAPTER_FILE, MAIN_FILES
from runner.schema.examples import ExampleOptions
from runner.schema.groups import InputShapes
from runner.schema.root import Config

# Kinds of source that are converted already.
GRAPHS = ("onnx", "openvino")
SUITE_PREFIX = "suite:"
# What a suite's recipe may name, beside a `function`.
RECIPE_LIBRARIES = ("transformers", "timm", "torchvision")
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Source:
    kind: str  # builtin, folder, function, hub, onnx, openvino or gguf
    location: str
    function: str = ""


@dataclass
class ModelSpec:
    """All that a worker needs to build the model and its inputs. A Hub model is a folder by now."""

    source: Source
    task: str
    no_weights: bool
    trust_remote_code: bool
    seed: int
    forward_kwargs: JsonObject
    shapes: InputShapes
    examples: ExampleOptions | None = None
    # PEFT's `strategy` and `settings`.
    adapter: JsonObject | None = None
    # For a suite's model, which counts as built in.
    recipe: JsonObject | None = None
    # The folder of the model that an adapter was trained on, where the adapter comes without its weights.
    base: str | None = None
    # False for the original of a graph that has no pooling, whose sentence-transformers modules then stay out too.
    pools: bool = True

    @property
    def has_adapter(self) -> bool:
        """Whether its folder holds a saved adapter."""
        return self.source.kind == "folder" and Path(self.source.location, ADAPTER_FILE).exists()


def is_hub_id(text: str) -> bool:
    return bool(_HUB_ID.fullmatch(text))


def source_of(config: Config) -> Source:
    return parse_source((config.recipe or {}).get("function", config.model))


def parse_source(model: str, key: str = "model") -> Source:
    """`key` is the option that named it, for the refusal."""
    if model.startswith("builtin:"):
        name = model.removeprefix("builtin:")
        if name not in CATALOGUE:
            raise UsageError(f"{key}={model} is not built in. {suggest(name, CATALOGUE)}")
        return Source("builtin", name)
    if model.startswith(SUITE_PREFIX):
        return Source("builtin", model)
    if not model.strip():
        raise UsageError(f"{key} is empty. Give a Hub id, a folder, builtin:NAME or FILE.py:FUNCTION.")
    try:
        return _path_or_hub_id(model, key)
    except (OSError, RuntimeError) as error:
        raise UsageError(f"{key}={model} cannot be read: {error}. Check the path.") from error


def _path_or_hub_id(model: str, key: str) -> Source:
    path = Path(model).expanduser()
    if graph := _graph(path, key):
        return graph
    if path.suffix.lower() == ".gguf" and not path.is_dir():
        return _gguf(path.parent.resolve() / path.name, key)
    if path.is_dir():
        if not any((path / name).is_file() for name in MAIN_FILES):
            if gguf := next(path.glob("*.gguf"), None):
                raise UsageError(f"{key}: {path.resolve()} has no config.json. Name one of its files, such as {gguf}.")
            raise UsageError(f"{key}: {path.resolve()} has no config.json. Name the folder that save_pretrained wrote.")
        return Source("folder", str(path.resolve()))
    file, colon, function = model.rpartition(":")
    if colon and file.endswith(".py"):
        script = Path(file).expanduser().resolve()
        if not script.is_file():
            raise UsageError(f"{key}: the file {script} does not exist. Check the path.")
        if not function.isidentifier():
            raise UsageError(f"{key}={model} names no function. Write {file}:FUNCTION.")
        return Source("function", str(script), function)
    if model.endswith(".py"):
        raise UsageError(f"{key}={model} names no function. Write {model}:FUNCTION.")
    if path.is_file():
        raise UsageError(f"{key}: {path.resolve()} is a file. Name the folder that holds config.json and the weights.")
    if is_hub_id(model) and not _looks_misspelt(path):
        return Source("hub", model)
    raise UsageError(f"{key}: the folder {path.resolve()} does not exist. Check the path.")


def _gguf(file: Path, key: str) -> Source:
    if not file.is_file():
        raise UsageError(f"{key}: the file {file} does not exist. Check the path.")
    with file.open("rb") as content:
        if content.read(4) != b"GGUF":
            raise UsageError(f"{key}: {file} is not a GGUF file. It may be a Git LFS pointer; download it again.")
    if re.search(r"-\d{5}-of-\d{5}$", file.stem):
        raise UsageError(f"{key}: {file} is one part of several. Join them with `llama-gguf-split --merge`.")
    return Source("gguf", str(file))


def _graph(path: Path, key: str) -> Source | None:
    kinds = {".onnx": "onnx", ".xml": "openvino"}
    if path.is_dir():
        if any(path.glob("*.safetensors")):
            return None
        names = ("openvino_model.xml", "openvino_decoder_model.xml", "model.xml", "model.onnx")
        path = next((path / name for name in names if (path / name).is_file()), path)
    if path.suffix.lower() not in kinds or path.is_dir():
        return None
    # Not resolved: in the Hub's cache it is a link, and its target has neither its name nor its neighbours.
    path = path.parent.resolve() / path.name
    for file in (path, path.with_suffix(".bin")) if path.suffix.lower() == ".xml" else (path,):
        if not file.is_file():
            raise UsageError(f"{key}: the file {file} does not exist. Check the path.")
    return Source(kinds[path.suffix.lower()], str(path))


def _looks_misspelt(path: Path) -> bool:
    """`models/enc` is a path and no Hub id if `models` is here. Publishers' names such as `timm` stay Hub ids."""
    return len(path.parts) == 2 and any(path.parent.glob("*/config.json"))


def public_name(name: str, kind: str | None) -> str:
    """A model's name without any local path."""
    return name if kind in ("hub", "builtin") else Path(name).name
