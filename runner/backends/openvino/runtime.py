"""OpenVINO in the pipeline. A timed session is compiled by the same function, and generates through the same class."""

import queue
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13

from runner.pipeline.records import Arrays
from runner.pipeline.settings import RuntimeSettings
from runner.pipeline.stepwise import Stepwise


def compile_model(
    core: openvino.Core, model: Path | openvino.Model, settings: RuntimeSettings
) -> openvino.CompiledModel:
    properties = {"INFERENCE_NUM_THREADS": settings.threads}
    if settings.streams > 1:
        properties["NUM_STREAMS"] = settings.streams
    properties |= settings.options["properties"]
    if settings.options["needs_vnni"] and _int8_overflows(core):
        model = _with_float_activations(core.read_model(model) if isinstance(model, Path) else model)
        properties["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0
    return core.compile_model(model, "CPU", properties)


def _with_float_activations(graph: openvino.Model) -> openvino.Model:
    """It keeps its int8 weights, and rounds nothing else."""
    for node in graph.get_ops():
        if node.get_type_name() == "FakeQuantize":
            node.output(0).replace(node.input_value(0))
    return graph


def _int8_overflows(core: openvino.Core) -> bool:
    """An x86 CPU without VNNI sums pairs of int8 products in 16 bits. So we try the largest such products."""
    given, low, high = opset13.parameter([1, 64], np.float32), np.float32(0), np.float32(255)
    weights = opset13.multiply(opset13.convert(np.full((64, 64), 127, np.int8), "f32"), np.float32(0.5))
    product = opset13.matmul(opset13.fake_quantize(given, low, high, low, high, 256), weights, False, True)
    compiled = core.compile_model(openvino.Model([product], [given]), "CPU", {"INFERENCE_NUM_THREADS": 1})
    return bool(compiled(np.full((1, 64), high))[0].min() < 0.9 * 64 * high * 127 * 0.5)


class Requests:
    """A compiled model, with an infer request for each stream."""

    def __init__(self, compiled: openvino.CompiledModel, streams: int) -> None:
        self.compiled, self.callers = compiled, streams
        self._ports = [(port.get_names(), port.get_element_type().to_dtype()) for port in compiled.inputs]
        self._idle: queue.SimpleQueue[openvino.InferRequest] = queue.SimpleQueue()
        for _ in range(streams):
            self.request = compiled.create_infer_request()
            self._idle.put(self.request)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        feeds = [inputs[min(names & inputs.keys())].astype(kind, copy=False) for names, kind in self._ports]
        request = self._idle.get()
        try:
            # The outputs are copies, since the next call writes over the request's own.
            return list(request.infer(feeds, share_inputs=True).to_tuple())
        finally:
            self._idle.put(request)


class OpenVINO(Requests):
    def __init__(self, folder: Path, settings: RuntimeSettings, file: str | None = None) -> None:
        compiled = compile_model(openvino.Core(), folder / (file or settings.options["file"]), settings)
        super().__init__(compiled, settings.streams)


class OpenVINOSteps(Stepwise):
    """On the stateful graphs that optimum-intel writes: the cache never leaves the runtime."""

    def __init__(self, folder: Path, settings: RuntimeSettings, open_graph: Callable[[str], Any] | None = None) -> None:
        """`open_graph` takes a file's name, and returns an object like OpenVINO above."""
        options, open_graph = settings.options, open_graph or (lambda name: OpenVINO(folder, settings, name))
        self.decoder: Any = open_graph(next(name for name in options["decoder_files"] if (folder / name).exists()))
        self.encoder: Any = open_graph(options["encoder_file"]) if (folder / options["encoder_file"]).exists() else None
        self.has_cache, self.is_stateful = options["use_cache"], bool(self.decoder.request.query_state())
        # What each graph was given last.
        self.encoder_feeds: Arrays = {}
        self.feeds: Arrays = {}
        self._takes = _input_names(self.decoder)
        self._source: Arrays | None = None
        self._encoded: Arrays = {}
        self._rows: np.ndarray | None = None

    def begin(self, source: Arrays, beams: int) -> None:
        self.decoder.request.reset_state()
        self._rows = None
        # Whisper begins twice on its first window, once to detect the language.
        if self.encoder and source is not self._source:
            self.encoder_feeds = {name: source[name] for name in _input_names(self.encoder)}
            states = self.encoder.request.infer(self.encoder_feeds, share_outputs=True)[0]
            mask = {"encoder_attention_mask": source["attention_mask"]} if "attention_mask" in source else {}
            self._source, self._encoded = source, {"encoder_hidden_states": states, **mask}
        taken = {name: array for name, array in self._encoded.items() if name in self._takes}
        self.feeds = {name: array.repeat(beams, 0) if beams > 1 else array for name, array in taken.items()}

    def step(self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if self.is_stateful and not self.has_cache:
            self.decoder.request.reset_state()
            self._rows = None
        if self._rows is None:
            self._rows = np.arange(len(ids), dtype=np.int32)
        given = {
            "input_ids": ids,
            "decoder_attention_mask" if self.encoder else "attention_mask": mask,
            "position_ids": positions,
            "beam_idx": self._rows,
        }
        if "cache_position" in self._takes:
            given["cache_position"] = np.arange(mask.shape[1] - ids.shape[1], mask.shape[1])
        if "token_type_ids" in self._takes:
            given["token_type_ids"] = np.zeros_like(ids)
        self.feeds.update((name, array) for name, array in given.items() if name in self._takes)
        return self.decoder.request.infer(self.feeds, share_inputs=True, share_outputs=True)[0]

    def reorder(self, rows: np.ndarray) -> None:
        self._rows = rows.astype(np.int32)


def _input_names(graph: Any) -> set[str]:
    return {port.get_any_name() for port in graph.compiled.inputs}
