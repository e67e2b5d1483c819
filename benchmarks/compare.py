"""Times each workload in dslc and in its peers, back to back, and checks dslc's results.

    python benchmarks/compare.py [nets | rest | classic | variants | large | NAME | NAME=VALUE]... [--compile] [--gpu]

The peers need PyTorch, SciPy, scikit-learn, pandas, Numba and LightGBM. Use a quiet machine: only ratios from one run
count. A script's header may say `# precision: float32`, `# tolerance: 0.03`, `# compile: yes` and `# group: large`.
NAME=VALUE goes to each script that reads it, and to its peers.
"""

import argparse
import json
import math
import os
import re
import shlex
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from runs import Process, Run

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE / "workloads"
DSLC = [sys.executable, "-m", "dslc"]
PEERS = [sys.executable, str(HERE / "peers")]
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
GPU_ROUNDS = 10  # both sides take several to compile, record their launches and settle
CHECKED_ROUNDS = 4  # training lets differences of rounding grow
WARMING_SHARE = 0.8  # of a wave's time


class Options(NamedTuple):
    compile: bool = False
    gpu: bool = False
    precision: str | None = None
    systemds: str | None = None
    jobs: int = 1
    arguments: Sequence[str] = ()


class Comparison(NamedTuple):
    seconds: float
    ratio: float  # how many times as fast as the fastest peer dslc is
    faults: list[str]


def header_of(name: str) -> dict[str, str]:
    text = (WORKLOADS / f"{original_of(name)}.dml").read_text()
    return dict(re.findall(r"^# (precision|tolerance|compile|group): (\S+)$", text, re.MULTILINE))


def original_of(name: str) -> str:
    return VARIANTS[name][0] if name in VARIANTS else name


def group_of(name: str) -> str:
    if name in VARIANTS or name in RESULTS:
        return "variants" if name in VARIANTS else "classic"
    header = header_of(name)
    return header.get("group", "nets" if header.get("precision") == "float32" else "rest")


def precision_of(name: str, options: Options) -> str:
    return options.precision or header_of(name).get("precision", "float64")


def commands_of(name: str, options: Options) -> dict[str, list[str]]:
    """By who runs the workload, with dslc last."""
    original, file, *flags = VARIANTS.get(name, (name, f"{name}.dml"))
    given = dict(word.split("=", 1) for word in [*[f"rounds={GPU_ROUNDS}"] * options.gpu, *options.arguments])
    text = (WORKLOADS / file).read_text()
    arguments = [f"{key}={value}" for key, value in given.items() if re.search(rf"\${key}\b", text)]
    precision = precision_of(name, options)
    dslc = [*DSLC, "run", "--precision", precision, *["--gpu"] * options.gpu]
    python = [*PEERS, name, precision, *["cuda"] * options.gpu, *arguments]
    plain = [*dslc, str(WORKLOADS / f"{original}.dml"), *arguments]
    commands = {"plain": plain} if name in VARIANTS else {"python": python}
    if options.compile and "compile" in header_of(name):
        commands["compiled"] = [*python, "compile"]
        if options.gpu:
            commands["graphs"] = [*python, "reduce-overhead"]
    if options.systemds and group_of(name) == "classic" and name not in ONLY_PYTHON:
        commands["systemds"] = [*shlex.split(options.systemds), "-f", str(WORKLOADS / file)]
    return commands | {"dslc": [*dslc, str(WORKLOADS / file), *arguments, *flags]}


def check_results(name: str, options: Options, runs: dict[str, Run]) -> list[str]:
    ours, precision = runs["dslc"], precision_of(name, options)
    stored = RESULTS.get(name) or RESULTS.get(original_of(name))
    if not ours.results or not (stored or runs["python"].results):
        return []  # and that run has a fault
    got = [number for each in ours.results[:CHECKED_ROUNDS] for number in each]
    wanted = stored or [number for each in runs["python"].results[:CHECKED_ROUNDS] for number in each]
    usual = {"float64": 1e-6, "float32": 1e-2 if stored else 1e-3, "bfloat16": 3e-2}[precision]
    tolerance = float(header_of(name).get("tolerance", usual))
    if len(got) == len(wanted) and all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(got, wanted, strict=True)):
        return []
    return [f"results differ: {got} against {wanted}"]


