"""The user's own examples, through the model's own preprocessor and into batches."""

import dataclasses
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from runner.codec import decode
from runner.errors import JobError, Unsupported, suggest
from runner.models.inputs import make_inputs, text_positions
from runner.models.model import Inputs, Model
from runner.models.source import ModelSpec
from runner.models.weights import TOKENIZER_FILES
from runner.schema.examples import Example, ExampleCounts

_CLASSIFIERS = ("text-classification", "image-classification")


class Preprocessing:
    """`new_tokens` makes the texts prompts: they leave room for that many, and a decoder's are padded on the left."""

    def __init__(self, model: Model, spec: ModelSpec, new_tokens: int = 0) -> None:
        assert spec.examples is not None
        self._model, self._spec, self._path = model, spec, Path(spec.examples["path"])
        self._chosen, self._own_lengths = Path(spec.examples["chosen"]), spec.examples["own_lengths"]
        self._new_tokens = new_tokens
        # Made-up inputs show which ones the model takes, and refuse a length beyond its limit.
        shapes = dataclasses.replace(spec.shapes, sequence_length=2) if self._own_lengths else spec.shapes
        self._like = make_inputs(model, shapes, spec.seed)
        self._kind = "pixel_values" if self._path.is_dir() else "input_ids"
        mains = {"input_ids", "pixel_values"} & set(self._like.arrays)
        if mains != {self._kind} or model.task == "multiple-choice":
            given = "images" if self._path.is_dir() else "texts"
            raise Unsupported(
                f"`inputs` holds {given}, but this model takes {', '.join(self._like.arrays)} for {model.task}."
            )
        self._processor = self._image_processor() if self._path.is_dir() else self._tokenizer()
        self._labels = _label_numbers(model.module.config) if model.task in _CLASSIFIERS else {}
        self.counts = ExampleCounts(count=0, labelled=0, ignored_labels=0, truncated=0)

    def batches(self) -> Iterator[Inputs]:
        examples, size = self._examples(), self._spec.shapes.batch_size
        while batch := list(itertools.islice(examples, size)):
            filled = list(itertools.islice(itertools.cycle(batch), size))
            arrays = self._images(filled) if self._kind == "pixel_values" else self._texts(filled, len(batch))
            truth = {"counted": np.arange(size) < len(batch)}
            labelled = sum(example.label is not None for example in batch)
            self.counts["count"] += len(batch)
            if len(self._labels) > 1:
                truth["labels"] = np.array([self._label(example) for example in filled])
            self.counts["labelled" if "labels" in truth else "ignored_labels"] += labelled
            yield Inputs(self._completed(arrays), self._like.dynamic_axes, self._shapes(arrays), truth)

    def _examples(self) -> Iterator[Example]:
        with self._chosen.open("rb") as lines:
            yield from (decode(Example, json.loads(line)) for line in lines)

    def _tokenizer(self) -> Any:
        folder, decoder = Path(self._spec.source.location), not self._model.module.config.is_encoder_decoder
        # Without its files, transformers would make up an empty one.
        if not any((folder / name).exists() for name in TOKENIZER_FILES):
            raise JobError("The model has no tokenizer, which `inputs` needs. Save it beside the weights.")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=self._spec.trust_remote_code)
        tokenizer.padding_side = "left" if self._new_tokens and decoder else "right"
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
        self._length = None if self._own_lengths else self._spec.shapes.sequence_length
        if self._own_lengths and (limit := text_positions(self._model)):
            self._length = max(limit - (self._new_tokens if decoder else 0), 1)
        return tokenizer

    def _texts(self, examples: list[Example], counted: int) -> dict[str, np.ndarray]:
        rows = []
        for index, example in enumerate(examples):
            row = self._processor(example.text, example.pair, verbose=False)
            if self._length and len(row["input_ids"]) > self._length:
                row = self._processor(example.text, example.pair, truncation=True, max_length=self._length)
                self.counts["truncated"] += index < counted
            if not (length := len(row["input_ids"])):
                raise JobError(f"{example.place}: its text gives no tokens. Remove it.")
            self.counts["shortest"] = min(self.counts.get("shortest", length), length)
            self.counts["longest"] = max(self.counts.get("longest", length), length)
            rows.append(row)
        padding = {"padding": "longest"} if self._own_lengths else {"padding": "max_length", "max_length": self._length}
        padded = self._processor.pad(rows, **padding, return_attention_mask=True)
        return {name: np.array(values, np.int64) for name, values in padded.items()}

    def _image_processor(self) -> Any:
        if self._spec.shapes.height or self._spec.shapes.width:
            raise Unsupported("The model's own preprocessor sizes the images of `inputs`. Drop height and width.")
        folder = self._spec.source.location
        if self._model.module.config.model_type == "timm_wrapper":
            return transformers.TimmWrapperImageProcessor(self._model.module.config.pretrained_cfg)
        if not Path(folder, "preprocessor_config.json").exists():
            raise JobError(
                "The model has no preprocessor_config.json, which `inputs` needs. Save it beside the weights."
            )
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=self._spec.trust_remote_code)

    def _images(self, examples: list[Example]) -> dict[str, np.ndarray]:
        from PIL import Image, ImageOps

        images = []
        for example in examples:
            try:
                with Image.open(str(example.image)) as image:
                    grey = self._like.arrays["pixel_values"].shape[1] == 1
                    images.append(ImageOps.exif_transpose(image).convert("L" if grey else "RGB"))
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                raise JobError(f"{example.place} is no image that can be read ({error}). Remove it.") from error
        return {"pixel_values": self._processor(images, return_tensors="pt")["pixel_values"].float().numpy()}

    def _completed(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs that the model takes, and no others. A decoder gets its start token alone."""
        like = self._like.arrays
        if "decoder_input_ids" in like:
            arrays["decoder_input_ids"] = like["decoder_input_ids"][:, :1]
        return {name: arrays[name] if name in arrays else np.zeros_like(arrays["input_ids"]) for name in like}

    def _shapes(self, arrays: dict[str, np.ndarray]) -> dict[str, int]:
        shapes = {"batch_size": self._spec.shapes.batch_size}
        fixed = self._kind == "input_ids" and not self._own_lengths
        return shapes | {"sequence_length": arrays["input_ids"].shape[1]} if fixed else shapes

    def _label(self, example: Example) -> int:
        if example.label is None:
            return -1
        name = _plain(example.label)
        # A spreadsheet writes 1 as 1.0, or as 1,0.
        name = whole[1] if (whole := re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name)) else name
        if name not in self._labels:
            names = list(self._model.module.config.id2label.values())
            choices = suggest(example.label, names) if len(names) <= 20 else f"It has {names[0]}, {names[1]} and more."
            raise JobError(
                f"{example.place}: the model has no label {example.label!r}. {choices} Or use 0 to {len(names) - 1}."
            )
        return self._labels[name]


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _label_numbers(config: Any) -> dict[str, int]:
    """A whole name wins over one of ImageNet's synonyms, and both over an index, as classes may be called 1 to 5."""
    names = {int(number): str(name) for number, name in config.id2label.items()}
    if len(names) < 2:
        return {}
    synonyms = {_plain(part): number for number, name in names.items() for part in name.split(",")}
    return (
        {str(number): number for number in names} | synonyms | {_plain(name): number for number, name in names.items()}
    )
