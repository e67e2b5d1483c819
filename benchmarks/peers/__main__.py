"""The workloads as a Python user would write them: `python benchmarks/peers NAME [float32] [compile] [cuda]`.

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

if "cuda" in sys.argv:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32 on both sides

name = sys.argv[1]
module = next(
    each for each in (arrays, attention, classic, convolutional, machine_learning, other_networks) if name in vars(each)
)
for one_round in [vars(module)[name]()] * 3 if module is classic else vars(module)[name]():
    start = time.perf_counter()
    results = one_round()
    if module is not classic:
        print("result", *map(float, results))
    print("seconds", time.perf_counter() - start, flush=True)
