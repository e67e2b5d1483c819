"""Starts worker processes as fresh interpreters.

Forking is unsafe beside threads, and multiprocessing would run the main module of the user's program again.
"""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def start_interpreter(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Runs a module that imports what this process would, with one BLAS thread.

    Its standard input is a pipe that closes however this process ends, which is how it knows to end too.
    """
    environment = {**os.environ, **dict.fromkeys(_BLAS_THREADS, "1")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, **options)


def take_stream(number: int, mode: str) -> Any:
    """Moves a worker's standard stream out of reach of the script and of libraries.

    On Windows, loading SciPy's BLAS looks at standard input, and hangs for as long as a thread is reading that.
    """
    stream = os.fdopen(os.dup(number), mode)
    os.dup2(os.open(os.devnull, os.O_RDWR), number)
    return stream
