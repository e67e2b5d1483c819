"""Measures partitioned matrices against local runs of the same scripts.

    python benchmarks/partitioning.py memory [NAME...]   five algorithms on a matrix four times the budget
    python benchmarks/partitioning.py time               lmDS on two workers, on data that fits their memory

The memory is the peak sum of the resident sets of the driver and all its workers, so shared libraries count once for
each process. The timing needs a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from dslc.backends.cluster.connection import Cluster
from dslc.base.config import Config

FOLDER = Path(__file__).resolve().parent / "partitioned"
NAMES = ["lmCG", "lmDS", "kmeans", "multiLogReg", "pca"]
SAMPLE_SECONDS = 0.02


def command(script: str, rows: int, cols: int, *more: str) -> list[str]:
    return [sys.executable, "-m", "dslc", "run", str(FOLDER / script), f"rows={rows}", f"cols={cols}", *more]


def peak_bytes(arguments: list[str]) -> int:
    driver, peak = psutil.Popen(arguments), 0
    while driver.poll() is None:
        with suppress(psutil.Error):  # a process has just ended
            peak = max(peak, sum(each.memory_info().rss for each in (driver, *driver.children(recursive=True))))
        time.sleep(SAMPLE_SECONDS)
    if driver.returncode:
        sys.exit(f"failed: {arguments}")
    return peak


def measure_memory(names: list[str], budget: int, cols: int) -> None:
    rows = 4 * budget // (8 * cols)
    print(f"{rows}x{cols}: {rows * cols * 8 / 1e6:.0f} MB, under a budget of {budget / 1e6:.0f} MB")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            ours, local = (f"{folder}/{each}.npy" for each in ("partitioned", "local"))
            script = command("algorithms.dml", rows, cols, f"name={name}")
            peak = peak_bytes([*script, f"out={ours}", "--memory", str(budget)])
            local_peak = peak_bytes([*script, f"out={local}"])
            error = np.abs(np.load(ours) - np.load(local)).max() / np.abs(np.load(local)).max()
        print(
            f"{name:12} peak {peak / 1e6:4.0f} MB, {peak / budget:.2f} of the budget; "
            f"locally {local_peak / 1e6:.0f} MB; relative difference {error:.1e}",
            flush=True,
        )


def best_seconds(arguments: list[str]) -> tuple[float, str]:
    lines = [line.split() for line in subprocess.check_output(arguments, text=True).splitlines()]
    return min(float(value) for label, value in lines if label == "seconds"), lines[-2][1]


def measure_time(rows: int, cols: int) -> None:
    """The workers have the machine's memory. The driver's --memory only makes it partition the matrix."""
    script = command("lmds.dml", rows, cols)
    local, local_result = best_seconds(script)
    with closing(Cluster(Config(cluster="local", threads=2))) as cluster:
        assert cluster.local
        security, prefix = cluster.local.security, "DASK_DISTRIBUTED__COMM__TLS__"
        os.environ[f"{prefix}CA_FILE"] = os.environ[f"{prefix}CLIENT__CERT"] = security.tls_client_cert
        os.environ[f"{prefix}CLIENT__KEY"] = security.tls_client_key
        ours, our_result = best_seconds([*script, "--cluster", cluster.address, "--memory", str(rows * cols * 8)])
    print(
        f"lmDS {rows}x{cols}: local {local:.2f} s, two workers {ours:.2f} s, {ours / local:.2f}x  "
        f"{local_result} | {our_result}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "time"])
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--budget", type=int, default=500, help="in MB, for memory")
    parser.add_argument("--rows", type=int, default=250_000, help="for time")
    parser.add_argument("--cols", type=int)
    options = parser.parse_args()
    if options.what == "memory":
        measure_memory(options.names, options.budget * 1_000_000, options.cols or 100)
    else:
        measure_time(options.rows, options.cols or 500)


if __name__ == "__main__":
    main()
