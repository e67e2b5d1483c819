"""The state of the random numbers, for checkpoints.

Equal numbers are not enough for a resumed run to equal an unbroken one. Rounding also depends on which kernels and
loops have been compiled so far, and on the memory order of the weights. So both builtins put those in a fixed state.
"""

from __future__ import annotations

import re

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.library.dml.trees import leaves
from dslc.values.matrix import Matrix, Storage

builtin = Family(Effects.WORLD)

_STATE = re.compile(r"pcg64-([0-9a-f]{32})-([0-9a-f]{31}[13579bdf])")  # the increment is odd


@builtin("getRandomState")
def get_random_state(scope: Scope) -> str:
    """The state of all random numbers that have no seed of their own, as a string to store in a checkpoint.

    A run that gives it to setRandomState goes on as this one does from here, with the same rounding too.
    """
    _forget_history(scope)
    numbers = scope.session.seeds.bit_generator.state["state"]
    return f"pcg64-{numbers['state']:032x}-{numbers['inc']:032x}"


@builtin("setRandomState")
def set_random_state(scope: Scope, state: str) -> None:
    """Go on with the random numbers that followed the call of getRandomState which gave this state."""
    if not (match := _STATE.fullmatch(state.strip())):
        raise ScriptError(
            f'setRandomState: "{state[:80]}" is not a random state',
            "pass the whole string that getRandomState() gave; to start from a number, run with --seed",
        )
    _forget_history(scope)
    generator = scope.session.seeds.bit_generator
    generator.state = {**generator.state, "state": {"state": int(match[1], 16), "inc": int(match[2], 16)}}


def _forget_history(scope: Scope) -> None:
    scope.session.flush()
    scope.session.forget_history()
    for value in scope.loop_variables():
        for leaf in leaves(value):
            if type(leaf) is Matrix and type(leaf.storage) is Storage:
                _store_by_rows(leaf.storage)


def _store_by_rows(storage: Storage) -> None:
    """As a checkpoint's matrices are when they have been read."""
    if storage.device is None and storage.host is not None and not storage.host.flags.c_contiguous:
        require_memory(storage.host.nbytes, "a copy of a matrix in row order")
        storage.host = np.ascontiguousarray(storage.host)
