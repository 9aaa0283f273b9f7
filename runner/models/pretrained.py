"""Models that transformers builds: built-in ones, and folders in its own or timm's layout."""

import contextlib
import inspect
import json
import pickle
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

from runner.codec import JsonObject
from runner.errors import JobError, Unsupported, suggest
from runner.extras import require_extra
from runner.models import gguf_file, recipes
from runner.models.builtin import CATALOGUE
from runner.models.layout import SentenceLayout, sentence_layout
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.tasks import CUSTOM, TASKS

# No token has this id, so a decoder classifier that is given it as its pad id reads the last position.
NO_PAD_TOKEN = -1
# Tensors that many checkpoints keep from their pre-training, and that no task reads.
_LEFTOVERS = re.compile(r"pooler|position_ids|seq_relationship|masked_bias|attn\.bias|masked_spec_embed")


def load_transformers(
    spec: ModelSpec, dtype: torch.dtype, *, skeleton: bool, quantized_on: str = "cpu", **loading: Any
) -> Model:
    """A quantised checkpoint cannot be moved once it is loaded. `loading` holds more arguments of from_pretrained."""
    transformers.logging.disable_progress_bar()
    folder = Path(spec.source.location)
    layout = sentence_layout(folder) if spec.source.kind == "folder" else SentenceLayout(folder)
    config, task = _config_and_task(spec, layout)
    saved_dtype, quantized = str(config.dtype or "float32"), getattr(config, "quantization_config", None)
    if quantized and spec.no_weights:
        raise Unsupported("A quantised checkpoint has no random weights. Use its original, with backend.quantization.")
    if quantized:
        loading.setdefault("device_map", quantized_on)
    saved = next(iter(config.architectures or ()), "")
    pooled = task == "sentence-similarity" or (task == "text-ranking" and _scores_by_layers(layout))
    is_unknown = bool(saved) and task is None
    builder, task = _builder(config, None if pooled else task, encoder=pooled)
    try:
        model = _built(spec, layout, builder, config, dtype, skeleton=skeleton, **loading)
    except ImportError as error:
        if "timm" in str(error):
            require_extra("timm", "This model", JobError)
        if quantized:
            raise Unsupported(f"The checkpoint's quantiser is not installed: {' '.join(str(error).split())}") from error
        raise
    model.task, model.constants = task, _constants(model.module, spec.forward_kwargs)
    model.saved_dtype, model.saved_quantization = saved_dtype.removeprefix("torch."), quantized
    if pooled and model.module.main_input_name == "input_ids":
        return _with_layers(model, layout, spec)
    # A task that was asked for leaves out the checkpoint's own head on purpose.
    if spec.task != "auto" or spec.has_adapter:
        model.left_out.clear()
    elif is_unknown and saved != (built := type(model.module).__name__):
        raise Unsupported(
            f"transformers has no {saved}, and would build a {built}, without its head. Name the head with `task`, "
            "such as task=feature-extraction for none, or load it with model=FILE.py:FUNCTION."
        )
    if layout.layers:
        model.left_out.append(f"its {' and '.join(layout.layer_names)} from modules.json")
    if model.classifies and getattr(config, "pad_token_id", 0) is None and hasattr(model.module, "score"):
        model.module.config.pad_token_id = NO_PAD_TOKEN
    return model


def _config_and_task(spec: ModelSpec, layout: SentenceLayout) -> tuple[Any, str | None]:
    """The task is None for a class that serves none of ours."""
    encoder_folder = layout.folder / layout.encoder_path
    task = None
    if spec.task != "auto":
        task = spec.task
    elif layout.scores:
        task = "text-ranking"
    elif layout.kind == "SentenceTransformer":
        task = "sentence-similarity" if spec.pools else "feature-extraction"
    if task == "sentence-similarity" and not re.fullmatch(r"sentence_transformers\..*\.Transformer", layout.encoder):
        raise Unsupported(
            f"The model starts with a {layout.encoder}, and only a Transformer runs here. Load it with "
            "model=FILE.py:FUNCTION, or run a plain encoder with task=feature-extraction."
        )
    config = _config(
        spec, Path(spec.base) if spec.base and not (encoder_folder / "config.json").exists() else encoder_folder
    )
    if spec.has_adapter:
        require_extra("peft", "The model has an adapter, which")
        from runner.models.saved_adapter import describe_adapter

        adapter_task = describe_adapter(config, layout.folder)  # It also changes the config.
        task = task or adapter_task
    if spec.task == "auto" and layout.scores and "LogitScore" in layout.layer_names:
        task = None
    task = task or _find_task(config)
    reranks = hasattr(config, "sbert_ce_default_activation_function") or hasattr(config, "sentence_transformers")
    if spec.task == "auto" and (layout.scores or reranks) and task in ("text-classification", "text-ranking"):
        task = "text-ranking" if config.num_labels == 1 or _scores_by_layers(layout) else "text-classification"
    return config, task


def _scores_by_layers(layout: SentenceLayout) -> bool:
    return layout.scores and "Pooling" in layout.layer_names


