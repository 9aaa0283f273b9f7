import argparse
from typing import NoReturn

from runner import PROGRAM
from runner.errors import UsageError


class Parser(argparse.ArgumentParser):
    """argparse, with mistakes as one line."""

    def __init__(self, command: str = "", description: str | None = None, *, add_help: bool = True) -> None:
        super().__init__(f"{PROGRAM} {command}".strip(), description=description, add_help=add_help, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")
