"""Checks that memory stays flat over a long training run, and that compile time grows in step with the script.

python benchmarks/scaling.py [--statements 2000] [NAME...]

Each measurement has a process of its own. Times are CPU times, which other load disturbs little.
"""

import argparse
import gc
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from dslc.cli.main import run_command

MAX_RATIO = 12
MAX_GROWTH_MB = 2
RUNS = 3
STEPS, SETTLED_AFTER = 2000, 500
TRAINING = Path(__file__).with_name("scaling_training.dml")


def repeated(start: str, part: str, end: str = "print(x)\n") -> Callable[[int], str]:
    """In `part`, {i} is its number and {h} that of the one before."""
    return lambda count: start + "".join(part.format(i=i + 1, h=i) for i in range(count // part.count("\n"))) + end


def long_lived(count: int) -> str:
    """Every variable is alive across every branch."""
    names = [f"v{i}" for i in range(count // 3)]
    branches = [f"{name} = x + 1\nif ({name} > 5) x = 0\n" for name in names]
    return "".join(["x = 0\n", *branches, *(f"x = x + {name}\n" for name in names), "print(x)\n"])


FUNCTION = "f{i} = function(int n) return (int r) {{\n  r = n + {i} }}\nx = f{i}(x)\n"
SCRIPTS = {
    "scalars": repeated("x0 = 1\n", "x{i} = x{h} * 0.5 + {i}\n", "print(x1)\n"),
    "matrices": repeated("X = matrix(1, 2, 2)\n", "X = t(X) * 0.5 + {i}\nX[1, 2] = sum(X) / 8\n", "print(sum(X))\n"),
    "branches": repeated("x = 0\n", "if (x > {i}) y{i} = 1 else y{i} = 2\nx = x + y{i}\n"),
    "loops": repeated("x = 0\n", "for (i in 1:2) {{\n  x = x + i }}\n"),
    "functions": repeated("x = 0\n", FUNCTION),
    "one_loop": repeated("x = 0\nfor (i in 1:2) {\n", "y{i} = x + i\nx = y{i} - 1\n", "}\nprint(x)\n"),
    "one_expression": repeated("y = 1\nx = y\n", "  + y * {i}\n"),
    "long_lived": long_lived,
}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(script: Path, output: io.StringIO, *arguments: str) -> None:
    gc.set_threshold(100_000)  # as the dslc command does
    with redirect_stdout(output):
        if run_command(["run", str(script), *arguments]):
            raise RuntimeError(f"{script} failed")


def compile_seconds(name: str, count: int) -> float:
    """Parsing, checking, compiling and the script's own slight work, without imports and without the cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DSLC_CACHE"] = folder
        for size in (30, count):
            (script := Path(folder, "main.dml")).write_text(SCRIPTS[name](size))
            start = time.process_time()
            run(script, io.StringIO())
        return time.process_time() - start


class Sampler(io.StringIO):
    """Notes the resident memory whenever the script prints."""

    def __init__(self) -> None:
        super().__init__()
        self.megabytes: list[float] = []

    def write(self, text: str) -> int:
        self.megabytes.append(psutil.Process().memory_info().rss / 1e6)
        return len(text)


def resident_megabytes() -> list[float]:
    """After each step."""
    run(TRAINING, sampler := Sampler(), f"steps={STEPS}", "--seed", "1")
    return sampler.megabytes


def memory_is_flat() -> bool:
    sizes = in_new_process(resident_megabytes)
    shown = ", ".join(f"{sizes[step - 1]:.1f} MB at step {step}" for step in (1, SETTLED_AFTER, STEPS // 2, STEPS))
    print(f"{'training':15} {shown}", flush=True)
    return max(sizes[SETTLED_AFTER:]) - sizes[SETTLED_AFTER - 1] <= MAX_GROWTH_MB


def time_is_linear(name: str, count: int, runs: int) -> bool:
    short, long = (min(in_new_process(compile_seconds, name, n) for _ in range(runs)) for n in (count, 10 * count))
    print(
        f"{name:15} {short:6.2f} s for {count} lines, {long:6.2f} s for {10 * count}: {long / short:.1f}x", flush=True
    )
    return long <= MAX_RATIO * short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["training", *SCRIPTS])
    parser.add_argument("--statements", type=int, default=2000, help="in the shorter script")
    parser.add_argument("--runs", type=int, default=RUNS, help="of which the best counts")
    options = parser.parse_args()
    missed = [
        name
        for name in options.names
        if not (memory_is_flat() if name == "training" else time_is_linear(name, options.statements, options.runs))
    ]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
