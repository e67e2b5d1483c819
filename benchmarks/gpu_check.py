"""All that needs a real GPU, in under ten minutes on an H100 with 16 cores. Prints each figure beside its target.

    python benchmarks/gpu_check.py [tests | nets | gpt2 | loss]... [--minutes 10] [--jobs N]

It needs the `test` extra, CuPy, and PyTorch built for CUDA. A part that fails or runs out of time does not stop the
others. The exit status is 0 only if every target is met.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from compare import DSLC, HERE, Comparison, Options, commands_of, compare
from runs import Process, measure

# Those that compile slowly come first, so that they do it side by side.
NETS = ["resnet50_batch1", "gpt_decode", "gpt_step", "resnet18_batch16", "bert_infer", "vgg_cifar", "mobilenet_block"]
NETS += ["mlp_adam", "lstm_step", "embedding_sgd", "gcn_step"]
LOSS_STEPS = 200
SPARE_SECONDS = 15


class Figure(NamedTuple):
    what: str
    value: str
    target: str
    is_met: bool
    fault: str = ""  # why the value cannot be relied on

    def __str__(self) -> str:
        verdict = f"FAULT: {self.fault}" if self.fault else "met" if self.is_met else "MISSED"
        return f"{self.what:42} {self.value:30} {self.target:26} {verdict}"


def fault_of(comparisons: dict[str, Comparison]) -> str:
    return ", ".join(f"{name} ({each.faults[0][:60]})" for name, each in comparisons.items() if each.faults)


def tests(options: Options, deadline: float) -> Iterator[Figure]:
    flags = ["-m", "gpu", "--require-gpu", "-q", "--tb=line", "-n", str(options.jobs), str(HERE.parent / "tests")]
    with Process([sys.executable, "-m", "pytest", *flags], {"OMP_NUM_THREADS": "1"}) as process:
        fault = process.finish(deadline).fault
    print("".join(process.lines[-40:]), flush=True)
    summary = process.lines[-1].strip() if process.lines else ""
    has_summary = " passed" in summary or " failed" in summary
    yield Figure("pytest -m gpu --require-gpu", summary[:60], "all pass", not fault, "" if has_summary else fault)


def nets(options: Options, deadline: float) -> Iterator[Figure]:
    found = dict(compare([*NETS, "resnet18_step"], options._replace(precision="float32"), deadline))
    resnet = found.pop("resnet18_step")
    ratios = {name: each.ratio for name, each in found.items() if each.ratio > 0} or {"none": math.nan}
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    lowest, fault = ratios[worst], fault_of(found)
    yield Figure("nets, geometric mean", f"{mean:.2f}x", "at least 1.25x", mean >= 1.25, fault)
    yield Figure("nets, the lowest", f"{lowest:.2f}x ({worst})", "at least 0.8x", lowest >= 0.8, fault)
    milliseconds, fault = 1000 * resnet.seconds, fault_of({"resnet18_step": resnet})
    yield Figure("resnet18_step in float32", f"{milliseconds:.2f} ms", "under 4 ms on an H100", milliseconds < 4, fault)


def gpt2(options: Options, deadline: float) -> Iterator[Figure]:
    found = dict(compare(["gpt2_step"], options._replace(precision="bfloat16"), deadline))
    step = found["gpt2_step"]
    value = f"{step.ratio:.2f}x ({1000 * step.seconds:.1f} ms)"
    yield Figure("gpt2_step in bfloat16", value, "at least 0.8x; goal 1.1x", step.ratio >= 0.8, fault_of(found))


def loss(options: Options, deadline: float) -> Iterator[Figure]:
    options = options._replace(arguments=[*options.arguments, f"rounds={LOSS_STEPS}"])
    runs = {
        precision: measure(commands_of("gpt2_step", options._replace(precision=precision))["dslc"], deadline)
        for precision in ("bfloat16", "float32")
    }
    pairs = [(short[0], full[0]) for short, full in zip(*(run.results for run in runs.values()), strict=False)]
    for step, (short, full) in enumerate(pairs, 1):
        if step == 1 or step % 20 == 0:
            print(f"loss at step {step:3}: {short:8.4f} in bfloat16, {full:8.4f} in float32", flush=True)
    gaps = [abs(short / full - 1) for short, full in pairs]
    gap = math.nan if not gaps or any(map(math.isnan, gaps)) else max(gaps)
    faults = [f"{precision}: {run.fault}" for precision, run in runs.items() if run.fault]
    if pairs and not faults and (gap == 0 or pairs[-1][1] >= pairs[0][1]):
        faults.append("both runs were float32" if gap == 0 else "the loss did not fall")
    value = f"{gap:.2%} over {len(pairs)} steps"
    yield Figure(
        "gpt2_step's loss, bfloat16 to float32", value, "within 2% at each step", gap <= 0.02, "; ".join(faults)
    )


# With each one's share of the time. What a part leaves goes to those after it.
PARTS: dict[str, tuple[Callable[[Options, float], Iterator[Figure]], int]] = {
    "tests": (tests, 22),
    "loss": (loss, 18),
    "gpt2": (gpt2, 20),
    "nets": (nets, 40),
}


def check(names: list[str], options: Options, deadline: float) -> list[Figure]:
    figures: list[Figure] = []
    for done, name in enumerate(names):
        (part, share), start = PARTS[name], time.monotonic()
        seconds = (deadline - start) * share / sum(PARTS[each][1] for each in names[done:])
        print(f"\n== {name}, in at most {seconds:.0f} s", flush=True)
        try:
            figures += part(options, start + seconds)
        except Exception as error:
            figures.append(Figure(name, "", "", False, repr(error)))
    return figures


def main() -> None:
    start = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--minutes", type=float, default=10, help="for all parts together")
    parser.add_argument("--jobs", type=int, default=min(16, os.cpu_count() or 1), help="processes that compile at once")
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}")

    findings = subprocess.run([*DSLC, "doctor"], stdout=subprocess.PIPE, text=True, check=True).stdout
    print(findings, end="", flush=True)
    if not (cards := [line for line in findings.splitlines() if line.startswith("Device:")]):
        sys.exit("there is no GPU to check")
    options = Options(compile=True, gpu=True, jobs=flags.jobs)
    figures = check(flags.parts, options, start + 60 * flags.minutes - SPARE_SECONDS)
    print("", *cards, *figures, f"{time.monotonic() - start:.0f} s in all", sep="\n")
    sys.exit(not all(figure.is_met and not figure.fault for figure in figures))


if __name__ == "__main__":
    main()
