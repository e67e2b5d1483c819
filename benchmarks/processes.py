"""Times whole processes of the scripts in processes/, in dslc and in SystemDS: the best of a few runs of each.

python benchmarks/processes.py --systemds COMMAND [NAME...]
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "processes"
DSLC = [sys.executable, "-m", "dslc", "run"]
RUNS = 3
# About 500 MB of text.
MAKE_CSV = 'write(round(rand(rows=540000, cols=100, max=1000, seed=1) * 1e5) / 1e5, $file, format="csv")'


def best_time(command: list[str]) -> tuple[float, str]:
    """With the line that gives the script's result."""
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        times.append(time.perf_counter() - start)
    results = [line for line in printed.splitlines() if line.startswith(("result", "hello"))]
    if not results:
        sys.exit(f"no result from {shlex.join(command)}:\n{printed}")
    return min(times), results[-1]


def compare(name: str, systemds: list[str], scratch: Path) -> None:
    arguments = [str(FOLDER / f"{name}.dml")]
    if name == "read_csv":
        arguments += ["-nvargs", f"file={scratch / 'numbers.csv'}"]
        (scratch / "make.dml").write_text(MAKE_CSV)
        subprocess.run([*DSLC, str(scratch / "make.dml"), *arguments[1:]], check=True)
    (ours, our_result), (theirs, their_result) = (
        best_time([*DSLC, *arguments]),
        best_time([*systemds, "-f", *arguments]),
    )
    times = f"dslc {ours:6.2f} s  systemds {theirs:6.2f} s  {theirs / ours:5.2f}x"
    print(f"{name:12} {times}  {our_result} | {their_result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in FOLDER.glob("*.dml")))
    parser.add_argument("--systemds", metavar="COMMAND", required=True, help="the command that starts SystemDS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            compare(name, shlex.split(options.systemds), Path(scratch))


if __name__ == "__main__":
    main()
