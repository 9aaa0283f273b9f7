"""Generation on OpenVINO, for timing and calibration."""

from collections.abc import Callable
from pathlib import Path

import torch

from runner.backends.base import Call, Operator, RuntimeInfo, describe_generation
from runner.backends.openvino import OpenVINOOptions
from runner.backends.openvino.runtime import OpenVINOSteps
from runner.backends.openvino.session import OpenVINOSession
from runner.backends.openvino.settings import read_type
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.generate_loop import Tensors
from runner.models.stepping import Stepper


class OpenVINOGenerator(Stepper):
    def __init__(self, folder: Path, options: OpenVINOOptions, placement: Placement) -> None:
        self._steps = steps = OpenVINOSteps(
            folder, options.runtime_settings(placement), lambda name: OpenVINOSession(folder / name, options, placement)
        )
        if options.use_cache and not steps.is_stateful:
            raise Unsupported("This OpenVINO graph holds no KV cache. Use backend.use_cache=false.")
        self._decoder: OpenVINOSession = steps.decoder
        self._all_logits = False
        vocabulary = self._decoder.compiled.outputs[0].get_partial_shape()[2].get_length()
        super().__init__(vocabulary, "cpu", use_cache=options.use_cache)
        self.runtime = steps

    def begin(self, source: Tensors, beams: int) -> None:
        self._steps.begin({name: tensor.numpy() for name, tensor in source.items()}, beams)
        if self._steps.encoder:
            self.note("encoder", self._steps.encoder_feeds)

    def step(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        logits = self._steps.step(ids.numpy(), mask.numpy(), positions.numpy())
        self.note("decoder", self._steps.feeds)
        self._all_logits |= logits.shape[1] > 1
        return torch.from_numpy(logits)

    def reorder(self, rows: torch.Tensor) -> None:
        self._steps.reorder(rows.numpy())

    def read_back(self) -> RuntimeInfo:
        cache = read_type(self._decoder.compiled, "KV_CACHE_PRECISION") if self._steps.has_cache else None
        return describe_generation(self._decoder.read_back(), cache, all_logits=self._all_logits)

    def inspect(self, call: Call) -> JsonObject:
        return self._decoder.inspect(call)

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        return self._decoder.profile(bind, calls, trace, self._steps.encoder)
