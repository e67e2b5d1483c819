"""What a worker does for one block of rows: it replays a recipe in a session of its own, which plans and fuses it."""

from __future__ import annotations

import functools
import io
import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dslc.base.config import Config
from dslc.ops.op import Op
from dslc.runtime.base_session import BaseSession
from dslc.runtime.local_session import LocalSession
from dslc.values.matrix import Array, Matrix, Shape, constant_matrix

Cells: TypeAlias = Any  # a NumPy array or a SciPy CSR array

_sessions = threading.local()


class Bundle:
    """The matrices that one task gives."""

    def __init__(self, *cells: Cells) -> None:
        self.cells = cells

    def __sizeof__(self) -> int:
        return sum(map(bytes_of, self.cells))


class Piece(NamedTuple):
    """Some rows of a stored block."""

    source: Any  # a Bundle, one in a file, a future of one, or the value of every cell
    member: int  # which of the bundle's matrices
    start: int
    stop: int


class Argument(NamedTuple):
    """In a task's pieces, the source that Dask passes in this position."""

    position: int


class Step(NamedTuple):
    """Called as `function(session, rows, *operands, *arguments)`, where `rows` is the range that the block covers."""

    function: Callable[..., Matrix]
    operands: tuple[int | float, ...]  # an int is an earlier value: the inputs come first, then the steps
    arguments: tuple[Any, ...]


class Recipe(NamedTuple):
    precision: str
    widths: tuple[int, ...]  # of the inputs
    steps: tuple[Step, ...]
    results: tuple[int, ...]


@functools.cache
def home_of(op: Op) -> tuple[str, str] | None:
    """A module and a name under which any process finds the op."""
    modules = sorted((name, module) for name, module in list(sys.modules.items()) if name.startswith("dslc."))
    return next(((name, key) for name, module in modules for key, value in vars(module).items() if value is op), None)


def _op_at(module: str, name: str) -> Op:
    return getattr(import_module(module), name)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (_op_at, home_of(value)) if isinstance(value, Op) else NotImplemented


def packed(recipe: Recipe) -> bytes:
    _Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(recipe)
    return stream.getvalue()


def bytes_of(cells: Cells) -> int:
    if isinstance(cells, np.ndarray):
        return cells.nbytes
    return cells.data.nbytes + cells.indices.nbytes + cells.indptr.nbytes


def dense(cells: Cells) -> Array:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def stacked(parts: Sequence[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(part) for part in parts], format="csr")


def cells_of(session: BaseSession, matrix: Matrix) -> Cells:
    """In the form in which they are stored."""
    storage = session.storage(matrix)
    storage.owned = False
    return session.array(matrix) if storage.sparse is None else storage.sparse


def _session(precision: str) -> BaseSession:
    """Warm, since a block's rounding must not depend on which worker gets it, or on what that one has done before."""
    if not hasattr(_sessions, precision):
        config = Config(precision=precision, threads=1, memory=sys.maxsize, warm=True)
        setattr(_sessions, precision, LocalSession(config))
    return getattr(_sessions, precision)


def rows_of(piece: Piece, width: int, arguments: Sequence[Bundle] = ()) -> Cells:
    source = piece.source
    if type(source) is float:
        shape = (piece.stop - piece.start, width)
        if source:
            return np.full(shape, source)
        from scipy.sparse import csr_array

        return csr_array(shape)
    bundle: Any = arguments[source.position] if type(source) is Argument else source
    cells = (bundle if type(bundle) is Bundle else bundle.load()).cells[piece.member]
    if piece.stop - piece.start < cells.shape[0]:
        cells = cells[piece.start : piece.stop]
    return np.require(cells, requirements="A") if isinstance(cells, np.ndarray) else cells


def _input(session: BaseSession, pieces: Sequence[Piece], width: int, arguments: Sequence[Bundle]) -> Matrix:
    if len(pieces) == 1 and type(pieces[0].source) is float:
        return constant_matrix(Shape(pieces[0].stop - pieces[0].start, width), pieces[0].source)
    return session.matrix(stacked([rows_of(piece, width, arguments) for piece in pieces]))


def _recorded(session: BaseSession, recipe: Recipe, rows: range, inputs: list[Matrix]) -> list[Matrix]:
    """Drops each value after its last use, so that no flush stores more than the results."""
    values = dict(enumerate(inputs))
    last_use = {value: at for at, step in enumerate(recipe.steps) for value in step.operands if type(value) is int}
    for at, (function, operands, arguments) in enumerate(recipe.steps):
        given = [values[each] if type(each) is int else each for each in operands]
        for each in given:
            if type(each) is Matrix:
                each.absent_zeros = False  # a step knows this of the whole matrix, and a block's storage must not count
        values[len(inputs) + at] = function(session, rows, *given, *arguments)
        for each in operands:
            if type(each) is int and last_use[each] == at and each not in recipe.results:
                values.pop(each, None)
    return [values[each] for each in recipe.results]


def run_block(job: Any, arguments: Sequence[Bundle]) -> Bundle:
    """`job` is sealed: a packed recipe, the block's rows, and the pieces of each input."""
    packed_recipe, rows, pieces = job.value
    recipe: Recipe = pickle.loads(packed_recipe)
    session = _session(recipe.precision)
    with np.errstate(all="ignore"):
        inputs = [_input(session, *each, arguments) for each in zip(pieces, recipe.widths, strict=True)]
        return Bundle(*[cells_of(session, each) for each in _recorded(session, recipe, rows, inputs)])


def last_members(bundle: Bundle, count: int) -> Bundle:
    """As copies, since a view would keep the file of a spilled bundle open."""
    return Bundle(*[cells.copy() for cells in bundle.cells[-count:]])


def merge_bundles(merges: Any, bundles: Sequence[Bundle]) -> Bundle:
    """`merges` is sealed: for each member, the function that makes one partial result of two."""
    with np.errstate(all="ignore"):
        members = zip(*[bundle.cells for bundle in bundles], strict=True)
        return Bundle(*[functools.reduce(*each) for each in zip(merges.value, members, strict=True)])


def save_bundle(bundle: Bundle, folder: Path) -> Any:
    from dslc.backends.cluster.spill import spill

    return spill(bundle, folder / uuid.uuid4().hex)
