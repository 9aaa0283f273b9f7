"""Runs ONNX Runtime GenAI's model builder, which writes and quantises a graph from a checkpoint."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import onnx
import tokenizers
import transformers
from onnxruntime_genai.models import builder

from runner.backends._engine import must_be_a_decoder, tokenizer_of
from runner.backends.base import Export
from runner.backends.onnxruntime import FILE, graphs
from runner.backends.onnxruntime_genai import PADDED_FILE, OnnxRuntimeGenAIOptions
from runner.errors import Unsupported
from runner.models.load import load_model
from runner.models.source import ModelSpec


def build(options: OnnxRuntimeGenAIOptions, spec: ModelSpec, folder: Path) -> Export:
    skeleton = load_model(spec, skeleton=True)
    must_be_a_decoder(skeleton.module)
    if skeleton.saved_quantization:
        raise Unsupported("The checkpoint is quantised for PyTorch. Name its original, and set backend.quantization.")
    settings: dict[str, object] = {"prune_lm_head": "true", "hf_token": "false", "hf_remote": "false"}
    # A cache of the sliding window's size fails on any prompt that is longer than it.
    settings["windowed_kv_cache"] = "false"
    if options.quantization == "int4":
        # As on the other backends: the output layer loses too much accuracy in four bits.
        settings |= {"matmul_mixed_precision": "last_matmul:int8", "algo_config": "rtn"}
        # With that method, the builder misnames such a layer where the embedding shares it.
        if options.quantization_config.get("algo_config") == "default":
            settings["shared_embeddings"] = "false"
    listed = [f"{name}={value}" for name, value in (settings | options.quantization_config).items()]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        # Saved again, so that it gets the very weights of the reference, with any adapter merged.
        load_model(spec).module.save_pretrained(scratch)
        (tokenizer_of(spec) or _no_tokenizer()).save_pretrained(scratch)
        precision = "fp32" if options.quantization == "none" else options.quantization
        given = (None, scratch, str(folder), precision, "cpu", f"{scratch}/cache")
        try:
            builder.create_model(*given, **builder.parse_extra_options(*given, listed))
        except NotImplementedError as error:
            raise Unsupported(
                f"The GenAI model builder does not know {type(skeleton.module).__name__}. Use backend=onnxruntime."
            ) from error
    config = skeleton.module.config
    if getattr(config, "sliding_window", None) and not getattr(config, "layer_types", None):
        _slide_every_layer(folder, config.sliding_window)
    _write_for_padding(folder)
    written = graphs.describe("its model builder", folder / FILE)
    if written.details and int(options.quantization_config.get("accuracy_level", 4)) == 4:
        written.details["kernel_dtype"] = "int8"
    return dataclasses.replace(written, input_shapes={})


def _no_tokenizer() -> Any:
    """The builder insists on one."""
    empty = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=empty)


def _slide_every_layer(folder: Path, window: int) -> None:
    """The builder leaves the window out where the config lists no layer types, as Mistral's does not."""
    model = onnx.load(folder / FILE, load_external_data=False)
    sizes = [field for node in model.graph.node for field in node.attribute if field.name == "local_window_size"]
    if not sizes:
        raise Unsupported("The GenAI model builder drops this model's sliding_window. Use backend=onnxruntime.")
    for size in sizes:
        size.i = window
    onnx.save(model, folder / FILE)


def _write_for_padding(folder: Path) -> None:
    """The pruned graph reads the last column, which in a padded row is not its last token."""
    model = onnx.load(folder / FILE, load_external_data=False)
    pruning = [node for node in model.graph.node if "/prune/" in node.name]
    if pruning:
        whole, pruned = pruning[0].input[0], pruning[-1].output[0]
        for node in model.graph.node:
            node.input[:] = [whole if name == pruned else name for name in node.input]
    for node in pruning:
        model.graph.node.remove(node)
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "sequence_length"
    onnx.save(model, folder / PADDED_FILE)
