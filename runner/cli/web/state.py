"""What the app's tabs and routes share."""

from pathlib import Path

from runner.cli.web.decision_request import DECIDE, DecisionRequest, read_decision
from runner.cli.web.fields import read_catalogue
from runner.cli.web.library import Library
from runner.cli.web.queue import Queue
from runner.cli.web.request import Request, Values, read_request
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import Uploads, kept_examples
from runner.config.presets import Presets
from runner.errors import UsageError


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = read_catalogue(Presets())
        self.uploads = Uploads()
        self.queue = Queue(settings, self.read_stored)
        self.library = Library(settings, lambda: self.queue.is_timing)

    def read(self, values: Values) -> Request:
        return read_request(values, self.catalogue, self.settings)

    def read_decision(self, values: Values) -> DecisionRequest:
        try:
            upload, mistake = self.uploads.find(str(handle)) if (handle := values.get("examples")) else None, {}
        except UsageError as error:
            upload, mistake = None, {"examples": str(error)}
        request = read_decision(values, upload, self.catalogue, self.settings)
        request.mistakes |= mistake
        return request

    def read_stored(self, values: Values, folder: Path) -> Request:
        if values.get("kind") != DECIDE:
            return self.read(values)
        if (upload := kept_examples(folder)) is None and values.get("examples"):
            return Request({"examples": "Its examples are no longer in its folder. Upload them for a new run."})
        return read_decision(values, upload, self.catalogue, self.settings)

    def runs(self) -> dict[str, Path]:
        """Each by its name, newest first. A visitor's text is only ever looked up here, and never joined to a path."""
        folders = [folder for folder in dict.fromkeys([*self.queue.runs, *self.library.sweeps()]) if folder.is_dir()]
        return {self.name_of(folder): folder for folder in sorted(folders, key=self._began, reverse=True)}

    def name_of(self, folder: Path) -> str:
        paths = self.settings.paths
        number = next((index for index, path in enumerate(paths) if folder.is_relative_to(path)), None)
        if number is None or folder == paths[number]:
            return folder.name
        return str(folder.relative_to(paths[number])) + (f" ({number + 1})" if number else "")

    def _began(self, folder: Path) -> tuple[str, str]:
        run = self.queue.runs.get(folder)
        return (run and run.submitted_at) or self.library.sweeps().get(folder, ""), folder.name