def _builder(config: Any, task: str | None, *, encoder: bool) -> tuple[Any, str]:
    """The class that builds the model, and the model's task."""
    saved = next(iter(config.architectures or ()), "")
    if isinstance(config, recipes.TorchvisionConfig) and task in (None, "image-classification"):
        return recipes.TorchvisionForImageClassification, "image-classification"
    if encoder and config.is_encoder_decoder and _classes(config, "AutoModelForTextEncoding"):
        return transformers.AutoModelForTextEncoding, "feature-extraction"
    if task is None and hasattr(transformers, saved) and (not encoder or _find_task(config) is None):
        # A class that serves no task of ours, such as T5EncoderModel, runs as it was saved.
        return getattr(transformers, saved), CUSTOM if "For" in saved else "feature-extraction"
    task = task or "feature-extraction"
    return _auto_class(config, task), task


def _built(
    spec: ModelSpec, layout: SentenceLayout, builder: Any, config: Any, dtype: Any, *, skeleton: bool, **loading: Any
) -> Model:
    is_auto = hasattr(builder, "from_config")
    trust = {"trust_remote_code": spec.trust_remote_code} if is_auto else {}
    from_config = builder.from_config if is_auto else builder._from_config
    if skeleton:
        with torch.device("meta"):
            return Model(from_config(config, **trust), "", {})
    if spec.no_weights or spec.source.kind == "builtin":
        # Drawn in float32, so that every precision starts from the same weights.
        module = from_config(config, dtype=torch.float32, **trust)
        if spec.recipe:
            recipes.reinitialize(module)
        return Model(module.to(dtype), "", {})
    if spec.source.kind == "gguf":
        return Model(gguf_file.read(builder, spec, dtype=dtype, **loading), "", {})
    with contextlib.ExitStack() as stack:
        weights = str(spec.base or layout.folder / layout.encoder_path)
        if spec.has_adapter:
            from runner.models.saved_adapter import merge_adapter, without_adapter

            weights = stack.enter_context(without_adapter(Path(weights)))
            loading["ignore_mismatched_sizes"] = True  # The adapter may bring a head of another size.
        try:
            module, found = builder.from_pretrained(
                weights, config=config, dtype=dtype, weights_only=True, output_loading_info=True, **trust, **loading
            )
            kind, brought = None, set[str]()
            if spec.has_adapter:
                module, kind, brought = merge_adapter(module, layout.folder)
        except pickle.UnpicklingError as error:
            raise JobError(
                "The .bin weights hold more than tensors, and opening such a pickle can run code. If you trust them, "
                "write them again with save_pretrained; or time random weights with no_weights=true."
            ) from error
    missing = {*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])} - brought
    model = Model(module, "", {}, random_parameters=sorted(missing), merged_adapter=kind)
    if unread := sorted(name for name in found["unexpected_keys"] if not _LEFTOVERS.search(name)):
        model.left_out.append(f"{len(unread)} of its checkpoint's tensors, such as {unread[0]}")
    return model


def _with_layers(model: Model, layout: SentenceLayout, spec: ModelSpec) -> Model:
    from runner.models.sentence_model import SentenceModel

    model.module = SentenceModel(model.module, layout, model.constants, spec.trust_remote_code)
    model.task, model.constants = "text-ranking" if layout.scores else "sentence-similarity", {}
    # The encoder's own pooler is never read.
    model.random_parameters = [name for name in model.random_parameters if "pooler" not in name]
    model.left_out.clear()
    return model


def _config(spec: ModelSpec, folder: Path) -> Any:
    if spec.recipe:
        return recipes.config_of(spec.recipe)
    if spec.source.kind == "builtin":
        architecture, settings = CATALOGUE[spec.source.location]
        return recipes.config_of({"transformers": architecture, "config": settings})
    if spec.source.kind == "gguf":
        config = gguf_file.read(transformers.AutoConfig, spec)
        config.architectures = _classes(config, "AutoModelForCausalLM")
        return config
    path = folder / "config.json"
    try:
        raw = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise JobError(f"{path} is not a valid config ({error}). Save the model again.") from error
    if "pretrained_cfg" in raw:
        require_extra("timm", "This model", JobError)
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
                f"forward_kwargs.{name} is not an argument of {type(module).__name__}. {suggest(name, known)}"
            )
    # Exported graphs return no KV cache, so PyTorch must not spend time on one either.
    language = getattr(module.config, "text_config", module.config) if module.can_generate() else module.config
    if "use_cache" in parameters or ("kwargs" in parameters and getattr(language, "use_cache", False)):
        return {"use_cache": False, **forward_kwargs}
    return forward_kwargs


def _takes_keyword(parameters: Any, name: str) -> bool:
    """Whether `**kwargs` is annotated with a TypedDict that has `name`."""
    annotation = getattr(parameters.get("kwargs"), "annotation", None)
    return any(name in getattr(typed, "__annotations__", {}) for typed in getattr(annotation, "__args__", ()))
