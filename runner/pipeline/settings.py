"""All that the pipeline knows of one model. A shipped folder holds it as settings.json and labels.json."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

SETTINGS_FILE = "settings.json"
LABELS_FILE = "labels.json"
EXACT_FOLDER = "exact"

ReaderKind = Literal["arrays", "texts", "images", "texts with images", "recordings"]
DecoderKind = Literal[
    "outputs", "label", "labels", "regression", "score", "embedding", "entities", "span", "masks", "letters"
]


@dataclass(frozen=True)
class Prompt:
    """What an embedder or a reranker puts around a text of one role: query, passage, or "" for none."""

    role: str = ""
    before: str = ""
    # Set where a chat template wraps the text, or both texts of a pair. It then writes the special tokens too.
    between: str = ""
    after: str | None = None
    # The number of tokens at the start that the pooling leaves out, and at the end that are never cut.
    unpooled: int = 0
    uncut: int = 0
    max_length: int | None = None


@dataclass(frozen=True)
class TextSettings:
    # The light `tokenizers` library serves, unless transformers' class adds steps of its own.
    library: Literal["tokenizers", "transformers"] = "tokenizers"
    split_special_tokens: bool = False
    gives_token_types: bool = False
    # A longer text is cut to `max_length` less `room`, or read in windows that share `overlap` tokens.
    max_length: int | None = None
    room: int = 0
    overlap: int | None = None
    cut_left: bool = False
    # For a graph that takes one length.
    fixed_length: int | None = None
    pad_id: int = 0
    pad_left: bool = False
    pair: Literal["refused", "allowed", "needed"] = "allowed"
    # What goes through the chat template. With "joined", messages are only joined by line breaks.
    chats: Literal["refused", "joined", "messages", "all"] = "refused"
    # For a language model. A text that starts with this token has its special tokens already.
    start_token: str | None = None
    # Empty for a model that knows no roles.
    prompts: list[Prompt] = field(default_factory=list)


@dataclass(frozen=True)
class AudioSettings:
    # The samples that the model hears at a time, if it has such a limit.
    most_samples: int | None = None
    # What becomes of a longer recording. With "whole", the generation goes through it.
    longer: Literal["cut", "windows", "whole"] = "cut"
    # The kernel and the stride of each layer that turns samples into frames.
    convolutions: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class ReaderSettings:
    kind: ReaderKind = "arrays"
    # The names of the model's inputs.
    inputs: list[str] = field(default_factory=list)
    generates: bool = False
    # The tokens that the decoder of an encoder-decoder starts from.
    decoder_start: list[int] = field(default_factory=list)
    trust_remote_code: bool = False
    # None for a model without a tokenizer.
    text: TextSettings | None = None
    audio: AudioSettings = field(default_factory=AudioSettings)
    # A class of transformers.
    image_processor: str = ""
    grey: bool = False


@dataclass(frozen=True)
class DecoderSettings:
    kind: DecoderKind = "outputs"
    activation: Literal["identity", "sigmoid", "softmax", "tanh"] = "identity"
    labels: list[str] = field(default_factory=list)
    mask_id: int | None = None

    @property
    def has_near_ties(self) -> bool:
        """Whether each answer is the top one of several classes."""
        return self.kind == "label" and len(self.labels) > 1


@dataclass(frozen=True)
class WhisperSettings:
    """The tokens that each window starts from, where None stands for the language that is detected."""

    start: list[int | None]
    start_with_timestamps: list[int | None]
    # Of the spectrogram, in one window.
    frames: int


@dataclass(frozen=True)
class GenerationSettings:
    # The model's own generation config, by transformers' names.
    config: dict[str, Any]
    # The names in it that change the text, and those that do so only when sampling. A runtime must honour them.
    needs: list[str] = field(default_factory=list)
    sampling_needs: list[str] = field(default_factory=list)
    # The most tokens that the decoder holds.
    positions: int | None = None
    whisper: WhisperSettings | None = None


@dataclass(frozen=True)
class RuntimeSettings:
    threads: int = 1
    # The backend's own. It gives the same to the runtime that it times.
    options: dict[str, Any] = field(default_factory=dict)
    # The class in runtime.py.
    name: str = ""
    # Records that are answered together. Texts are sorted by length, so more of them may be taken where they wait.
    batch_size: int = 1
    sorted_records: int = 0
    # One call of the model gets at most this many tokens, with the padding.
    batch_tokens: int | None = None
    # Calls of the model that run at once. They share the threads and the weights.
    streams: int = 1
    # A classifier's answer is computed again, by the model in EXACT_FOLDER, if its two top logits are closer than this.
    redo_margin: float | None = None
    # For a graph that takes no other number of rows.
    fixed_batch_size: int | None = None
    # In the runtime's order.
    outputs: list[str] = field(default_factory=list)
    # For a runtime that builds the PyTorch model: its class, and the arguments of `forward` that are no tensors.
    architecture: str = ""
    forward_kwargs: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Settings:
    reader: ReaderSettings = field(default_factory=ReaderSettings)
    decoder: DecoderSettings = field(default_factory=DecoderSettings)
    generation: GenerationSettings | None = None
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)

    def save(self, folder: Path) -> None:
        stored = dataclasses.asdict(self)
        if labels := stored["decoder"].pop("labels"):
            (folder / LABELS_FILE).write_text(json.dumps(labels, indent=1) + "\n")
        (folder / SETTINGS_FILE).write_text(json.dumps(stored, indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "Settings":
        stored = json.loads((folder / SETTINGS_FILE).read_bytes())
        reader, decoder, generation = stored["reader"], stored["decoder"], stored["generation"]
        reader["audio"] = AudioSettings(**reader["audio"])
        if text := reader["text"]:
            reader["text"] = TextSettings(**text | {"prompts": [Prompt(**prompt) for prompt in text["prompts"]]})
        if (folder / LABELS_FILE).exists():
            decoder["labels"] = json.loads((folder / LABELS_FILE).read_bytes())
        if generation:
            whisper = generation["whisper"] and WhisperSettings(**generation["whisper"])
            generation = GenerationSettings(**generation | {"whisper": whisper})
        return cls(
            ReaderSettings(**reader), DecoderSettings(**decoder), generation, RuntimeSettings(**stored["runtime"])
        )
