"""The library's files, signatures and comments."""

import re
import zipfile
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest

from tests.nn.library import FILES, FOLDER, PUBLIC_FILES, name_of
from tests.nn.signatures import signatures_in

# SystemDS declares these as ints, and so cuts 0.5 to 0.
WIDENED_TO_DOUBLE = {("layers/elu", "alpha"), ("optim/lars_util", "decay_power")}


@pytest.fixture(scope="module")
def systemds_scripts():
    package = find_spec("systemds")
    if package is None:
        pytest.skip("needs SystemDS's own package: pip install --no-deps systemds")
    with zipfile.ZipFile(Path(package.origin).parent / "SystemDS.jar") as jar:
        found = (re.fullmatch(r"scripts/nn/((?:layers|optim|networks)/\w+|util)\.dml", name) for name in jar.namelist())
        return {match[1]: jar.read(match[0]).decode() for match in found if match}


def test_every_function_of_systemds_has_a_counterpart_with_its_signature(systemds_scripts):
    assert len(systemds_scripts) > 60
    for name, text in systemds_scripts.items():
        ours, theirs = signatures_in((FOLDER / f"{name}.dml").read_text(encoding="utf-8")), signatures_in(text)
        assert theirs, name
        for function, signature in theirs.items():
            parameters = [
                each._replace(kind="double") if (name, each.name) in WIDENED_TO_DOUBLE else each
                for each in signature.parameters
            ]
            mine = ours[function]
            shared = [each for each in mine.parameters if each.name != "padding_mask"]  # which may be left out
            assert (shared, mine.results) == (parameters, signature.results), f"{name}: {function}"


def test_the_reader_of_signatures_sees_kinds_names_and_defaults():
    text = 'f = function(Matrix[Double] K = matrix("", 0, 0), # int no\n Integer n = -1) return (double x) {}'
    assert signatures_in(text) == {
        "f": ([("matrix[double]", "K", 'matrix("",0,0)'), ("int", "n", "-1")], [("double", "x", "")])
    }


@pytest.mark.parametrize("file", FILES, ids=name_of)
def test_the_file_and_each_function_open_with_a_comment(file):
    lines = file.read_text(encoding="utf-8").splitlines()
    assert lines[0].startswith("# ")
    assert max(map(len, lines)) <= 120
    assert [line for above, line in pairwise(lines) if "= function(" in line and above[:2] != "# "] == []


def test_the_manual_names_every_public_file():
    manual = (FOLDER.parent.parent / "docs" / "layers.md").read_text(encoding="utf-8")
    assert [name_of(file) for file in PUBLIC_FILES if f"`{file.stem}`" not in manual] == []
