"""How a gate ends: its verdict in one sentence, and the exit code that agrees with it."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from runner.errors import StorageError
from runner.files import write_atomically
from runner.results.report import Report
from runner.results.row import make_row
from runner.results.stats.estimate import GateStatus
from runner.results.verdicts.gate import GateResult, Thresholds
from runner.results.verdicts.paired import judge_jobs
from runner.views.console import make_console, say, warn
from runner.views.gate import paired_sections
from runner.views.gate_words import gate_markdown, gate_sentence

GATE_FILE = "gate.md"
STRICT_HELP = "exit with 1 also if the verdict is inconclusive"
# The last line of gate.md. A file without it is never replaced.
_MARK = "<!-- Written by runner -->"
_STYLES = {GateStatus.PASSED: "bold green", GateStatus.FAILED: "bold red", GateStatus.INCONCLUSIVE: "bold yellow"}


def finish_gate(reports: Iterable[Report], thresholds: Thresholds, strict: bool, folder: Path) -> int:
    """Judges each job by its turns with its baseline, writes gate.md, prints the verdict and returns the exit code."""
    result, console = judge_jobs(map(make_row, reports), thresholds), make_console()
    try:
        _write(folder / GATE_FILE, gate_markdown(result, paired_sections(result)))
    except StorageError as error:
        warn([str(error)])
    else:
        console.print(f"Gate:    {folder / GATE_FILE}", soft_wrap=True)
    say_verdict(console, result)
    return result.exit_code(strict=strict)


def say_verdict(console: Console, result: GateResult) -> None:
    console.print()
    if console.is_terminal:
        say(console, gate_sentence(result), _STYLES[result.status])
    else:  # One line, for `tail -1`.
        console.print(gate_sentence(result), soft_wrap=True)


def _write(file: Path, markdown: str) -> None:
    try:
        foreign = file.exists() and _MARK.encode() not in file.read_bytes()
    except OSError:
        foreign = True
    if foreign:
        raise StorageError(f"{file} was not written by runner, so it stays as it is. Move it to get the gate's report.")
    write_atomically(file, f"{markdown}\n{_MARK}\n")
