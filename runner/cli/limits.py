"""The limits that `recommend` and `decide` take."""

import argparse
import dataclasses

from runner.cli.flag_types import positive, share
from runner.cli.parser import Parser
from runner.results.limits import Limits


def add_limits(parser: Parser) -> None:
    parser.add_argument(
        "--max-p95-ms", type=positive, metavar="X", help="of a whole call, or with --rate of a response"
    )
    parser.add_argument("--max-ttft-ms", type=positive, metavar="X", help="the p95 of the time to the first token")
    parser.add_argument("--max-tpot-ms", type=positive, metavar="X", help="the median time for each later token")
    parser.add_argument("--max-memory-mib", type=positive, metavar="X", help="of the whole process, or on the GPU")
    parser.add_argument(
        "--min-agreement", type=share, metavar="X", help="with the original; 0.99 by default, 0 lifts it"
    )
    parser.add_argument("--max-accuracy-drop", type=share, metavar="X", help="in the task's figure, such as 0.01")
    parser.add_argument("--rate", type=positive, metavar="X", help="requests a second to serve; says how many machines")
    parser.add_argument("--minimise", choices=["cost"], help="choose the cheapest, by hardware.price_per_hour")


def limits_of(given: argparse.Namespace) -> Limits:
    return Limits(**{limit.name: getattr(given, limit.name) for limit in dataclasses.fields(Limits)})
