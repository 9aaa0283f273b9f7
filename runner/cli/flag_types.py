"""Converters for argparse's `type=`: numbers, shares, times and sizes."""

import argparse
import math
import re

from runner.schema.units import parse_duration, parse_size


def positive(text: str) -> float:
    if not 0 < (value := _number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is no number above 0")
    return value


def share(text: str) -> float:
    """From 0.99 or 99%."""
    if (value := _share(text)) > 1:
        raise argparse.ArgumentTypeError(f"{text} is above 1; give a share such as 0.99, or 99%")
    return value


def percentage(text: str) -> float:
    """From 5%. The sign is required, since 5 and 0.05 could each be meant both ways."""
    if not text.strip().endswith("%"):
        raise argparse.ArgumentTypeError(f"{text} lacks its sign; write a percentage such as 5%")
    return _share(text)


def seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9_]{0,14}(\.[0-9]+)?(e[0-9]{1,2})?", text.lower()):
        raise argparse.ArgumentTypeError(f"{text} is no number such as 500000000 or 5e8")
    return int(float(text))


def _share(text: str) -> float:
    if not 0 <= (value := _number(text.strip().removesuffix("%"))) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is no number of at least 0")
    # Dividing 99.9 by 100 would not give 0.999.
    return round(value / 100, 12) if text.strip().endswith("%") else value


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
