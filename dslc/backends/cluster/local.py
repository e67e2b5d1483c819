"""A scheduler in this process and one worker process per core, all on loopback.

We replace dead workers ourselves, as Dask's supervisor would start them through multiprocessing.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import dask
import distributed

from dslc.backends.cluster.address import LOOPBACK
from dslc.backends.cluster.admission import WithoutHttp, credentials_in, make_credentials
from dslc.backends.cpu.threads import core_count
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.interpreters import start_interpreter
from dslc.base.memory import free_bytes

_PROCESS_BYTES = 200_000_000  # the interpreter, its libraries and the blocks in hand
_MAX_RESTARTS = 5  # for each worker
_SETTINGS: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,  # a dead process closes its socket, and a busy one is not dead
    "distributed.scheduler.idle-timeout": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}
_configuring = threading.Lock()  # Dask has one set of settings for the whole process


class _Scheduler(WithoutHttp, distributed.Scheduler):
    pass


def _start_scheduler(security: distributed.Security, folder: Path) -> distributed.SpecCluster:
    """Its scratch folder would otherwise lie in one that all users share."""
    options = {"host": LOOPBACK, "port": 0, "protocol": "tls", "security": security, "local_directory": str(folder)}
    with _configuring, dask.config.set(_SETTINGS):
        started = distributed.SpecCluster(scheduler={"cls": _Scheduler, "options": options}, security=security)
    sys.path.remove(started.scheduler.local_directory)  # Dask puts it first, and may leave it there once it is deleted
    return started


class LocalWorkers:
    def __init__(self, config: Config) -> None:
        budget = config.memory or free_bytes()
        self.count = config.threads or min(core_count(), max(2, budget // (2 * _PROCESS_BYTES)))
        self._room = max(0, budget // (2 * self.count) - _PROCESS_BYTES // 2)  # the other half is the driver's
        self._restarts = 0
        self.folder = Path(tempfile.mkdtemp(prefix="dslc-cluster-"))  # which only this user can enter
        try:
            make_credentials(self.folder)
            self.security: Any = credentials_in(self.folder)
            self._scheduler = _start_scheduler(self.security, self.folder)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        self.address: str = self._scheduler.scheduler_address
        self.processes = [self._start() for _ in range(self.count)]

    def _start(self) -> subprocess.Popen[bytes]:
        """In a session of its own, as Ctrl-C is for the driver alone."""
        arguments = self.address, str(self.folder), str(self._room)
        return start_interpreter("dslc.backends.cluster.worker", *arguments, start_new_session=True)

    def replace_dead(self) -> None:
        for position, process in enumerate(self.processes):
            if process.poll() is not None:
                self._restarts += 1
                if self._restarts > _MAX_RESTARTS * self.count:
                    raise ScriptError(
                        f"the local workers keep dying, the last with status {process.returncode}",
                        "they may be out of memory: lower --memory or --threads",
                    )
                self._end(process)
                self.processes[position] = self._start()

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        process.kill()
        process.communicate()
        for folder in self.folder.glob(f"worker-{process.pid}-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        for process in self.processes:
            self._end(process)
        try:
            self._scheduler.close()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
