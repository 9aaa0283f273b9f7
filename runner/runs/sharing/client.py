"""The Hub's client, with retries, and with its failures as messages."""

import hashlib
import logging
import re
import time
from collections.abc import Callable
from typing import TypeVar

import httpx
import huggingface_hub as hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.sha import git_hash
from huggingface_hub.utils.tqdm import disable_progress_bars

from runner.errors import HubError, UsageError
from runner.privacy import switch_off_telemetry

T = TypeVar("T")

_ATTEMPTS = 3
_LONGEST_WAIT_S = 30
_TIMEOUT_S = 120


def connect(token: str | None = None) -> hub.HfApi:
    """Without `token`, it uses the one that `hf auth login` or HF_TOKEN gave."""
    switch_off_telemetry()
    disable_progress_bars()
    # The client's warnings about each retry quote whole requests.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # By default the client waits for ever on a connection that went silent.
    hub.get_session().timeout = httpx.Timeout(_TIMEOUT_S)
    return hub.HfApi(endpoint=constants.ENDPOINT, token=token)


def check_repo_id(repo: str, key: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", repo, re.ASCII) or re.search(r"--|\.\.|[.-](/|$)", repo):
        raise UsageError(f"{key} {repo} is not a dataset's id. Write OWNER/NAME, such as ann/benchmarks.")


def check_signed_in() -> None:
    if not hub.get_token():
        raise UsageError("Pushing needs a Hub token that may write. Run `hf auth login`, or set HF_TOKEN.")


def with_retries(repo: str, action: Callable[[], T]) -> T:
    """`action` must be safe to repeat."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return action()
        # The client parses some answers before it looks at their status.
        except (httpx.HTTPError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, ValueError) as error:
            response = getattr(error, "response", None)
            code = response.status_code if response is not None else None
            if attempt == _ATTEMPTS or (code and code < 500 and code not in (408, 412, 429)):
                raise HubError(_explained(repo, code, error)) from None
            asked = response.headers.get("Retry-After", "") if response is not None else ""
            time.sleep(min(int(asked) if asked.isdecimal() else 2**attempt, _LONGEST_WAIT_S))
    raise AssertionError


def remote_files(api: hub.HfApi, repo: str, revision: str | None) -> dict[str, hub.RepoFile]:
    tree = api.list_repo_tree(repo, repo_type="dataset", revision=revision, recursive=True)
    return {entry.path: entry for entry in tree if isinstance(entry, hub.RepoFile)}


def has_content(entry: hub.RepoFile, content: bytes) -> bool:
    """Whether a file of the Hub's has this content, which its git or LFS hash tells."""
    if entry.lfs:
        return entry.lfs.sha256 == hashlib.sha256(content).hexdigest()
    return entry.blob_id == git_hash(content)


def _explained(repo: str, code: int | None, error: Exception) -> str:
    """Never the client's own text, which may quote a request."""
    if code in (401, 403):
        return f"The Hub refused access to {repo} (HTTP {code}). Sign in with a token that has it: `hf auth login`."
    if code == 404:
        return f"The Hub has no dataset {repo}, or hides it from you. Check its id, and `hf auth whoami`."
    if code == 429:
        return "The Hub limits how often it may be asked (HTTP 429). Wait a few minutes."
    if code:
        return f"The Hub answered HTTP {code} for {repo}. Try again later."
    return f"The connection to the Hub failed ({type(error).__name__}). Check the network and HF_HUB_OFFLINE."
