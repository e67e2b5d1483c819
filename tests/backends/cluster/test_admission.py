"""The local cluster admits only those who hold its key. Each test knocks at the one that the tests have started."""

import asyncio
import sys

import psutil
import pytest
from distributed import Security
from distributed.comm import connect


def answer_of(address, security):
    async def ask():
        comm = await connect(address, timeout=0.5, **security.get_connection_args("client"))
        try:
            await comm.write({"op": "identity"})
            return (await comm.read())["type"]
        finally:
            comm.abort()

    return asyncio.run(ask())


@pytest.fixture(params=["scheduler", "worker"])
def address(request, running_cluster):
    return running_cluster.address if request.param == "scheduler" else min(running_cluster.workers)


def test_a_client_with_the_key_is_answered(address, running_cluster):
    assert answer_of(address, running_cluster.local.security) in ("_Scheduler", "_Worker")


def test_a_client_without_tls_is_refused(address):
    with pytest.raises((OSError, TimeoutError)):
        answer_of(address.replace("tls:", "tcp:"), Security(require_encryption=False))


def test_a_client_that_trusts_the_cluster_but_has_another_key_is_refused(address, running_cluster):
    stranger = Security.temporary()
    stranger.tls_ca_file = running_cluster.local.security.tls_ca_file
    with pytest.raises(OSError):
        answer_of(address, stranger)
    assert running_cluster.gather([running_cluster.submit(sum, [1, 2])]) == [3]


def test_a_worker_listens_at_no_other_port(running_cluster):
    sockets = [
        each for worker in running_cluster.local.processes for each in psutil.Process(worker.pid).net_connections()
    ]
    listening = {f"tls://{each.laddr.ip}:{each.laddr.port}" for each in sockets if each.status == "LISTEN"}
    assert listening == running_cluster.workers.keys()


@pytest.mark.skipif(sys.platform == "win32", reason="has no such bits")
def test_the_key_and_the_blocks_are_private(running_cluster):
    folder = running_cluster.folder
    assert folder.stat().st_mode & 0o777 == 0o700
    assert (folder / "key.pem").stat().st_mode & 0o777 == 0o600
    assert not any("dask-scratch-space" in entry for entry in sys.path)
