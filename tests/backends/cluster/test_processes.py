"""Real drivers, schedulers and workers on loopback, some of which die."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import dslc
from dslc.backends.cluster.connection import Cluster
from dslc.base.config import Config
from dslc.base.errors import ScriptError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

PATIENCE = 120  # seconds, after which something hangs
LOOP = """X = rand(rows=30000, cols=16, seed=1)
W = diag(matrix(1, 16, 1))
for (turn in 1:$turns) {
  X = tanh(X %*% W) + 0.1
  W = W - t(X) %*% X / 1e6
  print(sum(W))
}"""
# Loaded by every process that a test starts. It stops an attempt before it is made, and leaves a record.
GUARD = """import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host != "127.0.0.1":
        with open(os.path.join(os.path.dirname(__file__), "attempts"), "a") as record:
            print(event, host, file=record)
        raise RuntimeError(f"not loopback: {host}")
sys.addaudithook(guard)"""


class Machine:
    def __init__(self, folder):
        self.folder, self.scratch, self.started = folder, folder / "scratch", []
        self.scratch.mkdir()
        (folder / "sitecustomize.py").write_text(GUARD)
        (folder / "loop.dml").write_text(LOOP)

    def start(self, *arguments, first_on_path=(), **options):
        path = os.pathsep.join(map(str, [*first_on_path, self.folder, Path(dslc.__file__).parent.parent]))
        environment = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(self.scratch)}
        command = [sys.executable, "-m", *map(str, arguments)]
        self.started.append(psutil.Popen(command, cwd=self.folder, env=environment, **options))
        return self.started[-1]

    def driver(self, turns, *flags):
        """Once it has printed its first line, which is given too."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0, "start_new_session": True}
        process = self.start("dslc", "run", "loop.dml", f"turns={turns}", "--memory", "4MB", *flags, **pipes)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return process, line

    def _dask(self, role, *flags, **options):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self.start("dask", role, *loopback, *flags, stderr=subprocess.DEVNULL, **options)

    def scheduler(self, *flags):
        file = self.folder / "scheduler.json"
        process = self._dask("scheduler", "--port", "0", "--scheduler-file", file, *flags)
        while process.poll() is None:
            with suppress(OSError, ValueError):
                return process, json.loads(file.read_text())["address"]
            time.sleep(0.05)
        pytest.fail("the scheduler did not start")

    def worker(self, address, *flags, **options):
        return self._dask("worker", address, "--no-nanny", "--nthreads", "2", *flags, **options)


@pytest.fixture
def machine(tmp_path):
    yield (machine := Machine(tmp_path))
    for process in machine.started:
        with suppress(psutil.Error):
            process.kill()
        process.communicate()
    assert not (tmp_path / "attempts").exists(), (tmp_path / "attempts").read_text()


def have_ended(processes):
    deadline = time.monotonic() + PATIENCE
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.05)
    return True


def test_a_killed_worker_changes_no_digit(machine, dslc, cluster):
    driver, first = machine.driver(20, "--threads", "2")
    workers = driver.children()
    sockets = [each for process in (driver, *workers) for each in process.net_connections() if each.status == "LISTEN"]
    assert len(workers) == 2
    assert [each.laddr.ip for each in sockets] == ["127.0.0.1"] * 3  # one port each, and none for HTTP
    workers[0].kill()
    out, err = driver.communicate(timeout=PATIENCE)
    assert (driver.returncode, err) == (0, b"")
    undisturbed = dslc.prints(LOOP, "turns=20", "--memory", "4MB", "--cluster", cluster.address)
    assert (first + out).decode().splitlines() == undisturbed
    assert not any(machine.scratch.iterdir())


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interrupted_driver_leaves_nothing_behind(machine, name, status):
    driver, _ = machine.driver(10**9, "--cluster", "local", "--threads", "1")
    workers = driver.children(recursive=True)
    os.killpg(driver.pid, getattr(signal, name))
    assert driver.communicate(timeout=PATIENCE)[1].strip() == b""
    assert driver.returncode == status
    assert workers
    assert have_ended(workers)
    assert not any(machine.scratch.iterdir())


def test_a_worker_may_spill_more_blocks_than_a_process_may_open_files(machine):
    import resource

    script = """y = rand(rows=900000, cols=12, seed=1) %*% matrix(1, 12, 1)
        print(round(mean(y)) + " " + round(median(y)))"""
    (machine.folder / "tall.dml").write_text(script)
    limits = 48, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    options = {"stdout": subprocess.PIPE, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}
    driver = machine.start("dslc", "run", "tall.dml", "--memory", "30MB", "--threads", "1", **options)
    assert driver.communicate(timeout=PATIENCE)[0] == b"6.0 6.0\n"


def test_a_lost_scheduler_is_a_clear_error(machine):
    scheduler, address = machine.scheduler()
    machine.worker(address)
    driver, _ = machine.driver(10**9, "--cluster", address)
    scheduler.kill()
    error = driver.communicate(timeout=PATIENCE)[1].decode()
    assert driver.returncode == 1
    assert error.startswith("loop.dml:")
    assert f"lost the connection to the scheduler at {address}" in error
    assert "Traceback" not in error


def test_tls_and_a_scheduler_that_falls_silent(machine, thresholds):
    import dask
    from distributed import Security

    made = Security.temporary()
    certificate, key = machine.folder / "certificate.pem", machine.folder / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    flags = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key, "--protocol", "tls"]
    scheduler, address = machine.scheduler(*flags)
    machine.worker(address, *flags)
    with pytest.raises(ScriptError, match="needs certificates"):
        Cluster(Config(cluster=address))

    files = {"ca-file": certificate, "client.cert": certificate, "client.key": key}
    settings = dask.config.set({f"distributed.comm.tls.{name}": str(file) for name, file in files.items()})
    with settings, closing(Cluster(Config(cluster=address))) as cluster:
        assert cluster.gather([cluster.submit(sum, cluster.share([1, 2]))]) == [3]
        thresholds(cluster_silence_seconds=0)
        scheduler.suspend()
        with pytest.raises(ScriptError, match="lost the connection"):
            cluster.gather([cluster.submit(sum, [1])])


def test_a_worker_of_another_version_is_refused(machine):
    record = machine.folder / "old" / "dslc-0.0.1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: dslc\nVersion: 0.0.1\n")
    _, address = machine.scheduler()
    machine.worker(address, first_on_path=[record.parent])
    with pytest.raises(ScriptError, match=r"the worker at tcp://127\.0\.0\.1:\d+ has dslc 0\.0\.1, but this is dslc"):
        Cluster(Config(cluster=address))
