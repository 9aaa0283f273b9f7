"""From the first screen's few answers to a `decide` command."""

import math
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from runner.cli.web.fields import Catalogue
from runner.cli.web.request import Request, Values, as_text, checked_examples, checked_model, refuse_what_cannot_run
from runner.cli.web.settings import Settings
from runner.cli.web.uploads import describe_upload
from runner.config.arguments import argument, as_data
from runner.errors import UsageError

# The value of `kind` among a run's values. A run of the full form has none.
DECIDE = "decide"
SHIP_FOLDER = "ship"
# Shipping comes after the budget, and must end within the app's limit too.
_BUDGET_SHARE = 0.8


@dataclass(frozen=True)
class Limit:
    flag: str
    label: str
    about: str
    # What may be typed after the number, and what the flag gets after it.
    unit: str
    suffix: str = ""
    high: float = 1e9
    start: str = ""


LIMITS = {
    "min_agreement": Limit(
        "--min-agreement", "Same answers (%)", "At least this many must be the original's.", "%", "%", 100, "99"
    ),
    "max_p95_ms": Limit("--max-p95-ms", "Time limit (ms)", "95% of the calls must be this quick.", "ms"),
    "max_memory_mib": Limit(
        "--max-memory-mib", "Memory limit (MiB)", "For the whole process, with its libraries.", "mib"
    ),
    "rate": Limit("--rate", "Requests a second", "It then says how many machines you need.", "/s", high=1e6),
    "budget": Limit("--budget", "Minutes to spend", "It ends by then, with the best so far.", "min", "m", start="10"),
}


@dataclass
class DecisionRequest(Request):
    flags: list[str] = field(default_factory=list)
    # What was read from the examples, in a sentence.
    examples: str = ""
    upload: Path | None = None

    def commands(self, folder: Path | None = None) -> list[list[str]]:
        """Without the run's `folder`, the paths are those that the visitor would have."""
        inputs = {"inputs": as_data(str(self.upload) if folder else self.upload.name)} if self.upload else {}
        settings = [argument(*pair) for pair in (self.shared | inputs).items()]
        return [["decide", *settings, *self.flags, "--ship", str((folder or Path()) / SHIP_FOLDER)]]

    def command_line(self) -> str:
        return f"python -m runner {shlex.join(self.commands()[0])}"


def read_decision(values: Values, upload: Path | None, catalogue: Catalogue, settings: Settings) -> DecisionRequest:
    request = DecisionRequest(upload=upload)
    with request.checking("model"):
        request.shared["model"] = checked_model(values.get("model"), settings)
    with request.checking("examples"):
        request.examples = describe_upload(upload) if upload else ""
    with request.checking("inputs"):
        if (path := as_text("inputs", values.get("inputs"))) and upload:
            raise UsageError("Give either an upload or a path. Remove one.")
        if path:
            request.shared["inputs"], request.examples = checked_examples(path, settings)
    with request.checking("hardware"):
        if (hardware := values.get("hardware") or "cpu") not in list(catalogue.configs["hardware"]):
            raise UsageError("Choose the hardware from the list.")
        request.shared |= {"hardware": hardware} if hardware != "cpu" else {}
    most_minutes = round(_BUDGET_SHARE * settings.max_seconds / 60, 2)
    for name, limit in LIMITS.items():
        with request.checking(name):
            number = _number(limit, values.get(name))
            if name == "budget":
                number = min(number or most_minutes, most_minutes)
            request.flags += [limit.flag, f"{number:g}{limit.suffix}"] if number else []
    with request.checking("model"):
        if not request.mistakes:
            refuse_what_cannot_run([[argument(*pair) for pair in request.shared.items()]], catalogue)
    return request


def _number(limit: Limit, given: object) -> float | None:
    if not (text := as_text(limit.label, given)):
        return None
    try:
        number = float(text.lower().removesuffix(limit.unit))
    except ValueError:
        number = math.nan
    if not 0 < number <= limit.high:
        most = f" and up to {limit.high:,.0f}" if limit.high < Limit.high or number > limit.high else ""
        raise UsageError(f"{limit.label}: give a number above 0{most}, such as 50 or 99.5.")
    if limit.unit == "%" and number <= 1:
        raise UsageError(f"{limit.label} is in percent. For a share of {number:g}, write {100 * number:g}.")
    return number
