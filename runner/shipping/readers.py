"""From a user's input to a model's arrays. One of these classes is copied into each predict.py.

So each may use only its bases, predict.py's own imports, and what it imports itself.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np


class Arrays:
    takes = 'a JSON object with one example of each input, such as {"input_ids": [5, 6]}'

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.open(folder)

    @staticmethod
    def record(text: str) -> dict[str, Any]:
        return {"arrays": json.loads(text)}

    def open(self, folder: Path) -> None:
        pass

    def batch(self, records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        raise ValueError("this model has no tokenizer or processor, so it takes arrays")

    def words(self, tokens: list[int]) -> str:
        return " ".join(map(str, tokens))


class Texts(Arrays):
    takes = "a text"

    @staticmethod
    def record(text: str) -> dict[str, Any]:
        return {"text": text}

    def open(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if self.settings["max_length"]:
            self.tokenizer.enable_truncation(self.settings["max_length"])

    def batch(self, records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        rows = [self.row(record) for record in records]
        if not all(row["input_ids"] for row in rows):
            raise ValueError("an input has no text")
        width = self.settings["fixed_length"] or max(len(row["input_ids"]) for row in rows)
        arrays = {}
        for name in rows[0]:
            fillings = ([self.settings["pad_id"] * (name == "input_ids")] * (width - len(row[name])) for row in rows)
            pairs = zip((row[name] for row in rows), fillings, strict=True)
            arrays[name] = np.array([fill + own if self.settings["pad_left"] else own + fill for own, fill in pairs])
        return arrays | {"position_ids": np.maximum(arrays["attention_mask"].cumsum(1) - 1, 0)}

    def row(self, record: dict[str, Any]) -> dict[str, list[int]]:
        # An embedder may want words before each text. Some leave their tokens out of the pooling.
        prompt, skipped = self.settings["prompts"].get(record.get("role") or "", ("", 0))
        ids, types, parts = self.encode(record, prompt)
        # A text may already have the special token that the tokenizer adds at its start or end.
        start = int(len(ids) > 1 and ids[0] == ids[1] and parts[0] is None and parts[1] is not None)
        end = len(ids) - (len(ids) > 2 and ids[-1] == ids[-2] and parts[-1] is None and parts[-2] is not None)
        row = {
            "input_ids": ids,
            "token_type_ids": types,
            "attention_mask": [1] * len(ids),
            "pooling_mask": [int(place >= skipped) for place in range(len(ids))],
            "context": [int(part == bool(record.get("text_pair"))) for part in parts],
        }
        return {name: values[start:end] for name, values in row.items()}

    def encode(self, record: dict[str, Any], prompt: str) -> tuple[list[int], list[int], list[int | None]]:
        """Each token's id and type, and which of the two texts it is from."""
        encoded = self.tokenizer.encode(prompt + record["text"], record.get("text_pair"))
        return encoded.ids, encoded.type_ids, encoded.sequence_ids

    def words(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()


class Chats(Texts):
    """Through transformers, which knows chat templates and the tokenizers that are written in Python."""

    def open(self, folder: Path) -> None:
        import transformers

        trusted = self.settings["trust_remote_code"]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)

    def encode(self, record: dict[str, Any], prompt: str) -> tuple[list[int], list[int], list[int | None]]:
        texts = [own for own in (record.get("text"), record.get("text_pair")) if own]
        messages = list(record.get("messages") or [{"role": "user", "content": "\n".join(texts)}])
        while "max_new_tokens" in self.settings and messages[-1]["role"] == "assistant":
            messages.pop()
        template = self.settings["chat_template"]
        if is_chat := template == "true" or (template == "auto" and "messages" in record):
            asks = messages[-1]["role"] != "assistant"
            texts = [self.tokenizer.apply_chat_template(messages, add_generation_prompt=asks, tokenize=False)]
        texts = texts or ["\n".join(message["content"] for message in messages)]
        # The end of a chat asks for the answer.
        self.tokenizer.truncation_side, most = "left" if is_chat else "right", self.settings["max_length"]
        encoded = self.tokenizer(
            prompt + texts[0], *texts[1:], add_special_tokens=not is_chat, truncation=bool(most), max_length=most
        )
        ids = encoded["input_ids"]
        types = encoded.get("token_type_ids", [0] * len(ids))
        return ids, types, encoded.sequence_ids() if encoded.is_fast else types


class Images(Arrays):
    takes = "an image file"

    @staticmethod
    def record(text: str) -> dict[str, Any]:
        return {"image": text}

    def open(self, folder: Path) -> None:
        import transformers

        kind = self.settings["processor"]
        self.processor = getattr(transformers, kind).from_pretrained(folder)

    def batch(self, records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        from PIL import Image, ImageOps

        images = []
        for record in records:
            with Image.open(record["image"]) as stored:
                image = ImageOps.exif_transpose(stored)
                if image.mode.startswith("I;16"):  # Pillow would cut these off at 255.
                    image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
                images.append(image.convert("RGB").convert(self.settings["image_mode"]))
        return {"pixel_values": np.stack(self.processor(images)["pixel_values"]).astype(np.float32)}


class Recordings(Arrays):
    takes = "an audio file"

    @staticmethod
    def record(text: str) -> dict[str, Any]:
        return {"audio": text}

    def open(self, folder: Path) -> None:
        import transformers

        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        if self.settings["transcribes"]:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def batch(self, records: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        import soundfile
        from scipy.signal import resample_poly

        rate, waves = self.extractor.sampling_rate, []
        for record in records:
            with Path(record["audio"]).open("rb") as file:
                channels, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
            waves.append(resample_poly(channels.mean(1), rate, own_rate).astype(np.float32))
        # Whisper hears a fixed number of samples, and pads to it by itself.
        padding = {} if hasattr(self.extractor, "n_samples") else {"padding": True, "return_attention_mask": True}
        lengths = np.array([len(wave) for wave in waves])
        encoded = self.extractor(waves, sampling_rate=rate, return_tensors="np", **padding)
        return {**encoded, "heard_share": lengths / lengths.max()}

    def words(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, group_tokens=False).strip()
