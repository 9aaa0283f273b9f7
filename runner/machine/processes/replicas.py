"""Several workers that each hold a copy of one model, and work at the same time."""

from collections.abc import Sequence
from typing import TypeVar

from runner.machine.processes.requests import Request
from runner.machine.processes.workers import WorkerProcess

R = TypeVar("R")


class Replicas:
    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []

    def call_each(self, requests: Sequence[Request[R]]) -> list[R]:
        """With fewer requests than workers, the others stay idle."""
        pairs = list(zip(self.workers, requests, strict=False))
        for worker, request in pairs:
            worker.resume()
            worker.send(request)
        return [worker.result_of(request) for worker, request in pairs]

    def pause(self) -> None:
        for worker in self.workers:
            worker.pause()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
