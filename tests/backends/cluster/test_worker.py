"""How a local worker starts."""

import os


def test_no_thread_of_a_worker_waits_on_its_standard_input(cluster):
    """On Windows, `import scipy.linalg` would hang until that read ended."""
    is_detached = cluster._client.run(lambda: os.path.samestat(os.fstat(0), os.stat(os.devnull)))
    assert set(is_detached.values()) == {True}
