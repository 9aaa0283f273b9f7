"""What the app's tabs and routes share."""

from collections.abc import Callable
from pathlib import Path

from runner.cli.web.forms.base import Form
from runner.cli.web.forms.catalogue import read_catalogue
from runner.cli.web.forms.decide import DecideForm
from runner.cli.web.forms.sweep import SweepForm
from runner.cli.web.library import Library
from runner.cli.web.queue import Queue
from runner.cli.web.run import Run
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import Uploads
from runner.config.presets import Presets


class State:
    def __init__(self, settings: Settings, is_stopping: Callable[[], bool] = lambda: False) -> None:
        self.settings = settings
        self.is_stopping = is_stopping
        catalogue = read_catalogue(Presets())
        self.uploads = Uploads()
        self.decide_form = DecideForm(catalogue, settings, self.uploads)
        self.sweep_form = SweepForm(catalogue, settings)
        self.queue = Queue(settings, lambda run: self.form_of(run).check(run.values, run.folder))
        self.library = Library(settings, lambda: self.queue.is_timing)

    def form_of(self, run: Run) -> Form:
        return self.decide_form if run.values.get("kind") == DecideForm.kind else self.sweep_form

    def runs(self) -> dict[str, Path]:
        """Each by its name, newest first. A visitor's text is only ever looked up here, and never joined to a path."""
        folders = [folder for folder in dict.fromkeys([*self.queue.runs, *self.library.sweeps()]) if folder.is_dir()]
        return {self.name_of(folder): folder for folder in sorted(folders, key=self._began, reverse=True)}

    def name_of(self, folder: Path) -> str:
        """Its path below the app's folder that holds it. From the second of those on, their number follows."""
        for number, path in enumerate(self.settings.paths, 1):
            if folder == path:
                break
            if folder.is_relative_to(path):
                return str(folder.relative_to(path)) + (f" ({number})" if number > 1 else "")
        return folder.name

    def _began(self, folder: Path) -> tuple[str, str]:
        run = self.queue.runs.get(folder)
        return (run and run.submitted_at) or self.library.sweeps().get(folder, ""), folder.name
