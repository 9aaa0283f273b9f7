"""Requests that need no ML library: library versions, and finding and downloading a model."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from runner.backends import make_backend
from runner.machine.processes.requests import Request, WorkerState
from runner.models.weights import Listing, WantedFiles, folder_fingerprint, graph_fingerprint
from runner.schema.groups import BackendOptions

_HUB_IMPORTS = (("runner.models.hub",),)


@dataclass(frozen=True)
class Versions(Request[dict[str, str]]):
    packages: list[str]
    backend: BackendOptions | None = None

    def run(self, worker: WorkerState) -> dict[str, str]:
        found = {"python": platform.python_version()}
        for package in self.packages:
            if installed := next(iter(metadata.distributions(name=package)), None):
                found[package] = installed.version
        return found | (make_backend(self.backend).program_versions() if self.backend else {})


@dataclass(frozen=True)
class FingerprintFiles(Request[str]):
    path: Path
    wanted: WantedFiles

    def run(self, worker: WorkerState) -> str:
        return folder_fingerprint(self.path, self.wanted) if self.path.is_dir() else graph_fingerprint(self.path)


@dataclass(frozen=True)
class LookUp(Request[Listing]):
    repo: str
    revision: str | None
    has_time_limit = False
    imports = _HUB_IMPORTS

    def run(self, worker: WorkerState) -> Listing:
        from runner.models import hub

        return hub.look_up(self.repo, self.revision)


@dataclass(frozen=True)
class Download(Request[Path]):
    repo: str
    revision: str | None
    listing: Listing
    wanted: WantedFiles
    max_bytes: int | None
    has_time_limit = False
    imports = _HUB_IMPORTS

    def run(self, worker: WorkerState) -> Path:
        from runner.models import hub

        return hub.download(self.repo, self.revision, self.listing, self.wanted, self.max_bytes)
