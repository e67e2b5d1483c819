"""Times readImages beside Pillow in a thread pool, from the same JPEG files to the same matrix of float32.

    pip install "dslc[images]"
    python benchmarks/image_loading.py [--files N] [--side N] [--runs N] [--threads N]

The files are made here, in the usual sizes of ImageNet. Each side lists the folder, scales each image's shorter side to
8/7 of --side, and keeps the middle square. Each run is a fresh process that times itself from the listing to the full
matrix, with the import of Pillow, but not of NumPy or the compiler. The best run of each counts.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = [(500, 375), (500, 333), (375, 500), (500, 375), (640, 480), (333, 500), (400, 400)]
OURS = """
import dslc

dslc.run("is_there = fileExists($folder)", args={"folder": folder})  # loads the compiler
start = time.perf_counter()
script = "X = readImages(listFiles($folder), $side, $side, crop=0.875)"
X = dslc.run(script, args={"folder": folder, "side": side}, precision="float32", threads=threads)["X"]
"""
PEER = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

start = time.perf_counter()
from PIL import Image

files = sorted(Path(folder).glob("*.jpg"))
X = np.empty((len(files), 3, side, side), np.float32)

def load(row):
    with Image.open(files[row]) as image:
        width, height = (int(side / 0.875) * each // min(image.size) for each in image.size)
        scaled = image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    top, left = round((height - side) / 2), round((width - side) / 2)
    X[row] = np.asarray(scaled.crop((left, top, left + side, top + side))).transpose(2, 0, 1)

with ThreadPoolExecutor(threads) as pool:
    list(pool.map(load, range(len(files))))
"""
FRAME = """
import sys, time, zlib
import numpy as np

folder, side, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
{}
print(time.perf_counter() - start, zlib.crc32(np.ascontiguousarray(X)))
"""


def make_photo(folder: str, number: int) -> None:
    """Smooth shapes under grain, which compress about as a photo does."""
    random, (width, height) = np.random.default_rng(number), SIZES[number % len(SIZES)]
    shapes = Image.fromarray(random.integers(16, 224, (12, 16, 3), np.uint8)).resize((width, height))
    grain = random.integers(0, 24, (height, width, 1), np.uint8)
    Image.fromarray(np.asarray(shapes).clip(0, 231) + grain).save(Path(folder, f"{number:06}.jpg"), quality=90)


def timed(code: str, arguments: list[str]) -> tuple[float, str]:
    """The seconds, and a checksum of the matrix."""
    command = [sys.executable, "-c", FRAME.format(code), *arguments]
    seconds, checksum = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return float(seconds), checksum


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    sides = {"dslc": OURS, "Pillow": PEER}
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(options.threads) as pool:
            list(pool.map(partial(make_photo, folder), range(options.files)))
        arguments = [folder, str(options.side), str(options.threads)]
        rounds = [[timed(code, arguments) for code in sides.values()] for _ in range(options.runs)]
    best = [min(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True)]
    for name, seconds in zip(sides, best, strict=True):
        print(f"{name:7} {seconds:6.2f} s, {options.files / seconds:5.0f} images/s")
    is_same = len({checksum for runs in rounds for _, checksum in runs}) == 1
    print(f"{best[1] / best[0]:.2f}x as fast, and {'the same' if is_same else 'OTHER'} pixels")
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main())
