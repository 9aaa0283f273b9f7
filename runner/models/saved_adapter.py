"""A PEFT adapter that was saved with the model, or in place of it. It is merged into the weights."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
from peft.utils import get_peft_model_state_dict, load_peft_weights

from runner.errors import JobError, Unsupported, short_message
from runner.models.adapters import PEFT_TASKS
from runner.models.layout import ADAPTER_FILE, read_json
from runner.models.weights import ADAPTER_WEIGHTS

_HEADS = ("classifier.weight", "score.weight", "classifier.out_proj.weight")


def describe_adapter(config: Any, folder: Path) -> str | None:
    """Gives the base's `config` the adapter's class and number of labels. Returns the adapter's task, if it has one."""
    settings = read_json(folder / ADAPTER_FILE)
    if saved_as := (settings.get("auto_mapping") or {}).get("base_model_class"):
        config.architectures = [saved_as]
    if any((folder / name).exists() for name in ADAPTER_WEIGHTS):
        for name, weight in _weights(folder).items():
            if name.endswith(_HEADS) and len(weight) != config.num_labels:
                config.num_labels = len(weight)
    return next((task for task, kind in PEFT_TASKS.items() if kind == settings.get("task_type")), None)


@contextlib.contextmanager
def without_adapter(folder: Path) -> Iterator[str]:
    """transformers would load the adapter itself, and can leave its weights newly initialised with only a log line."""
    with tempfile.TemporaryDirectory() as view:
        for file in folder.iterdir():
            if file.name != ADAPTER_FILE:
                Path(view, file.name).symlink_to(file)
        yield view


def merge_adapter(module: Any, folder: Path) -> tuple[Any, str, set[str]]:
    """The tuned module, the adapter's kind, and the names of the whole tensors that it brought, such as a head's."""
    settings, saved = peft.PeftConfig.from_pretrained(str(folder)), _weights(folder)
    kind = str(settings.peft_type.value).lower()
    if settings.is_prompt_learning or getattr(module.config, "quantization_config", None):
        raise Unsupported(
            f"This {kind} adapter cannot be merged into its model's weights. Load both with model=FILE.py:FUNCTION."
        )
    try:
        tuned = peft.PeftModel.from_pretrained(module, str(folder), config=settings, torch_device="cpu")
        wanted = get_peft_model_state_dict(tuned, save_embedding_layers=False)
        merged = tuned.merge_and_unload()
    except (ValueError, RuntimeError, KeyError, AttributeError) as error:
        raise JobError(f"The adapter does not fit its model ({short_message(error)}). Check its base.") from error
    # PEFT only warns of these, and the model would then answer as its base does.
    if lacking := sorted(wanted.keys() - saved.keys()):
        raise JobError(f"The adapter lacks {lacking[0]}, so it was trained on another model or task. Check `task`.")
    return merged, kind, {name.removeprefix("base_model.model.") for name in saved}


def _weights(folder: Path) -> dict[str, Any]:
    return load_peft_weights(str(folder), device="cpu", local_files_only=True)
