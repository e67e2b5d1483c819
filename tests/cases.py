"""Runs a conformance case: a script beside the output that it must print. See conformance/README.md."""

import math
import re
import shlex
import shutil
from pathlib import Path

FOLDER = Path(__file__).parent / "conformance"
CASES = sorted([*FOLDER.glob("*/*.dml"), *FOLDER.glob("*/*.daph")])

_DIRECTIVE = re.compile(r"^# (args|error|mentions|tolerance|exact)\b:? ?(.*)$", re.M)
_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")


def case_name(case):
    return f"{case.parent.name}/{case.stem}"


def check_case(dslc, case, *options):
    header = dict(_DIRECTIVE.findall(case.read_text(encoding="utf-8-sig")))
    shutil.copy(case, ".")
    if (case.parent / "_files").is_dir():
        shutil.copytree(case.parent / "_files", "_files")
    outcome = dslc.command("run", *options, case.name, *shlex.split(header.get("args", "")))

    if "error" in header:
        assert outcome.status == 1
        assert not header["error"] or re.search(rf"{re.escape(case.name)}:{header['error']}\b", outcome.err)
        for word in shlex.split(header.get("mentions", "")):
            assert word.lower() in outcome.err.lower()
        return
    assert outcome.status == 0, outcome.err
    wanted, printed = _lines(case.with_suffix(".out").read_text(encoding="utf-8")), _lines(outcome.out)
    if "exact" not in header and len(wanted) == len(printed):
        tolerance = float(header.get("tolerance", 1e-9))
        printed = [want if _agree(want, got, tolerance) else got for want, got in zip(wanted, printed, strict=True)]
    assert printed == wanted


def _lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def _agree(wanted, printed, tolerance):
    wants, gots = _NUMBER.split(wanted), _NUMBER.split(printed)
    return wants[::2] == gots[::2] and all(
        _close(want, got, tolerance) for want, got in zip(wants[1::2], gots[1::2], strict=True)
    )


def _close(want, got, tolerance):
    if want.lstrip("-").isdigit() or got.lstrip("-").isdigit():
        return want.lstrip("-").isdigit() and got.lstrip("-").isdigit() and int(want) == int(got)
    decimals = len(want.partition(".")[2])
    is_rounded_cell = decimals >= 3 and "e" not in want.lower() and decimals == len(got.partition(".")[2])
    last_digit = 1.01 * 10.0**-decimals if is_rounded_cell else 0.0
    return math.isclose(float(want), float(got), rel_tol=tolerance, abs_tol=max(last_digit, tolerance / 100))
