"""Lets a prompt work with the variables of a paused script, and leave no trace in its run.

The script's results depend on where its tape is flushed, which kernels are hot, and which matrices are alive. So the
prompt has a session of its own, and new handles for the same cells. The script's recorded work is run there once more.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy, deepcopy
from typing import Any
from weakref import ref

from dslc.compile.pauses import OpenCall
from dslc.library.dml.trees import map_leaves
from dslc.runtime.session import Session
from dslc.values.matrix import TRACED, Matrix, Pending, Storage


@contextmanager
def session_beside(paused: Session) -> Iterator[Session]:
    """It shares the GPU and the cluster, where the cells may lie."""
    session = Session(paused.config._replace(gpu=False, force_gpu=False, bfloat16=False), paused.output, paused.notes)
    session.seeds, session.views = deepcopy(paused.seeds), dict(paused.views)
    if paused.has_gpu:
        session.config = session.engine.config = paused.config
        session.engine.gpu, session.has_gpu = paused.engine.gpu, True
        session.offloads, session.small_cells = paused.config.force_gpu, paused.small_cells
    if "partitioner" in vars(paused):
        paused.partitioner.settle()
    if "cluster" in vars(paused):
        session.cluster = paused.cluster
        yield session
    else:
        with closing(session):
            yield session


def copied(calls: Sequence[OpenCall], paused: Session, session: Session) -> list[OpenCall]:
    """The calls with variables for the other session. Those that are still to be computed wait on its tape."""
    tape = session.tape
    tape.entries += paused.tape.entries
    tape.inputs.update({slot: _lent(value) for slot, value in paused.tape.inputs.items()})
    handles: dict[Matrix, Matrix] = {}

    def handle_for(value: Any) -> Any:
        if type(value) is Pending:
            return Pending(handle_for(value.cell), value.boolean, session.peek)
        if type(value) is not Matrix:
            return value
        while value.slot == TRACED:
            value = value.traced.value
        if value not in handles:
            handles[value] = handle = Matrix(value.shape, _lent(value.storage))
            handle.absent_zeros = value.absent_zeros
            if value.storage is None:
                handle.slot = value.slot
                tape.results.append(ref(handle))
        return handles[value]

    return [
        call._replace(variables={name: map_leaves(handle_for, value) for name, value in call.variables.items()})
        for call in calls
    ]


def _lent(value: Any) -> Any:
    """The same cells, which may not be overwritten. A copy made on the host or the GPU is not seen by the script."""
    if not isinstance(value, Storage):
        return value
    storage = copy(value) if type(value) is Storage else value
    storage.owned = False
    return storage
