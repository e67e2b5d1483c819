"""Rewrites, fusion, compiled loops and tuned kernels give what the eager run gives."""

import numpy as np
import pytest

from dslc.backends.cpu.windows import costs
from dslc.base.config import Config
from dslc.hops.products import PRODUCTS
from dslc.hops.rules import ABSORB, FOR_ROW_TILES, SIMPLIFY
from dslc.ops import cell
from dslc.runtime.session import Session
from tests.programs import EmptyProgram, Program, SparseProgram
from tests.running import Module
from tests.windows import check_windows, prefer

CELL_OPS = [op for op in vars(cell).values() if type(op) is cell.CellOp]
EDGE_VALUES = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -2.5, 2.5, 7.0, -7.0, 3.0, 1e30, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("seed", range(150))
def test_generated_program_through_numpy_tiles(plan_everything, thresholds, seed):
    thresholds(fused_chunk_cells=200, numpy_tile_cells=70)
    Program(seed).check()


@pytest.mark.parametrize("seed", range(150, 230))
def test_generated_program_through_machine_code(compile_everything, seed):
    Program(seed).check()


@pytest.mark.parametrize("seed", range(230, 290))
def test_generated_program_with_some_ops_run_at_once(thresholds, seed):
    thresholds(small_cells=40)
    Program(seed, statements=25).check()


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("path", ["plan_everything", "compile_everything"])
@pytest.mark.parametrize("kind", [EmptyProgram, SparseProgram])
def test_generated_program_with_empty_or_sparse_matrices(request, thresholds, kind, path, seed):
    request.getfixturevalue(path)
    thresholds(min_sparse_cells=1, sparse_saving=1)
    kind(seed).check()


@pytest.mark.parametrize("seed", range(60))
def test_convolution_and_pooling(plan_everything, monkeypatch, seed):
    check_windows(seed, threads=1 + seed % 3)


@pytest.mark.parametrize("seed", range(60, 160))
def test_compiled_convolution_and_pooling(compile_everything, thresholds, monkeypatch, seed):
    prefer(monkeypatch, (costs.DIRECT, costs.PRODUCT, None)[seed % 3])
    if seed % 2:
        thresholds(direct_min_tiles_per_block=5, direct_block_bytes=1000, direct_products_per_tile=50)
    check_windows(seed)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("path", ["plan_everything", "compile_everything"])
def test_convolution_and_pooling_in_float32(request, path, seed):
    request.getfixturevalue(path)
    check_windows(seed, tolerance=1e-4, precision="float32")


def check_cell_op(op, precision, **settings):
    arity = op.formula.__code__.co_argcount - 1
    operands = [grid.reshape(len(EDGE_VALUES), -1) for grid in np.meshgrid(*[EDGE_VALUES] * arity)]
    results = []
    for config in (Config(precision=precision, **settings), Config(precision=precision, eager=True)):
        session = Session(config)
        with np.errstate(all="ignore"):
            results.append(session.array(session.apply(op, [session.matrix(each) for each in operands])))
    np.testing.assert_allclose(*results, rtol=1e-5 if precision == "float32" else 1e-14)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("op", CELL_OPS, ids=str)
def test_compiled_cell_op_on_edge_values(compile_everything, op, precision):
    check_cell_op(op, precision)


@pytest.mark.parametrize("shapes", [(3, 40_000, 5), (900, 100, 80), (20, 300, 2000), (4000, 400, 1), (1, 5000, 700)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_threaded_product(shapes, orders):
    rows, depth, cols = shapes
    draw = np.random.default_rng(1)
    left, right = (
        np.asarray(draw.normal(size=(rows, depth)), order=orders[0]),
        np.asarray(draw.normal(size=(depth, cols)), order=orders[1]),
    )
    (product,) = Module(threads=3, stats=True).call("%*%", left, right)
    np.testing.assert_allclose(product, left @ right, atol=1e-10)


@pytest.mark.parametrize("rule", [*SIMPLIFY, *ABSORB, *PRODUCTS, *FOR_ROW_TILES], ids=lambda rule: rule.name)
def test_rule_fires_on_its_example_and_keeps_the_result(dslc, plan_everything, rule):
    script = f"X = rand(4, 18, -1, seed=1)\nW = rand(5, 18, -1, seed=2)\nprint(toString({rule.example}, decimal=9))"
    outcome = dslc.script(script, "--explain")
    assert f"{rule.name} x" in outcome.err
    assert outcome.out.splitlines() == dslc.prints(script, "--eager")


def test_a_seeded_run_repeats_bit_for_bit(dslc, thresholds):
    """Its kernels are promoted to machine code on the way, and its threads finish in any order."""
    thresholds(hot_kernel_work=2_000_000, hot_family_seconds=0.004)
    script = """
        W = rand(rows=12, cols=8 * 9, pdf="normal")
        for (step in 1:8) {
          X = rand(rows=64, cols=8 * 400)
          out = tanh(conv2d(X, W, input_shape=[64, 8, 20, 20], filter_shape=[12, 8, 3, 3], padding=[1, 1]))
          dW = conv2d_backward_filter(X, out, input_shape=[64, 8, 20, 20], filter_shape=[12, 8, 3, 3], padding=[1, 1])
          W = W - dW / sqrt(sum(dW ^ 2))
          print(sum(W) + " " + sum(out * out))
        }"""
    first, again, other = (dslc.prints(script, "--seed", seed, "--threads", 3) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", range(4))
def test_full_tapes_and_caches_change_no_result(plan_everything, thresholds, seed):
    thresholds(max_tape=7, max_shape_memos=7, max_cached_entries=7, max_tallied_kernels=1)
    Program(seed).check()
