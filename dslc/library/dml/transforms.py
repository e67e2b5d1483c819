"""transformencode and its relatives."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc.base.memory import require_memory
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.frames import Frame
from dslc.values.matrix import Array, Matrix

if TYPE_CHECKING:
    from dslc.frames.specs import TransformSpec

builtin = Family(Effects.SESSION, skips_unknown=True)


def _spec(session: Session, text: str, frame: Frame) -> TransformSpec:
    from dslc.frames.specs import TransformSpec

    spec = TransformSpec(text, frame.names)
    if spec.beyond:
        session.note(f"note: the spec's column {spec.beyond[0] + 1} is outside a {frame.shape} frame and is ignored")
    return spec


def _call(scope: Scope, function: str, cells: Any) -> Array:
    result, *_ = scope.call(function, [scope.session.matrix(cells)], {}) or [0]
    return scope.session.array(kinds.MATRIX.convert(result, f"the result of the udf {function}"))


@builtin("transformencode")
def encode(scope: Scope, target: Frame, spec: str) -> tuple[Matrix, Frame]:
    """A frame as a matrix, and the meta frame that holds the codes, bins and fills that were learnt from it.

    The spec is JSON, such as "{recode: [site], dummycode: [species]}". Other columns must be numbers, and are copied.
    """
    from dslc.frames import transforms

    plans, threads = _spec(scope.session, spec, target), scope.session.engine.host.threads
    cells, meta = transforms.encode(target, plans, partial(_call, scope), threads.map)
    return scope.session.matrix(cells), meta


@builtin("transformapply")
def apply(scope: Scope, target: Frame, spec: str, meta: Frame, embedding: Matrix | None = None) -> Matrix:
    """A frame as a matrix, in the encoding that transformencode left in `meta`. An unseen value counts as missing.

    Named columns are matched by name, in any order. One that is missing is an error, and any others are left out.
    """
    from dslc.frames import specs, transforms

    session = scope.session
    frame = transforms.aligned(target, meta, specs.counts_columns(spec))
    if unknown := sorted(set(target.names) - set(frame.names)):
        session.note_once(
            f"note: transformapply leaves out {', '.join(unknown[:20])}, which the encoding does not have"
        )
    vectors = None if embedding is None else session.array(embedding)
    return session.matrix(transforms.apply(frame, _spec(session, spec, frame), meta, vectors, partial(_call, scope)))


@builtin("transformdecode")
def decode(session: Session, target: Matrix, spec: str, meta: Frame) -> Frame:
    """The frame that an encoded matrix stands for. A bin becomes its centre, and a hash stays a number."""
    from dslc.frames import transforms

    sparse = session.storage(target).sparse
    return transforms.decode(session.peek(target) if sparse is None else sparse, _spec(session, spec, meta), meta)


@builtin("transformcolmap")
def column_map(session: Session, target: Frame, spec: str) -> Matrix:
    """For each column of the meta frame `target`, its number and the first and last column that it is encoded in."""
    from dslc.frames import transforms

    widths = np.array([coder.width for coder in transforms.coders_of(_spec(session, spec, target), target)])
    ends = np.cumsum(widths)
    return session.matrix(np.column_stack([np.arange(1, len(widths) + 1), ends - widths + 1, ends]))


@builtin("getCategoricalMask")
def categorical_mask(session: Session, meta: Frame, spec: str) -> Matrix:
    """A row with a 1 for each column of the encoded matrix that holds categories, and a 0 for each of the others."""
    from dslc.frames import transforms

    coders = transforms.coders_of(_spec(session, spec, meta), meta)
    widths = [coder.width for coder in coders]
    require_memory(sum(widths) * session.dtype.itemsize, f"a mask of {sum(widths)} columns")
    return session.matrix(np.repeat(np.array([coder.categorical for coder in coders], session.dtype), widths)[None])


@builtin("transformmeta")
def read_meta(session: Session, spec: str, transformPath: str, sep: str = ",") -> Frame:
    """The meta frame for a folder of recode maps, bins and fills, as SystemML's transform() wrote them."""
    from dslc.io.transform_folder import read_transform_folder

    return read_transform_folder(transformPath, spec, sep)
