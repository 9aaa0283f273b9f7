"""A worker that is one of several ranks, and the step that starts them all under torch's elastic launcher."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from runner.processes.channel import Channel
from runner.worker.steps import Steps

ADDRESS = "RUNNER_PARENT_ADDRESS"
SECRET = "RUNNER_PARENT_SECRET"
# A rank whose main thread is in one of these waits for the others.
_WAITING = ("torch/distributed/", "torch/nn/parallel/distributed.py", "torch/autograd/graph.py")


def launch(steps: Steps, per_node: int, nodes: int, host: str, port: int, secret: str) -> None:
    """Returns at once. The ranks then call the parent, and this worker's keeper ends them all with it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        store = spare.getsockname()[1]
    # Not loopback between nodes, and no host name on one: a laptop's often does not resolve.
    environment = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"} if nodes == 1 else {}
    environment |= {**os.environ, ADDRESS: f"{host}:{port}", SECRET: secret}
    # Or the launcher sets it to 1. The threads are set later, by the runtime's own means.
    environment.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))
    options = [f"--nnodes={nodes}", f"--nproc-per-node={per_node}", f"--master-addr={host}", f"--master-port={store}"]
    rank = ["--no-python", sys.executable, "-P", "-u", str(Path(__file__).with_name("boot.py")), "rank"]
    command = [sys.executable, "-P", "-m", "torch.distributed.run", *options]
    if nodes > 1:
        # The job's and the baseline's ranks are two steps on the same CPUs.
        srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--overlap", "--cpu-bind=none"]
        if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
            srun.append(f"--cpus-per-task={cpus}")
        command = [*srun, "sh", "-c", 'export PET_NODE_RANK="$SLURM_NODEID"; exec "$@"', "sh", *command]
    launcher = subprocess.Popen([*command, *rank], env=environment, stdin=subprocess.DEVNULL)
    threading.Thread(target=lambda: os._exit(launcher.wait() or 1), daemon=True).start()


def connect() -> int:
    """Returns the descriptor on which the parent's requests arrive."""
    host, _, port = os.environ[ADDRESS].rpartition(":")
    hello = {"secret": os.environ.pop(SECRET), "rank": int(os.environ["RANK"]), "pid": os.getpid()}
    hello["node"] = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    channels = {}
    for role in ("work", "watch"):
        channels[role] = Channel(connection := socket.create_connection((host, int(port))))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channels[role].send(hello | {"role": role})
    threading.Thread(target=_watch, args=(channels["watch"],), daemon=True).start()
    return channels["work"].socket.detach()


def _watch(channel: Channel) -> None:
    """Sleeps until the parent asks who hangs. When the parent goes, so does this rank, on whichever node."""
    while channel.receive() is not None:
        frame: Any = sys._current_frames()[threading.main_thread().ident or 0]
        file = frame.f_code.co_filename
        channel.send({"waiting": any(part in file for part in _WAITING), "at": f"{Path(file).name}:{frame.f_lineno}"})
    os._exit(1)
