"""CTranslate2's model, loaded for one job."""

import json
import math
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends.base import APPROXIMATES, BY_LOGITS, RuntimeInfo, describe_generation
from runner.backends.ctranslate2.runtime import CTranslate2, view
from runner.errors import Unsupported
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, unpadded
from runner.pipeline.records import DECODER_START
from runner.pipeline.settings import RuntimeSettings


def open_session(folder: Path, settings: RuntimeSettings) -> "_Session":
    runtime = CTranslate2(folder, settings)
    if runtime.hears:
        return _Whisper(runtime, settings)
    if settings.options["window_s"]:
        raise Unsupported("backend.window_s is for Whisper. Drop it.")
    config = json.loads((folder / settings.options["folder"] / "config.json").read_bytes())
    return _Translator(runtime, settings, lacks_padding=config["loader"] == "MarianMTLoader")


class _Session(ABC):
    def __init__(self, runtime: CTranslate2, settings: RuntimeSettings) -> None:
        self.runtime, self._settings = runtime, settings

    @abstractmethod
    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation: ...

    @abstractmethod
    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray: ...

    def read_back(self) -> RuntimeInfo:
        model = self.runtime.model
        # It does not tell its threads.
        info = RuntimeInfo(model.device, "float32", self._settings.threads, 1, {"checked_by": BY_LOGITS})
        if model.compute_type.startswith("int8"):
            info.details["kernel_dtype"] = "int8"
        # It ends a search by another rule than transformers does.
        is_approximated = {"window": self._settings.options["window_s"], "beams": self.runtime.has_searched_with_beams}
        if approximated := [name for name, found in is_approximated.items() if found]:
            info.details[APPROXIMATES] = approximated
        return describe_generation(info, "float32", all_logits=False)

    def _search(self, decoding: Decoding) -> dict[str, Any]:
        self.runtime.has_searched_with_beams |= decoding.num_beams > 1
        if decoding.sample:
            return {"sampling_topk": decoding.top_k, "sampling_temperature": decoding.temperature}
        return {"beam_size": decoding.num_beams}


class _Translator(_Session):
    def __init__(self, runtime: CTranslate2, settings: RuntimeSettings, *, lacks_padding: bool) -> None:
        super().__init__(runtime, settings)
        self._lacks_padding = lacks_padding

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        sources, marks, results = self._sources(prompt), list[float](), list[Any]()
        options: dict[str, Any] = self._search(decoding) | {"end_token": [], "sampling_topp": decoding.top_p}
        if self.runtime.callers > 1:
            options["max_batch_size"] = math.ceil(len(sources) / self.runtime.callers)

        def note_the_time(step: Any) -> bool:
            if step.batch_id == 0:
                marks.append(time.perf_counter())
            return False

        def run(count: int = decoding.new_tokens, **more: Any) -> Any:
            return self.runtime.translate(sources, max_decoding_length=count, **options, **more)

        def run_all() -> None:
            results[:] = run() if decoding.num_beams > 1 else run(callback=note_the_time)

        def tokens() -> np.ndarray:
            return np.array([[self.runtime.ids[name] for name in result.hypotheses[0]] for result in results])

        # With beams, it tells of no token before the last.
        return Generation(run_all, tokens, marks.clear, marks, (lambda: run(1)) if decoding.num_beams > 1 else None)

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        if tokens.max() >= len(self.runtime.names):
            raise Unsupported("The model writes its padding token, which CTranslate2 leaves out. Use backend=openvino.")
        results = self.runtime.translate(
            self._sources(prompt),
            target_prefix=list(map(self.runtime.named, tokens)),
            max_decoding_length=tokens.shape[1],
            end_token=[],
            return_logits_vocab=True,
        )
        logits = np.array([[np.array(result.logits[0][step]) for step in steps] for result in results])
        # That token is Marian's last, and its embedding is zero.
        return np.pad(logits, ((0, 0), (0, 0), (0, int(self._lacks_padding))))

    def _sources(self, prompt: Prompt) -> list[list[str]]:
        if prompt[DECODER_START].shape[1] > 1:
            raise Unsupported("CTranslate2 starts a text from one token. Drop decoder_sequence_length.")
        return list(map(self.runtime.named, unpadded(prompt)))


class _Whisper(_Session):
    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        if decoding.top_p < 1:
            raise Unsupported("CTranslate2's Whisper has no top_p. Drop scenario.top_p.")
        starts, results = self._starts(prompt), list[Any]()
        size = math.ceil(len(starts) / self.runtime.callers)
        shares = [slice(first, first + size) for first in range(0, len(starts), size)]
        given = [(view(prompt["input_features"][share]), starts[share]) for share in shares]
        options = self._search(decoding) | {"suppress_tokens": [self.runtime.ids["<|endoftext|>"]]}

        def run(count: int) -> list[Any]:
            begun = [self.runtime.write(*share, count, asynchronous=True, **options) for share in given]
            return [row.result() for rows in begun for row in rows]

        def run_all() -> None:
            results[:] = run(decoding.new_tokens)

        def tokens() -> np.ndarray:
            return np.array([result.sequences_ids[0] for result in results])

        return Generation(run_all, tokens, first_token=lambda: run(1))

    def logits_along(self, prompt: Prompt, tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        """In the full window, so that they show whether the conversion is right."""
        rows = []
        for features, start, forced in zip(prompt["input_features"], self._starts(prompt), tokens, strict=True):
            given = [start + forced.tolist()]
            [result] = self.runtime.write(view(features[None]), given, len(forced), return_logits_vocab=True)
            rows.append([np.array(result.logits[0][step]) for step in steps])
        return np.array(rows)

    def _starts(self, prompt: Prompt) -> list[list[int]]:
        if (prompt[DECODER_START][:, -1] != self.runtime.ids["<|notimestamps|>"]).any():
            raise Unsupported("CTranslate2 would add timestamps to this prompt. Drop decoder_sequence_length.")
        return prompt[DECODER_START].tolist()
