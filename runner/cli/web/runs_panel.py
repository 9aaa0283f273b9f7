"""What the Runs tab holds: the list of runs, or one run. runs.js asks for it again and again."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from runner.cli.web.run_list import RunList
from runner.cli.web.run_view import run_html
from runner.cli.web.state import State
from runner.cli.web.templating import snippet

# Less than proxies commonly wait for an answer.
_HOLD_S = 25
_LEAST_HOLD_S = 8


@dataclass(frozen=True)
class News:
    version: str
    html: str


class RunsPanel:
    def __init__(self, state: State) -> None:
        self._state = state
        self._list = RunList(state)

    async def news(self, name: str, seen: str) -> News | None:
        """A long poll, which waits until the version is not the one `seen`. An empty `name` asks for the list."""
        until = time.monotonic() + _HOLD_S
        with contextlib.suppress(asyncio.CancelledError):  # The server is stopping.
            # A race changes its stage every moment, and a page that followed each change would disturb it.
            if seen and len(self._state.queue.stages) > 1:
                await asyncio.sleep(_LEAST_HOLD_S)
            while time.monotonic() < until and not self._state.is_stopping():
                if (version := await asyncio.to_thread(self._version)) != seen:
                    return News(version, await asyncio.to_thread(self._html, name))
                await asyncio.sleep(0.5)
        return None

    def _version(self) -> str:
        return f"{self._state.queue.version} {self._state.library.version()}"

    def _html(self, name: str) -> str:
        if not name:
            return self._list.html()
        folder = self._state.runs().get(name)
        return run_html(folder, name, self._state.queue) if folder else snippet("no_such_run", name)
