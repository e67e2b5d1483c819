"""Times whole processes of the scripts in parallel/, as they are and with `for` in place of `parfor`.

python benchmarks/parallel.py [--runs N] [--fits N] [--cluster ADDRESS] [NAME...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent / "parallel"


def best_run(text: str, options: list[str], runs: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        script, models, times = Path(scratch, "fits.dml"), Path(scratch, "models.npy"), []
        script.write_text(text)
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "dslc", "run", script, f"out={models}", *options], check=True)
            times.append(time.perf_counter() - start)
        return min(times), np.load(models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in FOLDER.glob("*.dml")))
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--fits", type=int)
    parser.add_argument("--cluster")
    given = parser.parse_args()
    size = [f"fits={given.fits}"] if given.fits else []
    where = ["--cluster", given.cluster] if given.cluster else []
    for name in given.names:
        text = (FOLDER / f"{name}.dml").read_text()
        in_order, expected = best_run(text.replace("parfor", "for"), size, given.runs)
        in_parallel, models = best_run(text, [*size, *where], given.runs)
        times = f"for {in_order:6.2f} s  parfor {in_parallel:6.2f} s  {in_order / in_parallel:5.2f}x"
        same = f"{(models == expected).all(axis=1).sum()} of {len(models)} models equal bit for bit"
        print(f"{name:12} {times}  {same}, largest difference {abs(models - expected).max():.1e}", flush=True)


if __name__ == "__main__":
    main()
