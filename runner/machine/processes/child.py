"""A worker's life: answer the parent's requests, or become a server from which other workers are forked.

A server only ever imports. A child would hang if its parent had run threaded PyTorch or OpenVINO work. An import
can start CUDA, as torchao's does, and a forked child could then use no GPU. Such a server spawns its workers.
"""

import contextlib
import faulthandler
import functools
import gc
import io
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from runner.machine.gpus import cuda_is_started
from runner.machine.processes.channel import Channel
from runner.machine.processes.requests import Envelope, Reply, Serve, WorkerState, answer
from runner.machine.processes.supervisor import supervise
from runner.privacy import switch_off_telemetry

FORK, SPAWN = b"f", b"s"
# Makes a worker write its stacks to the log, which shows where it hangs.
DUMP_SIGNAL = signal.SIGUSR1
# The variables that tell compilers where to keep what they have built.
COMPILE_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def boot_command(python: str, connection: int) -> list[str]:
    return [python, "-P", "-u", str(Path(__file__).with_name("boot.py")), str(connection)]


def main(connection: int) -> NoReturn:
    switch_off_telemetry()
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.set_inheritable(connection, False)
    _work(connection, lambda: None)


def _work(connection: int, touch_libraries: Callable[[], object]) -> NoReturn:
    channel = Channel(socket.socket(fileno=connection))
    worker = WorkerState(lambda stage: channel.send(Reply(final=False, stage=stage)), touch_libraries)
    code = 0
    try:
        while envelope := channel.receive(Envelope):
            reply = answer(envelope, worker)
            if envelope.name == Serve.__name__:
                _serve(channel, reply, touch_libraries)
            else:
                channel.send(reply)
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
        code = 1
    # Never return into the stack of the server that forked us, nor wait for a library's threads.
    os._exit(code)


def _serve(channel: Channel, ready: Reply, touch_libraries: Callable[[], object]) -> None:
    if "numpy" in sys.modules:
        from runner.machine import memory

        touch_libraries = functools.partial(memory.touch, memory.library_pages())
    gc.freeze()
    channel.send(ready)
    while True:
        how, descriptors, _, _ = socket.recv_fds(channel.socket, 1, 3)
        if not how:
            return
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if cuda_is_started():
            how = SPAWN
        if os.fork() == 0:
            channel.socket.close()
            connection, lifeline, log = descriptors
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
            os.set_inheritable(connection, how == SPAWN)
            if how == SPAWN:
                start = functools.partial(os.execv, sys.executable, boot_command(sys.executable, connection))
            else:
                start = functools.partial(_work, connection, touch_libraries)
            supervise(Channel(socket.socket(fileno=lifeline)), connection, start)
        for descriptor in descriptors:
            os.close(descriptor)
