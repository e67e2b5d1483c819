"""Times each benchmark in dslc and in its peers, back to back, and checks dslc's results.

    python benchmarks/compare.py [NAME...] [--gpu] [--precision float32] [--systemds COMMAND]

Needs SciPy and PyTorch for the Python peers, and a quiet machine. Only ratios from one run count.
"""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
RESULTS = json.loads((HERE / "results.json").read_text())
# These are timed against a plain dslc run: the name of that benchmark, then their own file and flags.
VARIANTS = {
    "resnet18_grad": ("resnet18_step", "resnet18_grad.dml"),
    "resnet18_profile": ("resnet18_step", "resnet18_step.dml", "--profile"),
    "kmeans_daphne": ("kmeans", "kmeans.daph"),
    "linreg_cg_daphne": ("linreg_cg", "linreg_cg.daph"),
}
ONLY_PYTHON = {"resnet18_224", "depthwise_step", "transposed_step"}


class Run(NamedTuple):
    first: float
    best: float
    wall: float
    peak_gb: float
    results: list[float]


def measure(command: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        assert child.stdout is not None
        lines = [line.split() for line in child.stdout if line.strip()]
        usage = os.wait4(child.pid, 0)[2]
    seconds = [float(words[1]) for words in lines if words[0] == "seconds"]
    if len(seconds) < 3:
        sys.exit(f"did not finish: {shlex.join(command)}")
    results = [float(word) for words in lines if words[0] == "result" for word in words[1:]]
    return Run(seconds[0], min(seconds), time.perf_counter() - start, usage.ru_maxrss / 2**20, results)


def run_dslc(file: str, options: argparse.Namespace, *flags: str) -> Run:
    settings = ["--precision", options.precision, *["--gpu"] * options.gpu]
    return measure([sys.executable, "-m", "dslc", "run", str(HERE / file), *settings, *flags])


def compare(name: str, options: argparse.Namespace) -> None:
    if name in VARIANTS:
        original, file, *flags = VARIANTS[name]
        runs = {"plain": run_dslc(f"{original}.dml", options)}
    else:
        original, file, flags = name, f"{name}.dml", []
        runs = {
            "python": measure(
                [sys.executable, str(HERE / "peers.py"), name, options.precision, *["cuda"] * options.gpu]
            )
        }
        if options.systemds and name not in ONLY_PYTHON:
            runs["systemds"] = measure([*shlex.split(options.systemds), "-f", str(HERE / file)])
    ours = runs["dslc"] = run_dslc(file, options, *flags)

    wanted = RESULTS.get(name, RESULTS[original])
    tolerance = 1e-2 if options.precision == "float32" else 1e-6
    if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(ours.results, wanted, strict=True)):
        sys.exit(f"{name}: results differ: {ours.results} against {wanted}")
    for who, run in runs.items():
        ratio = "" if run is ours else f"  dslc is {run.best / ours.best:.2f}x as fast"
        times = f"best {run.best:8.4f} s  first {run.first:7.3f} s  process {run.wall:6.1f} s"
        print(f"{name:18} {who:9} {times}  {run.peak_gb:5.2f} GB{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=sorted({*RESULTS, *VARIANTS}))
    parser.add_argument("--gpu", action="store_true", help="run dslc and the PyTorch peers on the GPU")
    parser.add_argument("--precision", choices=["float64", "float32"], default="float64")
    parser.add_argument("--systemds", metavar="COMMAND", help="also time SystemDS, started by this command")
    options = parser.parse_args()
    for name in options.names:
        compare(name, options)


if __name__ == "__main__":
    main()
