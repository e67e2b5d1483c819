"""What SystemDS's package calls, on scripts of the form that it builds. These tests do not need the package."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dslc
import dslc.systemds
from dslc.systemds.connection import Connection
from dslc.systemds.gateway import Gateway


def execute(connection, code, outputs=(), **inputs):
    script = connection.prepareScript(code, list(inputs), outputs)
    script.inputs.update(inputs)
    return script.executeScript()


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_inputs_and_outputs_pass_without_files(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    code = "V0=read('./tmp/V0',rows=1,cols=2);\nV1=t(V0);\nwrite(V1, './tmp');\n"
    block = execute(Connection({"precision": "float32"}), code, ["V1"], V0=form([[0, 2]])).getMatrixBlock("V1")
    assert (block.getNumRows(), block.getNumColumns()) == (2, 1)
    assert np.frombuffer(block.dense_doubles()).tolist() == [0, 2]
    assert list(tmp_path.iterdir()) == []


def test_a_frame_comes_back_in_the_types_that_the_package_knows():
    table = pd.DataFrame({"s": ["", None], "n": [1, 2], "gaps": pd.array([1, None], "Int64"), "b": [True, False]})
    block = execute(Connection({}), "V1=V0", ["V1"], V0=table).getFrameBlock("V1")
    text, _, gaps, _ = columns = [block.getColumn(each) for each in range(block.getNumColumns())]
    assert [each.getValueType().toString() for each in columns] == ["STRING", "INT64", "FP64", "BOOLEAN"]
    assert [(cell := text.getIndexAsBytes(row)) and cell.decode() for row in range(block.getNumRows())] == ["", None]
    np.testing.assert_equal(np.frombuffer(gaps.getAsByteArray()), [1, np.nan])
    assert block.getColumnName(2) == "gaps"


def test_a_scalar_keeps_its_type_and_is_no_matrix():
    results = execute(Connection({}), "V0=3", ["V0"])
    assert results.getScalarObject("V0").getValueType().toString() == "INT64"
    assert repr(results.getDouble("V0")) == "3.0"
    with pytest.raises(dslc.Error, match="should be a matrix, but it is a scalar"):
        results.getMatrixBlock("V0")


def test_each_script_has_its_own_variables_and_statistics():
    connection = Connection({}, output := io.StringIO())
    connection.setStatistics(True)
    for _ in range(2):
        script = connection.prepareScript("X = rand(rows=300, cols=300); print(sum(X) > 0)", [], [])
        script.executeScript()
        assert "flushes: 1;" in script.statistics()
    assert output.getvalue() == "TRUE\nTRUE\n"
    with pytest.raises(dslc.Error, match="undefined variable X"):
        execute(connection, "print(X)")
    connection.close()
    with pytest.raises(dslc.Error, match="this context is closed"):
        execute(connection, "print(1)")


def test_what_needs_java_is_refused(monkeypatch):
    gateway = Gateway(lambda: Connection({}))
    with pytest.raises(AttributeError, match=r"jvm\.java\.util needs SystemDS's JVM"):
        gateway.jvm.java.util.ArrayList()
    with pytest.raises(NotImplementedError, match="no lineage"):
        gateway.entry_point.getConnection().setLineage(True)
    monkeypatch.setattr(dslc.systemds, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"dslc\[systemds\]"):
        from dslc.systemds import SystemDSContext  # noqa: F401
