"""Which files of a model folder matter, and a fingerprint that changes when they do."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from runner.errors import JobError
from runner.files import digest, file_digest
from runner.models.layout import ADAPTER_FILE, MODULES_FILE, read_json, sentence_layout

ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
SENTENCE_FILES = (MODULES_FILE, "config_sentence_transformers.json", "sentence_bert_config.json")
_CONFIGS = ("config.json", "generation_config.json", "preprocessor_config.json", ADAPTER_FILE, *SENTENCE_FILES)
TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "tokenizer.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "source.spm",
    "bpe.codes",
    "prophetnet.tokenizer",
    "spm_char.model",
    "vocab-src.json",
)
PREPROCESSOR_FILES = (
    *TOKENIZER_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "target.spm",
    "processor_config.json",
    "chat_template.jinja",
    "chat_template.json",
    # Each of these belongs to one family of tokenizers.
    *("byte_maps.json", "dict.txt", "emoji.json", "entity_vocab.json", "normalizer.json"),
    *("target_vocab.json", "vocab-tgt.json", "word_pronunciation.json", "word_shape.json"),
)
# In transformers' order of preference. It opens the second with weights_only=True, which runs no code.
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_INDEX = ".index.json"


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
    # Why the Hub could not be asked. `files` are then those that were downloaded before, which may not be all.
    failure: str | None = None


def weight_files(names: Iterable[str]) -> list[str]:
    """The file of the model's own weights, or the index of their shards. Empty if it has none."""
    listed = set(names)
    return [name for whole in _WEIGHTS for name in (whole, whole + _INDEX) if name in listed][:1]


def with_shards(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """Each name, and after an index the shards that it lists. The index is read only then, so it can be fetched."""
    for name in names:
        yield name
        if name.endswith(_INDEX):
            index = read_json(folder / name)
            shards = index.get("weight_map") if isinstance(index, dict) else None
            paths = sorted(map(PurePosixPath, set(map(str, shards.values())))) if isinstance(shards, dict) else []
            if not paths or any(path.is_absolute() or ".." in path.parts for path in paths):
                raise JobError(f"{folder / name} lists no shards inside the model's folder. Save the model again.")
            yield from (str(PurePosixPath(name).parent / path) for path in paths)


def needed_files(names: Iterable[str], wanted: WantedFiles, modules: Iterable[str] = ()) -> list[str]:
    """Leaves out the copies of the weights in other formats. `modules` are sentence-transformers' sub-folders."""
    names = sorted(names)
    top = [name for name in names if "/" not in name]
    # A saved copy of such a model can be loaded only with its tokenizer.
    wanted = replace(wanted, preprocessor=wanted.preprocessor or (wanted.weights and MODULES_FILE in top))
    needed = [name for name in top if name in _CONFIGS or (wanted.code and name.endswith(".py"))]
    needed += [name for name in top if wanted.preprocessor and name in PREPROCESSOR_FILES]
    for path in modules:
        inner = [name.removeprefix(f"{path}/") for name in names if name.startswith(f"{path}/")]
        # A layer cannot be built without its weights, which are small. An encoder can.
        weights = bool(weight_files(inner)) and (wanted.weights or not set(inner) & set(TOKENIZER_FILES))
        needed += [f"{path}/{name}" for name in needed_files(inner, replace(wanted, weights=weights))]
    if not wanted.weights:
        return needed
    adapter = [name for name in ADAPTER_WEIGHTS if name in top and ADAPTER_FILE in top][:1]
    if ADAPTER_FILE in top and not adapter:
        raise JobError(f"The model has {ADAPTER_FILE}, but no {ADAPTER_WEIGHTS[0]}. Add that, or remove the former.")
    if not (weight_files(top) or adapter or (MODULES_FILE in top and "config.json" not in top)):
        raise JobError(
            "The model has no model.safetensors or pytorch_model.bin. Add its weights, or time random ones with "
            "no_weights=true."
        )
    return needed + weight_files(top) + adapter


def is_adapter_alone(names: Iterable[str]) -> bool:
    listed = list(names)
    return ADAPTER_FILE in listed and not weight_files(listed)


def folder_fingerprint(folder: Path, wanted: WantedFiles) -> str:
    modules = sentence_layout(folder).paths
    files = (file for path in (".", *modules) if (folder / path).is_dir() for file in (folder / path).iterdir())
    names = needed_files((file.relative_to(folder).as_posix() for file in files), wanted, modules)
    names = list(with_shards(folder, names))
    for name in names:
        if not (folder / name).is_file():
            raise JobError(f"{folder / name} is missing. Copy or save the model again.")
    return digest({name: file_digest(folder / name) for name in names})


def graph_fingerprint(file: Path) -> str:
    """With the files that hold its weights, and the other half of an encoder-decoder."""
    if file.suffix.lower() == ".gguf":
        return file_digest(file)
    near = (file.stem, "encoder.onnx", "openvino_encoder_model")
    names = {path.name for path in file.parent.iterdir() if path.name.startswith(near) or path.suffix == ".data"}
    if file.suffix.lower() == ".onnx":
        for graph in (file, file.with_name("encoder.onnx")):
            # A graph that cannot be read is refused when it is loaded.
            with contextlib.suppress(Exception):
                names.update(_external_files(graph))
    return digest({name: file_digest(file.parent / name) for name in names if (file.parent / name).is_file()})


def _external_files(graph: Path) -> Iterator[str]:
    import onnx
    from onnx.external_data_helper import _get_all_tensors

    tensors: Iterable[Any] = _get_all_tensors(onnx.load(graph, load_external_data=False))
    return (entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location")
