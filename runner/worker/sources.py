"""Steps that need no ML library: library versions, and finding and downloading a model."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from runner.models.weights import folder_fingerprint, graph_fingerprint
from runner.schema.option import from_dict
from runner.worker.steps import Steps


def versions(steps: Steps, packages: list[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        if installed := next(iter(metadata.distributions(name=package)), None):
            found[package] = installed.version
    return found


def fingerprint(steps: Steps, folder: str, **wanted: bool) -> dict[str, str]:
    path = Path(folder)
    return {"fingerprint": folder_fingerprint(path, **wanted) if path.is_dir() else graph_fingerprint(path)}


def look_up(steps: Steps, repo: str, revision: str | None) -> Any:
    from runner.models import hub

    return hub.look_up(repo, revision)


def download(steps: Steps, repo: str, revision: str | None, listing: dict[str, Any], **wanted: Any) -> dict[str, str]:
    from runner.models import hub

    return {"folder": str(hub.download(repo, revision, from_dict(hub.Listing, listing), **wanted))}
