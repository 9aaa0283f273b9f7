"""What the app's tabs and routes share."""

from pathlib import Path

from runner.config.presets import Presets
from runner.web.fields import read_catalogue
from runner.web.library import Library
from runner.web.queue import Queue
from runner.web.request import Request, Values, read_request
from runner.web.settings import Settings


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = read_catalogue(Presets())
        self.queue = Queue(settings, self.read)
        self.library = Library(settings, lambda: self.queue.is_timing)

    def read(self, values: Values) -> Request:
        return read_request(values, self.catalogue, self.settings)

    def runs(self) -> dict[str, Path]:
        """Each by its name, newest first. A visitor's text is only ever looked up here, and never joined to a path."""
        folders = [folder for folder in dict.fromkeys([*self.queue.runs, *self.library.sweeps()]) if folder.is_dir()]
        return {self.name_of(folder): folder for folder in sorted(folders, key=lambda path: path.name, reverse=True)}

    def name_of(self, folder: Path) -> str:
        paths = self.settings.paths
        number = next((index for index, path in enumerate(paths) if folder.is_relative_to(path)), None)
        if number is None or folder == paths[number]:
            return folder.name
        return str(folder.relative_to(paths[number])) + (f" ({number + 1})" if number else "")
