"""Turns a user's file into text."""

import re
from pathlib import Path

from runner.errors import UsageError

# The bytes tell these apart for certain. They do not tell one code page from another.
UNICODE = ("utf_8", "utf_16", "utf_32")
# For files of settings and figures, in which a wrong letter changes no result.
_UNICODE_OR_WESTERN = (*UNICODE, "cp1252")
# The line above or below a block that was copied from Markdown or from a chat.
FENCE = re.compile(r"^ *(?:`{3,}|~{3,}) *[\w-]* *$", re.MULTILINE)


def without_fence(text: str) -> str:
    """For a text that is one such block. Its lines keep their numbers."""
    if (
        FENCE.match(bare := text.strip())
        and FENCE.fullmatch(bare.rpartition("\n")[2])
        and len(FENCE.findall(text)) == 2
    ):
        return FENCE.sub("", text)
    return text


def read_text(path: Path, max_bytes: int, if_too_large: str, encodings: tuple[str, ...] = _UNICODE_OR_WESTERN) -> str:
    """The text, without a byte-order mark and with `\\n` line endings. `if_too_large` is the remedy to suggest."""
    import filetype
    from charset_normalizer import from_bytes

    try:
        if path.stat().st_size > max_bytes:
            raise UsageError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB. {if_too_large}")
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if data.startswith(b"PK\x03\x04"):
        raise UsageError(
            f"{path} is a workbook or an archive under another name. Give it its own ending, or save it as CSV."
        )
    # chunk_size=0 turns off the guessing by letter statistics, which can take short or unusual UTF-8 for Windows-1252.
    match = from_bytes(data, cp_isolation=list(encodings), steps=1, chunk_size=0, preemptive_behaviour=False).best()
    # Only now, since a text may start as a picture does, with "BM".
    if (match is None or "\0" in str(match)) and (kind := filetype.guess(data)):
        raise UsageError(f"{path} is a {kind.extension.upper()} file, not a text. Choose another file.")
    if match is None:
        readable, _, _ = data.decode(errors="replace").partition("\ufffd")
        line = readable.count("\n") + 1
        raise UsageError(
            f"{path}, line {line}: this is not UTF-8, and the file does not say which code page it is in. Save it as "
            'UTF-8 ("CSV UTF-8" in Excel), or convert it with `iconv -f CODEPAGE -t UTF-8`.'
        )
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(f"{path}, line {line}: a zero byte, so this is not UTF-8 text. Save the file as UTF-8.")
    return text
