"""What the model's own library answers to one record. The pipeline is checked against this.

Nothing here goes through our reader or decoder. It takes from the pipeline only the decoded image or audio, and the
choices that the library leaves to its caller, such as the length of a window.
"""

import contextlib
import functools
from pathlib import Path
from typing import Any

import torch
import transformers

from runner.codec import JsonObject
from runner.models import media
from runner.models.generation_config import saved_config
from runner.models.model import Model
from runner.models.source import ModelSpec
from runner.models.tokenizer import load_tokenizer
from runner.pipeline.decoders import LONGEST_SPAN
from runner.pipeline.images import open_image
from runner.pipeline.recordings import read_audio
from runner.pipeline.records import Answer, Arrays, Record
from runner.pipeline.settings import Settings, TextSettings
from runner.pipeline.whisper import encoding_once

_CLASSIFIERS = ("label", "labels", "regression")


class Library:
    def __init__(self, model: Model, spec: ModelSpec, settings: Settings) -> None:
        self.model, self._spec, self.settings = model, spec, settings
        self._text, self._module = settings.reader.text or TextSettings(), model.module
        self._pipelines: dict[str, Any] = {}
        self.name = "sentence-transformers" if self._text.prompts else "transformers"

    @property
    def preprocesses_alike(self) -> bool:
        """False where the pipeline has the Pillow version of the library's image processor, which rounds otherwise."""
        reader = self.settings.reader
        return reader.kind != "images" or reader.image_processor == type(self._image_processor).__name__

    @property
    def answers_otherwise(self) -> bool:
        """Whether it has an answer to each record, and may get it from other pixels than the pipeline's."""
        classifies = self.settings.decoder.kind in _CLASSIFIERS
        return classifies and self._has_answers and not self.preprocesses_alike

    @property
    def _has_answers(self) -> bool:
        reader = self.settings.reader
        return self.model.adapted is None and not reader.grey and not reader.decoder_start

    def answer(self, record: Record) -> Answer | None:
        """To a forward pass. None where the library has no answer of its own, beyond the model's outputs."""
        kind, reader = self.settings.decoder.kind, self.settings.reader
        if not self._has_answers:
            return None
        with torch.inference_mode():
            if self._text.prompts:
                return self._from_sentence_transformers(record)
            if kind in _CLASSIFIERS:
                return self._classified(record)
            if kind == "letters":
                return self._transcribed(record)
            if reader.kind != "texts" or self._chat(record):
                return None
            ways = {
                "embedding": self._mean_embedding,
                "entities": self._entities,
                "span": self._span,
                "masks": self._masks_filled,
            }
            return ways[kind](record) if kind in ways else None

    def tokens(self, record: Record) -> list[int]:
        """Of a text or a chat."""
        texts, settings = self._for_the_tokenizer(record)
        ids = self._tokenizer(*texts, add_special_tokens=settings["add_special_tokens"], verbose=False)["input_ids"]
        if self._text.max_length and len(ids) > self._text.max_length:
            settings["max_length"] = self._text.max_length - self._text.room
            return self._tokenizer(*texts, **settings)["input_ids"]
        return ids

    def generate(self, record: Record, prompt: Arrays, changes: JsonObject, max_new_tokens: int) -> Answer | None:
        """With the model's own generation config and these `changes`, without sampling. `prompt` is our reader's."""
        reader = self.settings.reader
        settings: dict[str, Any] = {}
        if reader.kind == "texts":
            ids = torch.tensor([self.tokens(record)])
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        elif reader.kind == "images" and reader.text:
            image = open_image(Path(record["image"]), grey=reader.grey)
            inputs = {"pixel_values": self._image_processor(image, return_tensors="pt")["pixel_values"]}
        elif reader.kind == "texts with images":
            # The reader does no more than to call the library's processor.
            inputs = {name: torch.from_numpy(prompt[name]) for name in reader.inputs}
        elif reader.kind == "recordings" and reader.text:
            wave, extractor = self._wave(record), self._extractor
            is_long = reader.audio.longer == "whole" and len(wave) > extractor.n_samples
            whole = {"truncation": False, "padding": "longest"} if is_long else {}
            rate = extractor.sampling_rate
            inputs = extractor(wave, sampling_rate=rate, return_tensors="pt", return_attention_mask=True, **whole)
            settings = {"return_timestamps": True} if is_long else {}
        else:
            return None
        config = self._module.generation_config = saved_config(self.model, self._spec, changes)
        if config.stop_strings:
            settings["tokenizer"] = self._tokenizer
        config.max_length, config.max_new_tokens, config.do_sample = None, max_new_tokens, False
        is_whisper = self._module.config.model_type == "whisper"
        once = encoding_once(self._module.get_encoder()) if is_whisper else contextlib.nullcontext()
        with torch.inference_mode(), once:
            tokens = self._module.generate(**inputs, **settings)[0].tolist()
        if not self._module.config.is_encoder_decoder:
            new = tokens[inputs["input_ids"].shape[1] :]
        elif is_whisper:
            new = tokens  # Its generate has dropped the tokens that it started from.
        else:
            new = tokens[1:]
        if new and config.eos_token_id is not None and new[-1] in torch.tensor(config.eos_token_id):
            new.pop()
        return {"text": self._tokenizer.decode(new, skip_special_tokens=True)}

    @functools.cached_property
    def _tokenizer(self) -> Any:
        tokenizer = load_tokenizer(self._spec)
        self._cuts_on = tokenizer.truncation_side
        tokenizer.model_max_length = self._text.max_length or tokenizer.model_max_length
        return tokenizer

    @functools.cached_property
    def _image_processor(self) -> Any:
        return media.load_image_processor(self.model, self._spec)

    @functools.cached_property
    def _extractor(self) -> Any:
        return media.load_processor(transformers.AutoFeatureExtractor, self._spec)

    @functools.cached_property
    def _library_model(self) -> Any:
        from runner.models.sentence_settings import load_library_model

        model = load_library_model(self.model, self._spec)
        if limit := self._text.max_length:
            model.max_seq_length = min(model.max_seq_length or limit, limit)
        return model

    def _pipeline(self, name: str, **parts: Any) -> Any:
        if name not in self._pipelines:
            self._pipelines[name] = getattr(transformers, f"{name}Pipeline")(model=self._module, device="cpu", **parts)
        return self._pipelines[name]

    def _wave(self, record: Record) -> Any:
        return read_audio(Path(record["audio"]), self._extractor.sampling_rate)

    def _chat(self, record: Record) -> str | None:
        messages = record.get("messages") if self._text.chats != "joined" else None
        if self._text.chats == "all" and not messages and "prompt" not in record:
            messages = [{"role": "user", "content": "\n".join(filter(None, _texts(record)))}]
        if not messages:
            return None
        asks = messages[-1]["role"] != "assistant"
        goes_on = self.settings.reader.generates and not asks
        return self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=asks, continue_final_message=goes_on, tokenize=False
        )

    def _for_the_tokenizer(self, record: Record) -> tuple[tuple[str, str | None], dict[str, Any]]:
        tokenizer, chat = self._tokenizer, self._chat(record)
        tokenizer.truncation_side = "left" if chat else self._cuts_on
        texts = (chat, None) if chat else _texts(record)
        has_special = bool(chat or (self._text.start_token and texts[0].startswith(self._text.start_token)))
        return texts, {"add_special_tokens": not has_special, "truncation": True}

    def _from_sentence_transformers(self, record: Record) -> Answer:
        model = self._library_model
        text, pair = _texts(record)
        if self.model.task == "text-ranking":
            scores = model.predict([(text, pair)], show_progress_bar=False).ravel().tolist()
            return {"score": scores[0]} if len(scores) == 1 else {"scores": {str(n): v for n, v in enumerate(scores)}}
        encode = {"query": model.encode_query, "passage": model.encode_document}.get(
            record.get("role", ""), model.encode
        )
        return {"embedding": encode(self._chat(record) or text, show_progress_bar=False).tolist()}

    def _classified(self, record: Record) -> Answer:
        config, kind = self._module.config, self.settings.reader.kind
        # Only the pipeline for texts reads all of this from the config.
        if config.problem_type == "regression":
            function = "none"
        elif config.problem_type == "multi_label_classification" or config.num_labels == 1:
            function = "sigmoid"
        else:
            function = "softmax"
        if kind == "texts":
            (text, pair), settings = self._for_the_tokenizer(record)
            pipeline = self._pipeline("TextClassification", tokenizer=self._tokenizer)
            found = pipeline({"text": text, "text_pair": pair}, top_k=None, **settings)
        elif kind == "images":
            pipeline = self._pipeline("ImageClassification", image_processor=self._image_processor)
            found = pipeline(open_image(Path(record["image"])), top_k=config.num_labels, function_to_apply=function)
        else:
            pipeline = self._pipeline("AudioClassification", feature_extractor=self._extractor)
            found = pipeline(self._wave(record), function_to_apply=function)
        scores = {str(one["label"]): one["score"] for one in found}
        answer = {"label": str(found[0]["label"]), "score": found[0]["score"]}
        if config.problem_type == "regression":
            return answer | {"scores": {label: scores[label] for label in self.settings.decoder.labels}}
        if config.problem_type == "multi_label_classification" and config.num_labels > 1:
            return answer | {"labels": {label: score for label, score in scores.items() if score > 0.5}}
        return answer

    def _transcribed(self, record: Record) -> Answer:
        parts = {"feature_extractor": self._extractor, "tokenizer": self._tokenizer}
        wave = self._wave(record)
        is_long = len(wave) > media.WINDOW_S * self._extractor.sampling_rate
        windows = {"chunk_length_s": media.WINDOW_S} if is_long else {}
        return {"text": self._pipeline("AutomaticSpeechRecognition", **parts)(wave, **windows)["text"]}

    def _mean_embedding(self, record: Record) -> Answer | None:
        if "text_pair" in record or "text" not in record:
            return None
        pipeline = self._pipeline("FeatureExtraction", tokenizer=self._tokenizer)
        vectors = pipeline(record["text"], truncation=True, return_tensors=True)[0]
        return {"embedding": vectors.mean(0).tolist()} if vectors.ndim == 2 else None

    def _entities(self, record: Record) -> Answer:
        text, tokenizer = _texts(record)[0], self._tokenizer
        # The pipeline pads a text's windows to one length.
        tokenizer.padding_side, tokenizer.pad_token_id = "right", self._text.pad_id
        found = self._pipeline("TokenClassification", tokenizer=tokenizer)(
            text, aggregation_strategy="simple", stride=self._text.overlap
        )
        entities = [
            {"label": one["entity_group"], "score": float(one["score"]), "start": one["start"], "end": one["end"]}
            for one in found
        ]
        return {"entities": [entity | {"text": text[entity["start"] : entity["end"]]} for entity in entities]}

    def _span(self, record: Record) -> Answer | None:
        """transformers 5 has no pipeline for it. Its tokenizer makes the windows, and each span of each is tried."""
        question, context, tokenizer = record["text"], record["text_pair"], self._tokenizer
        if len(tokenizer.tokenize(question)) > tokenizer.model_max_length // 2:
            return None
        windows = {"truncation": "only_second", "stride": self._text.overlap, "return_overflowing_tokens": True}
        encoded = tokenizer(question, context, **windows)
        spans = []
        for number, window in enumerate(encoded.encodings):
            names = [name for name in tokenizer.model_input_names if name in self.settings.reader.inputs]
            outputs = self._module(**{name: torch.tensor([encoded[name][number]]) for name in names})
            inside = [place for place, part in enumerate(window.sequence_ids) if part == 1]
            starts = outputs.start_logits[0, [0, *inside]].softmax(0)[1:]
            ends = outputs.end_logits[0, [0, *inside]].softmax(0)[1:]
            scores = torch.outer(starts, ends).triu().tril(LONGEST_SPAN - 1)
            first, last = divmod(int(scores.argmax()), len(inside))
            spans.append((float(scores.max()), window.offsets[inside[first]][0], window.offsets[inside[last]][1]))
        score, start, end = max(spans, key=lambda span: span[0])
        return {"text": context[start:end], "score": score, "start": start, "end": end}

    def _masks_filled(self, record: Record) -> Answer | None:
        if "text_pair" in record or self.tokens(record).count(self._tokenizer.mask_token_id) != 1:
            return None
        pipeline = self._pipeline("FillMask", tokenizer=self._tokenizer)
        return {"text": pipeline(_texts(record)[0], top_k=1, tokenizer_kwargs={"truncation": True})[0]["sequence"]}


def _texts(record: Record) -> tuple[str, str | None]:
    if "prompt" in record:
        return record["prompt"], None
    if "messages" in record:
        return "\n".join(message["content"] for message in record["messages"]), None
    return record["text"], record.get("text_pair")
