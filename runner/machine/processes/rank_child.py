"""A worker that is one of several ranks, and the request that starts them all under torch's elastic launcher."""

import os
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from runner.machine.processes.channel import Channel
from runner.machine.processes.requests import Request, WorkerState

ADDRESS = "RUNNER_PARENT_ADDRESS"
SECRET = "RUNNER_PARENT_SECRET"
# A rank whose main thread is in one of these waits for the others.
_WAITING = ("torch/distributed/", "torch/nn/parallel/distributed.py", "torch/autograd/graph.py")


@dataclass(frozen=True)
class Hello:
    """A rank connects twice: for requests, and with `watch` to say where it hangs."""

    secret: str
    rank: int
    node: str
    watch: bool


@dataclass(frozen=True)
class Position:
    file_and_line: str
    waits_for_others: bool


@dataclass(frozen=True)
class LaunchRanks(Request[None]):
    """Returns at once. The ranks then call the parent, and this worker's supervisor ends them all with it."""

    per_node: int
    nodes: int
    host: str
    port: int
    secret: str

    def run(self, worker: WorkerState) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            store = spare.getsockname()[1]
        # Not loopback between nodes, and no host name on one: a laptop's often does not resolve.
        environment = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"} if self.nodes == 1 else {}
        environment |= {**os.environ, ADDRESS: f"{self.host}:{self.port}", SECRET: self.secret}
        # Or the launcher sets it to 1. The threads are set later, by the runtime's own means.
        environment.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))
        options = [
            f"--nnodes={self.nodes}",
            f"--nproc-per-node={self.per_node}",
            f"--master-addr={self.host}",
            f"--master-port={store}",
        ]
        rank = ["--no-python", sys.executable, "-P", "-u", str(Path(__file__).with_name("boot.py")), "rank"]
        command = [sys.executable, "-P", "-m", "torch.distributed.run", *options]
        if self.nodes > 1:
            # The job's and the baseline's ranks are two steps on the same CPUs.
            srun = [
                "srun",
                f"--nodes={self.nodes}",
                f"--ntasks={self.nodes}",
                "--ntasks-per-node=1",
                "--overlap",
                "--cpu-bind=none",
            ]
            if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
                srun.append(f"--cpus-per-task={cpus}")
            command = [*srun, "sh", "-c", 'export PET_NODE_RANK="$SLURM_NODEID"; exec "$@"', "sh", *command]
        launcher = subprocess.Popen([*command, *rank], env=environment, stdin=subprocess.DEVNULL)
        threading.Thread(target=lambda: os._exit(launcher.wait() or 1), daemon=True).start()


def connect() -> int:
    """Returns the descriptor on which the parent's requests arrive."""
    host, _, port = os.environ[ADDRESS].rpartition(":")
    secret, node = os.environ.pop(SECRET), os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    work, watch = (Channel(socket.create_connection((host, int(port)))) for _ in range(2))
    for channel in (work, watch):
        channel.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channel.send(Hello(secret, int(os.environ["RANK"]), node, channel is watch))
    threading.Thread(target=_watch, args=(watch,), daemon=True).start()
    return work.socket.detach()


def _watch(channel: Channel) -> None:
    """Sleeps until the parent asks who hangs. When the parent goes, so does this rank, on whichever node."""
    while channel.receive(str):
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        file = frame.f_code.co_filename
        channel.send(Position(f"{Path(file).name}:{frame.f_lineno}", any(part in file for part in _WAITING)))
    os._exit(1)
