"""`push` and `pull`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from runner.cli.outcome import warn
from runner.cli.parser import PROGRAM, Parser
from runner.errors import HubError

# The Hub's client is imported inside each function: every sweep imports this module, and few push.


def push(arguments: Sequence[str]) -> int:
    from runner.sharing import push as pushing

    parser = Parser("push", "Upload a folder's configs, reports and samples to a Hub dataset, without local names.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--repo", required=True, metavar="OWNER/NAME", help="created if need be")
    parser.add_argument("--public", action="store_true", help="if it is created; it is private otherwise")
    parser.add_argument("--name", help="of the run in the dataset; the folder's own by default")
    given = parser.parse_args(arguments)
    check_push(given.repo, "--repo")
    try:
        pushed = pushing.push(given.folder, given.repo, name=given.name, public=given.public)
    except HubError as error:
        again = f"{PROGRAM} push {shlex.join(arguments)}"
        raise HubError(f"{error}\nThe results are safe in {given.folder}. To retry:\n  {again}") from None
    warn(f"Left out: {reason}" for reason in pushed.left_out)
    print(pushed)
    if given.public and pushed.private:
        warn([f"{given.repo} existed, and stays private. Its settings on the Hub can make it public."])
    return 0


def check_push(repo: str, key: str) -> None:
    from runner.sharing.client import check_repo_id, check_signed_in

    check_repo_id(repo, key)
    check_signed_in()


def pull(arguments: Sequence[str]) -> int:
    from runner.sharing import pull as pulling
    from runner.sharing.client import check_repo_id

    parser = Parser("pull", "Download the results in a Hub dataset, for `aggregate`.")
    parser.add_argument("repo", metavar="OWNER/NAME")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    given = parser.parse_args(arguments)
    check_repo_id(given.repo, "pull")
    pulled = pulling.pull(given.repo, given.out)
    print(f"{pulled.files} files, of which {pulled.changed} changed. For their tables and page:")
    print(f"  {PROGRAM} aggregate {shlex.quote(str(given.out))}")
    return 0
