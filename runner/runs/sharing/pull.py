"""Brings a dataset's results into a folder. If that fails, the folder stays as it was."""

import functools
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import RepoFile

from runner.errors import HubError, StorageError
from runner.files import file_digest, locked, read_text, write_atomically, writing
from runner.runs.sharing.client import connect, has_content, remote_files, with_retries

MAX_FILES = 100_000
MAX_BYTES = 4 * 2**30
# The digest of each file as it was pulled. Only these are ever replaced or removed.
_RECORD = ".pulled.json"
# No part of a path starts with a dot, so none leads out of the folder or is hidden in it.
_WANTED = re.compile(
    r"([^./\\\0][^/\\\0]*/)*(config\.yaml|report\.json|samples\.json|benchmark\.json|[^./\\\0][^/\\\0]*\.csv)"
)


@dataclass
class Pulled:
    files: int
    changed: int


def pull(repo: str, folder: Path) -> Pulled:
    api = connect()

    def listing() -> tuple[str | None, dict[str, RepoFile]]:
        revision = api.dataset_info(repo).sha
        return revision, remote_files(api, repo, revision)

    revision, everything = with_retries(repo, listing)
    wanted = {path: entry for path, entry in everything.items() if _WANTED.fullmatch(path)}
    if not wanted:
        raise HubError(f"{repo} holds no results. Check its id.")
    if len(wanted) > MAX_FILES or sum(entry.size for entry in wanted.values()) > MAX_BYTES:
        raise HubError(f"{repo} is beyond the limit of {MAX_FILES:,} files or 4 GiB. Get a part with `hf download`.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".pull.lock"), writing(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        record = _read_record(folder)
        pulled_before = {path for path, digest in record.get(repo, {}).items() if _is_unchanged(folder, path, digest)}
        new = [path for path, entry in wanted.items() if not _is_there(folder / path, entry)]
        for path in new:
            if (folder / path).exists() and path not in pulled_before:
                raise StorageError(
                    f"{folder / path} was not pulled from {repo}, or has changed. Choose another folder."
                )

        def fetch(path: str) -> str:
            download = functools.partial(api.hf_hub_download, repo_type="dataset", revision=revision, cache_dir=scratch)
            return with_retries(repo, lambda: download(repo, path))

        pool = ThreadPoolExecutor(4)
        try:
            fetched = list(pool.map(fetch, new))
        finally:
            pool.shutdown(cancel_futures=True)
        # A job counts once its report is there, so those come last.
        for path, file in sorted(zip(new, fetched, strict=True), key=lambda pair: pair[0].endswith("report.json")):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / path, Path(file).read_bytes())
        gone = pulled_before - wanted.keys()
        for path in gone:
            (folder / path).unlink()
        record[repo] = {path: file_digest(folder / path) for path in (pulled_before - gone).union(new)}
        write_atomically(folder / _RECORD, json.dumps(record))
    return Pulled(len(wanted), len(new) + len(gone))


def _read_record(folder: Path) -> dict[str, dict[str, str]]:
    try:
        return {repo: dict(files) for repo, files in json.loads(read_text(folder / _RECORD)).items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _is_unchanged(folder: Path, path: str, digest: str) -> bool:
    return bool(_WANTED.fullmatch(path)) and (folder / path).is_file() and file_digest(folder / path) == digest


def _is_there(file: Path, entry: RepoFile) -> bool:
    return file.is_file() and has_content(entry, file.read_bytes())
