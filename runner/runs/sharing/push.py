"""Uploads a folder's jobs to a dataset, in one commit."""

import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import huggingface_hub as hub
import yaml

from runner.errors import HubError, UsageError
from runner.results.collect import job_folders
from runner.results.report import CONFIG_FILE, REPORT_FILE, SAMPLES_FILE, UnreadableReport, read_report
from runner.runs.sharing.anonymous import anonymous, anonymous_name
from runner.runs.sharing.client import connect, has_content, remote_files, with_retries
from runner.status import MEASURED, Status

MAX_JOBS = 5000
MAX_BYTES = 512 * 2**20
_CARD_FILE = "README.md"
_CARD = """\
---
pretty_name: Benchmark results
tags:
- benchmark
- runner
viewer: false
---

# Benchmark results

Measured with `runner`. Each `<run>/<job>/` holds one job:

| File | |
|---|---|
| `config.yaml` | What was asked for |
| `report.json` | Its status and figures, what really ran, the machine and the versions |
| `samples.json` | Every timed call, in seconds |

For the tables and the leaderboard:

```sh
python -m runner pull {repo} --out results
python -m runner aggregate results
```
"""


@dataclass
class Pushed:
    url: str
    private: bool
    jobs: int
    # Files that were new or changed. With none, there was no commit.
    files: int
    left_out: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        where = f"{self.url} ({'private' if self.private else 'public'})"
        return f"Pushed {self.jobs} jobs to {where}." if self.files else f"{where} has these {self.jobs} jobs already."


def push(folder: Path, repo: str, *, name: str | None = None, public: bool = False, token: str | None = None) -> Pushed:
    """Only reads `folder`. A dataset that exists keeps its visibility and its card."""
    files, left_out = _collect(folder.resolve(), name)
    api = connect(token)

    def upload() -> Pushed:
        api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        info = api.dataset_info(repo)
        remote = remote_files(api, repo, info.sha)
        new = {
            path: content
            for path, content in files.items()
            if not (path in remote and has_content(remote[path], content))
        }
        _refuse_to_replace(api, repo, info.sha, {path: new[path] for path in new.keys() & remote.keys()})
        if _CARD_FILE not in remote:
            new[_CARD_FILE] = _CARD.format(repo=repo).encode()
        jobs = sum(path.endswith(REPORT_FILE) for path in files)
        if new:
            operations = [hub.CommitOperationAdd(path, content) for path, content in new.items()]
            message = f"Add {jobs} jobs of {next(iter(files)).partition('/')[0]}"
            # With parent_commit, the Hub refuses this commit if another came first, and the upload is retried.
            api.create_commit(repo, operations, repo_type="dataset", commit_message=message, parent_commit=info.sha)
        return Pushed(f"{api.endpoint}/datasets/{repo}", bool(info.private), jobs, len(new), left_out)

    return with_retries(repo, upload)


def _collect(root: Path, name: str | None) -> tuple[dict[str, bytes], list[str]]:
    folders = list(job_folders(root)) if root.is_dir() else []
    if len(folders) > MAX_JOBS:
        raise UsageError(f"{root} holds more than the limit of {MAX_JOBS:,} jobs for one push. Push its parts.")
    files: dict[str, bytes] = {}
    left_out = []
    size = 0
    for folder in folders:
        try:
            if read_report(folder / REPORT_FILE).status == Status.INCOMPLETE:
                raise UnreadableReport(f"{folder} has not ended.")
        except UnreadableReport as error:
            left_out.append(str(error))
            continue
        # Below a folder of sweeps, each is a run of its own.
        sweep = folder.parent.relative_to(root).parts if folder != root else ()
        parts = [name, *sweep] if name else list(sweep)
        place = f"{_safe('_'.join(parts) or folder.parent.name)}/{_safe(folder.name)}"
        job_files = _job_files(folder)
        size += sum(map(len, job_files.values()))
        if size > MAX_BYTES:
            raise UsageError(f"{root} is beyond the limit of {MAX_BYTES // 2**20} MiB for one push. Push its parts.")
        files |= {f"{place}/{file}": content for file, content in job_files.items()}
    if not files:
        raise UsageError(f"{root} holds no job that has ended. Name a sweep's output_dir.")
    return files, left_out


def _job_files(folder: Path) -> dict[str, bytes]:
    report = anonymous(json.loads((folder / REPORT_FILE).read_bytes()))
    report["job"] = _safe(report["job"])
    files = {
        CONFIG_FILE: yaml.safe_dump(report["config"], sort_keys=False, allow_unicode=True).encode(),
        REPORT_FILE: json.dumps(report, indent=1).encode() + b"\n",
    }
    samples = folder / SAMPLES_FILE
    if samples.is_file() and not samples.is_symlink():
        files[SAMPLES_FILE] = samples.read_bytes()
    return files


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", anonymous_name(name)).strip(".-") or "run"


def _refuse_to_replace(api: hub.HfApi, repo: str, revision: str | None, changed: dict[str, bytes]) -> None:
    """A failed job may be overwritten by its retry, but a measurement may not be overwritten by another."""
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(path for path in changed if path.endswith(REPORT_FILE)):
            file = api.hf_hub_download(repo, path, repo_type="dataset", revision=revision, cache_dir=scratch)
            ours = json.loads(changed[path])
            try:
                theirs = read_report(file)
                replaceable = theirs.status not in MEASURED or theirs.disturbed or theirs.metrics == ours["metrics"]
            except UnreadableReport:
                replaceable = False
            if not replaceable:
                raise HubError(f"{repo} holds another measurement as {path}. Give this run a name with --name.")
