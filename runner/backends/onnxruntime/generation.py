"""Generation on ONNX Runtime: one graph serves the prompt and every later step, with the cache as flat tensors."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from runner.backends.base import Call, Operator, RuntimeInfo, describe_generation
from runner.backends.onnxruntime import ENCODER_FILE, FILE, OnnxRuntimeOptions
from runner.backends.onnxruntime.runtime import numpy_type
from runner.backends.onnxruntime.session import OnnxRuntimeSession
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.generate_loop import Tensors
from runner.models.stepping import Stepper


class OnnxRuntimeGenerator(Stepper):
    inspects_a_copy = True

    def __init__(self, folder: Path, options: OnnxRuntimeOptions, placement: Placement) -> None:
        self._decoder = OnnxRuntimeSession(folder / FILE, options, placement)
        encoder = folder / ENCODER_FILE
        self._encoder = OnnxRuntimeSession(encoder, options, placement, spin=False) if encoder.exists() else None
        # The cache's inputs, in the order of the outputs that replace them.
        self._past = [name.replace("present", "past") for name in self._decoder.outputs[1:]]
        if bool(self._past) != options.use_cache:
            raise Unsupported(
                f"This graph was exported for backend.use_cache={str(bool(self._past)).lower()}. Use that."
            )
        self._device = placement.device if self._decoder.binds else "cpu"
        self._state: dict[str, np.ndarray | torch.Tensor] = {}
        logits = self._decoder.session.get_outputs()[0]
        self._vocabulary, self._logits_type = logits.shape[-1], numpy_type(logits)
        super().__init__(self._vocabulary, self._device, use_cache=options.use_cache)

    def begin(self, source: Tensors, beams: int) -> None:
        self._state = {}
        if self._encoder:
            feeds = self._encoder.feeds({name: tensor.cpu().numpy() for name, tensor in source.items()})
            self.note("encoder", feeds)
            results = dict(zip(self._encoder.outputs, self._encoder.session.run(None, feeds), strict=True))
            if "attention_mask" in source:
                results["encoder_attention_mask"] = source["attention_mask"].cpu().numpy()
            for name in results.keys() & self._decoder.inputs.keys():
                self._state[name] = self._to_device(results[name].repeat(beams, 0) if beams > 1 else results[name])

    def step(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        state, decoder = self._state, self._decoder
        if self._past and self._past[0] not in state:
            for name in self._past:
                port = decoder.inputs[name]
                _, heads, _, width = port.shape
                state[name] = self._to_device(np.empty((len(ids), heads, 0, width), numpy_type(port)))
        for name, tensor in (("input_ids", ids), ("attention_mask", mask), ("position_ids", positions)):
            if name in decoder.inputs:
                state[name] = tensor if decoder.binds else tensor.numpy()
        self.note("decoder", state)
        if not decoder.example:
            decoder.example = {name: torch.as_tensor(value).cpu().numpy().copy() for name, value in state.items()}
        logits, *present = self._run_bound(*ids.shape) if decoder.binds else decoder.session.run(decoder.outputs, state)
        state.update(zip(self._past, present, strict=True))
        return torch.as_tensor(logits)

    def reorder(self, rows: torch.Tensor) -> None:
        chosen = rows.long() if self._decoder.binds else rows.numpy()
        for name in self._past:
            self._state[name] = self._state[name][chosen]

    def read_back(self) -> RuntimeInfo:
        cache = np.dtype(numpy_type(self._decoder.inputs[self._past[0]])).name if self._past else None
        return describe_generation(self._decoder.read_back(), cache, all_logits=False)

    def inspect(self, call: Call) -> JsonObject:
        return self._decoder.inspect(call)

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        return self._decoder.profile(bind, calls, trace, self._encoder)

    def _to_device(self, array: np.ndarray) -> np.ndarray | torch.Tensor:
        return torch.from_numpy(array).to(self._device) if self._decoder.binds else array

    def _run_bound(self, rows: int, length: int) -> list[torch.Tensor]:
        """Runs into PyTorch's buffers, so that the cache stays on the device even when beam search reorders it."""
        decoder = self._decoder
        kind = getattr(torch, np.dtype(self._logits_type).name)
        inputs: Tensors = self._state
        outputs = [torch.empty((rows, 1, self._vocabulary), dtype=kind, device=self._device)]
        for past in (inputs[name] for name in self._past):
            outputs.append(past.new_empty((*past.shape[:2], past.shape[2] + length, past.shape[3])))
        binding = decoder.session.io_binding()
        for bind, tensors in (
            (binding.bind_input, inputs.items()),
            (binding.bind_output, zip(decoder.outputs, outputs, strict=True)),
        ):
            for name, tensor in tensors:
                element = getattr(np, str(tensor.dtype).removeprefix("torch."))
                # An empty tensor has no address, and a binding needs one.
                bind(name, *decoder.device, element, tensor.shape, tensor.data_ptr() or outputs[0].data_ptr())
        binding.synchronize_inputs()
        decoder.session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return outputs
