"""Which files of a model folder matter, and a fingerprint that changes when they do."""

from collections.abc import Iterable
from pathlib import Path

from runner.errors import JobError
from runner.files import digest, file_digest

_CONFIGS = ("config.json", "generation_config.json", "preprocessor_config.json")
_PICKLED = (".bin", ".pt", ".pth", ".ckpt")


def needed_files(names: Iterable[str], *, weights: bool, code: bool) -> list[str]:
    """Leaves out tokenizers, and the copies of the weights in other formats that many repositories hold."""
    top = sorted(name for name in names if "/" not in name)
    needed = [name for name in top if name in _CONFIGS or (code and name.endswith(".py"))]
    if not weights:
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


def folder_fingerprint(folder: Path, *, weights: bool, code: bool) -> str:
    names = needed_files((path.name for path in folder.iterdir()), weights=weights, code=code)
    return digest({name: file_digest(folder / name) for name in names})
