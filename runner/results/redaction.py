"""Takes secrets and names out of a text that others may read: a message, or the end of a log."""

import contextlib
import getpass
import re
from collections.abc import Iterable
from pathlib import Path

from runner.results.report import LOG_FILE, Report

_TOKEN = re.compile(r"\bhf_[A-Za-z0-9_.-]{20,}")
_HOME = re.compile(r"[/\\](?:home|Users)[/\\]+([^/\\\s'\"]+)")
_PROCESSES = re.compile(r"(?<=job's )(cores|GPU): (?:.{1,80}? \(pid [0-9]+\)(?:, )?)+")
# All but the last part of a path that starts at the root, a drive, the home folder or the current one.
_FOLDERS = re.compile(r"(?<![\w.:/~-])(?:~\w*|\.{1,2}|[A-Za-z]:)?[/\\](?:[^\s/\\'\"]+[/\\])+")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def without_tokens(text: str) -> str:
    return _TOKEN.sub("hf_…", text)


def without_processes(text: str) -> str:
    """A warning of other load names the programs that ran."""
    return _PROCESSES.sub(r"\1", text) if "(pid " in text else text


def without_folders(text: str) -> str:
    return _FOLDERS.sub("", text)


def user_names(text: str) -> list[str]:
    """This user's, and those whose home folders the text names."""
    names = _HOME.findall(text)
    with contextlib.suppress(OSError, KeyError):
        names.append(getpass.getuser())
    return names


def without_names(names: Iterable[str], text: str) -> str:
    for name in names:
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "user", text)
    return text


def end_of_log(report: Report, most_bytes: int) -> str:
    """Its last whole lines. Empty for a row that has no folder here."""
    log = Path(report.path, LOG_FILE)
    if not report.path or log.is_symlink() or not log.is_file():
        return ""
    try:
        with log.open("rb") as file:
            start = file.seek(max(0, log.stat().st_size - most_bytes))
            text = file.read(most_bytes).decode(errors="replace")
    except OSError:
        return ""
    whole_lines = text.partition("\n")[2] if start and "\n" in text.strip() else text
    return without_processes(without_tokens(without_folders(_COLOUR.sub("", whole_lines)))).strip()
