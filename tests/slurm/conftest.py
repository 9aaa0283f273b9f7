"""A real Slurm of two nodes on loopback, from Debian's slurmctld, slurmd, slurm-client and munge."""

import contextlib
import getpass
import os
import pwd
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil
import pytest

from runner.runs.slurm import sweep
from tests.support.left_out import needs_extra
from tests.support.running import REPOSITORY, Command, wait_for, write

PATH = os.environ["PATH"] + ":/usr/sbin"
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
# No systemd, cgroups or accounting.
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd-%n.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=5
MaxArraySize=3
ReturnToService=2
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=4000
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=4000
PartitionName=both Nodes=node1,node2 Default=YES State=UP
PartitionName=first Nodes=node1 State=UP
PartitionName=second Nodes=node2 State=UP
PartitionName=urgent Nodes=node1 PriorityTier=9 State=UP
PartitionName=closed Nodes=node1 State=DOWN
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def slurm_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@pytest.fixture(scope="session")
def cluster():
    missing = [program for program in PROGRAMS if not shutil.which(program, path=PATH)]
    if missing or os.geteuid() != 0:
        pytest.skip("needs root, and: apt-get install slurmctld slurmd slurm-client munge")
    needs_extra("slurm")
    # Not pytest's folder, whose path is too long for a socket.
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patch,
        contextlib.ExitStack() as daemons,
    ):
        root = Path(folder)
        root.chmod(0o755)
        write(root / "munge.key", os.urandom(128)).chmod(0o600)
        host = socket.gethostname().partition(".")[0]
        settings = CONFIG.format(root=root, host=host, user=getpass.getuser(), ports=free_ports(3))
        patch.setenv("SLURM_CONF", str(write(root / "slurm.conf", settings)))

        def launch(program, *arguments):
            daemon = subprocess.Popen(
                [shutil.which(program, path=PATH), *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            daemons.callback(daemon.wait)
            daemons.callback(daemon.kill)
            return daemon

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed", "log-file": "log"}
        launch("munged", "--foreground", "--force", *(f"--{flag}={root}/munge.{name}" for flag, name in files.items()))
        wait_for((root / "munge.socket").exists, 20)
        servers = [
            launch("slurmctld", "-D"),
            launch("slurmd", "-D", "-N", "node1"),
            launch("slurmd", "-D", "-N", "node2"),
        ]
        wait_for(lambda: slurm_command("sinfo", "-h", "-N", "-p", "both", "-o", "%T").split() == ["idle", "idle"], 60)
        listening = {item.laddr.ip for server in servers for item in psutil.Process(server.pid).net_connections()}
        assert all(address.startswith("127.") for address in listening), listening
        yield


@pytest.fixture
def slurm(cluster, monkeypatch):
    """Runs one of Slurm's commands. Afterwards the queue is emptied."""
    monkeypatch.setattr(sweep, "FIRST_POLL_S", 0.1)
    yield slurm_command
    slurm_command("scancel", "--me")
    wait_for(lambda: not slurm_command("squeue", "-h"), 60)


@pytest.fixture
def ordinary_user(cluster):
    """Runs the product as `nobody`, from a folder of theirs. It holds links to what root's folders would hide."""
    user = pwd.getpwnam("nobody")
    become = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        os.chown(home, user.pw_uid, user.pw_gid)

        def readable(path, name, *left_out):
            if subprocess.run(["test", "-r", path], **become).returncode == 0:
                return Path(path)
            copy = os.link if Path(path).stat().st_dev == home.stat().st_dev else shutil.copy
            return shutil.copytree(path, home / name, True, shutil.ignore_patterns(*left_out), copy)

        python = readable(sys.base_prefix, "python", "site-packages", "test")
        paths = [readable(REPOSITORY, "checkout", ".*"), readable(sysconfig.get_path("purelib"), "packages")]
        env = {name: None for name in os.environ if name.startswith(("HF_HOME", "HF_HUB_CACHE", "XDG_"))}
        env |= {"HOME": folder, "PYTHONPATH": ":".join(map(str, paths)), "LD_LIBRARY_PATH": str(python / "lib")}
        program = python / "bin" / f"python{sysconfig.get_python_version()}"
        yield lambda *arguments: (Command(arguments, env, program, cwd=home, **become).finish(), home)
