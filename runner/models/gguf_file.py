"""A GGUF file as transformers reads it: with its weights unpacked to floats. That is the reference of such a model."""

from pathlib import Path
from typing import Any

from runner.errors import Unsupported, short_message
from runner.extras import missing_extra
from runner.models.source import ModelSpec


def read(kind: Any, spec: ModelSpec, **settings: Any) -> Any:
    """`kind` is one of transformers' classes with `from_pretrained`."""
    if remedy := missing_extra("llamacpp"):
        raise Unsupported(f"A GGUF model {remedy}")
    file = Path(spec.source.location)
    try:
        return kind.from_pretrained(file.parent, gguf_file=file.name, **settings)
    except (ValueError, LookupError, NotImplementedError) as error:
        raise Unsupported(
            f"transformers cannot read {file.name} ({short_message(error)}), so there is nothing to check it against. "
            "Name its original with reference=MODEL."
        ) from error
