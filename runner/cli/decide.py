"""`decide`: from a model and its examples to something to ship."""

import sys
from collections.abc import Sequence
from pathlib import Path

from runner.cli.flag_types import seconds
from runner.cli.limits import add_limits, limits_of
from runner.cli.parser import Parser
from runner.codec import encode
from runner.config.presets import ROOT, Presets
from runner.config.request import read_request
from runner.errors import StorageError
from runner.views.console import make_console


def decide(arguments: Sequence[str]) -> int:
    parser = Parser("decide", "Race runtimes, precisions, threads and batch sizes, and name the one to ship.")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as model=./my-model inputs=val.csv")
    add_limits(parser)
    parser.add_argument("--budget", type=seconds, metavar="10m", help="end by then, with the best answer so far")
    parser.add_argument("--ship", type=Path, metavar="DIR", help="write the winner there, with a predict.py")
    parser.add_argument("--json", action="store_true", help="print one JSON object, and all else on standard error")
    parser.add_argument(
        "--config-dir",
        "--config-path",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="look for presets here first",
    )
    parser.add_argument("--config-name", default=ROOT, metavar="FILE", help="start from your own root config")
    parser.add_argument("-m", "--multirun", action="store_true", help="not needed: decide always takes several values")
    given = parser.parse_intermixed_args(arguments)
    request = read_request(given.overrides, Presets(given.config_dir, given.config_name), sweeping=True)

    from runner.runs.deciding import Order
    from runner.runs.deciding_on_slurm import decide_anywhere

    order = Order(limits_of(given), given.budget, given.ship and given.ship.expanduser())
    result = decide_anywhere(request, order, arguments, make_console(sys.stderr if given.json else sys.stdout))
    if given.json:
        print(encode(result.as_json()))
    if result.ship_error:
        raise StorageError(result.ship_error)
    return result.exit_code
