"""CTranslate2 in the pipeline. A timed session holds the same class."""

import functools
import json
import math
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from runner.pipeline import whisper
from runner.pipeline.generation import Output, Rules
from runner.pipeline.next_token import likeliest_of
from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.settings import RuntimeSettings

_FOR_SPEECH = ("num_beams", "suppress_tokens", "begin_suppress_tokens")
# Its repetition_penalty spares the token that the decoder starts from, which transformers' does not.
_FOR_TEXTS = (
    *("num_beams", "suppress_tokens", "bad_words_ids", "no_repeat_ngram_size", "min_length", "min_new_tokens"),
    *("forced_bos_token_id", "forced_eos_token_id"),
)
_FRAMES_A_SECOND = 100
# A short window has this much silence after the clip.
_SILENCE_S = 2
# Speech has fewer tokens than this, beside a few for a very short clip. More are taken for a loop.
_TOKENS_A_SECOND, _SPARE_TOKENS = 10, 10
# Whisper's authors take a transcript for failed below this mean log-probability.
_LEAST_SCORE = -1.0
_RELEASE_S = 5


class CTranslate2:
    honours: Collection[str] = {*_FOR_SPEECH, *_FOR_TEXTS}

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        folder, self._window_s = folder / settings.options["folder"], settings.options["window_s"]
        self.hears = (folder / "vocabulary.json").exists()
        self.honours = _FOR_SPEECH if self.hears else _FOR_TEXTS
        kind = ctranslate2.models.Whisper if self.hears else ctranslate2.Translator
        # Its replicas share the weights.
        self.callers = min(settings.options["replicas"], settings.threads)
        threads = {"inter_threads": self.callers, "intra_threads": settings.threads // self.callers}
        self.model = kind(str(folder), compute_type=settings.options["compute_type"], **threads)
        # It takes and gives tokens by their names. Of two with one name, the first counts.
        vocabulary = folder / ("vocabulary.json" if self.hears else "shared_vocabulary.json")
        self.names: list[str] = json.loads(vocabulary.read_bytes())
        self.ids = {name: token for token, name in reversed(list(enumerate(self.names)))}
        self.has_searched_with_beams = False

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        if self.hears:
            whisper.transcribe(functools.partial(self._hear, rules), prompt["input_features"], rules, output)
        else:
            self.generate_together([prompt], rules, [output])

    def generate_together(self, prompts: Sequence[Arrays], rules: Rules, outputs: Sequence[Output]) -> None:
        sources, config = [self.named(prompt["input_ids"][0]) for prompt in prompts], rules.config
        options = self._search(rules) | self._constraints(rules)
        if "forced_bos_token_id" in config:
            options["target_prefix"] = [self.named([config["forced_bos_token_id"]])] * len(sources)
        forced_end = np.ravel(config.get("forced_eos_token_id", [])).tolist()

        def add(output: Output, token: int) -> bool:
            is_last = len(output.tokens) + 1 == rules.max_new_tokens
            return output.add(forced_end[0] if forced_end and is_last else token)

        if rules.beams == 1 and any(output.is_watched for output in outputs):
            self.translate(sources, callback=lambda step: not add(outputs[step.batch_id], step.token_id), **options)
            return
        for output, result in zip(outputs, self.translate(sources, **options), strict=True):
            for name in result.hypotheses[0]:
                add(output, self.ids[name])

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        if self.hears:
            start = [self.ids["<|startoftranscript|>"], self.ids["<|notimestamps|>"]]
            [result] = self.write(view(prompt["input_features"]), [start], 1, return_logits_vocab=True)
        else:
            source = self.named(prompt["input_ids"][0])
            [result] = self.translate([source], max_decoding_length=1, end_token=[], return_logits_vocab=True)
        return likeliest_of(np.array(result.logits[0][0]))

    def named(self, tokens: Any) -> list[str]:
        return [self.names[token] for token in tokens]

    def translate(self, sources: list[list[str]], callback: Callable[[Any], bool] | None = None, **options: Any) -> Any:
        """Without the library's own beams and limits on length. `callback` gets each token, and may end its row."""
        plain = {"beam_size": 1, "max_input_length": 0, "min_decoding_length": 0, "return_end_token": True}
        if callback is None:
            return self.model.translate_batch(sources, **plain | options)
        # Its thread lets go of the callback after it has answered, and aborts the process if Python is ending by then.
        relay, released = functools.partial(callback), threading.Event()
        weakref.finalize(relay, released.set)
        results = self.model.translate_batch(sources, callback=relay, **plain | options)
        del relay
        released.wait(_RELEASE_S)
        return results

    def write(self, heard: Any, starts: list[list[int]], most_tokens: int, **options: Any) -> Any:
        """Whisper's tokens, without its beams and its suppressed tokens. `heard` is a spectrogram, or its encoding."""
        plain = {"beam_size": 1, "suppress_tokens": [], "suppress_blank": False}
        # It writes at most half of this length, and at most what the tokens before the last of a start leave of it.
        length = max(2 * most_tokens, most_tokens + _task_tokens(starts[0], self.ids["<|notimestamps|>"]) - 1)
        return self.model.generate(heard, starts, max_length=length, **plain | options)

    def _search(self, rules: Rules) -> dict[str, Any]:
        config = rules.config
        if rules.samples:
            if rules.seed is not None:
                raise ModelError("CTranslate2 cannot sample from a seed. Leave that out.")
            return {f"sampling_{name.replace('_', '')}": config[name] for name in ("top_k", "top_p", "temperature")}
        self.has_searched_with_beams |= rules.beams > 1
        return {"beam_size": rules.beams, "length_penalty": config.get("length_penalty", 1.0)}

    def _constraints(self, rules: Rules) -> dict[str, Any]:
        config = rules.config
        banned = [[token] for token in config.get("suppress_tokens", ())]
        banned += [words for words in config.get("bad_words_ids", ()) if len(words) > 1 or words[0] not in rules.ends]
        # transformers' min_length counts the token that the decoder starts from.
        least = config.get("min_new_tokens", max(config.get("min_length", 0) - 1, 0))
        return {
            "end_token": rules.ends,
            "max_decoding_length": rules.max_new_tokens,
            "min_decoding_length": min(least, rules.max_new_tokens),
            "no_repeat_ngram_size": config.get("no_repeat_ngram_size", 0),
            # Marian's padding token is not in its vocabulary here.
            "suppress_sequences": [self.named(words) for words in banned if max(words) < len(self.names)],
        }

    def _hear(self, rules: Rules, window: np.ndarray, template: whisper.Start, with_timestamps: bool) -> whisper.Heard:
        """The encoder's time grows faster than its window, but too short a window makes Whisper repeat itself."""
        if self._window_s and not with_timestamps:
            seconds = whisper.sounding_frames(window) / _FRAMES_A_SECOND
            frames = 2 * math.ceil(max(self._window_s, seconds + _SILENCE_S) * _FRAMES_A_SECOND / 2)
            if frames < window.shape[-1]:
                most = min(round(seconds * _TOKENS_A_SECOND) + _SPARE_TOKENS, rules.max_new_tokens)
                heard, score = self._listen(rules, window[..., :frames], template, most)
                if heard.tokens[-1] in rules.ends and score > _LEAST_SCORE and not is_broken(heard.tokens[:-1]):
                    return heard
        return self._listen(rules, window, template, rules.max_new_tokens)[0]

    def _listen(
        self, rules: Rules, window: np.ndarray, template: whisper.Start, most_tokens: int
    ) -> tuple[whisper.Heard, float]:
        """Also returns the mean log-probability of its tokens."""
        encoded, config = self.model.encode(view(window)), rules.config
        start = [self._language(encoded) if token is None else token for token in template]
        options = self._search(rules) | {
            "suppress_tokens": [token for token in config.get("suppress_tokens", ()) if 0 <= token < len(self.names)],
            # The converter has stored the model's own.
            "suppress_blank": "begin_suppress_tokens" in config,
            "max_initial_timestamp_index": config.get("max_initial_timestamp_index", len(self.names)),
        }
        [result] = self.write(encoded, [start], most_tokens, return_scores=True, **options)
        tokens = result.sequences_ids[0]
        # It leaves out the token that ends the text.
        end = rules.ends[:1] if len(tokens) < most_tokens else []
        return whisper.Heard(start, tokens + end), result.scores[0]

    def _language(self, encoded: Any) -> int:
        likeliest, _ = self.model.detect_language(encoded)[0][0]
        return self.ids[likeliest]


def is_broken(tokens: list[int]) -> bool:
    """Whether a transcript is empty, or ends by saying again what it has said. Speech that does so only costs time."""
    says_twice = any(tokens[-size:] == tokens[-2 * size : -size] for size in range(2, len(tokens) // 2 + 1))
    ending = tokens[-6:]
    return not tokens or says_twice or any(tokens[place : place + 6] == ending for place in range(len(tokens) - 6))


def view(features: np.ndarray) -> Any:
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(features, np.float32))


def _task_tokens(start: list[int], no_timestamps: int) -> int:
    """How many of them come before any text."""
    return start.index(no_timestamps) + 1 if no_timestamps in start else len(start)
