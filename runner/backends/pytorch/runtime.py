"""PyTorch in the pipeline. A timed session is set up by the same function, and generates through the same class."""

import contextlib
import functools
import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from runner.pipeline import next_token
from runner.pipeline.batcher import stack
from runner.pipeline.generation import Output, Rules, start_of
from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.settings import RuntimeSettings
from runner.pipeline.whisper import encoding_once


def set_up(settings: RuntimeSettings) -> None:
    torch.set_num_threads(settings.threads)
    if count := settings.options["inter_op_threads"]:
        # This can be set only once in a process.
        with contextlib.suppress(RuntimeError):
            torch.set_num_interop_threads(count)
    if (device := torch.device(settings.options["device"])).type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise ModelError(f"The model was measured on {device}, which PyTorch does not find here.")
        torch.cuda.set_device(device)  # Otherwise a CUDA context is made on the first GPU too.
    # cuDNN would compute float32 convolutions in TF32.
    torch.backends.cudnn.allow_tf32 = False


def place(array: np.ndarray, device: str | torch.device, dtype: str) -> torch.Tensor:
    tensor = torch.tensor(array, device=device)
    return tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor


class PyTorch:
    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        self._settings, self._model = settings, _load(folder, settings)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        tensors = {name: _placer(self._settings)(array) for name, array in inputs.items()}
        with torch.inference_mode():
            if self._settings.architecture == "SentenceModel":
                return [self._pooled(tensors).float().cpu().numpy()]
            found = self._model(**tensors, **self._settings.forward_kwargs)
        # A name such as hidden_states.0 leads into a tuple.
        outputs = (functools.reduce(_part, name.split("."), found) for name in self._settings.outputs)
        return [tensor.float().cpu().numpy() for tensor in outputs]

    def _pooled(self, tensors: dict[str, torch.Tensor]) -> torch.Tensor:
        """The pooling has a mask of its own, since each row may have another prompt to leave out."""
        mask = tensors.pop("pooling_mask", tensors["attention_mask"])
        first, *layers = self._model
        features = first(tensors | {"modality": "text"}) | {"attention_mask": mask}
        for layer in layers:
            features = layer(features)
        return (
            features["scores"]
            if "scores" in features
            else features["sentence_embedding"][:, : self._model.truncate_dim]
        )


class Generating:
    """Through transformers' own `generate`."""

    honours: Collection[str] = (
        *next_token.HONOURED,
        *("num_beams", "encoder_repetition_penalty", "exponential_decay_length_penalty", "remove_invalid_values"),
        *("top_h", "typical_p", "epsilon_cutoff", "eta_cutoff", "guidance_scale"),
        *("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold", "condition_on_prev_tokens"),
    )

    def __init__(
        self,
        module: Any,
        to_tensor: Callable[[np.ndarray], torch.Tensor],
        context: Any = contextlib.nullcontext,
        *,
        use_cache: bool = True,
    ) -> None:
        self._module, self._to_tensor, self._context, self._use_cache = module, to_tensor, context, use_cache
        # The rules hold all of it, and whatever they leave out would be taken from here.
        module.generation_config = transformers.GenerationConfig()

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        self.generate_together([prompt], rules, [output])

    def generate_together(self, prompts: Sequence[Arrays], rules: Rules, outputs: Sequence[Output]) -> None:
        inputs = {name: self._to_tensor(stack([prompt[name] for prompt in prompts])) for name in prompts[0]}
        config = transformers.GenerationConfig(max_new_tokens=rules.max_new_tokens, disable_compile=True)
        vars(config).update(rules.config, stop_strings=None, use_cache=self._use_cache)
        if config.temperature is not None:  # transformers refuses a whole number.
            config.temperature = float(config.temperature)
        if config.pad_token_id is None and rules.ends:  # Or it prints that it has chosen this one.
            config.pad_token_id = rules.ends[0]
        with torch.inference_mode(), self._context(), torch.random.fork_rng([], enabled=rules.seed is not None):
            if rules.seed is not None:
                torch.manual_seed(rules.seed)
            if rules.whisper:
                with encoding_once(self._module.get_encoder()):
                    self._transcribe(inputs["input_features"], config, rules, outputs[0])
            elif rules.beams > 1:
                found = self._module.generate(**inputs, generation_config=config)[:, start_of(prompts[0]).shape[1] :]
                for output, tokens in zip(outputs, found.tolist(), strict=True):
                    for token in tokens:
                        output.add(token)
            else:
                stop = _stopping(lambda tokens: [not goes_on for goes_on in map(Output.add, outputs, _last(tokens))])
                self._module.generate(**inputs, generation_config=config, stopping_criteria=stop)

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        with torch.inference_mode(), self._context():
            logits = self._module(**{name: self._to_tensor(array) for name, array in prompt.items()}).logits
        return next_token.likeliest_of(logits[0, -1].float().cpu().numpy())

    def _transcribe(self, features: torch.Tensor, config: Any, rules: Rules, output: Output) -> None:
        assert rules.whisper is not None
        with_timestamps = features.shape[-1] > rules.whisper.frames or bool(rules.config.get("return_timestamps"))
        start = len(rules.whisper.start_with_timestamps if with_timestamps else rules.whisper.start)
        was_cut = False

        def watch(tokens: torch.Tensor) -> list[bool]:
            nonlocal was_cut
            was_cut |= tokens.shape[1] - start >= rules.max_new_tokens and int(tokens[0, -1]) not in rules.ends
            return [False] * len(tokens)

        found = self._module.generate(
            features,
            attention_mask=torch.ones_like(features[:, 0], dtype=torch.long),
            generation_config=config,
            return_timestamps=with_timestamps,
            stopping_criteria=_stopping(watch),
        )
        output.add_window(found[0].tolist(), was_cut=was_cut)


class PyTorchGenerating(Generating):
    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        super().__init__(_load(folder, settings), _placer(settings))


def _load(folder: Path, settings: RuntimeSettings) -> Any:
    set_up(settings)
    transformers.logging.disable_progress_bar()
    dtype, name = getattr(torch, settings.options["dtype"]), settings.architecture
    local = {"local_files_only": True, "trust_remote_code": settings.trust_remote_code}
    if name == "SentenceModel":
        import sentence_transformers

        kind = (
            sentence_transformers.CrossEncoder
            if "logits" in settings.outputs
            else sentence_transformers.SentenceTransformer
        )
        return (
            kind(str(folder), device=settings.options["device"], model_kwargs={"dtype": dtype}, **local)
            .to(dtype)
            .eval()
        )
    # A class that came with the model is loaded through the Auto class that its config names for it.
    remote = json.loads((folder / "config.json").read_bytes()).get("auto_map", {}) if settings.trust_remote_code else {}
    name = next((auto for auto, path in remote.items() if str(path).endswith(f".{name}")), name)
    model = getattr(transformers, name).from_pretrained(folder, dtype=dtype, **local)
    return model.to(settings.options["device"]).eval()


def _placer(settings: RuntimeSettings) -> Callable[[np.ndarray], torch.Tensor]:
    return functools.partial(place, device=settings.options["device"], dtype=settings.options["dtype"])


def _part(outputs: Any, name: str) -> Any:
    return outputs[int(name) if name.isdigit() else name]


def _last(tokens: torch.Tensor) -> list[int]:
    return tokens[:, -1].tolist()


def _stopping(are_over: Callable[[torch.Tensor], list[bool]]) -> Any:
    def criterion(tokens: torch.Tensor, *more: Any, **named: Any) -> torch.Tensor:
        return torch.tensor(are_over(tokens), device=tokens.device)

    return transformers.StoppingCriteriaList([criterion])
