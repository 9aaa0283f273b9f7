"""Exports and reference outputs, shared between jobs, sweeps and nodes.

An entry is built under another name and renamed when whole. Its manifest holds a digest of each file, so one that
was damaged later is built again. Locks only save work: on some clusters they do not reach other nodes, so each node
builds under a name of its own, and the first to finish wins.
"""

import contextlib
import errno
import json
import platform
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import platformdirs

from runner.codec import JsonObject, decode, encode
from runner.files import digest, file_digest, locked, write_atomically, writing

KINDS = ("exports", "references")
_MANIFEST = "manifest.json"
_ENTRY = re.compile(r"([0-9a-f]{24})(\.draft\w*)?")


T = TypeVar("T")


@dataclass(frozen=True)
class Entry(Generic[T]):
    folder: Path
    facts: T
    cached: bool

    def size(self) -> int:
        return sum(file.stat().st_size for file in _files(self.folder))

    def copy_to(self, folder: Path) -> None:
        """Without the files' modes: some converters write weights that only their owner can read."""
        skipped = shutil.ignore_patterns(_MANIFEST)
        shutil.copytree(self.folder, folder, ignore=skipped, copy_function=shutil.copyfile, dirs_exist_ok=True)


@dataclass
class Listed:
    folder: Path
    label: str
    size: int


def cache_root(cache_dir: str | None) -> Path:
    return Path(cache_dir).expanduser().resolve() if cache_dir else platformdirs.user_cache_path("runner")


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._verified: dict[Path, list[tuple[int, int, int]]] = {}

    @contextlib.contextmanager
    def use(
        self,
        kind: str,
        key: object,
        label: str,
        facts: type[T],
        build: Callable[[Path], T],
        on_wait: Callable[[], None],
    ) -> Iterator[Entry[T]]:
        """`build` fills a folder and returns `facts` about it. The entry cannot be cleared until the block ends."""
        folder = self.root / kind / digest(key)[:24]
        with writing(folder.parent):
            folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_suffix(".use"), shared=True):
            yield self._find_or_build(folder, label, facts, build, on_wait)

    def entries(self) -> list[Listed]:
        listed = []
        for kind in KINDS:
            for folder in sorted((self.root / kind).glob("*")):
                if _ENTRY.fullmatch(folder.name):
                    label = (_manifest(folder) or {}).get("label", "(unfinished)")
                    listed.append(Listed(folder, label, sum(file.stat().st_size for file in _files(folder))))
        return listed

    def remove(self, entry: Listed) -> bool:
        """False for an entry that a running job uses. Its empty lock files stay: others may wait on them."""
        with locked(entry.folder.with_suffix(".use"), wait=False) as free, writing(entry.folder):
            if free:
                shutil.rmtree(entry.folder)
        return free

    def _find_or_build(
        self, folder: Path, label: str, facts: type[T], build: Callable[[Path], T], on_wait: Callable[[], None]
    ) -> Entry[T]:
        while True:
            with locked(folder.with_suffix(".build"), wait=False) as ours:
                if ours:
                    if entry := self._find(folder, facts):
                        return entry
                    if built := self._build(folder, label, build):
                        return built
                    continue
            on_wait()
            time.sleep(0.2)

    def _find(self, folder: Path, facts: type[T]) -> Entry[T] | None:
        """Removes an entry that is damaged."""
        if not folder.exists():
            return None
        if (manifest := _manifest(folder)) and self._intact(folder, manifest["files"]):
            return Entry(folder, decode(facts, manifest["facts"]), cached=True)
        with writing(folder):
            shutil.rmtree(folder)
        return None

    def _build(self, folder: Path, label: str, build: Callable[[Path], T]) -> Entry[T] | None:
        """None if another node was quicker."""
        draft = folder.with_suffix(f".draft{digest(platform.node())[:8]}")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with writing(draft):
                draft.mkdir()
            facts = build(draft)
            manifest = {"label": label, "facts": facts, "files": _digests(draft)}
            write_atomically(draft / _MANIFEST, encode(manifest, indent=1))
            with writing(folder):
                try:
                    draft.rename(folder)
                except OSError as error:
                    if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                        return None
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._verified[folder] = _stamps(folder)
        return Entry(folder, facts, cached=False)

    def _intact(self, folder: Path, expected: dict[str, str]) -> bool:
        """Reads the files once a sweep, and again if they were touched."""
        stamps = _stamps(folder)
        if self._verified.get(folder) != stamps and _digests(folder) != expected:
            return False
        self._verified[folder] = stamps
        return True


def _manifest(folder: Path) -> JsonObject | None:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and {"label", "facts", "files"} <= set(manifest) else None


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / _MANIFEST)


def _digests(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): file_digest(file) for file in _files(folder)}


def _stamps(folder: Path) -> list[tuple[int, int, int]]:
    return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in (file.stat() for file in _files(folder))]
