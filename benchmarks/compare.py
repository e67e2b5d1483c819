"""Times each workload in dslc and in its peers, back to back, and checks dslc's results.

    python benchmarks/compare.py [nets | rest | classic | variants | NAME]... [--compile] [--gpu] [--systemds COMMAND]

The peers need PyTorch, SciPy, scikit-learn, pandas, Numba and LightGBM. Use a quiet machine: only ratios from one run
count. A script's header may say `# precision: float32`, `# tolerance: 0.03` and `# compile: yes`.
"""

import argparse
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE / "workloads"
# Of the classic workloads, whose peers have other data. Any other must agree with its peer.
RESULTS = json.loads((WORKLOADS / "results.json").read_text())
# These are timed against a plain dslc run: the name of that workload, then their own file and flags.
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


def header_of(name: str) -> dict[str, str]:
    text = (WORKLOADS / f"{name}.dml").read_text()
    return dict(re.findall(r"^# (precision|tolerance|compile): (\S+)$", text, re.MULTILINE))


def group_of(name: str) -> str:
    if name in VARIANTS or name in RESULTS:
        return "variants" if name in VARIANTS else "classic"
    return "nets" if header_of(name).get("precision") == "float32" else "rest"


def compare(name: str, options: argparse.Namespace) -> float:
    """How many times as fast as the fastest peer dslc is."""
    original, file, *flags = VARIANTS.get(name, (name, f"{name}.dml"))
    header = header_of(original)
    precision = options.precision or header.get("precision", "float64")
    dslc = [sys.executable, "-m", "dslc", "run", "--precision", precision, *["--gpu"] * options.gpu]
    python = [sys.executable, str(HERE / "peers"), name, precision, *["cuda"] * options.gpu]
    peers = {"plain": [*dslc, str(WORKLOADS / f"{original}.dml")]} if name in VARIANTS else {"python": python}
    if options.compile and "compile" in header:
        peers["compiled"] = [*python, "compile"]
    if options.systemds and group_of(name) == "classic" and name not in ONLY_PYTHON:
        peers["systemds"] = [*shlex.split(options.systemds), "-f", str(WORKLOADS / file)]
    ours = measure([*dslc, str(WORKLOADS / file), *flags])
    runs = {who: measure(command) for who, command in peers.items()}

    wanted = RESULTS.get(name) or RESULTS.get(original) or runs["python"].results
    tolerance = float(
        header.get("tolerance", 1e-6 if precision == "float64" else 1e-2 if original in RESULTS else 1e-3)
    )
    if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(ours.results, wanted, strict=True)):
        sys.exit(f"{name}: results differ: {ours.results} against {wanted}")
    for who, run in (runs | {"dslc": ours}).items():
        ratio = "" if run is ours else f"  dslc is {run.best / ours.best:.2f}x as fast"
        times = f"best {run.best:8.4f} s  first {run.first:7.3f} s  process {run.wall:6.1f} s"
        print(f"{name:18} {who:9} {times}  {run.peak_gb:5.2f} GB{ratio}", flush=True)
    return min(run.best for run in runs.values()) / ours.best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["nets", "rest", "classic"], help="groups or workloads")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, where it applies")
    parser.add_argument("--gpu", action="store_true", help="run dslc and the PyTorch peers on the GPU")
    parser.add_argument("--precision", choices=["float64", "float32"], help="in place of each script's own")
    parser.add_argument("--systemds", metavar="COMMAND", help="also time SystemDS, started by this command")
    options = parser.parse_args()
    known = sorted({*VARIANTS, *(script.stem for script in WORKLOADS.glob("[!_]*.dml"))})
    for word in options.names:
        if not (names := [name for name in known if word in (name, group_of(name))]):
            parser.error(f"no group or workload is called {word}")
        ratios = {name: compare(name, options) for name in names}
        if len(ratios) > 1:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
            print(
                f"{word}: {mean:.2f}x the fastest peer by geometric mean; the lowest is {worst}, {ratios[worst]:.2f}x"
            )


if __name__ == "__main__":
    main()
