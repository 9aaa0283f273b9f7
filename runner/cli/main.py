"""Picks the command, and turns errors into one line and an exit code."""

import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from runner import __version__
from runner.cli.usage import OVERVIEW
from runner.errors import HubError, StorageError, UsageError, suggest
from runner.status import INTERRUPTED

# Command: its module and function. They are imported late, which keeps --help and refusals quick.
COMMANDS = {
    "decide": ("decide", "decide"),
    "list": ("listing", "list_choices"),
    "aggregate": ("results", "aggregate"),
    "recommend": ("results", "recommend"),
    "compare": ("results", "compare"),
    "status": ("status", "status"),
    "cancel": ("status", "cancel"),
    "push": ("sharing", "push"),
    "pull": ("sharing", "pull"),
    "serve": ("serve", "serve"),
    "cache": ("cache", "cache"),
}


def script() -> int:
    """The `runner` command. Like `python -m runner`, it finds the modules in the current folder that a config names."""
    if not sys.flags.safe_path:
        sys.path.insert(0, os.curdir)
    return main(sys.argv[1:])


def _print_error(error: Exception) -> None:
    print(f"Error: {error}", file=sys.stderr)


def main(arguments: Sequence[str], tell: Callable[[Exception], None] = _print_error) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(list(arguments))
        sys.stdout.flush()
    except (UsageError, StorageError, HubError) as error:
        if isinstance(error, UsageError):
            _start_again_with_extras(error)
        tell(error)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # As in `--help | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _start_again_with_extras(refusal: UsageError) -> None:
    """Nothing has run yet. It takes a new process, since Hydra looks for its plugins only once."""
    from runner.extras import install_extras

    if refusal.extra and install_extras([refusal.extra]):
        sys.stdout.flush()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else "-"
    if first == "--version":
        print(__version__)
        return 0
    if arguments in (["--help"], ["-h"]):
        print(OVERVIEW)
        return 0
    if os.name != "posix":
        raise UsageError("runner needs Linux or macOS. On Windows, use WSL.")
    if first in COMMANDS:
        module, function = COMMANDS[first]
        arguments = arguments[1:]
    elif "=" in first or first.startswith(("-", "~")):
        module, function = "run", "run"
    else:
        raise UsageError(f"{first} is neither a command nor KEY=VALUE. {suggest(first, COMMANDS)}")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(arguments)
