"""Generation on OpenVINO, from the stateful graphs that optimum-intel writes: the cache never leaves the runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from runner.backends.base import Call, Operator, RuntimeInfo, describe_generation
from runner.backends.openvino import ENCODER_FILE, OpenVINOOptions
from runner.backends.openvino.graphs import parts
from runner.backends.openvino.session import OpenVINOSession
from runner.backends.openvino.settings import read_type
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.generating import Tensors
from runner.models.stepping import Stepper


class OpenVINOGenerator(Stepper):
    def __init__(self, folder: Path, options: OpenVINOOptions, placement: Placement) -> None:
        self._decoder = OpenVINOSession(parts(folder)[0], options, placement)
        encoder = folder / ENCODER_FILE
        self._encoder = OpenVINOSession(encoder, options, placement) if encoder.exists() else None
        self._takes = _input_names(self._decoder)
        self._stateful = bool(self._decoder.request.query_state())
        if options.use_cache and not self._stateful:
            raise Unsupported("This OpenVINO graph holds no KV cache. Use backend.use_cache=false.")
        self._use_cache = options.use_cache
        self._feeds: dict[str, np.ndarray] = {}
        self._rows: np.ndarray | None = None
        self._all_logits = False
        vocabulary = self._decoder.compiled.outputs[0].get_partial_shape()[2].get_length()
        super().__init__(vocabulary, "cpu", use_cache=options.use_cache)

    def begin(self, source: Tensors, beams: int) -> None:
        self._decoder.request.reset_state()
        self._feeds, self._rows = {}, None
        if self._encoder:
            feeds = {name: source[name].numpy() for name in _input_names(self._encoder)}
            self.note("encoder", feeds)
            results = {"encoder_hidden_states": self._encoder.request.infer(feeds, share_outputs=True)[0]}
            if "attention_mask" in source:
                results["encoder_attention_mask"] = source["attention_mask"].numpy()
            for name in results.keys() & self._takes:
                self._feeds[name] = results[name].repeat(beams, 0) if beams > 1 else results[name]

    def step(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        if self._stateful and not self._use_cache:
            self._decoder.request.reset_state()
            self._rows = None
        if self._rows is None:
            self._rows = np.arange(len(ids), dtype=np.int32)
        given = {
            "input_ids": ids.numpy(),
            "decoder_attention_mask" if self._encoder else "attention_mask": mask.numpy(),
            "position_ids": positions.numpy(),
            "beam_idx": self._rows,
        }
        if "cache_position" in self._takes:
            given["cache_position"] = np.arange(mask.shape[1] - ids.shape[1], mask.shape[1])
        if "token_type_ids" in self._takes:
            given["token_type_ids"] = np.zeros_like(given["input_ids"])
        self._feeds.update((name, array) for name, array in given.items() if name in self._takes)
        self.note("decoder", self._feeds)
        logits = self._decoder.request.infer(self._feeds, share_inputs=True, share_outputs=True)[0]
        self._all_logits |= logits.shape[1] > 1
        return torch.from_numpy(logits)

    def reorder(self, rows: torch.Tensor) -> None:
        self._rows = rows.numpy().astype(np.int32)

    def read_back(self) -> RuntimeInfo:
        cache = read_type(self._decoder.compiled, "KV_CACHE_PRECISION") if self._use_cache else None
        return describe_generation(self._decoder.read_back(), cache, all_logits=self._all_logits)

    def inspect(self, call: Call) -> JsonObject:
        return self._decoder.inspect(call)

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        return self._decoder.profile(bind, calls, trace, self._encoder)


def _input_names(session: OpenVINOSession) -> set[str]:
    return {port.get_any_name() for port in session.compiled.inputs}
