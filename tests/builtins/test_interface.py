"""Each builtin is documented, and is called as SystemDS's is."""

import importlib.util
import re
import zipfile
from pathlib import Path

import pytest

from dslc.base import resources
from dslc.base.source import Source
from dslc.frontend.dml.loader import lower

FILES = sorted(resources.BUILTINS.glob("*.dml"))
# SystemDS sizes this default by the rows of X, though it has an entry for each column.
CORRECTED_DEFAULTS = {("xgboost", "R")}
# SystemDS has one definition for matrices and one for numbers.
OVERLOADED = {"sigmoid"}


@pytest.fixture(scope="module")
def systemds_jar():
    package = importlib.util.find_spec("systemds")
    if package is None:
        pytest.skip("the systemds package is not installed")
    with zipfile.ZipFile(Path(package.submodule_search_locations[0]) / "SystemDS.jar") as jar:
        yield jar


def interface(name, text):
    """The names, types and defaults of a builtin's parameters, and the names and types of its results."""
    functions = lower(Source(name, text)).functions
    function = next(functions[prefix + name] for prefix in ("", "m_", "s_", "f_") if prefix + name in functions)

    def default(parameter):
        if (name, parameter.name) in CORRECTED_DEFAULTS:
            return None
        return re.sub(r"span=Span\(.*?\)", "", repr(parameter.default))

    parameters = [(each.name, each.kind, default(each)) for each in function.parameters]
    return parameters, [(each.name, each.kind) for each in function.results]


def test_every_builtin_has_a_comment_above_it():
    undocumented = [f.stem for f in FILES if not re.search(rf"^# .*\n{f.stem} = function", f.read_text(), re.MULTILINE)]
    assert FILES
    assert not undocumented


def test_signatures_are_those_of_systemds(systemds_jar):
    for file in (file for file in FILES if file.stem not in OVERLOADED):
        theirs = systemds_jar.read(f"scripts/builtin/{file.name}").decode()
        assert interface(file.stem, file.read_text()) == interface(file.stem, theirs), file.stem
