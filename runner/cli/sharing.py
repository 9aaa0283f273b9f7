"""`push` and `pull`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from runner import PROGRAM
from runner.cli.parser import Parser
from runner.runs.sharing import publish


def push(arguments: Sequence[str]) -> int:
    parser = Parser("push", "Upload a folder's configs, reports and samples to a Hub dataset, without local names.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--repo", required=True, metavar="OWNER/NAME", help="created if need be")
    parser.add_argument("--public", action="store_true", help="if it is created; it is private otherwise")
    parser.add_argument("--name", help="of the run in the dataset; the folder's own by default")
    given = parser.parse_args(arguments)
    publish.check_push(given.repo, "--repo")
    publish.push(given.folder, given.repo, given.name, public=given.public)
    return 0


def pull(arguments: Sequence[str]) -> int:
    from runner.runs.sharing import pull as pulling
    from runner.runs.sharing.client import check_repo_id

    parser = Parser("pull", "Download the results in a Hub dataset, for `aggregate`.")
    parser.add_argument("repo", metavar="OWNER/NAME")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    given = parser.parse_args(arguments)
    check_repo_id(given.repo, "pull")
    pulled = pulling.pull(given.repo, given.out)
    print(f"{pulled.files} files, of which {pulled.changed} changed. For their tables and page:")
    print(f"  {PROGRAM} aggregate {shlex.quote(str(given.out))}")
    return 0
