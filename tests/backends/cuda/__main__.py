"""The command line, with the stand-in as its GPU: `python -m tests.backends.cuda run --force-gpu script.dml`.

From another folder, put the repository on PYTHONPATH.
"""

import gc
import sys

import pytest

from dslc.cli.main import main
from tests.backends.cuda.fixtures import install_stand_in

if __name__ == "__main__":
    device = install_stand_in(pytest.MonkeyPatch())
    try:
        main()
    finally:
        gc.unfreeze()
        gc.collect()  # an array's guards are checked as it dies
        if device.faults:
            sys.exit(f"stand-in: {device.faults[0]}")
