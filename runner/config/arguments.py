"""The reverse of overrides.py: values as the KEY=VALUE arguments that give them."""

import json
import re
from typing import Any


def argument(key: str, value: Any) -> str:
    return f"{key}={literal(value)}"


def literal(value: Any) -> str:
    """In Hydra's grammar. Text is quoted if Hydra would read it as a number, a list or a sweep."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(literal, value))}]"
    if value is None or isinstance(value, bool | int | float):
        return json.dumps(value)
    text = str(value)
    if re.fullmatch(r"(?!(null|true|false|inf|nan)$)(\.*/|[a-z_~])[\w./:@+-]*", text, re.IGNORECASE | re.ASCII):
        return text
    # Only the backslashes before a quote are escapes.
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), text) + "'"


def as_data(value: Any) -> Any:
    """Escapes every `${`, which OmegaConf would take for an interpolation."""
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
