"""Times greedy decoding with SmolLM2-135M in float32: examples/generate_text.dml beside `generate` of transformers.

    pip install torch transformers ".[models]"
    python benchmarks/decoding.py [--tokens N] [--runs N] [--threads N]

Each run is a fresh process that prints its text as it comes, and is timed by when that text arrives. Both sides read
the model from the hub's cache, as a folder, so neither waits for the network. The best run of each counts.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
PROMPT = "The history of the printing press begins"
EXAMPLE = Path(__file__).parent.parent / "examples" / "generate_text.dml"
PEER = """
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer

folder, prompt, tokens, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

class Printer:
    def put(self, ids):
        print(tokenizer.decode(ids.flatten()), end="", flush=True)

    def end(self):
        print(flush=True)

given = tokenizer(prompt, return_tensors="pt")
ids = model.generate(**given, max_new_tokens=int(tokens), do_sample=False, streamer=Printer())
assert ids.shape[1] - given.input_ids.shape[1] == int(tokens), "the text ended early"
"""


class Run(NamedTuple):
    first_token: float  # seconds from the start of the process
    rate: float  # tokens a second, from the first to the last
    text: bytes


def timed(command: list[str], tokens: int) -> Run:
    text, arrivals, start = b"", [], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        while piece := os.read(process.stdout.fileno(), 4096):
            text += piece
            if len(text) > len(PROMPT):
                arrivals.append(time.perf_counter() - start)
    if process.returncode:
        sys.exit(process.returncode)
    return Run(arrivals[0], (tokens - 1) / (arrivals[-1] - arrivals[0]), text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    (folder,) = {str(Path(hf_hub_download(MODEL, file)).parent) for file in FILES}
    tokens, threads = options.tokens, str(options.threads)
    arguments = [f"model={folder}", f"prompt={PROMPT}", f"tokens={tokens}", "temperature=0"]
    commands = {
        "dslc": [sys.executable, "-m", "dslc", "run", "--threads", threads, str(EXAMPLE), *arguments],
        "transformers": [sys.executable, "-c", PEER, folder, PROMPT, str(tokens), threads],
    }
    rounds = [[timed(command, tokens) for command in commands.values()] for _ in range(options.runs)]
    rates = []
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        rates.append(max(run.rate for run in runs))
        print(f"{name:13} {rates[-1]:5.1f} tokens/s, the first after {min(run.first_token for run in runs):.2f} s")
    is_same = len({run.text for runs in rounds for run in runs}) == 1
    print(f"{rates[0] / rates[1]:.2f}x as many tokens a second, and {'the same' if is_same else 'ANOTHER'} text")
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main())
