"""Times how long `dslc` takes to show its prompt in a pseudo-terminal, and then to answer a first entry.

python benchmarks/prompt.py
"""

import os
import statistics
import sys
import tempfile
import time

import pexpect

RUNS = 9


def one_sitting(history: str) -> tuple[float, float]:
    environment = os.environ | {"TERM": "xterm", "XDG_STATE_HOME": history}
    start = time.perf_counter()
    child = pexpect.spawn(sys.executable, ["-m", "dslc"], env=environment)
    child.delaybeforesend = None
    child.expect_exact("dml>")
    prompt = time.perf_counter() - start
    child.send("sum(seq(1, 100))\r")
    child.expect_exact("5050")
    answer = time.perf_counter() - start
    child.close(force=True)
    return prompt, answer


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        prompts, answers = zip(*(one_sitting(folder) for _ in range(RUNS)), strict=True)
    print(
        f"medians of {RUNS}: prompt {statistics.median(prompts):.2f} s, first answer {statistics.median(answers):.2f} s"
    )
