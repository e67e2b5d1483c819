"""Programs for SystemDS's package. They run where the extra `systemds` is installed."""

import numpy as np
import pandas as pd
import pytest

import dslc.systemds
from tests.pages import blocks

pytest.importorskip("systemds.context")


@pytest.fixture
def sds():
    with dslc.systemds.SystemDSContext(capture_stdout=True) as context:
        yield context


def test_the_example_of_the_manual_runs(capsys):
    exec(next(block.text for block in blocks("systemds.md") if block.language == "python"), {})
    assert capsys.readouterr().out == "[2.]\n"


def test_an_array_is_not_changed_and_a_result_may_be(sds):
    X = np.ones((300, 300))
    result = sds.from_py(X).t().compute()
    result += 1
    assert (X.max(), result.min()) == (1, 2)


def test_a_frame_keeps_its_text_and_gaps(sds):
    table = pd.DataFrame({"word": ["", None, "é"], "count": [1, 2, 3]})
    pd.testing.assert_frame_equal(sds.from_py(table)[0:3].compute(), table)


def test_nodes_can_be_used_again_after_an_error(sds):
    row, other = sds.from_py(np.ones((1, 2))), sds.full((1, 2), 5)
    with pytest.raises(RuntimeError, match="cannot multiply 1x2 by 1x2"):
        (row @ row).compute()
    assert (other - row).compute().tolist() == [[4, 4]]


def test_printed_lines_are_taken_once(sds):
    sds.combine(sds.scalar(1).print(), sds.scalar("a").print()).compute()
    assert [sds.get_stdout(1), sds.get_stdout(), sds.get_stdout()] == [["1"], ["a"], []]


def test_the_layer_classes_use_the_bundled_layers(sds):
    from systemds.operator.nn.relu import ReLU

    assert ReLU(sds).forward(sds.from_py(np.array([[-1, 2]]))).compute().tolist() == [[0, 2]]


def test_settings_reach_the_run():
    with dslc.systemds.SystemDSContext(precision="float32") as sds:
        assert sds.full((1, 1), 0.1).compute().item() == float(np.float32(0.1))
        with pytest.raises(NotImplementedError, match="federated"):
            sds.federated([], [])
        with pytest.raises(RuntimeError, match="lineage"):
            sds.full((1, 1), 1).compute(lineage=True)
