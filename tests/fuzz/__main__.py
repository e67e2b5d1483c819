"""Fuzzes one target with atheris, on Linux or macOS:

    python -m tests.fuzz TARGET FOLDER --seconds 600

FOLDER/TARGET keeps the corpus, the CPU time spent so far, and under `findings` the shortest input for each fault.
A fault is anything but a result or our own error; that includes a MemoryError and an input that takes seconds.
"""

import argparse
import hashlib
import json
import os
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import atheris

_SECONDS_PER_INPUT = 4
_ADDRESS_SPACE = 2 << 30
_LONGEST_INPUT = 4096


class TooSlow(BaseException):
    pass


def _too_slow(number, frame):
    if not any("importlib" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame)):
        raise TooSlow
    signal.setitimer(signal.ITIMER_PROF, _SECONDS_PER_INPUT)  # instrumenting a module is slow


def _confine_to(folder):
    """Whatever an input makes of a target, it writes nothing outside the folder, and starts and contacts nothing."""

    def audit(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"):
            raise RuntimeError(f"an input led to {event}")
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
            path = Path(os.path.abspath(os.fsdecode(arguments[0])))
            if not path.is_relative_to(folder):
                raise RuntimeError(f"an input led to writing {path}")

    sys.dont_write_bytecode = True
    sys.addaudithook(audit)


class Campaign:
    def __init__(self, target, folder, seconds):
        self._target, self._folder, self._seconds = target, folder, seconds
        self._ledger = folder / "spent.json"
        self._before = json.loads(self._ledger.read_text()) if self._ledger.exists() else {"seconds": 0, "inputs": 0}
        self._start, self._inputs = time.process_time(), 0

    def try_input(self, data):
        from dslc.base.errors import ScriptError

        signal.setitimer(signal.ITIMER_PROF, _SECONDS_PER_INPUT)
        try:
            self._target.run(data)
        except ScriptError:
            pass
        except (Exception, TooSlow) as fault:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._keep(data, fault)
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._inputs += 1
        spent = time.process_time() - self._start
        if self._inputs % 200 == 0 or spent > self._seconds:
            total = {"seconds": self._before["seconds"] + spent, "inputs": self._before["inputs"] + self._inputs}
            self._ledger.write_text(json.dumps(total))
        if spent > self._seconds:
            os._exit(0)  # libFuzzer would report any other exit as a crash

    def _keep(self, data, fault):
        ours = [
            frame for frame in traceback.extract_tb(fault.__traceback__) if f"{os.sep}dslc{os.sep}" in frame.filename
        ]
        place = f"{Path(ours[-1].filename).stem}-{ours[-1].name.strip('<>')}" if ours else "outside"
        path = self._folder / "findings" / f"{type(fault).__name__}-{place}"
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(fault, limit=-8)), errors="replace")


def _fuzz(name, folder, seconds):
    from tests.fuzz.mutation import TokenMutator, with_extreme_number
    from tests.fuzz.targets import TARGETS

    target = TARGETS[name]
    seeds = target.seeds()
    for seed in seeds:
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    target.run(seeds[0])  # without a time limit, as it imports and instruments most of what is needed
    mutator = TokenMutator(seeds)

    def mutate(data, longest, seed):
        dice = random.Random(seed)
        if target.is_text and dice.random() < 0.75:
            return mutator.mutated(data, dice)[:longest]
        if not target.is_text and dice.random() < 0.4:
            return with_extreme_number(data, dice)[:longest]
        return atheris.Mutate(data, longest)

    signal.signal(signal.SIGPROF, _too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, resource.getrlimit(resource.RLIMIT_AS)[1]))
    # A crash of the process leaves its input among the findings too.
    flags = [f"-artifact_prefix={folder / 'findings'}{os.sep}", f"-max_len={_LONGEST_INPUT}", "-len_control=0"]
    flags.append("-report_slow_units=3600")  # it goes by the clock, and our own limit by CPU time
    campaign = Campaign(target, folder, seconds)
    _confine_to(folder)
    atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], campaign.try_input, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    options = parser.parse_args()
    folder = options.folder.resolve() / options.target
    for part in "corpus", "findings", "scratch":
        (folder / part).mkdir(parents=True, exist_ok=True)
    os.chdir(folder / "scratch")
    os.environ.update(DSLC_CACHE=str(folder / "cache"), OPENBLAS_NUM_THREADS="1", TMPDIR=str(folder / "scratch"))
    warnings.simplefilter("ignore", RuntimeWarning)
    with atheris.instrument_imports(["dslc"]):
        _fuzz(options.target, folder, options.seconds)


main()
