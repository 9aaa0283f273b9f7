"""Where presets are found: the user's ./conf and ./sweeps, then other packages', then the built-in ones."""

from collections.abc import Sequence
from importlib import metadata, util
from pathlib import Path

from runner.config.yaml_files import read_text
from runner.errors import UsageError, suggest

_PACKAGE = Path(__file__).parent.parent
# A wheel carries conf/ and sweeps/ inside the package; a checkout has them beside it.
BUILT_IN = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent
_SUFFIXES = (".yaml", ".yml")
# Not config.yaml: a user's own file of that name would replace it.
ROOT = "benchmark"


class Presets:
    def __init__(self, config_dirs: Sequence[Path] = (), root: str = ROOT) -> None:
        """`root` is what --config-name gives: a file in one of the folders, or a path."""
        for folder in config_dirs:
            if not folder.is_dir():
                raise UsageError(f"--config-dir {folder} is not a folder. Check the path.")
        folders = [*config_dirs, Path("conf"), *_plugged_in(), BUILT_IN / "conf"]
        self.conf = list(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))
        self.root = root
        if root != ROOT:
            file = _find_root(root, [*self.conf, Path()])
            self.conf = list(dict.fromkeys([file.parent.resolve(), *self.conf]))
            self.root = file.stem
        self._sweeps = [Path("sweeps").resolve(), BUILT_IN / "sweeps"]

    def files(self, group: str) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for folder in self._sweeps if group == "sweep" else [conf / group for conf in self.conf]:
            for file in sorted(folder.glob("*")):
                if file.suffix in _SUFFIXES and not file.name.startswith("."):
                    found.setdefault(file.stem, file)
        return dict(sorted(found.items()))

    def find(self, group: str, name: object, key: str | None = None) -> Path:
        files = self.files(group)
        if (file := files.get(str(name).removesuffix(".yaml"))) is None:
            extra = ["none", "self"] if key == "baseline" else []
            raise UsageError(f"{key or group}={name} is no preset. {suggest(str(name), [*files, *extra])}")
        return file

    def is_group(self, key: str) -> bool:
        return key.isidentifier() and any((conf / key).is_dir() for conf in self.conf)


def description(file: Path) -> str:
    """A preset's first comment line."""
    comments = (line.lstrip("# ") for line in read_text(file).splitlines() if line.startswith("#"))
    return next((line for line in comments if line and not line.startswith("@")), "")


def _find_root(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        for suffix in ("", *_SUFFIXES):
            file = folder / f"{name}{suffix}"
            if file.suffix in _SUFFIXES and file.is_file():
                return file
    raise UsageError(f"--config-name {name}: no such YAML file in ./conf or in --config-path. Check it.")


def _plugged_in() -> list[Path]:
    """A package that adds a backend keeps its preset in a conf/ folder beside that module."""
    folders = []
    for point in metadata.entry_points(group="runner.backends"):
        try:
            spec = util.find_spec(point.module)
        except ImportError:
            continue
        if spec and spec.origin:
            folders.append(Path(spec.origin).parent / "conf")
    return folders
