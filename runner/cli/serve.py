"""`serve`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import psutil

from runner.cli.flag_types import count, seconds, size
from runner.cli.parser import Parser
from runner.cli.results import add_page_options, front_of
from runner.cli.web.settings import LOGIN, Settings
from runner.errors import StorageError, UsageError
from runner.extras import require_extra
from runner.privacy import is_loopback, switch_off_telemetry
from runner.runs.gather import read_scores
from runner.runs.sharing.client import check_repo_id
from runner.runs.sweep.output import make_output_dir
from runner.schema.units import MIB


def serve(arguments: Sequence[str]) -> int:
    parser = Parser("serve", f"A web app that runs benchmarks and shows them. {LOGIN}=USER:PASSWORD adds a login.")
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="results; new runs go in the first (outputs)"
    )
    parser.add_argument("--host", default="127.0.0.1", help="any other needs a login, or --read-only")
    parser.add_argument("--port", type=int, default=7860, help="7860; 0 takes a free one")
    parser.add_argument("--root-path", default="", metavar="/PREFIX", help="where a proxy serves it")
    parser.add_argument("--read-only", action="store_true", help="serve only the report page")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="a Hub dataset to pull and show too")
    parser.add_argument("--refresh", type=seconds, metavar="1h", help="pull it again this often")
    parser.add_argument("--allow", type=Path, action="append", default=[], metavar="DIR", help="for models and inputs")
    parser.add_argument("--max-time", type=seconds, default=1800, metavar="30m", help="of one run")
    parser.add_argument("--max-memory", type=size, metavar="8GiB", help="of one job; 3/4 of this machine's by default")
    parser.add_argument("--max-parameters", type=count, default=1_500_000_000, metavar="1.5e9", help="of a model")
    add_page_options(parser)
    given = parser.parse_intermixed_args(arguments)
    require_extra("web", "serve", UsageError)
    settings = _settings(given)
    switch_off_telemetry()

    from runner.cli.web.server import serve_forever

    serve_forever(settings)
    return 0


def _settings(given: argparse.Namespace) -> Settings:
    if given.refresh and not given.repo:
        raise UsageError("--refresh pulls a dataset. Name it with --repo OWNER/NAME.")
    if given.repo:
        check_repo_id(given.repo, "--repo")
    if given.read_only and given.allow:
        raise UsageError("--allow has no effect with --read-only, which runs nothing. Drop one.")
    if not 0 <= given.port <= 65_535:
        raise UsageError(f"--port {given.port}: give a number up to 65535.")
    paths = [path.expanduser().resolve() for path in given.paths or [Path("outputs")]]
    writes = not given.read_only or given.repo
    allowed = [path.expanduser().resolve() for path in given.allow]
    # The first path is made if the app writes to it.
    must_exist = paths[1:] if writes else paths
    for path in (*must_exist, *allowed):
        if not path.exists():
            raise UsageError(f"{path} does not exist. Check the path.")
    settings = Settings(
        paths=paths,
        host=given.host,
        port=given.port,
        root_path=given.root_path.rstrip("/"),
        read_only=given.read_only,
        logins=_logins(),
        repo=given.repo,
        refresh_s=given.refresh,
        allowed=allowed,
        max_seconds=given.max_time,
        max_memory_mib=(given.max_memory or psutil.virtual_memory().total * 3 // 4) // MIB,
        max_parameters=given.max_parameters,
        front=front_of(given),
        scores=read_scores(given.scores),
    )
    if not (is_loopback(settings.host) or settings.logins or settings.read_only):
        raise UsageError(
            f"--host {given.host} would let anyone run jobs here. Set {LOGIN}=USER:PASSWORD, or add --read-only."
        )
    try:
        if writes:
            make_output_dir(str(paths[0]))
    except StorageError as error:
        raise UsageError(str(error)) from error
    return settings


def _logins() -> dict[str, str]:
    # Out of the environment, so that no job sees it.
    logins = {}
    for word in os.environ.pop(LOGIN, "").split():
        user, _, password = word.partition(":")
        if not user or len(password) < 8:
            raise UsageError(
                f"{LOGIN} takes USER:PASSWORD, with spaces between several, and passwords of 8 characters or more."
            )
        logins[user] = password
    return logins
