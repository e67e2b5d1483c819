"""Holds every sparse kernel against the op's dense reference kernel."""

import gc
from itertools import compress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array

from dslc.backends.sparse import kernels  # noqa: F401  (it registers them)
from dslc.base.config import Config
from dslc.ops import axes, cell, channels, gather, linalg, reduce, reorg, scans, selection, structure
from dslc.ops.op import SPARSE, Op
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix, share

pytestmark = [pytest.mark.usefixtures("always_sparse"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FINITE = [-2.5, -1.0, 0.5, 1.0, 2.0, 3.0]
ANY = [*FINITE, np.nan, np.inf, -np.inf]
SCOPES = [reduce.ALL, reduce.EACH_ROW, reduce.EACH_COLUMN]
CELL_OPS = [op for op in vars(cell).values() if isinstance(op, cell.CellOp)]
seeds = given(st.integers(0, 2**32))


class Cases:
    """Random operands. Those that are to be stored sparse are SciPy arrays."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rows, self.cols = self.size(), self.size()

    def size(self):
        return self.below(6) + 1

    def below(self, bound):
        return int(self.random.integers(bound))

    def pick(self, *choices):
        return choices[self.below(len(choices))]

    def dense(self, rows=None, cols=None):
        shape = rows or self.rows, cols or self.cols
        values = self.random.choice(self.pick(FINITE, ANY), shape)
        return np.where(self.random.random(shape) < self.pick(0, 0.2, 0.4, 0.7, 1), values, 0.0)

    def sparse(self, rows=None, cols=None):
        return csr_array(self.dense(rows, cols))

    def either(self, rows=None, cols=None):
        return self.pick(self.dense, self.sparse)(rows, cols)

    def among(self, sparse, others):
        others.insert(self.below(len(others) + 1), sparse)
        return others

    def area(self):
        top, left = self.below(self.rows), self.below(self.cols)
        return top, left, Shape(self.below(self.rows - top) + 1, self.below(self.cols - left) + 1)


def densified(operand):
    return operand.toarray() if isinstance(operand, csr_array) else operand


def check(session, matrix, wanted):
    assert matrix.shape == wanted.shape
    np.testing.assert_allclose(session.peek(matrix), wanted.astype(float), rtol=1e-6, atol=1e-6)
    if matrix.storage.is_sparse:
        stored = matrix.storage.sparse
        assert matrix.storage.host is None
        assert stored.dtype == session.dtype
        assert stored.data.all()
        assert csr_array((stored.data, stored.indices, stored.indptr), stored.shape).has_canonical_format


def run(cases, op, operands, params, wanted, absent=None):
    """`absent` tells for each operand whether it has absent cells, however it is stored."""
    session = Session(Config(precision=cases.pick("float64", "float64", "float32")))
    handles = []
    for operand in operands:
        if np.ndim(operand) == 0:
            handles.append(operand)
        elif cases.below(3):
            handles.append(session.matrix(operand))
        else:
            handles.append(session.apply(reorg.transpose, [session.matrix(operand.T)]))
    for handle, flag in zip(handles, absent or [False] * len(handles), strict=True):
        if type(handle) is Matrix:
            handle.absent_zeros = flag
    check(session, (session.apply if op.shape_rule else session.evaluate)(op, handles, params), wanted)
    for operand, handle in zip(operands, handles, strict=True):
        if np.ndim(operand):
            check(session, handle, densified(operand))


def _by_scope(cases):
    return [cases.sparse()], (cases.pick(*SCOPES),)


def _reduction(cases):
    if cases.below(4):
        return _by_scope(cases)
    a, b, c, d = (axes.Axis(name, cases.below(3) + 1) for name in "abcd")
    operand, result = axes.Form((a, b), (c, d)), cases.pick(axes.Form((c,), ()), axes.Form((d,), (a,)))
    return [cases.sparse(*operand.shape)], (reduce.onto(operand, result),)


def _move(cases):
    a, b, c, new = (axes.Axis(name, cases.below(3) + 1) for name in "abcn")
    before, after = axes.Form((a,), (b, c)), cases.pick(axes.Form((c, a), (b,)), axes.Form((b, new), (c, a)))
    return [cases.sparse(*before.shape)], (axes.Move(before, after),)


def _taking(cases):
    axis = cases.below(2)
    return [cases.sparse(), cases.random.integers((cases.rows, cases.cols)[axis], size=(cases.size(), 1)) + 1.0], (
        axis,
    )


def _putting(cases):
    axis = cases.below(2)
    positions = cases.random.permutation((cases.rows, cases.cols)[axis])[: cases.size(), None] + 1.0
    lines = cases.either(cols=len(positions)) if axis else cases.either(rows=len(positions))
    return [cases.sparse(), lines, positions], (axis,)


def _alone(cases):
    return [cases.sparse()], ()


def _along_an_axis(cases):
    return [cases.sparse()], (cases.below(2),)


def _sorting(cases):
    return [cases.sparse()], (tuple(cases.random.permutation(cases.cols)[: cases.size()].tolist()), cases.below(2) == 1)


def _marked(cases):
    axis = cases.below(2)
    count = (cases.rows, cases.cols)[axis]
    return [cases.either(), cases.either(*cases.pick((count, 1), (1, count)))], (axis,)


def _window(cases):
    top, left, shape = cases.area()
    return [cases.sparse(), top, left], (shape,)


def _insertion(cases):
    top, left, shape = cases.area()
    return [cases.either(), cases.either(*shape), top, left], ()


ARGUMENTS = {
    **dict.fromkeys([reduce.total, reduce.product, reduce.smallest, reduce.largest], _reduction),
    axes.move_axes: _move,
    gather.take: _taking,
    gather.put: _putting,
    **dict.fromkeys([reduce.mean, reduce.variance], _reduction),
    **dict.fromkeys([selection.distinct, selection.distinct_count], _by_scope),
    **dict.fromkeys([selection.column_of_largest, selection.column_of_smallest], _alone),
    **dict.fromkeys([reorg.transpose, structure.reverse_rows, selection.non_zero_cells], _alone),
    **dict.fromkeys([scans.running_sum, scans.running_product, selection.drop_empty], _along_an_axis),
    **dict.fromkeys([scans.running_minimum, scans.running_maximum], _along_an_axis),
    **dict.fromkeys([selection.sorting_order, selection.sort_rows], _sorting),
    selection.keep_marked: _marked,
    reorg.window: _window,
    reorg.insert: _insertion,
    reorg.reshape: lambda c: ([c.sparse(cols=2 * c.cols)], (Shape(c.cols, 2 * c.rows),)),
    reorg.join_rows: lambda c: (c.among(c.sparse(), [c.either(rows=c.size()) for _ in range(c.below(3))]), ()),
    reorg.join_columns: lambda c: (c.among(c.sparse(), [c.either(cols=c.size()) for _ in range(c.below(3))]), ()),
    structure.diagonal: lambda c: ([c.sparse(cols=c.rows)], ()),
    structure.triangle: lambda c: ([c.sparse()], (c.below(2) == 1, c.below(2) == 1)),
    structure.roll_rows: lambda c: ([c.sparse(), c.below(c.rows)], ()),
    channels.bias_add: lambda c: ([c.sparse(cols=2 * c.cols), c.either(c.cols, 1)], ()),
}


def test_every_kernel_is_covered():
    ops = [each for each in gc.get_objects() if isinstance(each, Op)]
    assert {op for op in ops if SPARSE in op.kernels} <= {*ARGUMENTS, linalg.matmul}


@pytest.mark.parametrize("op", ARGUMENTS, ids=str)
@settings(max_examples=30)
@seeds
def test_kernel_agrees_with_the_dense_one(op, seed):
    cases = Cases(seed)
    operands, params = ARGUMENTS[op](cases)
    run(cases, op, operands, params, op.kernel(np, *map(densified, operands), *params))


@pytest.mark.parametrize("op", CELL_OPS, ids=str)
@settings(max_examples=25)
@seeds
def test_cell_op_agrees_with_the_dense_one(op, seed):
    cases = Cases(seed)
    first = cases.sparse()
    forms = cases.either(), first, cases.either(rows=1), cases.either(cols=1), cases.dense(1, 1), cases.pick(0.0, *ANY)
    operands = cases.among(first, [cases.pick(*forms) for _ in range(op.formula.__code__.co_argcount - 2)])
    wanted = op.kernel(np, *[np.asarray(densified(operand)) for operand in operands])
    absent = [np.ndim(operand) > 0 and cases.pick(True, False) for operand in operands]
    divides_whole = absent == [True, False] and np.shape(operands[0]) == np.shape(operands[1])
    if op is cell.multiply or (op is cell.divide and divides_whole):
        for operand in compress(operands, absent):
            wanted = np.where(densified(operand) == 0, 0, wanted)
    run(cases, op, operands, (), wanted, absent)


@pytest.mark.usefixtures("either_multiplier")
@settings(max_examples=200)
@seeds
def test_products_leave_out_absent_cells_in_any_storage(seed):
    cases = Cases(seed)
    left, right = cases.either(), cases.either(cases.cols, cases.pick(1, 3, 8, 19, 40))
    absent = [each.shape != (1, 1) and cases.pick(True, False) for each in (left, right)]
    terms = densified(left)[:, :, None] * densified(right)
    if absent[0]:
        terms[densified(left) == 0] = 0
    if absent[1]:
        terms[:, densified(right) == 0] = 0
    run(cases, linalg.matmul, [left, right], (), terms.sum(axis=1), absent)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 6, 35])
def test_compiled_products(thresholds, index, dtype, width):
    thresholds(hot_sparse_terms=0, sparse_part_terms=100)
    random, multiplier = np.random.default_rng(3), Session(Config(threads=3, precision=dtype.__name__)).multiplier
    cells = csr_array(random.random((300, 20), dtype) * (random.random((300, 20)) < 0.3))
    cells.indices, cells.indptr = cells.indices.astype(index), cells.indptr.astype(index)
    tall, short = random.random((300, width), dtype), random.random((width, 20), dtype)
    np.testing.assert_allclose(multiplier.times(cells, short.T, False), cells @ short.T, rtol=1e-5)
    np.testing.assert_allclose(multiplier.times(cells, tall, True), cells.T @ tall, rtol=1e-5)
    sampled = multiplier.sampler(cells, tall, short)(range(100, 300))
    np.testing.assert_allclose(sampled, (tall @ short)[100:][cells[100:].nonzero()], rtol=1e-5)


def test_a_large_product_is_built_in_strips(thresholds):
    thresholds(sparse_strip_terms=7)
    cells = np.arange(144.0).reshape(12, 12) % 5 // 3
    run(Cases(0), linalg.matmul, [csr_array(cells), csr_array(cells)], (), cells @ cells)


@pytest.mark.parametrize("impatient", [False, True])
@settings(max_examples=40)
@seeds
def test_reads_and_writes_in_any_order(thresholds, impatient, seed):
    if impatient:
        thresholds(scans_per_transpose=0, min_sparse_edits=2, sparse_edit_cost=4)
    cases, session = Cases(seed), Session(Config())
    wanted = cases.dense()
    matrix, kept = session.matrix(csr_array(wanted)), []
    for _ in range(25):
        top, left, shape = cases.area()
        area = np.s_[top : top + shape.rows, left : left + shape.cols]
        match cases.below(12):
            case 0 | 1 | 2:
                wanted[top, left] = value = cases.pick(0.0, *ANY)
                matrix = write_block(session, matrix, value, top, left)
            case 3 | 4:
                block = cases.either(*shape)
                wanted[area] = densified(block)
                matrix = write_block(session, matrix, session.matrix(block), top, left)
            case 5:
                wanted[area] = value = cases.pick(0.0, 2.0)
                matrix = write_block(session, matrix, constant_matrix(shape, value), top, left)
            case 6:
                kept.append((share(matrix), wanted.copy()))
            case 7:
                kept.append((matrix, wanted.copy()))
                matrix, wanted = session.apply(reorg.transpose, [matrix]), wanted.T
                cases.rows, cases.cols = wanted.shape
            case _:
                kept.append((read_block(session, matrix, top, left, shape), wanted[area].copy()))
    for handle, cells in [*kept, (matrix, wanted)]:
        check(session, handle, cells)


def test_arrays_from_outside_are_made_canonical_and_left_alone():
    session = Session(Config())
    untidy = csr_array(([1, 0, 2, -1, 4], [2, 1, 0, 2, 1], [0, 4, 5]), shape=(2, 3))
    for cells in (untidy, coo_array(untidy)):
        check(session, session.matrix(cells), np.array([[2, 0, 0], [0, 4, 0]]))
    assert untidy.indices.tolist() == [2, 1, 0, 2, 1]
