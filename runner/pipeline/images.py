"""Reads image files, alone or with a text, through the model's own processor."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from runner.pipeline.records import InputError, Item, Layout, Record, Window, chat_field, check_fields, text_field
from runner.pipeline.settings import Settings
from runner.pipeline.texts import render
from runner.pipeline.tokens import Tokenizer

# Pillow reads many more, some of them through other programs.
_UPLOADED_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


class Upload(io.BytesIO):
    """A file's content, which a record holds in place of its name."""

    def __repr__(self) -> str:
        return "its file"


class ImageReader:
    fields = ("image",)

    def __init__(self, folder: Path, settings: Settings) -> None:
        import transformers

        reader = settings.reader
        self._grey = reader.grey
        self.tokenizer = Tokenizer(folder, reader.text, reader.trust_remote_code) if reader.text else None
        self._processor = getattr(transformers, reader.image_processor).from_pretrained(
            folder, trust_remote_code=reader.trust_remote_code, local_files_only=True
        )

    def read(self, record: Record) -> Item:
        check_fields(record, self.fields)
        image = open_image(file_field(record, "image"), grey=self._grey)
        return Item([{"pixel_values": np.stack(self._processor([image])["pixel_values"]).astype(np.float32)}])


class ImageAndTextReader:
    """For a vision-language model, whose processor puts in the tokens that stand for the image."""

    fields = ("image", "text", "text_pair", "messages")

    def __init__(self, folder: Path, settings: Settings) -> None:
        import transformers

        reader = settings.reader
        assert reader.text is not None
        self._settings, self._generates = reader.text, reader.generates
        self.tokenizer = Tokenizer(folder, reader.text, reader.trust_remote_code)
        self._processor = transformers.AutoProcessor.from_pretrained(
            folder, trust_remote_code=reader.trust_remote_code, local_files_only=True
        )

    def read(self, record: Record) -> Item:
        check_fields(record, self.fields)
        image, text = open_image(file_field(record, "image")), self._prompt(record)
        start, limit = self._settings.start_token, self._settings.max_length
        special = not (start and text.startswith(start))
        encoded = self._processor(images=[[image]], text=[text], add_special_tokens=special, return_tensors="pt")
        row = {name: tensor.numpy() for name, tensor in encoded.items()}
        length = row["input_ids"].shape[1]
        if limit and length > limit:
            raise InputError(f"with its image it has {length} tokens, of {limit} that fit. Shorten its text.")
        return Item([row], Layout([Window(length, self._settings.pad_left)]))

    def _prompt(self, record: Record) -> str:
        if "messages" in record:
            messages = chat_field(record)
        else:
            texts = [text_field(record, name) for name in ("text", "text_pair") if name in record]
            messages = [{"role": "user", "content": "\n".join(texts)}]
        marker, text = str(self._processor.image_token), "\n".join(message["content"] for message in messages)
        is_written_out = "text" in record and marker in text
        if self._settings.chats == "joined" or not self._processor.chat_template or is_written_out:
            return text if marker in text else f"{marker}\n{text}".strip()
        chat: list[Any] = [
            {"role": message["role"], "content": [{"type": "text", "text": message["content"].replace(marker, "")}]}
            for message in messages
        ]
        first_question = next((turn for turn in chat if turn["role"] == "user"), chat[0])
        first_question["content"].insert(0, {"type": "image"})
        return render(self._processor, chat, generates=self._generates)


def file_field(record: Record, name: str) -> Path | Upload:
    if isinstance(content := record.get(name), bytes):
        if not content:
            raise InputError(f"its {name} holds no file. Over HTTP, give the file's content in base64.")
        return Upload(content)
    path = Path(record[name] if isinstance(record.get(name), os.PathLike) else text_field(record, name))
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises for a name that is too long.
        raise InputError(f"its {name} file {str(path)[:200]} is missing. Check the path.")
    return path


def open_image(file: Path | Upload, *, grey: bool = False) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=_UPLOADED_FORMATS if isinstance(file, Upload) else None) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith(("I", "F")):  # Pillow would cut these off at 255, which makes most of them white.
                image = Image.fromarray(_eight_bits(np.asarray(image), image.mode))
            return image.convert("RGB").convert("L") if grey else image.convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image ({error}). Save it again, or remove it.") from error


def _eight_bits(values: np.ndarray, mode: str) -> np.ndarray:
    """Only 16 bits have a known white. For wider numbers, it is the least usual one that holds them all."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    if mode.startswith("I;16"):
        whites = [65535]
    elif mode == "F":
        whites = [1, 255, 65535]
    else:
        whites = [255, 65535]
    white = next((white for white in whites if values.max() <= white), values.max())
    return np.round(values.clip(0) / white * 255).astype(np.uint8)
