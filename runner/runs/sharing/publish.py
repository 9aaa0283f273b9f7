"""A push from a terminal, for `push` and `push_to`. The Hub's client is imported late, as every sweep imports this."""

import shlex
from pathlib import Path

from runner import PROGRAM
from runner.errors import HubError
from runner.views.console import warn


def check_push(repo: str, key: str) -> None:
    """`key` is the option that named the dataset, for the refusal."""
    from runner.runs.sharing.client import check_repo_id, check_signed_in

    check_repo_id(repo, key)
    check_signed_in()


def push(folder: Path, repo: str, name: str | None = None, *, public: bool = False) -> None:
    from runner.runs.sharing import push as pushing

    try:
        pushed = pushing.push(folder, repo, name=name, public=public)
    except HubError as error:
        again = [str(folder), "--repo", repo]
        if name:
            again += ["--name", name]
        if public:
            again.append("--public")
        retry = f"{PROGRAM} push {shlex.join(again)}"
        raise HubError(f"{error}\nThe results are safe in {folder}. To retry:\n  {retry}") from None
    warn(f"Left out: {reason}" for reason in pushed.left_out)
    print(pushed)
    if public and pushed.private:
        warn([f"{repo} existed, and stays private. Its settings on the Hub can make it public."])
