"""The first screen's form: a model, its examples and the limits become a `decide` command."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from runner.cli.web.forms.base import Form, FormField, Request, Values, arguments
from runner.cli.web.forms.catalogue import Catalogue
from runner.cli.web.forms.examples import describe_path, describe_upload, refuse_what_the_model_cannot_read
from runner.cli.web.forms.safety import checked_path
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import MAX_BYTES, Uploads, kept_examples
from runner.config.arguments import as_data
from runner.errors import UsageError
from runner.models.source import parse_source
from runner.results.limits import flag

SHIP_FOLDER = "ship"
# Shipping comes after the budget, and must end within the app's limit too.
_BUDGET_SHARE = 0.8
_USUAL_MINUTES = 10


@dataclass(frozen=True)
class Limit:
    label: str
    help: str
    # What may be typed after the number, and what the flag gets after it.
    unit: str
    suffix: str = ""
    high: float = 1e9
    start: str = ""
    # What applies if the field is left empty.
    if_empty: float | None = None


LIMITS = {
    "min_agreement": Limit(
        "Same answers (%)",
        "As the original's, at least. Empty is 99; 0 lifts it.",
        "%",
        "%",
        high=100,
        start="99",
        if_empty=99,
    ),
    "max_p95_ms": Limit("Time limit (ms)", "95% of the calls must be this quick.", "ms"),
    "max_memory_mib": Limit("Memory limit (MiB)", "For the whole process, with its libraries.", "mib"),
    "rate": Limit("Requests a second", "To count the machines. Needs a time limit too.", "/s", high=1e6),
    "budget": Limit("Minutes to spend", "It ends by then.", "min", "m"),
}


class DecideForm(Form):
    kind = "decide"

    def __init__(self, catalogue: Catalogue, settings: Settings, uploads: Uploads) -> None:
        self._uploads = uploads
        self._limits = LIMITS | {"budget": _budget_within(settings.max_seconds)}
        super().__init__(catalogue, settings)

    def check_to_start(self, values: Values) -> Request:
        request = self.check(values)
        if not request.mistakes:
            self._check_the_examples_suit_the_model(request)
        return request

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
            "inputs",
            "Or a path",
            "A file, or a folder of images or audio, in a folder that this app may read.",
            lambda text: checked_path("inputs", text, self.settings),
        )
        yield self._hardware_field("What you will ship on.")
        for name, limit in self._limits.items():
            parse = functools.partial(_number, limit)
            placeholder = f"{limit.if_empty:g}" if limit.if_empty else "none"
            yield FormField(
                name, limit.label, limit.help, parse, limit.start, placeholder=placeholder, called=limit.label
            )

    def _complete(self, request: Request, run_folder: Path | None) -> None:
        self._read_examples(request, run_folder)
        # `decide` would choose a time limit itself, and the visitor would not have seen it.
        if "rate" in request.values and "max_p95_ms" not in request.values:
            request.mistakes.setdefault(
                "max_p95_ms",
                "With requests a second, give a time limit too: it decides how many requests one machine can take.",
            )
        if request.mistakes:
            return
        settings = {"model": request.values["model"]}
        if "inputs" in request.values:
            settings["inputs"] = request.values["inputs"]
        if request.values.get("hardware", "cpu") != "cpu":
            settings["hardware"] = request.values["hardware"]
        with request.checking("model"):
            self._refuse_what_cannot_run(arguments(settings))
            # The Hub is asked only at the start, or each half of an id that is being typed would be looked up.
            if parse_source(settings["model"]).kind != "hub":
                self._check_the_examples_suit_the_model(request)
        if request.mistakes:
            return
        if request.upload:
            settings["inputs"] = as_data(str(request.upload) if run_folder else request.upload.name)
        ship = (run_folder or Path()) / SHIP_FOLDER
        request.commands = [["decide", *arguments(settings), *self._flags(request), "--ship", str(ship)]]

    def _read_examples(self, request: Request, run_folder: Path | None) -> None:
        if handle := request.values.get("examples"):
            with request.checking("examples"):
                request.upload = kept_examples(run_folder) if run_folder else self._uploads.find(handle)
                if request.upload is None:
                    raise UsageError("Its examples are no longer in its folder. Upload them for a new run.")
                request.examples_read = describe_upload(request.upload)
        if path := request.values.get("inputs"):
            with request.checking("inputs"):
                if request.upload:
                    raise UsageError("Give either an upload or a path. Remove one.")
                request.examples_read = describe_path(Path(path))

    def _check_the_examples_suit_the_model(self, request: Request) -> None:
        if examples := request.upload or request.values.get("inputs"):
            with request.checking("examples" if request.upload else "inputs"):
                refuse_what_the_model_cannot_read(request.values["model"], Path(examples), self.catalogue.presets)

    def _flags(self, request: Request) -> list[str]:
        flags = []
        for name, limit in self._limits.items():
            if (number := request.values.get(name, limit.if_empty)) is not None:
                flags += [flag(name), f"{number:.12g}{limit.suffix}"]
        return flags


def _budget_within(max_seconds: float) -> Limit:
    most, budget = max(round(_BUDGET_SHARE * max_seconds / 60, 2), 0.01), LIMITS["budget"]
    help = f"{budget.help} Empty is {most:g}, the most allowed."
    return replace(budget, help=help, high=most, start=f"{min(_USUAL_MINUTES, most):g}", if_empty=most)


def _number(limit: Limit, text: str) -> float:
    try:
        number = float(text.lower().removesuffix(limit.unit))
    except ValueError:
        number = math.nan
    if limit.unit == "%" and number == 0:
        return 0.0
    if not 0 < number <= limit.high:
        most = f" and up to {limit.high:,.12g}" if limit.high < Limit.high or number > limit.high else ""
        raise UsageError(f"{limit.label}: give a number above 0{most}.")
    if limit.unit == "%" and number <= 1:
        raise UsageError(f"{limit.label} is in percent. For a share of {number:g}, write {100 * number:g}.")
    return number
