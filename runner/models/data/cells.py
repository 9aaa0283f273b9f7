"""One record's cells as an example."""

import contextlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.columns import Roles
from runner.models.data.media_cells import Media, media_in
from runner.models.data.tables import UnknownColumns
from runner.pipeline.records import MAX_CHARACTERS
from runner.schema.examples import Example, Message

# ShareGPT's names for the speakers.
_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant"}
_NO = ("0", "0.0", "0,0", "false", "no")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def make_example(place: str, record: Mapping[str, object], roles: Roles, folder: Path) -> tuple[Example, Roles] | None:
    """Also returns the roles that its cells could fill. None if it is blank. A relative path starts at `folder`."""
    chat = next((name for name in (roles.messages, roles.text) if name and _is_chat(record[name])), None)
    messages = _messages(place, record[chat]) if chat else None
    text = None if chat or not roles.text else cell_text(place, "text", record[roles.text])
    pair = cell_text(place, "pair", record[roles.pair]) if roles.pair and not chat else None
    media = media_in(place, record[roles.file], folder) if roles.file else None
    if not (text or messages or media):
        if roles.text or chat or any(_is_empty(record[name]) for name in (roles.messages, roles.file) if name):
            return None
        raise UnknownColumns(
            f"{place}: it has no text, chat, or path of an image or audio file, but only {', '.join(record)[:200]}.",
            "Name the text with columns.text=NAME, or a path with columns.file=NAME.",
        )
    file_column = roles.file if media else None
    image, audio, content = media or Media()
    label, answers = _label(place, record, roles.labels), _answers(record[roles.answers]) if roles.answers else None
    example = Example(place, text, pair, image, label, audio, messages, answers=answers, content=content)
    if chat:
        return example, Roles(None, None, roles.labels, chat, file_column, roles.answers)
    return example, Roles(roles.text, roles.pair, roles.labels, None, file_column, roles.answers)


def cell_text(place: str, field: str, value: object) -> str | None:
    if isinstance(value, list | dict | bytes):
        raise UsageError(f"{place}: its {field} is a list or an object. Give one text or number.")
    # Python's JSON writer puts NaN for an empty cell of a data frame.
    text = "" if value is None or value != value else str(value).strip()
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{place}: longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    if _HALF_A_CHARACTER.search(text):
        raise UsageError(f"{place}: its {field} holds half of an escaped character. Mend or remove it.")
    return text or None


def _is_empty(cell: object) -> bool:
    if isinstance(cell, dict):
        return not any(cell.values())
    return not (cell.strip() if isinstance(cell, str) else cell)


def _label(place: str, record: Mapping[str, object], names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        return json.dumps([name for name in names if (cell_text(place, name, record[name]) or "0").lower() not in _NO])
    value = record[names[0]] if names else None
    if isinstance(value, list):
        return json.dumps([cell_text(place, "label", item) or "" for item in value])
    return cell_text(place, "label", value)


def _answers(value: object) -> list[str] | None:
    """One, a list, or SQuAD's {"text": […]}. A table holds the last two as JSON in one cell."""
    if isinstance(value, str) and value.startswith(('["', '{"')):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("text")
    items = (
        [item.get("text") if isinstance(item, dict) else item for item in value] if isinstance(value, list) else [value]
    )
    # NaN stands for an empty cell, and differs from itself.
    texts = [str(item).strip() for item in items if isinstance(item, str | int | float) and item == item]
    return list(filter(None, texts)) or None


def _is_chat(value: object) -> bool:
    if isinstance(value, str):  # A table holds a chat as JSON in one cell.
        return value[:1] == "[" and bool(re.match(r'\[\s*\{\s*"(role|from|content|value)"', value))
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _messages(place: str, value: object) -> list[Message] | None:
    """None if all are blank."""
    form = 'Write each message as {"role": "user", "content": "…"}.'
    try:
        turns = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place}: its chat is no valid JSON. {form}") from error
    messages = []
    for turn in turns if isinstance(turns, list) else ():
        cells = {key.lower(): item for key, item in turn.items()} if isinstance(turn, dict) else {}
        role, content = cells.get("role") or cells.get("from"), cells.get("content") or cells.get("value") or ""
        if isinstance(content, list) and all(isinstance(part, dict) and part.get("text") for part in content):
            content = "".join(str(part["text"]) for part in content)
        if not (isinstance(role, str) and isinstance(content, str)) or cells.get("tool_calls"):
            raise UsageError(f"{place}: a message has no role, or holds more than text. {form}")
        cell_text(place, "message", content)
        role = role.strip().lower()
        messages.append(Message(role=_ROLES.get(role, role), content=content))
    if not any(message["content"].strip() for message in messages):
        return None
    if all(message["role"] == "assistant" or not message["content"].strip() for message in messages):
        raise UsageError(f"{place}: its chat has no message to answer. {form}")
    return messages
