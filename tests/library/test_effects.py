"""What builtins declare of themselves, and the meter's hook."""

import math

import pytest

from dslc.base.config import Config
from dslc.library.builtin import Builtin, Effects
from dslc.library.dml import all_builtins, find_builtin
from dslc.parfor.meter import Meter
from dslc.runtime.session import Session
from dslc.values.matrix import Shape, constant_matrix


def test_a_builtin_that_declares_nothing_may_do_anything():
    assert Builtin("total", find_builtin("sum").function).effects is Effects.WORLD


def test_a_pure_builtin_is_type_checked_against_the_recorder():
    pure = [each for each in all_builtins().values() if each.effects is Effects.PURE]
    assert {each.function.__annotations__["session"] for each in pure} == {"Recorder"}


@pytest.mark.parametrize("name", ["rearrange", "reduce", "repeat", "einsum"])
def test_named_axes_have_no_effects(name):
    assert find_builtin(name).effects is Effects.PURE


def test_a_call_that_takes_some_results_keeps_the_effects():
    assert find_builtin("grad").taking(2).effects is Effects.SESSION


def metered(name, *arguments):
    session = Session(Config())
    meter = Meter(session, math.inf, lambda: None)
    operands = [constant_matrix(each, 1.0) if type(each) is Shape else each for each in arguments]
    find_builtin(name).function(session, *operands)
    meter.stop()
    assert session.meter is None
    return meter.seconds


@pytest.mark.parametrize(
    "call",
    [
        ("einsum", "ij,jk->ik", Shape(2048, 2048), Shape(2048, 2048)),
        ("conv2d", Shape(2048, 2048), Shape(2048, 2048), (2048, 2048, 1, 1), (2048, 2048, 1, 1)),
        ("conv2d_backward_filter", Shape(2048, 2048), Shape(2048, 2048), (2048, 2048, 1, 1), (2048, 2048, 1, 1)),
    ],
)
def test_the_meter_counts_the_multiplications_of_any_product(call):
    square = Shape(2048, 2048)
    assert metered(*call) == metered("%*%", square, square) > 100 * metered("+", square, square)
