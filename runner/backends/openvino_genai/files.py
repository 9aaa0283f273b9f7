"""What a pipeline's folder holds beside the model. Our own jobs send token ids, so it matters once that is shipped."""

import shutil
from pathlib import Path
from typing import Any

from runner.errors import short_message


def write_tokenizer(tokenizer: Any | None, folder: Path) -> list[tuple[str, str]]:
    """Returns what the user should know about it."""
    import openvino
    from openvino_tokenizers import convert_tokenizer

    if tokenizer is None:
        return []
    tokenizer.save_pretrained(folder)
    try:
        graphs = convert_tokenizer(tokenizer, with_detokenizer=True)
    except Exception as error:  # It raises many kinds, for tokenizers that it does not know.
        message = f"Its tokenizer was not converted ({short_message(error)})."
        return [(message, "Timings and answers are not affected, but the saved model takes only token ids.")]
    for graph, name in zip(graphs, ("tokenizer", "detokenizer"), strict=True):
        openvino.save_model(graph, folder / f"openvino_{name}.xml")
    return []


def copy_the_rest(source: Path, folder: Path) -> None:
    for file in source.iterdir():
        if file.is_file() and file.name != "manifest.json" and not (folder / file.name).exists():
            shutil.copy(file, folder)
