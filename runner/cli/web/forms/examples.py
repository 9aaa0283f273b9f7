"""Reads a visitor's examples before the run, and refuses those that would make each of its jobs fail."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from runner.cli.web.task_guess import read_config
from runner.codec import JsonObject
from runner.config.presets import Presets
from runner.errors import JobError, UsageError
from runner.models.data.columns import Ambiguous
from runner.models.data.examples import ExampleReader, read_examples
from runner.models.data.survey import survey
from runner.models.data.tables import UnknownColumns
from runner.models.layout import ADAPTER_FILE, MODULES_FILE
from runner.models.source import parse_source
from runner.models.tasks import task_by_name
from runner.models.user_labels import Classes
from runner.models.weights import TOKENIZER_FILES
from runner.schema.examples import Columns, Example
from runner.views.examples import what_was_read

_TAKES = {
    **dict.fromkeys(
        ("image-classification", "object-detection", "semantic-segmentation", "image-segmentation"), "images"
    ),
    **dict.fromkeys(("audio-classification", "automatic-speech-recognition"), "audio"),
}
_MOST_NAMES = 12


@functools.lru_cache(32)
def describe_upload(file: Path) -> str:
    """What was read from it. Raises UsageError."""
    with _for_the_form(file):
        # A cell could name any file on this machine, so none is opened.
        if any(example.image or example.audio for example in read_examples(file)):
            raise UsageError(
                "An upload may hold texts and chats, but this one names images or audio. Put those in a folder that "
                "the app may read, and name it."
            )
        return what_was_read(file.name, survey(file, Columns()))


def describe_path(path: Path) -> str:
    """What was read from it. Raises UsageError."""
    with _for_the_form(path):
        return what_was_read(path.name, survey(path, Columns()))


def refuse_for_a_built_in(model: str) -> None:
    if model.startswith("builtin:"):
        raise UsageError(
            f"{model} is only for a quick try, and cannot read examples. Remove the examples, or name a real model."
        )


def refuse_what_the_model_cannot_read(model: str, examples: Path, presets: Presets) -> None:
    """As far as its files' names and its config.json tell. Raises UsageError."""
    refuse_for_a_built_in(model)
    config, found = read_config(model, presets), survey(examples, Columns())
    task = task_by_name(config["architectures"][0], config) if config else None
    if not found.has_media:
        if task in _TAKES:
            raise UsageError(
                f"This model takes {_TAKES[task]}, but {examples.name} holds none. Remove the examples, or name a "
                "model for texts."
            )
        if _lacks_a_tokenizer(model):
            raise UsageError(
                "The model has no tokenizer to read your examples with. Save one in its folder, or remove the examples."
            )
    if found.labelled and task in ("text-classification", "image-classification", "audio-classification"):
        _refuse_unknown_labels(examples, config)


def _lacks_a_tokenizer(model: str) -> bool:
    source = parse_source(model)
    if source.kind != "folder":
        return source.kind == "builtin"
    # An adapter's tokenizer may be its base's, and that of sentence-transformers may lie in a sub-folder.
    return not any(Path(source.location, name).exists() for name in (*TOKENIZER_FILES, ADAPTER_FILE, MODULES_FILE))


def _refuse_unknown_labels(examples: Path, config: JsonObject) -> None:
    names, kind = _label_names(config), config.get("problem_type")
    if len(names) < 2 or kind == "regression":
        return
    several = kind == "multi_label_classification"
    if example := _first_unknown(examples, examples.stat().st_mtime_ns, names, takes_several=several):
        listed = ", ".join(names[:_MOST_NAMES]) + (" and more" if names[_MOST_NAMES:] else "")
        raise UsageError(
            f"{example.place.removeprefix(f'{examples.parent}/')}: the model has no label {example.label!r}. Its "
            f"labels are {listed}. Use those or 0 to {len(names) - 1} in your examples, or take their labels out."
        )


def _label_names(config: JsonObject) -> tuple[str, ...]:
    named = config.get("id2label")
    if isinstance(named, dict):
        return tuple(str(named.get(str(number), number)) for number in range(len(named)))
    # transformers saves no names where it has its two usual ones.
    return () if "num_labels" in config else ("LABEL_0", "LABEL_1")


@functools.lru_cache(32)
def _first_unknown(path: Path, changed_at: int, names: tuple[str, ...], *, takes_several: bool) -> Example | None:
    """Cached, since the form is checked after each key that is pressed."""
    classes = Classes(list(names))
    read = classes.several if takes_several else classes.one
    for example in ExampleReader(path, Columns()).examples():
        try:
            read(example)
        except JobError:
            return example
    return None


@contextlib.contextmanager
def _for_the_form(path: Path) -> Iterator[None]:
    """The readers' own remedies name options, and this form has no fields for those."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path.name} cannot be read: {error.strerror}. Check the path.") from error
    except UsageError as error:
        message = str(error)
        if isinstance(error, UnknownColumns):
            message = f"{error.cause} Call the columns text and label, and for a pair text_pair."
        elif isinstance(error.__cause__, Ambiguous):
            message = f"{path} has columns for several pairs of texts. Call the two that count text and text_pair."
        raise UsageError(message.replace(f"{path.parent}/", "")) from error
