"""Times every builtin at a realistic size and at ten times that, beside its twin in Python, and marks the cliffs.

    python benchmarks/sweep [GROUP | NAME]... [--scale FACTOR]

The twins need SciPy, pandas and scikit-learn. Use a quiet machine. A ratio is dslc's time over the twin's, at the
larger size that ran. SLOW marks one over 5, and GROWS a time that grows over twice as much as the job: 20 times, if
that is linear. Where the twin's time grows as much, the data has only outgrown a cache. Results are not compared.
"""

import argparse
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from typing import NamedTuple

import dslc
from sweep import bundled, native
from sweep.case import Case
from sweep.inputs import made
from sweep.left_out import lacking
from sweep.timing import Timing, TooSlow, new_session, timings

GROUPS = native.GROUPS | bundled.GROUPS
HEADING = f"{'':30} {'n':>9} {'at n':>9} {'at 10 n':>9} {'growth':>8} {'twin':>9} {'growth':>8} {'ratio':>8}"


class Outcome(NamedTuple):
    case: Case
    timings: list[Timing]
    failure: str

    @property
    def ratio(self) -> float | None:
        if not self.timings or not (last := self.timings[-1]).twin_seconds:
            return None
        return last.seconds / last.twin_seconds

    @property
    def marks(self) -> list[str]:
        growth = _growth([each.seconds for each in self.timings]) or 0
        applies = {
            "SLOW": (self.ratio or 0) > 5,
            "GROWS": growth > 2 * 10**self.case.power,
            "SKIPPED 10 n": len(self.timings) == 1 and not self.failure,
            f"FAILED: {self.failure}": bool(self.failure),
        }
        return [mark for mark in applies if applies[mark]]

    def __str__(self) -> str:
        ours = [each.seconds for each in self.timings]
        twins = [each.twin_seconds for each in self.timings if each.twin_seconds]
        times = [f"{seconds:9.4f}" for seconds in ours] + [f"{'-':>9}"] * (2 - len(ours))
        twin = f"{twins[-1]:9.4f}" if twins else f"{'-':>9}"
        size = f"{self.timings[0].size:9}" if self.timings else f"{'-':>9}"
        cells = [size, *times, _factor(_growth(ours)), twin, _factor(_growth(twins)), _factor(self.ratio)]
        return " ".join([f"{self.case.name:30}", *cells, *self.marks])


def _growth(seconds: list[float]) -> float | None:
    return seconds[1] / seconds[0] if len(seconds) == 2 else None


def _factor(value: float | None) -> str:
    return f"{'-':>8}" if value is None else f"{value:7.1f}x"


def attempt(case: Case, session: dslc.Session, scale: float) -> Outcome:
    done, failure = [], ""
    try:
        for timing in timings(case, session, scale):
            done.append(timing)
    except (Exception, TooSlow) as error:
        failure = f"{type(error).__name__}: {error}".splitlines()[0]
    return Outcome(case, done, failure)


def sweep(group: str, cases: list[Case], scale: float) -> list[Outcome]:
    """Each group has a session and inputs of its own, which bounds the memory."""
    print(f"\n{group}{HEADING[len(group) :]}")
    made.cache_clear()
    session, outcomes = new_session(), []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for case in cases:
            outcomes.append(attempt(case, session, scale))
            print(outcomes[-1], flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser("sweep", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"builtins, cases, or the groups native, bundled, {', '.join(GROUPS)}")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies every size; 0 only checks that the cases run"
    )
    options = parser.parse_args()
    answers_to = {
        (group, case): {"native" if group in native.GROUPS else "bundled", group, case.builtin, case.name}
        for group, cases in GROUPS.items()
        for case in cases
    }
    if unknown := set(options.names).difference(*answers_to.values()):
        parser.error(f"no group or case is called {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")  # twins are stopped after a fixed number of steps
    start, outcomes = time.perf_counter(), []
    for group, cases in GROUPS.items():
        if chosen := [case for case in cases if not options.names or answers_to[group, case] & set(options.names)]:
            outcomes += sweep(group, chosen, options.scale)

    print(f"\n{len(outcomes)} cases in {time.perf_counter() - start:.0f} s")
    if missing := lacking({case.builtin for _, case in answers_to}):
        print(f"Builtins with no case: {', '.join(missing)}")
    worst = sorted((each for each in outcomes if each.ratio), key=lambda each: -(each.ratio or 0))[:10]
    for title, listed in (("Marked", [each for each in outcomes if each.marks]), ("The worst ratios", worst)):
        if listed:
            print(f"\n{title}{HEADING[len(title) :]}", *listed, sep="\n")
    sys.exit(any(each.failure for each in outcomes))
