"""Training steps in PyTorch, as transformers' Trainer takes them, without its logging and data loading."""

import contextlib
import hashlib
import itertools
import time
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.parallel import DistributedDataParallel

from runner.backends.base import Call, RuntimeInfo
from runner.backends.pytorch import PyTorchOptions
from runner.backends.pytorch.session import PyTorchSession
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.source import ModelSpec
from runner.models.training_labels import first_step, loss_of
from runner.schema.training import TrainingArguments

_PHASES = ("forward_s", "backward_s", "optimizer_s")


class PyTorchTrainer(PyTorchSession):
    def __init__(self, options: PyTorchOptions, spec: ModelSpec, placement: Placement, given: JsonObject) -> None:
        super().__init__(options, spec, None, placement)
        self._origin = spec, placement
        self._arguments = arguments = TrainingArguments(**given)
        module = self.model.caller.train()
        if self.model.saved_quantization and not options.peft_strategy:
            raise Unsupported("A quantised checkpoint can train only an adapter. Add backend.peft_strategy=lora.")
        if arguments.gradient_checkpointing:
            if not getattr(self.model.module, "supports_gradient_checkpointing", False):
                raise Unsupported(f"{type(self.model.module).__name__} has no gradient checkpointing. Drop it.")
            self.model.module.gradient_checkpointing_enable({"use_reentrant": False})
        self._trained = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
        if not self._trained:
            raise Unsupported("The model has no parameter to train. Use scenario=inference.")
        self._optimizer = _optimizer(self._trained, arguments)
        self._schedule = transformers.get_scheduler(
            arguments.lr_scheduler_type, self._optimizer, arguments.warmup_steps, arguments.max_steps
        )
        self._scaler = torch.amp.GradScaler(self.device.type, enabled=self.autocast == "float16")
        self._forward: torch.nn.Module = module
        if placement.ranks > 1:
            self._forward = _with_ddp(module, self.device, arguments)
            torch.manual_seed(spec.seed + placement.rank)  # Each rank has its own dropout.
        self._batches: list[dict[str, torch.Tensor]] = []
        self._marks: list[Any] = []
        self._losses: list[torch.Tensor] = []

    def feed(self, batches: list[dict[str, np.ndarray]]) -> None:
        self._batches = [{name: self.place(array) for name, array in batch.items()} for batch in batches]
        self._marks.clear()
        self._losses.clear()
        self.synchronize()

    def step(self) -> None:
        count, max_norm = len(self._batches), self._arguments.max_grad_norm
        self._mark()
        for number, batch in enumerate(self._batches, 1):
            # Ranks exchange their gradients once a step.
            skip_sync = number < count and isinstance(self._forward, DistributedDataParallel)
            with self._forward.no_sync() if skip_sync else contextlib.nullcontext():
                with self.precision():
                    loss = loss_of(self.model, self._forward(**batch, **self.model.constants))
                self._mark()
                self._scaler.scale(loss / count if count > 1 else loss).backward()
            self._losses.append(loss.detach())
            self._mark()
        if max_norm:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(self._trained.values(), max_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._schedule.step()
        self._optimizer.zero_grad()
        self._mark()
        self.synchronize()

    def last_step(self) -> dict[str, float]:
        on_gpu = self.device.type == "cuda"
        spans = [a.elapsed_time(b) / 1e3 if on_gpu else b - a for a, b in itertools.pairwise(self._marks)]
        phases = dict(zip(_PHASES, (sum(spans[:-1:2]), sum(spans[1:-1:2]), spans[-1]), strict=True))
        return phases | {"loss": sum(map(float, self._losses)) / len(self._losses)}

    def first_step(self, batch: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Discards the trained model, and runs on a fresh copy of the untrained one."""
        del self.model, self._forward, self._optimizer, self._schedule, self._trained
        spec, placement = self._origin
        fresh = PyTorchSession(self.options, spec, None, placement)

        def forward(**inputs: Any) -> Any:
            with fresh.precision():
                return fresh.model.caller(**inputs)

        tensors = {name: fresh.place(array) for name, array in batch.items()}
        return list(first_step(fresh.model, forward, tensors).values())

    def read_back(self) -> RuntimeInfo:
        info = super().read_back()
        info.details["optimizer"] = type(self._optimizer).__name__
        info.details["trainable_parameters"] = sum(tensor.numel() for tensor in self._trained.values())
        info.details["gradient_checkpointing"] = bool(getattr(self.model.module, "is_gradient_checkpointing", False))
        if torch.distributed.is_initialized():
            info.details["collectives"] = torch.distributed.get_backend()
        return info

    def inspect(self, call: Call) -> JsonObject:
        """The digest shows whether ranks ended with equal weights."""
        digest = hashlib.sha256()
        for tensor in self._trained.values():
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        ended = {"trained_weights": digest.hexdigest()[:16], "learning_rate": self._schedule.get_last_lr()[0]}
        return super().inspect(call) | ended

    def _mark(self) -> None:
        """Notes the time. A GPU records an event instead, since waiting for it between phases would slow the step."""
        if self.device.type == "cuda":
            self._marks.append(event := torch.cuda.Event(enable_timing=True))
            event.record(torch.cuda.current_stream(self.device))
        else:
            self._marks.append(time.perf_counter())


def _optimizer(trained: dict[str, torch.Tensor], arguments: TrainingArguments) -> torch.optim.Optimizer:
    # As in Trainer, biases and normalisations do not decay.
    no_decay = {name for name in trained if "bias" in name or "norm" in name.lower() or ".ln_" in name}
    groups = [
        {"params": [trained[name] for name in trained if name not in no_decay], "weight_decay": arguments.weight_decay},
        {"params": [trained[name] for name in trained if name in no_decay], "weight_decay": 0.0},
    ]
    name, rate = arguments.optim, arguments.learning_rate
    if name.startswith("adamw"):
        betas = (arguments.adam_beta1, arguments.adam_beta2)
        return torch.optim.AdamW(groups, rate, betas, arguments.adam_epsilon, fused=name.endswith("fused") or None)
    if name == "adafactor":
        return transformers.Adafactor(groups, rate, scale_parameter=False, relative_step=False)
    return {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad, "rmsprop": torch.optim.RMSprop}[name](groups, rate)


def _with_ddp(module: torch.nn.Module, device: torch.device, arguments: TrainingArguments) -> DistributedDataParallel:
    on_gpu = device.type == "cuda"
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
    return DistributedDataParallel(
        module,
        device_ids=[device] if on_gpu else None,
        find_unused_parameters=arguments.ddp_find_unused_parameters,
        bucket_cap_mb=arguments.ddp_bucket_cap_mb,
    )
