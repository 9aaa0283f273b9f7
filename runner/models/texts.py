"""The user's texts, pairs and chats as tokens, made as the model's own library makes them."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from runner.codec import JsonObject
from runner.errors import JobError, short_message
from runner.models import gguf_file
from runner.models.inputs import pads_on_the_left, text_positions
from runner.models.media import Arrays, load_processor, open_image, processor_folder
from runner.models.model import Model
from runner.models.prompts import Chats
from runner.models.source import ModelSpec
from runner.models.weights import TOKENIZER_FILES
from runner.schema.examples import Example, ExampleCounts, Message

# One example's value at each position, by the input's name.
Row = dict[str, list[int]]


def has_tokenizer(spec: ModelSpec) -> bool:
    folders = filter(None, (spec.source.location, spec.base)) if spec.source.kind == "folder" else ()
    return spec.source.kind == "gguf" or any(Path(own, name).exists() for own in folders for name in TOKENIZER_FILES)


def load_tokenizer(spec: ModelSpec) -> Any:
    if spec.source.kind == "gguf":
        return gguf_file.read_tokenizer(spec)
    folder = processor_folder(spec, TOKENIZER_FILES, "tokenizer")
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)


class Texts:
    """`new_tokens` makes the texts prompts: they leave room for that many, and a decoder's are padded on the left."""

    def __init__(self, model: Model, spec: ModelSpec, counts: ExampleCounts, new_tokens: int) -> None:
        assert spec.examples is not None
        self._model, self._counts, self._generates = model, counts, bool(new_tokens)
        self._template = spec.examples.get("chat_template", "auto")
        self.tokenizer = self._load(spec)
        self.chats: Chats = {}
        config = model.module.config
        continues = self._generates and not config.is_encoder_decoder
        self._left = continues or pads_on_the_left(model)
        # A decoder classifier finds each text's end by the config's pad id, which its tokenizer may lack.
        own = getattr(config, "pad_token_id", None) if model.classifies else None
        ids = (own, self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0)
        self._pad = next(token for token in ids if isinstance(token, int) and token >= 0)
        self._width = None if spec.examples["own_lengths"] else spec.shapes.sequence_length
        self._limit = self._width
        if self._limit is None and (positions := text_positions(model)):
            self._limit = max(positions - new_tokens * continues, 1)
        if model.task in ("text-ranking", "sentence-similarity") and (most := self.tokenizer.model_max_length) < 10**9:
            self._limit = min(self._limit or most, most)

    def encode(self, examples: list[Example], counted: int) -> Arrays:
        rows = []
        for index, example in enumerate(examples):
            if not (example.text or example.messages):
                raise JobError(f"{example.place}: it has no text. Fill that in, or remove the line.")
            row, was_cut = self._row(example)
            if not (length := len(row["input_ids"])):
                raise JobError(f"{example.place}: its text gives no tokens. Remove it.")
            self._count(example, length, was_cut, index < counted)
            rows.append(row)
        width = self._width or max(len(row["input_ids"]) for row in rows)
        arrays = {name: np.full((len(rows), width), self._pad * (name == "input_ids"), np.int64) for name in rows[0]}
        for index, row in enumerate(rows):
            for name, values in row.items():
                arrays[name][index, slice(width - len(values), None) if self._left else slice(len(values))] = values
        return arrays | {"position_ids": np.maximum(arrays["attention_mask"].cumsum(1) - 1, 0)}

    def settings(self) -> JsonObject:
        """What a shipped script needs in order to make the same tokens."""
        lengths = {"max_length": self._limit, "fixed_length": self._width}
        return lengths | {"pad_id": self._pad, "pad_left": self._left, "prompts": {}}

    def _load(self, spec: ModelSpec) -> Any:
        return load_tokenizer(spec)

    def _count(self, example: Example, length: int, was_cut: bool, counts_too: bool) -> None:
        counts = self._counts
        counts["truncated"] += was_cut and counts_too
        counts["shortest"] = min(counts.get("shortest", length), length)
        counts["longest"] = max(counts.get("longest", length), length)
        if counts_too and self._template != "false" and (example.messages or self._template == "true"):
            counts["chats"] = counts.get("chats", 0) + 1

    def _row(self, example: Example) -> tuple[Row, bool]:
        """Also says whether it was cut."""
        chat = self._chat(example)
        texts = (self._text(example), example.pair) if chat is None else (self._rendered(example, chat), None)
        # A template writes its own special tokens.
        settings = {"add_special_tokens": chat is None, "return_attention_mask": True, "verbose": False}
        encoded = self.tokenizer(*texts, **settings)
        was_cut = self._limit is not None and len(encoded["input_ids"]) > self._limit
        if was_cut:
            # The end of a chat asks for the answer.
            side, self.tokenizer.truncation_side = self.tokenizer.truncation_side, "left" if chat else "right"
            encoded = self.tokenizer(*texts, truncation=True, max_length=self._limit, **settings)
            self.tokenizer.truncation_side = side
        row = {name: list(values) for name, values in encoded.items()}
        if chat and self._generates and not was_cut:
            self.chats[tuple(row["input_ids"])] = chat
        if self._model.task == "question-answering":
            parts = encoded.sequence_ids() if encoded.is_fast else row.get("token_type_ids", row["attention_mask"])
            row["context"] = [int(part == (1 if example.pair else 0)) for part in parts]
        return (row if chat else self._without_doubles(row, str(texts[0]), example.pair)), was_cut

    def _text(self, example: Example) -> str:
        return example.text or "\n".join(message["content"] for message in self._messages(example))

    def _without_doubles(self, row: Row, text: str, pair: str | None) -> Row:
        """A text may already have the special token that the tokenizer adds at its start or end."""
        ids, keep = row["input_ids"], [0, len(row["input_ids"])]
        if len(ids) > 1 and ids[0] == ids[1] and self._is_added(ids[0], text.startswith, 0):
            keep[0] += 1
        if len(ids) > 2 and ids[-1] == ids[-2] and self._is_added(ids[-1], (pair or text).endswith, -1):
            keep[1] -= 1
        return {name: values[slice(*keep)] for name, values in row.items()}

    def _is_added(self, token: int, text_has: Any, end: int) -> bool:
        added = self.tokenizer("", return_attention_mask=False)["input_ids"]
        return bool(added) and added[end] == token and text_has(self.tokenizer.convert_ids_to_tokens(token))

    def _messages(self, example: Example) -> list[Message]:
        """For a generation, without the answer that ends the chat."""
        content = "\n".join(filter(None, (example.text, example.pair)))
        messages = list(example.messages or [Message(role="user", content=content)])
        while self._generates and messages[-1]["role"] == "assistant":
            messages.pop()
        return messages

    def _chat(self, example: Example) -> list[Message] | None:
        wrapped = self._template == "true" or (self._template == "auto" and example.messages)
        return self._messages(example) if wrapped else None

    def _rendered(self, example: Example, chat: list[Any], owner: Any = None) -> str:
        owner = owner or self.tokenizer
        if not owner.chat_template:
            raise JobError("The model has no chat template. Use an instruct model, or add chat_template=false.")
        try:
            return owner.apply_chat_template(
                chat, add_generation_prompt=chat[-1]["role"] != "assistant", tokenize=False
            )
        except Exception as error:  # A template may raise anything, such as for roles that do not alternate.
            raise JobError(
                f"{example.place}: the chat template refuses it ({short_message(error)}). Mend it."
            ) from error


