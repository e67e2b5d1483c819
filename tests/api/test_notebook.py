"""The magics, in a real IPython kernel."""

import os
from pathlib import Path

import pytest

import dslc as package
from tests.pages import blocks

pytest.importorskip("ipykernel")


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell. Gives its text, the lines of its error if it fails, and the kinds of pictures that it shows."""
    from jupyter_client.manager import KernelManager

    folder = tmp_path_factory.mktemp("kernel")
    place = {"transport": "ipc", "ip": str(folder / "k")} if os.name == "posix" else {"ip": "127.0.0.1"}
    manager = KernelManager(connection_file=str(folder / "kernel.json"), **place)
    environment = {"PYTHONPATH": str(Path(package.__file__).parents[1]), "IPYTHONDIR": str(folder)}
    manager.start_kernel(cwd=str(folder), env=os.environ | environment)
    client = manager.client()

    def run(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120, stop_on_error=False)
        contents = [message["content"] for message in messages]
        text = "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in contents)
        failure = [line for each in contents for line in each.get("traceback", ())]
        return text, failure, [kind for each in contents for kind in each.get("data", ()) if kind != "text/plain"]

    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        assert run("%load_ext dslc\nimport dslc, numpy as np") == ("", [], [])
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_variables_go_in_last_and_come_out(cell):
    cell("X = np.eye(2); k = 3")
    assert cell('%%dml -i X, k\nY = X * k\nprint("done")') == ("done\n", [], [])
    assert cell("%%dml -o Y\nY[1, 2] = 7\nY")[0].splitlines()[2:] == [" 1  3  7", " 2  0  3"]
    assert cell("total = %dml sum(Y)\n(total, Y.tolist(), X.tolist() == np.eye(2).tolist())")[0] == (
        "(13.0, [[3.0, 7.0], [0.0, 3.0]], True)"
    )
    assert cell("%dml if (TRUE) {k = 5}; k")[0] == "5"
    assert cell("%%dml --reset\nexists(Y)")[0] == "FALSE\n"


def test_a_cell_runs_in_a_session_of_ones_own(cell):
    cell('own = dslc.Session(precision="float32")')
    cell("%%dml -s own\nZ = seq(1, 3)")
    assert cell('own["Z"].dtype')[0] == "dtype('float32')"


def test_daphne_cells_have_variables_of_their_own(cell):
    cell("counts = np.array([[7, 9]])")
    assert cell("%%daphne -i counts -o halves\nhalves = counts / 2;\nsum(halves)")[0] == "7\n"
    assert cell("halves")[0] == "array([[3, 4]])"


def test_an_error_shows_the_script_and_no_python_traceback(cell):
    _, failure, _ = cell("%%dml\nA = matrix(1, 2, 3)\nA %*% A")
    assert failure[:2] == ["<cell>:2:1: error: cannot multiply 2x3 by 2x3: 3 columns meet 2 rows", "    2 | A %*% A"]
    assert cell("%%dml -o nothing\nB = 1")[1][0] == "there is no variable nothing"
    assert "Python has no variable absent" in cell("%%dml -i absent\nB = 1")[0]


def test_a_plot_shows_below_its_cell(cell):
    pytest.importorskip("matplotlib")
    _, failure, pictures = cell("%%dml\nplot(seq(1, 5))")
    assert not failure and pictures == ["image/png"]


def test_the_cell_in_the_manual(cell):
    (shown,) = [block.text for block in blocks("python.md") if block.text.startswith("%%")]
    cell("X = np.array([[1.0, 0], [0, 1], [1, 1]]); y = X @ [2, 3]")
    assert cell(shown)[0].startswith("2x1 matrix")
    assert cell("B.round(3).tolist()")[0] == "[[2.0], [3.0]]"
