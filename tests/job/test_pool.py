"""The life cycle of the real pool. Most other tests share one that never closes."""

import os
import signal

import psutil
import pytest

from runner.errors import JobError
from runner.job.worker.sources import Versions
from runner.machine.processes import pool as pool_module
from runner.machine.processes.pool import Pool
from runner.machine.processes.workers import WorkerGroup
from tests.support.running import wait_for, write

NOTES_ITS_IMPORT = "import os\nwith open({log!r}, 'a') as log: print(__name__, os.getpid(), file=log)"


class Servers:
    """A pool whose modules note each process that imports them."""

    def __init__(self, folder):
        self.pool, self._log = Pool(), write(folder / "imports", "")
        self._group = WorkerGroup(folder / "job.log", 60, env={"PYTHONPATH": str(folder)})
        for name in ("base", "a", "b", "c"):
            write(folder / f"{name}.py", NOTES_ITS_IMPORT.format(log=str(self._log)))

    def work(self, *modules):
        """Each module has a server, which is forked from that of the module before it."""
        worker = self.pool.start(tuple((name,) for name in modules), self._group, python=None, fork=True)
        try:
            assert "python" in worker.call(Versions([]))
        finally:
            worker.close()
        return worker.pid

    def importers(self, module):
        lines = (line.split() for line in self._log.read_text().splitlines())
        return [int(pid) for name, pid in lines if name == module]


@pytest.fixture
def servers(tmp_path):
    servers = Servers(tmp_path)
    yield servers
    servers.pool.close()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_module_is_imported_once_and_each_worker_is_a_new_process(servers):
    workers = [servers.work("base", "a"), servers.work("base", "a"), servers.work("base", "b")]
    importers = [pid for module in ("base", "a", "b") for pid in servers.importers(module)]
    assert len(importers) == 3
    assert len({*workers, *importers}) == 6
    assert all(map(is_running, importers))
    assert not any(map(is_running, workers))


def test_the_least_recently_used_server_makes_room_and_its_parent_stays(servers, monkeypatch):
    monkeypatch.setattr(pool_module, "_MAX_SERVERS", 2)
    for module in ("a", "b", "a", "c"):
        servers.work("base", module)
    assert not is_running(*servers.importers("b"))
    assert all(is_running(*servers.importers(module)) for module in ("base", "a", "c"))
    servers.work("base", "b")
    assert len(servers.importers("b")) == 2
    assert len(servers.importers("base")) == 1


def test_a_server_that_has_died_is_started_again_with_those_below_it(servers):
    servers.work("base", "a")
    [base] = servers.importers("base")
    supervisor = psutil.Process(base).ppid()
    os.kill(base, signal.SIGKILL)
    wait_for(lambda: not is_running(supervisor), 10)
    servers.work("base", "a")
    assert len(servers.importers("base")) == 2
    assert len(servers.importers("a")) == 2


def test_an_import_that_fails_leaves_the_other_servers_at_work(servers):
    with pytest.raises(JobError, match="absent"):
        servers.work("base", "absent")
    servers.work("base", "a")
    assert len(servers.importers("base")) == 1


def test_closing_ends_every_process_and_the_pool_can_start_again(servers):
    servers.work("base", "a")
    [root] = servers.pool.root_ids()
    family = [root, *(child.pid for child in psutil.Process(root).children(recursive=True))]
    assert {*servers.importers("base"), *servers.importers("a")} < set(family)
    servers.pool.close()
    wait_for(lambda: not any(map(is_running, family)), 10)
    servers.work("base")
    assert len(servers.importers("base")) == 2
