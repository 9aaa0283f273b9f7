"""The commands that the README, the docs and --help show."""

import re
import shlex

from runner.cli.help import help_text
from tests.support.running import REPOSITORY


def shell_lines(text):
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]


def commands():
    """The arguments of each, after `python -m runner`."""
    pages = (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))
    lines = [line for page in pages for line in shell_lines(page.read_text())]
    lines += help_text().partition("Examples\n")[2].partition("\n\n")[0].splitlines()
    found = [re.match(r"\s*(?:python -m runner|scripts/run) (.*)", line) for line in lines]
    return list(dict.fromkeys(tuple(shlex.split(match[1], comments=True)) for match in found if match))
