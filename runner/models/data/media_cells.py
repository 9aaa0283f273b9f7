"""The image or audio in a cell: a path, or bytes as Hugging Face's datasets store them in Parquet."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

from runner.errors import UsageError

IMAGES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
AUDIO = (".aif", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".wav")


class Media(NamedTuple):
    """As the fields of these names in an Example."""

    image: Path | None = None
    audio: Path | None = None
    content: bytes | None = None


def media_in(place: str, cell: object, folder: Path) -> Media | None:
    """A relative path starts at `folder`. Raises UsageError."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes) and cell:
        return _embedded(place, cell)
    if not isinstance(cell, str):
        return None
    file = folder / cell.strip()
    if file.suffix.lower() in IMAGES:
        return Media(image=file)
    return Media(audio=file) if file.suffix.lower() in AUDIO else None


def _embedded(place: str, content: bytes) -> Media:
    import soundfile
    from PIL import Image

    # The path that is stored beside the bytes may be missing, repeat in other rows, or lead anywhere.
    name = Path("row", place.rpartition(" ")[2])
    formats = {kind for suffix, kind in Image.registered_extensions().items() if suffix in IMAGES}
    try:
        with contextlib.suppress(OSError, ValueError), Image.open(io.BytesIO(content), formats=list(formats)):
            return Media(image=name, content=content)
        soundfile.info(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise UsageError(f"{place}: its image has too many pixels. Shrink it, or remove the row.") from error
    except soundfile.LibsndfileError as error:
        raise UsageError(
            f"{place}: its bytes are no image or audio that can be read. Store a whole file, such as a PNG or a WAV, "
            "or leave them out with columns.file=none."
        ) from error
    return Media(audio=name, content=content)
