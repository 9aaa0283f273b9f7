"""What a model folder holds beside transformers' own files: sentence-transformers' modules, or a PEFT adapter."""

import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from runner.errors import JobError

MODULES_FILE = "modules.json"
ADAPTER_FILE = "adapter_config.json"
# A model folder has at least one of these.
MAIN_FILES = ("config.json", MODULES_FILE, ADAPTER_FILE)


@dataclass(frozen=True)
class SentenceLayout:
    """The defaults are those of a folder without modules.json."""

    folder: Path
    # SentenceTransformer, CrossEncoder or another of the library's kinds.
    kind: str | None = None
    # The first module's class and sub-folder, and the same of each later one.
    encoder: str = "sentence_transformers.models.Transformer"
    encoder_path: str = ""
    layers: list[tuple[str, str]] = field(default_factory=list)
    prompts: dict[str, str] = field(default_factory=dict)
    truncate_dim: int | None = None

    @property
    def scores(self) -> bool:
        return self.kind == "CrossEncoder"

    @property
    def layer_names(self) -> list[str]:
        return [kind.rpartition(".")[2] for kind, _ in self.layers]

    @property
    def paths(self) -> list[str]:
        return list(filter(None, (self.encoder_path, *(path for _, path in self.layers))))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise JobError(f"{path} cannot be read ({error}). Save the model again.") from error


def sentence_layout(folder: Path) -> SentenceLayout:
    if not (folder / MODULES_FILE).exists():
        return SentenceLayout(folder)
    saved = folder / "config_sentence_transformers.json"
    try:
        settings = dict(read_json(saved)) if saved.exists() else {}
        first, *layers = ((str(item["type"]), str(item["path"])) for item in read_json(folder / MODULES_FILE))
        prompts = {name: text or "" for name, text in dict(settings.get("prompts") or {}).items()}
    except (LookupError, TypeError, ValueError) as error:
        raise JobError(f"{folder / MODULES_FILE} lists no modules that can be read. Save the model again.") from error
    kind = settings.get("model_type", "SentenceTransformer")
    layout = SentenceLayout(folder, kind, *first, layers, prompts, settings.get("truncate_dim"))
    if any(PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts for path in layout.paths):
        raise JobError(f"{folder / MODULES_FILE} points outside the model's folder. Save the model again.")
    return layout


def adapter_base(folder: Path) -> tuple[str, str | None]:
    """The name and revision of the model that the folder's adapter was trained on."""
    settings = read_json(folder / ADAPTER_FILE)
    if not isinstance(settings, dict) or not settings.get("base_model_name_or_path"):
        raise JobError(
            f"{folder / ADAPTER_FILE} names no base_model_name_or_path. Set it, or put the base's weights beside it."
        )
    return str(settings["base_model_name_or_path"]), settings.get("revision")
