"""A server that a worker starts. It shares the worker's cores, is paused with it, and is killed by its supervisor."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

from runner.errors import JobError
from runner.machine.process_tree import with_descendants
from runner.machine.processes.supervisor import die_with_parent
from runner.status import Status

_POLL_S = 0.02
_LAST_LINES = 3


class Server:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], clean: Callable[[str], str] = lambda text: text
    ) -> None:
        """`env` is its whole environment. `clean` takes secrets out of what it prints, before that reaches job.log."""
        self._name, self._clean = command[0].rpartition("/")[2], clean
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._passed_on = 0
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=env,
                preexec_fn=die_with_parent,
            )
        except OSError as error:
            raise JobError(f"{command[0]} cannot be started ({error.strerror}). Check its name and path.") from error

    def wait_until(self, is_ready: Callable[[], bool], timeout: float, progress: Callable[[], object]) -> str:
        """Returns what it has printed by then."""
        deadline = time.monotonic() + timeout
        while not is_ready():
            self.must_run()
            if time.monotonic() > deadline:
                self.new_output()
                raise JobError(
                    f"{self._name} was not ready after {timeout:g} s. See job.log, or raise backend.start_timeout.",
                    Status.TIMEOUT,
                )
            progress()
            time.sleep(_POLL_S)
        return self.new_output()

    def must_run(self, timeout: float = 0) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            code = self._process.wait(timeout)
            last = " ".join(self.new_output().strip().splitlines()[-_LAST_LINES:])[-300:]
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise JobError(f"{self._name} {how} ({last or 'it printed nothing'}). See job.log.", Status.CRASHED)

    def new_output(self) -> str:
        """Also copies it to job.log."""
        size = os.fstat(self._output.fileno()).st_size
        text = os.pread(self._output.fileno(), size - self._passed_on, self._passed_on).decode(errors="replace")
        self._passed_on = size
        text = self._clean(text)
        print(text, end="", flush=True)
        return text

    def process_ids(self) -> list[int]:
        return with_descendants(self._process.pid)

    def stop(self) -> None:
        if self._process.poll() is None:
            for process in self.process_ids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        self._process.wait()
        self._output.close()
