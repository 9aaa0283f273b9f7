"""Which files of a model folder matter, and a fingerprint that changes when they do."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from runner.errors import JobError
from runner.files import digest, file_digest

_CONFIGS = ("config.json", "generation_config.json", "preprocessor_config.json")
TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "tokenizer.model",
    "sentencepiece.bpe.model",
)
_PREPROCESSOR = (
    *TOKENIZER_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
)
_PICKLED = (".bin", ".pt", ".pth", ".ckpt")


@dataclass(frozen=True)
class WantedFiles:
    weights: bool
    code: bool
    preprocessor: bool = False


@dataclass(frozen=True)
class Listing:
    """The files of one commit of a Hub model."""

    commit: str
    files: list[str]
    cache_folder: str
    online: bool


def needed_files(names: Iterable[str], wanted: WantedFiles) -> list[str]:
    """Leaves out the copies of the weights in other formats that many repositories hold."""
    top = sorted(name for name in names if "/" not in name)
    needed = [name for name in top if name in _CONFIGS or (wanted.code and name.endswith(".py"))]
    needed += [name for name in top if wanted.preprocessor and name in _PREPROCESSOR]
    if not wanted.weights:
        return needed
    if "model.safetensors" in top:
        return [*needed, "model.safetensors"]
    if "model.safetensors.index.json" in top:
        return needed + [name for name in top if name.startswith("model") and ".safetensors" in name]
    if any(name.endswith(_PICKLED) and "model" in name for name in top):
        raise JobError(
            "The weights are pickled, and opening a pickle can run code. If you trust them, write them again with "
            "save_pretrained, which uses safetensors; or time random weights with no_weights=true."
        )
    raise JobError("The model has no model.safetensors. Add its weights, or time random ones with no_weights=true.")


def folder_fingerprint(folder: Path, wanted: WantedFiles) -> str:
    names = needed_files((path.name for path in folder.iterdir()), wanted)
    return digest({name: file_digest(folder / name) for name in names})


def graph_fingerprint(file: Path) -> str:
    """With the files beside it that may hold its weights, or the other half of an encoder-decoder."""
    near = (file.stem, "encoder.onnx", "openvino_encoder_model")
    beside = [path for path in file.parent.iterdir() if path.name.startswith(near) or path.suffix == ".data"]
    return digest({path.name: file_digest(path) for path in beside if path.is_file()})
