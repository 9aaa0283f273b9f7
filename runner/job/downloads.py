"""Remembers which files of the Hub's cache this run added, for `delete_cache`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


class Downloads:
    def __init__(self) -> None:
        self._added: dict[str, set[Path]] = {}

    @contextlib.contextmanager
    def recording(self, repo: str, folder: Path) -> Iterator[None]:
        """An interrupted download counts too."""
        before = _paths(folder)
        try:
            yield
        finally:
            self._added.setdefault(repo, set()).update(_paths(folder) - before)

    def repos(self) -> list[str]:
        return list(self._added)

    def delete(self, repo: str) -> None:
        # Deepest first. A folder that holds anything older stays.
        for path in sorted(self._added.pop(repo, ()), reverse=True):
            with contextlib.suppress(OSError):
                if path.is_dir() and not path.is_symlink():
                    path.rmdir()
                else:
                    path.unlink()


def _paths(folder: Path) -> set[Path]:
    return {folder, *folder.rglob("*")} if folder.exists() else set()