def report(name: str, options: Options, runs: dict[str, Run]) -> Comparison:
    ours, faults = runs["dslc"], []
    for who, run in runs.items():
        if run.fault or len(run.seconds) < 3:
            faults.append(f"{who}: {run.fault or 'did not finish'}")
        if run.seconds:
            ratio = "" if run is ours else f"  dslc is {run.best / ours.best:.2f}x as fast"
            times = f"best {run.best:8.4f} s  first {run.seconds[0]:7.3f} s  process {run.wall:6.1f} s"
            print(f"{name:18} {who:9} {times}  {run.peak_gb:5.2f} GB{ratio}", flush=True)
    faults += check_results(name, options, runs)
    for fault in faults:
        print(f"{name:18} FAULT     {fault}", flush=True)
    fastest = min((run.best for run in runs.values() if run is not ours and run.seconds), default=math.nan)
    return Comparison(ours.best, fastest / ours.best, faults)


def warm_up(commands: Sequence[list[str]], stack: ExitStack, deadline: float) -> dict[tuple[str, ...], Process]:
    """Lets all compile at once. The peers then wait for their turn, while dslc ends and leaves its kernels on disk."""
    threads = {"TORCHINDUCTOR_COMPILE_THREADS": str(max(1, (os.cpu_count() or 1) // len(commands)))}
    peers = {tuple(each): Process([*each, "wait"], threads) for each in commands if each[: len(PEERS)] == PEERS}
    ours = [Process(each) for each in commands if each[: len(DSLC)] == DSLC]
    readers = stack.enter_context(ThreadPoolExecutor(len(commands)))
    processes = [stack.enter_context(process) for process in (*peers.values(), *ours)]
    list(readers.map(lambda process: process.read(deadline), processes))
    return peers


def waves_of(commands: dict[str, dict[str, list[str]]], jobs: int) -> list[list[str]]:
    """Runs of workloads that have at most `jobs` peers together, or else are one workload."""
    waves: list[list[str]] = []
    for name in commands:
        if not waves or sum(len(commands[each]) - 1 for each in (*waves[-1], name)) > jobs:
            waves.append([])
        waves[-1].append(name)
    return waves


def compare(names: Sequence[str], options: Options, deadline: float = math.inf) -> Iterator[tuple[str, Comparison]]:
    """Only one process is ever timed at once. What is not over by the deadline has a fault."""
    commands = {name: commands_of(name, options) for name in names}
    waves = waves_of(commands, options.jobs)
    for done, wave in enumerate(waves):
        with ExitStack() as stack:
            waiting = {}
            if options.jobs > 1:
                share = WARMING_SHARE * (deadline - time.monotonic()) / (len(waves) - done)
                together = [command for name in wave for command in commands[name].values()]
                waiting = warm_up(together, stack, time.monotonic() + share)
            for name in wave:
                runs = {
                    who: (waiting.get(tuple(command)) or stack.enter_context(Process(command))).finish(deadline)
                    for who, command in commands[name].items()
                }
                yield name, report(name, options, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="groups, workloads and their arguments")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile, and on a GPU its CUDA graphs")
    parser.add_argument("--gpu", action="store_true", help="run dslc and the PyTorch peers on the GPU")
    parser.add_argument("--precision", choices=["float64", "float32", "bfloat16"], help="in place of each script's own")
    parser.add_argument("--systemds", metavar="COMMAND", help="also time SystemDS, started by this command")
    parser.add_argument("--jobs", type=int, default=1, help="peers that compile at once; then only `best` counts")
    flags = vars(parser.parse_args())
    words = flags.pop("words")
    options = Options(**flags, arguments=[word for word in words if "=" in word])
    known = sorted({*VARIANTS, *(script.stem for script in WORKLOADS.glob("[!_]*.dml"))})
    has_faults = False
    for word in [word for word in words if "=" not in word] or ["nets", "rest", "classic"]:
        if not (names := [name for name in known if word in (name, group_of(name))]):
            parser.error(f"no group or workload is called {word}")
        ratios = {name: each.ratio for name, each in compare(names, options) if not each.faults}
        if len(ratios) < len(names):
            has_faults = True
        elif len(ratios) > 1:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
            print(
                f"{word}: {mean:.2f}x the fastest peer by geometric mean; the lowest is {worst}, {ratios[worst]:.2f}x"
            )
    sys.exit(has_faults)


if __name__ == "__main__":
    main()
