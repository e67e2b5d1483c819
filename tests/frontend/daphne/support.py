"""Runs DaphneDSL text."""

from pathlib import Path

import numpy as np


def outcome(dslc, text, *arguments, command="run"):
    Path("main.daph").write_text(text, encoding="utf-8")
    return dslc.command(command, "main.daph", *arguments)


def prints(dslc, text, *arguments):
    result = outcome(dslc, text, *arguments)
    assert result.status == 0, result.err
    return result.out.splitlines()


def refuses(dslc, text, *arguments):
    result = outcome(dslc, text, *arguments)
    assert result.status == 1, result
    return result.err


def written(cells):
    """A matrix literal."""
    return f"[{', '.join(map(repr, np.ravel(cells).tolist()))}]({cells.shape[0]}, {cells.shape[1]})"


def matrices(lines):
    """The printed matrices, as arrays."""
    found = []
    for line in lines:
        found.append([]) if line.startswith("DenseMatrix") else found[-1].append(list(map(float, line.split())))
    return list(map(np.array, found))
