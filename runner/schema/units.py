"""Parsers for the short notations that options use. Each raises ValueError with the form that it wants."""

import math
import re

MIB = 2**20
_MAX_ID = 8191
_POWERS = {"k": 10, "": 20, "m": 20, "g": 30, "t": 40}


def parse_size(text: str) -> int:
    """Bytes. As in Slurm, G, GB and GiB all mean 2**30, and a bare number is MiB."""
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    size = int(float(match[1]) * 2 ** _POWERS[match[2] or ""]) if match else 0
    if size < MIB:
        raise ValueError("give a size of at least 1MiB, such as 512MiB or 8GiB")
    return size


def parse_duration(text: str) -> float:
    """Seconds."""
    if not (found := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhd])", text.lower())) or not float(found[1]):
        raise ValueError(f"{text} is no time such as 90s, 30m, 1h or 1d")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[found[2]]


def parse_ids(value: object) -> list[int]:
    """Core or device numbers from 3, [0, 1] or "0-3,8"."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    ids: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _MAX_ID:
            raise ValueError(f"give numbers from 0 to {_MAX_ID}, such as 3, [0,1] or '0-3,8'")
        ids.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(ids)


def parse_minutes(text: str) -> int:
    """Slurm's time limit: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,6}(?::[0-9]{1,2}){0,2})", text.strip())
    seconds = 0
    if match:
        parts = [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
        seconds = int(match[1] or 0) * 86_400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    if not seconds:
        raise ValueError("give minutes, H:MM:SS or D-H:MM:SS")
    return math.ceil(seconds / 60)
