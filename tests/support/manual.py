"""The commands that the README, the docs and --help show."""

import re
import shlex

from runner.cli.help import help_text
from tests.support.running import REPOSITORY


def commands():
    """The arguments of each, after `python -m runner`."""
    pages = [path.read_text() for path in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))]
    blocks = [block for page in pages for block in re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL)]
    blocks.append(re.sub(r" +\(.*\)", "", help_text().partition("Examples\n")[2].partition("\n\n")[0]))
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    found = [re.match(r"\s*(?:python -m runner|scripts/run) (.*)", line) for line in lines]
    return list(dict.fromkeys(tuple(shlex.split(match[1], comments=True)) for match in found if match))
