"""A race of `decide` as one Slurm job. Its ticket and its outcome lie in a folder beside Slurm's logs."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from runner.codec import decode, encode
from runner.errors import UsageError
from runner.files import read_text, write_atomically
from runner.job.shipping.trial import Tried
from runner.runs.slurm import scheduler
from runner.runs.slurm.submit import LOG_FOLDER, executor_for
from runner.runs.slurm.ticket import Ticket, read_ticket
from runner.runs.slurm.track import LiveJob, why_it_ended
from runner.schema.root import Config

_PREFIX, _OUTCOME_FILE = "race-", "outcome.json"


@dataclass(frozen=True)
class RaceOutcome:
    # A digest of what was asked.
    question: str
    # For each model and workload, the job whose report holds the verdict.
    holders: list[str] = field(default_factory=list)
    tried: Tried | None = None
    ship_error: str | None = None
    # Why it has no verdicts.
    error: str | None = None
    # Whether running it again could tell more.
    is_final: bool = False


@dataclass(frozen=True)
class RaceJob:
    output: Path
    hardware: str

    @property
    def results(self) -> Path:
        return self.output / self.hardware

    @property
    def folder(self) -> Path:
        return self.output / LOG_FOLDER / f"{_PREFIX}{self.hardware}"

    @property
    def shipped(self) -> Path:
        return self.folder / "ship"

    def outcome(self) -> RaceOutcome | None:
        stored = read_text(self.folder / _OUTCOME_FILE)
        return decode(RaceOutcome, json.loads(stored)) if stored else None

    def save(self, outcome: RaceOutcome) -> None:
        write_atomically(self.folder / _OUTCOME_FILE, encode(outcome) + "\n", durable=True)

    def submit(self, config: Config, race: Callable[[], None]) -> str:
        """Returns Slurm's id for it."""
        import submitit

        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _OUTCOME_FILE).unlink(missing_ok=True)
        try:
            with executor_for(config, self.output) as executor:
                handle = executor.submit(race)
        except submitit.core.utils.FailedJobError as error:
            reason = " ".join(str(error).split())
            raise UsageError(f"Slurm refused hardware={self.hardware} ({reason}). Check hardware.slurm.") from error
        Ticket(handle.job_id, os.path.relpath(handle.paths.stdout, self.folder.resolve())).write(self.folder)
        return str(handle.job_id)

    def live(self, queue: dict[str, tuple[str, str]]) -> LiveJob | None:
        """`queue` is the scheduler's."""
        if (ticket := read_ticket(self.folder)) is None:
            return None
        state, detail = queue.get(ticket.job_id, (None, ""))
        # A completed job has written its outcome, which a network file system may be slow to show.
        if state in scheduler.LIVE or (state == "COMPLETED" and self.outcome() is None):
            return LiveJob(ticket.job_id, state not in ("PENDING", "CONFIGURING"), detail)
        return None

    def why_it_ended(self, queue: dict[str, tuple[str, str]]) -> str:
        """For one that has left no outcome."""
        ticket = read_ticket(self.folder)
        assert ticket is not None
        state, _ = queue.get(ticket.job_id, (None, ""))
        return why_it_ended(ticket, state, self.folder / ticket.log)[2]


def live_races(output: Path) -> dict[RaceJob, LiveJob]:
    """Asks Slurm only if a race was submitted."""
    folders = sorted((output / LOG_FOLDER).glob(f"{_PREFIX}*"))
    races = [RaceJob(output, folder.name.removeprefix(_PREFIX)) for folder in folders]
    queue = scheduler.queue() if races else {}
    return {race: job for race in races if (job := race.live(queue))}
