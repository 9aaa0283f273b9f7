"""Results that are no job folders: our summary.csv, optimum-benchmark's JSON, and the LLM-Perf leaderboard's CSV."""

from pathlib import Path

from runner.results.importers import benchmark_json, flat_csv, summary_csv
from runner.results.importers.sheet import Unrecognised, read_sheet
from runner.results.report import Report

SCORES_FILE = "average_scores.csv"


def may_hold_results(name: str) -> bool:
    """Of a file that was met in a folder, and not named."""
    name = name.lower()
    return not name.startswith(".") and (name == "benchmark.json" or (name.endswith(".csv") and name != SCORES_FILE))


def import_file(path: Path) -> list[Report]:
    """Raises UnreadableReport, and for a file of another kind Unrecognised."""
    if path.suffix.lower() == ".json":
        return [benchmark_json.read(path)]
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise Unrecognised(f"{path} is no CSV or JSON file. Name a summary.csv, a benchmark.json or a folder.")
    header = "`model` beside `backend`, `status` or a figure such as `latency_p50_ms`"
    sheet = read_sheet(path, _is_header, header, grouped=("model", "backend", "hardware"))
    if any(line.text("model") for line in sheet.lines):
        for line in sheet.lines:
            if not (line.text("model") or line.text("job")):
                raise line.fault("this row names no model, and nor does any above it. Fill in that cell")
    return flat_csv.read(sheet) if flat_csv.is_header(list(sheet.spellings)) else summary_csv.read(sheet)


def read_scores(path: Path) -> dict[str, float]:
    """By the model's name in lower case."""
    sheet = read_sheet(path, lambda names: {"model", "average"} <= set(names), "`model` and `average`")
    sheet.expect_numbers(["average"])
    scores: dict[str, float] = {}
    for line in sheet.lines:
        model, score = line.text("model"), line.number("average", percent=1)
        if model and score is not None and scores.setdefault(model.casefold(), float(score)) != float(score):
            raise line.fault(f"{model} has another score further up. Keep one")
    return scores


def _is_header(names: list[str]) -> bool:
    return flat_csv.is_header(names) or summary_csv.is_header(names)
