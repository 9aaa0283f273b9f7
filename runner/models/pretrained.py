"""Models that transformers builds: built-in ones, and folders in its own or timm's layout."""

import inspect
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, suggest
from runner.extras import missing_extra
from runner.models import recipes
from runner.models.builtin import CATALOGUE
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.tasks import CUSTOM, TASKS


def load_transformers(
    spec: ModelSpec, dtype: torch.dtype, *, skeleton: bool, quantized_on: str = "cpu", **loading: Any
) -> Model:
    """A quantised checkpoint cannot be moved once it is loaded. `loading` holds more arguments of from_pretrained."""
    transformers.logging.disable_progress_bar()
    config = _config(spec)
    saved_dtype, quantized = str(config.dtype or "float32"), getattr(config, "quantization_config", None)
    if quantized and spec.no_weights:
        raise Unsupported("A quantised checkpoint has no random weights. Use its original, with backend.quantization.")
    if quantized:
        loading.setdefault("device_map", quantized_on)
    task = _find_task(config) if spec.task == "auto" else spec.task
    saved = next(iter(config.architectures or ()), "")
    trust: dict[str, bool] = {}
    if isinstance(config, recipes.TorchvisionConfig) and task in (None, "image-classification"):
        builder: Any = recipes.TorchvisionForImageClassification
        task, from_config = "image-classification", builder._from_config
    elif task is None and hasattr(transformers, saved):
        # A class that serves no task of ours, such as T5EncoderModel, runs as it was saved.
        builder = getattr(transformers, saved)
        task, from_config = CUSTOM if "For" in saved else "feature-extraction", builder._from_config
    else:
        task = task or "feature-extraction"
        builder, trust = _auto_class(config, task), {"trust_remote_code": spec.trust_remote_code}
        from_config = builder.from_config
    missing: list[str] = []
    try:
        if skeleton:
            with torch.device("meta"):
                module = from_config(config, **trust)
        elif spec.no_weights or spec.source.kind == "builtin":
            # Drawn in float32, so that every precision starts from the same weights.
            module = from_config(config, dtype=torch.float32, **trust)
            if spec.recipe:
                recipes.reinitialize(module)
            module.to(dtype)
        else:
            module, found = builder.from_pretrained(
                spec.source.location,
                config=config,
                dtype=dtype,
                use_safetensors=True,
                output_loading_info=True,
                **trust,
                **loading,
            )
            missing = sorted(found["missing_keys"])
    except ImportError as error:
        if "timm" in str(error):
            _need_timm()
        if quantized:
            raise Unsupported(f"The checkpoint's quantiser is not installed: {' '.join(str(error).split())}") from error
        raise
    constants = _constants(module, spec.forward_kwargs)
    model = Model(module, task, constants, random_parameters=missing, saved_as=saved if spec.task == "auto" else "")
    model.saved_dtype, model.saved_quantization = saved_dtype.removeprefix("torch."), quantized
    return model


def _need_timm() -> None:
    if remedy := missing_extra("timm"):
        raise JobError(f"This model {remedy}")


def _config(spec: ModelSpec) -> Any:
    if spec.recipe:
        return recipes.config_of(spec.recipe)
    if spec.source.kind == "builtin":
        architecture, settings = CATALOGUE[spec.source.location]
        return recipes.config_of({"transformers": architecture, "config": settings})
    path = Path(spec.source.location, "config.json")
    try:
        raw = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise JobError(f"{path} is no valid config ({error}). Save the model again.") from error
    if "pretrained_cfg" in raw:
        _need_timm()
        return transformers.TimmWrapperConfig.from_dict(raw)
    if "AutoConfig" in raw.get("auto_map", {}) and spec.trust_remote_code:
        return transformers.AutoConfig.from_pretrained(path.parent, trust_remote_code=True)
    if raw.get("model_type") in CONFIG_MAPPING_NAMES:
        # From the dict, since transformers' own reader refuses a file with a byte-order mark.
        return transformers.CONFIG_MAPPING[raw["model_type"]].from_dict(raw, name_or_path=str(path.parent))
    if "auto_map" in raw:
        raise JobError(
            "The model brings Python code of its own. Read it, and if you trust it add trust_remote_code=true."
        )
    raise Unsupported(
        f"transformers {transformers.__version__} does not know model_type {raw.get('model_type')!r} in config.json. "
        "Load the model yourself with model=FILE.py:FUNCTION."
    )


def _classes(config: Any, auto_name: str) -> list[str]:
    """The names of the classes that an Auto class would build for this config."""
    if remote := (getattr(config, "auto_map", None) or {}).get(auto_name):
        return [remote.rpartition(".")[2]]
    names = getattr(transformers, auto_name)._model_mapping._model_mapping.get(config.model_type, ())
    return [names] if isinstance(names, str) else list(names)


def _find_task(config: Any) -> str | None:
    saved = set(config.architectures or ())
    if config.model_type == "timm_wrapper" and not saved and config.num_labels:
        return "image-classification"
    for name, task in TASKS.items():
        if any(saved.intersection(_classes(config, auto)) for auto in task.auto_classes):
            return name
    return None


def _auto_class(config: Any, task: str) -> Any:
    serving = [auto for auto in TASKS[task].auto_classes if _classes(config, auto)]
    if not serving:
        possible = [name for name, other in TASKS.items() if any(_classes(config, auto) for auto in other.auto_classes)]
        remedy = f"Its tasks: {', '.join(possible)}." if possible else "Load it yourself with model=FILE.py:FUNCTION."
        raise Unsupported(f"A {config.model_type} model cannot do {task}. {remedy}")
    saved = set(config.architectures or ())
    return getattr(transformers, max(serving, key=lambda auto: bool(saved.intersection(_classes(config, auto)))))


def _constants(module: torch.nn.Module, forward_kwargs: JsonObject) -> JsonObject:
    parameters = inspect.signature(module.forward).parameters
    # A forward with **kwargs silently ignores a misspelt name.
    known = {*parameters, "output_hidden_states", "output_attentions"} - {"kwargs", "return_dict"}
    for name in forward_kwargs:
        if name not in known and not _takes_keyword(parameters, name):
            raise Unsupported(
                f"forward_kwargs.{name} is no argument of {type(module).__name__}. {suggest(name, known)}"
            )
    # Exported graphs return no KV cache, so PyTorch must not spend time on one either.
    if "use_cache" in parameters or ("kwargs" in parameters and getattr(module.config, "use_cache", False)):
        return {"use_cache": False, **forward_kwargs}
    return forward_kwargs


def _takes_keyword(parameters: Any, name: str) -> bool:
    """Whether `**kwargs` is annotated with a TypedDict that has `name`."""
    annotation = getattr(parameters.get("kwargs"), "annotation", None)
    return any(name in getattr(typed, "__annotations__", {}) for typed in getattr(annotation, "__args__", ()))
