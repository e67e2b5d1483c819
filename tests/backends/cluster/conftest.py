"""One local cluster for all tests that leave it in good health."""

import pytest

from dslc.backends.cluster.connection import Cluster
from dslc.base.config import Config


@pytest.fixture(scope="session")
def running_cluster():
    started = Cluster(Config(cluster="local", threads=2, memory=401_000_000))  # so that most blocks are spilled
    yield started
    started.close()


@pytest.fixture
def cluster(running_cluster):
    """With its credentials in Dask's settings, so that runs in this process can join it."""
    import dask

    tls = running_cluster.local.security
    files = {
        "ca-file": tls.tls_ca_file,
        "client.cert": tls.tls_client_cert,
        "client.key": tls.tls_client_key,
    }
    with dask.config.set({f"distributed.comm.tls.{name}": file for name, file in files.items()}):
        yield running_cluster


@pytest.fixture
def small_blocks(thresholds):
    """Several blocks for matrices of a few hundred kilobytes."""
    thresholds(min_block_bytes=100_000)


@pytest.fixture
def on_cluster(cluster, small_blocks):
    """The flags that partition every matrix above 200 kB."""
    return "--cluster", cluster.address, "--memory", "400kB"
