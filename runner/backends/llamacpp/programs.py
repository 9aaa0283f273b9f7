"""Finds llama.cpp's programs, which are the user's own."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

from runner.errors import Unsupported


def find(name: str, server: str | None) -> str:
    """`server` is the option: the path of llama-server, or its folder. The other programs lie beside it."""
    given = Path(server).expanduser() if server else Path(shutil.which("llama-server") or "llama-server")
    if given.is_dir():
        expected = given / name
    elif name == "llama-server":
        expected = given
    else:
        expected = given.with_name(name)
    found = shutil.which(expected)
    if not found and not server:
        found = shutil.which(name)
    if found:
        return str(Path(found).absolute())
    where = f"at backend.server={server}" if server else "on the PATH"
    raise Unsupported(
        f"There is no {name} {where}. Install llama.cpp, such as with `conda install -c conda-forge llama.cpp` or "
        "`brew install llama.cpp`, or name your own build with backend.server=PATH."
    )


def printed_by(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    return done.stdout + done.stderr


def versions(server: str | None) -> dict[str, str]:
    with contextlib.suppress(Unsupported, OSError):
        if found := re.search(r"^version: (.+)", printed_by(find("llama-server", server), "--version"), re.MULTILINE):
            return {"llamacpp": found[1]}
    return {}
