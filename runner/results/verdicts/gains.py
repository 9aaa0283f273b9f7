"""Where the speed of a race's choice comes from."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from runner.results import noise
from runner.results.row import Row
from runner.results.verdicts.verdict import Verdict

_WITHOUT_VNNI = ("avx2", "avx512")


@dataclass(frozen=True)
class Gains:
    """Their product is the choice's speed-up."""

    # The choice's backend without its lower precision, and the speed-up of that.
    plain: Row
    runtime: float
    precision: float


class IdleInt8(Enum):
    """Why int8 is no faster than the choice."""

    NO_INSTRUCTIONS = auto()
    HALF_IS_AS_FAST = auto()
    TIME_GOES_ELSEWHERE = auto()


def gains(verdict: Verdict) -> Gains | None:
    """None unless the choice has a lower precision, and its backend was also timed without it."""
    choice = verdict.choice
    if choice is None or choice.speedup is None or choice.keeps_the_precision:
        return None
    rows = [row for row in verdict.results if row.backend == choice.backend and row.quantization == "none"]
    plain = _fastest(verdict, (row for row in rows if choice.quantization != "none" or row.keeps_the_precision))
    if plain is None:
        return None
    precision = 1 / _speed(verdict, plain)
    return Gains(plain, choice.speedup.value / precision, precision)


def why_int8_gains_nothing(verdict: Verdict) -> IdleInt8 | None:
    """None where it gains, or was not tried."""
    choice = verdict.choice
    int8 = _fastest(verdict, (row for row in verdict.results if str(row.quantization).startswith("int8")))
    if choice is None or int8 is None or choice.quantization != "none" or choice.is_on_gpu:
        return None
    if _speed(verdict, int8) > 1 + noise.FEW_ROUNDS:
        return None
    if choice.report.machine.get("int8_instructions") in _WITHOUT_VNNI:
        return IdleInt8.NO_INSTRUCTIONS
    return IdleInt8.TIME_GOES_ELSEWHERE if choice.dtype == "float32" else IdleInt8.HALF_IS_AS_FAST


def _fastest(verdict: Verdict, rows: Iterable[Row]) -> Row | None:
    timed = [row for row in rows if verdict.results[row].speed]
    return max(timed, key=lambda row: _speed(verdict, row), default=None)


def _speed(verdict: Verdict, row: Row) -> float:
    """Over that of the choice."""
    speed = verdict.results[row].speed
    assert speed is not None
    return speed.value
