"""The first screen's form: a model, its examples and the limits become a `decide` command."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.cli.web.forms.base import Form, FormField, Request, arguments
from runner.cli.web.forms.catalogue import Catalogue
from runner.cli.web.forms.safety import checked_path
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import MAX_BYTES, Uploads, describe_upload, kept_examples
from runner.config.arguments import as_data
from runner.errors import UsageError
from runner.models.data.survey import survey
from runner.results.limits import flag
from runner.schema.examples import Columns
from runner.views.examples import what_was_read

SHIP_FOLDER = "ship"
# Shipping comes after the budget, and must end within the app's limit too.
_BUDGET_SHARE = 0.8


@dataclass(frozen=True)
class Limit:
    label: str
    help: str
    # What may be typed after the number, and what the flag gets after it.
    unit: str
    suffix: str = ""
    high: float = 1e9
    start: str = ""


LIMITS = {
    "min_agreement": Limit(
        "Same answers (%)", "At least this many must be the original's. Empty is 99; 0 lifts it.", "%", "%", 100, "99"
    ),
    "max_p95_ms": Limit("Time limit (ms)", "95% of the calls must be this quick.", "ms"),
    "max_memory_mib": Limit("Memory limit (MiB)", "For the whole process, with its libraries.", "mib"),
    "rate": Limit("Requests a second", "It then says how many machines you need.", "/s", high=1e6),
    "budget": Limit("Minutes to spend", "It ends by then, with the best so far.", "min", "m", start="10"),
}


class DecideForm(Form):
    kind = "decide"

    def __init__(self, catalogue: Catalogue, settings: Settings, uploads: Uploads) -> None:
        super().__init__(catalogue, settings)
        self._uploads = uploads

    def _declare(self) -> Iterator[FormField]:
        folders = ", or a folder on this machine" if self.settings.allowed else ""
        yield self._model_field(f"Its id on the Hugging Face Hub{folders}.")
        # Its value is the handle of an upload.
        yield FormField(
            "examples",
            "Upload a file",
            f"A CSV, Excel, JSON, Parquet or text file of up to {MAX_BYTES // 2**20} MiB, with the column text and "
            "perhaps label. It is kept with the run. Without examples, the answers are checked on made-up inputs only.",
        )
        yield FormField(
            "inputs", "Or a path", "A file, or a folder of images or audio, in a folder that this app may read."
        )
        yield self._hardware_field("What you will ship on.")
        for name, limit in LIMITS.items():
            yield FormField(
                name, limit.label, limit.help, functools.partial(_number, limit), limit.start, called=limit.label
            )

    def _complete(self, request: Request, run_folder: Path | None) -> None:
        inputs = self._read_examples(request, run_folder)
        if request.mistakes:
            return
        settings = {"model": request.values["model"]}
        if inputs:
            settings["inputs"] = inputs
        if request.values.get("hardware", "cpu") != "cpu":
            settings["hardware"] = request.values["hardware"]
        with request.checking("model"):
            self._refuse_what_cannot_run(arguments(settings))
            if request.upload:
                settings["inputs"] = as_data(str(request.upload) if run_folder else request.upload.name)
            ship = (run_folder or Path()) / SHIP_FOLDER
            request.commands = [["decide", *arguments(settings), *self._flags(request), "--ship", str(ship)]]

    def _read_examples(self, request: Request, run_folder: Path | None) -> str | None:
        """Returns their checked path, if the visitor named one in place of an upload."""
        if handle := request.values.get("examples"):
            with request.checking("examples"):
                request.upload = kept_examples(run_folder) if run_folder else self._uploads.find(handle)
                if request.upload is None:
                    raise UsageError("Its examples are no longer in its folder. Upload them for a new run.")
                request.examples_read = describe_upload(request.upload)
        if typed := request.values.get("inputs"):
            with request.checking("inputs"):
                if request.upload:
                    raise UsageError("Give either an upload or a path. Remove one.")
                path = checked_path("inputs", typed, self.settings)
                request.examples_read = what_was_read(typed, survey(Path(path), Columns()))
                return path
        return None

    def _flags(self, request: Request) -> list[str]:
        most_minutes = max(round(_BUDGET_SHARE * self.settings.max_seconds / 60, 2), 0.01)
        numbers = request.values | {"budget": min(request.values.get("budget", most_minutes), most_minutes)}
        flags = []
        for name, limit in LIMITS.items():
            if name in numbers:
                flags += [flag(name), f"{numbers[name]:g}{limit.suffix}"]
        return flags


def _number(limit: Limit, text: str) -> float:
    try:
        number = float(text.lower().removesuffix(limit.unit))
    except ValueError:
        number = math.nan
    if limit.unit == "%" and number == 0:
        return 0.0
    if not 0 < number <= limit.high:
        most = f" and up to {limit.high:,.0f}" if limit.high < Limit.high or number > limit.high else ""
        raise UsageError(f"{limit.label}: give a number above 0{most}, such as 50 or 99.5.")
    if limit.unit == "%" and number <= 1:
        raise UsageError(f"{limit.label} is in percent. For a share of {number:g}, write {100 * number:g}.")
    return number
