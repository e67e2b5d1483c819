"""The workloads as a Python user would write them: `python benchmarks/peers NAME [WORD | NAME=VALUE]...`.

The words are a precision, `cuda`, one of `compile` and `reduce-overhead`, and `wait`, with which the peer says when
its first round is over, and goes on when its standard input ends.

A peer is a generator that prepares its data, and yields one function for each round; only that function is timed.
Libraries are imported where they are used, so that a process pays only for its own.
"""

import sys
import time

import arrays
import attention
import classic
import convolutional
import machine_learning
import other_networks
from data import DEVICE, rounds

if DEVICE == "cuda":
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32 on both sides
if "bfloat16" in sys.argv:
    import torch

    # Its cache would keep the weights of the first step.
    torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False).__enter__()


def clock() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


name = sys.argv[1]
module = next(
    each for each in (arrays, attention, classic, convolutional, machine_learning, other_networks) if name in vars(each)
)
peer = vars(module)[name]()
for number, one_round in enumerate([peer] * len(rounds()) if module is classic else peer):
    start = clock()
    results = one_round()
    if module is not classic:
        print("result", *map(float, results))
    print("seconds", clock() - start, flush=True)
    if number == 0 and "wait" in sys.argv:
        if DEVICE == "cuda":
            torch.cuda.empty_cache()
        print("waiting", flush=True)
        sys.stdin.read()
