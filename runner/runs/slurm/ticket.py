"""slurm.json in a job's folder: which Slurm job it was handed to."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from runner.files import write_atomically
from runner.job.folder import TICKET_FILE


@dataclass
class Ticket:
    job_id: str
    # Slurm's own log, relative to the job's folder.
    log: str

    def write(self, folder: Path) -> None:
        write_atomically(folder / TICKET_FILE, json.dumps(asdict(self)) + "\n", durable=True)


def read_ticket(folder: Path) -> Ticket | None:
    try:
        stored = json.loads((folder / TICKET_FILE).read_bytes())
        return Ticket(str(stored["job_id"]), str(stored["log"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
