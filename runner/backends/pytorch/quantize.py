"""Quantises a PyTorch model into a folder, so that the timed process never holds the float weights."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

from runner.backends._settings import keywords, largest_group
from runner.backends.base import Export, RefineInputs
from runner.backends.pytorch import PyTorchOptions
from runner.backends.pytorch.facts import describe_layers
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.machine.instructions import int8_target, overflows
from runner.models.load import load_model
from runner.models.model import Model
from runner.models.source import Source

Layers = dict[str, torch.nn.Linear]
# torchao's config for each layer that is to be quantised, by the layer's name.
LayerConfigs = dict[str, object]


def with_torchao(options: PyTorchOptions, inputs: RefineInputs, folder: Path) -> Export:
    from torchao.quantization import quantize_

    from runner.backends.pytorch.packed import linearize, pack

    model = float_model(inputs, options.dtype)
    linearize(model.module)
    layers = {name: layer for name, layer in model.module.named_modules() if type(layer) is torch.nn.Linear}
    settings = dict(options.quantization_config)
    # As in the other runtimes, only the weights give up a bit. torchao's reduce_range takes one from the inputs too.
    seven_bits = options.multiplies_in_int8 and inputs.placement.gpu is None and overflows(int8_target())
    seven_bits &= "reduce_range" not in settings
    if seven_bits:
        settings["reduce_range"] = True
    if options.quantization == "int4":
        method, configs = "weights only", _int4(model, layers, settings, inputs.placement.gpu)
    elif options.quantization == "int8-static":
        method, configs = "static", _static(model, layers, settings, inputs)
    else:
        method, configs = _int8(layers, settings)
    if inputs.placement.gpu is not None:
        model.module.to(inputs.placement.device)
    for name, config in configs.items():
        quantize_(layers[name], config)
        if seven_bits:
            layers[name].weight.act_quant_kwargs.reduce_range = False
    pack(model.module, folder)
    return describe_export("torchao", model.module, options.quantization, method)


def with_bnb(options: PyTorchOptions, inputs: RefineInputs, folder: Path) -> Export:
    four = options.quantization == "int4"
    settings: JsonObject = {"load_in_4bit": four, "load_in_8bit": not four}
    given = keywords(transformers.BitsAndBytesConfig, options.quantization_config)
    _must_agree(settings, given, options)
    if four:
        settings |= {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": options.dtype}
    config = transformers.BitsAndBytesConfig(**settings | given)
    spec = inputs.spec
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        model = _from_transformers(inputs, options)
        # transformers quantises only what it reads from a checkpoint.
        if spec.source.kind != "folder" or spec.no_weights or model.random_parameters or model.merged_adapter:
            model.module.save_pretrained(scratch)
            spec = dataclasses.replace(spec, source=Source("folder", scratch), no_weights=False, base=None)
        model = load_model(spec, options.dtype, quantization_config=config, device_map=inputs.placement.device)
        model.module.save_pretrained(folder)
    return describe_export("bitsandbytes", model.module, options.quantization, "weights only" if four else "dynamic")


def with_gptq(options: PyTorchOptions, inputs: RefineInputs, folder: Path) -> Export:
    from optimum.gptq import GPTQQuantizer

    model = _from_transformers(inputs, options)
    if model.task != "text-generation":
        raise Unsupported("gptq quantises decoder-only language models. Use quantization_scheme=torchao.")
    settings: JsonObject = {"bits": 4 if options.quantization == "int4" else 8}
    given = keywords(GPTQQuantizer, options.quantization_config, ("dataset", "batch_size", "pad_token_id"))
    _must_agree(settings, given, options)
    texts = [
        {"input_ids": torch.from_numpy(ids[mask > 0])[None], "attention_mask": torch.from_numpy(mask[mask > 0])[None]}
        for batch in inputs.calibration
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
    settings["group_size"] = largest_group([model.module.config.hidden_size]) or -1
    quantizer = GPTQQuantizer(dataset=texts, **settings | given)
    module = quantizer.quantize_model(model.module.to(inputs.placement.device), None)
    del module.config.quantization_config
    quantizer.dataset = None  # Or the user's texts would be written into the model's config.
    quantizer.save(module, folder)
    # Saving changes the weights' format, but not the config that says how to read them.
    module.config.quantization_config = quantizer.to_dict()
    module.config.save_pretrained(folder)
    return describe_export("gptqmodel", module, options.quantization, "weights only")


def float_model(inputs: RefineInputs, dtype: str) -> Model:
    spec = inputs.spec
    if spec.source.kind == "folder" and load_model(spec, skeleton=True).saved_quantization:
        raise Unsupported("The checkpoint is quantised already. Use backend.quantization=none, or name its original.")
    return load_model(spec, dtype)


def describe_export(library: str, module: torch.nn.Module, kind: str, method: str) -> Export:
    details = describe_layers(module)
    if details:
        details |= {"quantization": kind, "quantization_method": method}
    return Export(library, kind.removesuffix("-static"), {}, details)


def _from_transformers(inputs: RefineInputs, options: PyTorchOptions) -> Model:
    if inputs.spec.source.kind == "function":
        raise Unsupported(f"{options.scheme} quantises transformers' models only. Use quantization_scheme=torchao.")
    return float_model(inputs, options.dtype)


def _must_agree(settings: JsonObject, given: JsonObject, options: PyTorchOptions) -> None:
    for name in settings.keys() & given.keys():
        if settings[name] != given[name]:
            raise JobError(
                f"quantization_config.{name} contradicts backend.quantization={options.quantization}. Drop it."
            )


def _config(kind: Callable[..., object], settings: JsonObject, **defaults: object) -> object:
    # set_inductor_config would allow TF32 and change Inductor's settings for the whole process.
    return kind(**defaults | keywords(kind, settings, ("set_inductor_config", "version")), set_inductor_config=False)


def _int8(layers: Layers, settings: JsonObject) -> tuple[str, LayerConfigs]:
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, Int8WeightOnlyConfig

    if settings.pop("weight_only", False):
        return "weights only", dict.fromkeys(layers, _config(Int8WeightOnlyConfig, settings))
    return "dynamic", dict.fromkeys(layers, _config(Int8DynamicActivationInt8WeightConfig, settings))


def _int4(model: Model, layers: Layers, settings: JsonObject, gpu: int | None) -> LayerConfigs:
    from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig
    from torchao.quantization import Int4WeightOnlyConfig

    if gpu is not None and next(model.module.parameters()).dtype != torch.bfloat16:
        raise Unsupported("torchao's int4 kernel for GPUs computes in bfloat16. Add backend.dtype=bfloat16.")
    # The kernels need these multiples, and a language model's output layer loses too much accuracy.
    head = model.module.get_output_embeddings() if hasattr(model.module, "get_output_embeddings") else None
    fitting = {
        name: layer
        for name, layer in layers.items()
        if layer is not head and layer.in_features % 32 == 0 and layer.out_features % 16 == 0
    }
    size = largest_group((layer.in_features for layer in fitting.values()), (64, 32))
    if gpu is None:
        return dict.fromkeys(fitting, _config(PrototypeInt4WeightOnlyConfig, settings, group_size=size))
    config = _config(Int4WeightOnlyConfig, settings, group_size=size, int4_packing_format="tile_packed_to_4d")
    return dict.fromkeys(fitting, config)


def _static(model: Model, layers: Layers, settings: JsonObject, inputs: RefineInputs) -> LayerConfigs:
    """Min-max calibration: each layer's input gets one scale, which covers its range on the calibration examples."""
    from torchao.quantization import Int8StaticActivationInt8WeightConfig, MappingType, PerRow, PerTensor

    seen: dict[torch.nn.Module, tuple[float, float, int]] = {}

    def watch(layer: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        value = arguments[0]
        low, high, _ = seen.get(layer, (0.0, 1e-6, 0))
        seen[layer] = (min(low, float(value.min())), max(high, float(value.max())), value.dim())

    hooks = [layer.register_forward_pre_hook(watch) for layer in layers.values()]
    dtype = next(model.module.parameters(), torch.empty(0)).dtype
    with torch.no_grad():
        for batch in inputs.calibration:
            tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
            model({name: value.to(dtype) if value.is_floating_point() else value for name, value in tensors.items()})
    for hook in hooks:
        hook.remove()
    configs = {}
    for name, layer in layers.items():
        if layer in seen:
            low, high, rank = seen[layer]
            scale = (high - low) / 255
            configs[name] = _config(
                Int8StaticActivationInt8WeightConfig,
                settings,
                act_quant_scale=torch.full([1] * rank, scale),
                act_quant_zero_point=torch.full([1] * rank, round(-128 - low / scale), dtype=torch.int8),
                act_mapping_type=MappingType.ASYMMETRIC,
                granularity=[PerTensor(), PerRow()],
            )
    return configs
