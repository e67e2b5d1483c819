"""The program of a local worker. Its arguments are the scheduler's address, a folder, and the bytes it may keep."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import dask
from distributed import Worker

from dslc.backends.cluster.address import LOOPBACK
from dslc.backends.cluster.admission import WithoutHttp, credentials_in
from dslc.backends.cluster.spill import SpillStore
from dslc.base.interpreters import take_stream

_OPEN_FILES_ON_MACOS = 10_240  # it reports no limit, and refuses more
_SETTINGS = {
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}
_cleaning = threading.Lock()


class _Worker(WithoutHttp, Worker):
    pass


def _end_with_driver(pipe: BinaryIO, folder: str) -> None:
    """The driver holds the other end of the pipe, which therefore closes however the driver ends."""
    os.read(pipe.fileno(), 1)
    with _cleaning, suppress(OSError):  # another worker may come first
        os.rename(folder, doomed := f"{folder}-ended")  # so that nobody goes on spilling into it
        shutil.rmtree(doomed, ignore_errors=True)
    os._exit(0)


def _allow_open_files() -> None:
    """Each spilled block that is being sent keeps its file open, and the usual limit is only 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = _OPEN_FILES_ON_MACOS if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))


async def _serve(scheduler: str, folder: str, room: int) -> None:
    own = tempfile.mkdtemp(prefix=f"worker-{os.getpid()}-", dir=folder)
    worker = _Worker(
        scheduler,
        host=LOOPBACK,
        protocol="tls",
        security=credentials_in(Path(folder)),
        dashboard=False,
        nthreads=1,
        memory_limit=0,
        data=SpillStore(Path(own), room),
        local_directory=own,
    )
    worker.state.transfer_incoming_bytes_limit = 32 << 20
    async with worker:
        await worker.finished()


if __name__ == "__main__":
    logging.disable()  # errors reach the driver with their tasks
    dask.config.set(_SETTINGS)
    _allow_open_files()
    threading.Thread(target=_end_with_driver, args=(take_stream(0, "rb"), sys.argv[2]), daemon=True).start()
    try:
        asyncio.run(_serve(sys.argv[1], sys.argv[2], int(sys.argv[3])))
    finally:
        with _cleaning:  # the scheduler ends with the driver too, and an exit would cut the cleaning short
            pass