class Sentences(Texts):
    """Through sentence-transformers' own first module, which knows the folder's length limit and letter case."""

    def _load(self, spec: ModelSpec) -> Any:
        from runner.models.sentences import text_preprocessor

        self._layout = self._model.module.layout
        if not self._layout.encoder_path:
            processor_folder(spec, TOKENIZER_FILES, "tokenizer")
        self._first_module = text_preprocessor(self._model.module, spec.trust_remote_code)
        return self._first_module.tokenizer

    def settings(self) -> JsonObject:
        prompts = {
            role or "": (prompt, self._row(Example("", "a", role=role))[0]["pooling_mask"].index(1))
            for role in (None, "query", "passage")
            if (prompt := self._layout.prompt_for(role))
        }
        return super().settings() | {"prompts": prompts}

    def _row(self, example: Example) -> tuple[Row, bool]:
        chat, role = self._chat(example), example.role
        text, prompt = self._rendered(example, chat) if chat else self._text(example), self._layout.prompt_for(role)
        given = (text, example.pair) if example.pair else text
        task = {"task": "query" if role == "query" else "document"} if role else {}
        features = self._first_module.preprocess([given], prompt=prompt, max_length=self._limit, **task)
        names = [name for name in ("input_ids", "attention_mask", "token_type_ids") if name in features]
        row = {name: features[name][0].tolist() for name in names}
        length, start = len(row["input_ids"]), features.get("prompt_length", 0)
        row["pooling_mask"] = [int(place >= start) for place in range(length)]
        whole = length == self._limit and self.tokenizer(prompt + text, example.pair, verbose=False)["input_ids"]
        return row, len(whole or ()) > length


class TextsWithImages(Texts):
    """For a vision-language model, whose processor puts in the tokens that stand for the image."""

    def _load(self, spec: ModelSpec) -> Any:
        self._processor = load_processor(transformers.AutoProcessor, spec)
        return self._processor.tokenizer

    def encode(self, examples: list[Example], counted: int) -> Arrays:
        prompts, tokenizer = [self._prompt(example) for example in examples], self.tokenizer
        tokenizer.padding_side, tokenizer.pad_token_id = "left" if self._left else "right", self._pad
        padding = {"padding": "max_length", "max_length": self._width} if self._width else {"padding": True}
        has_start = bool(tokenizer.bos_token) and prompts[0].startswith(tokenizer.bos_token)
        images = [[open_image(example)] for example in examples]
        encoded = self._processor(
            images=images, text=prompts, add_special_tokens=not has_start, return_tensors="pt", **padding
        )
        for index, (example, mask) in enumerate(zip(examples, encoded["attention_mask"], strict=True)):
            if self._limit and (length := int(mask.sum())) > self._limit:
                raise JobError(f"{example.place}: with its image it has {length} tokens, of {self._limit} that fit.")
            self._count(example, int(mask.sum()), False, index < counted)
        takes = inspect.signature(self._model.module.forward).parameters
        return {name: encoded[name].numpy() for name in takes if name in encoded}

    def _prompt(self, example: Example) -> str:
        marker, text = str(self._processor.image_token), self._text(example)
        if self._template == "false" or not self._processor.chat_template or (example.text and marker in text):
            return text if marker in text else f"{marker}\n{text}".strip()
        chat: list[Any] = [
            {"role": message["role"], "content": [{"type": "text", "text": message["content"].replace(marker, "")}]}
            for message in self._messages(example)
        ]
        next((own for own in chat if own["role"] == "user"), chat[0])["content"].insert(0, {"type": "image"})
        return self._rendered(example, chat, self._processor)
