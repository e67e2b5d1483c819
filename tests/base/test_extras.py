"""What an error says to install."""

import ast
import re
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import dslc
from dslc.base.errors import ScriptError
from dslc.base.extras import how_to_install, optional_module
from dslc.base.resources import PROJECT

SETTINGS = tomllib.loads(PROJECT.read_text(encoding="utf-8"))
EXTRAS = SETTINGS["project"]["optional-dependencies"]


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def command(extra):
    return shlex.split(how_to_install(extra).partition("with: ")[2])


def named_extras():
    """Each with a package that the source imports from it, or None where that is not spelled out in the call."""
    for file in Path(dslc.__file__).parent.rglob("*.py"):
        if "base.extras" not in (text := file.read_text(encoding="utf-8")):
            continue
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(ast.Name("optional_module"), [module, extra, _]):
                    spelled = re.match(r"f?'(\w+)", ast.unparse(module))
                    yield ast.literal_eval(extra), spelled and spelled[1]
                case ast.Call(ast.Name("how_to_install"), [extra]):
                    yield ast.literal_eval(extra), None


def test_each_extra_that_an_error_names_holds_its_module():
    passed_on = [("plot", "matplotlib"), ("systemds", "systemds")]
    named, installed = list(named_extras()), packages_distributions()
    assert {("images", "PIL"), ("systemds", None)} <= set(named)
    for extra, package in [*named, *passed_on]:
        assert command(extra)[-len(EXTRAS[extra]) :] == EXTRAS[extra]
        listed = set(map(plain, EXTRAS[extra]))
        assert "dslc" not in listed  # an index may have another project of that name
        assert package is None or listed & set(map(plain, installed.get(package, [package]))), (extra, package)


@pytest.mark.parametrize(
    ("pip", "uv", "start"),
    [
        (True, True, ["/my env/python", "-m", "pip", "install"]),
        (False, True, ["uv", "pip", "install", "--python", "/my env/python"]),
        (False, False, ["pip", "--python", "/my env/python", "install"]),
    ],
)
def test_the_command_installs_into_the_python_that_runs(monkeypatch, pip, uv, start):
    monkeypatch.setattr("sys.executable", "/my env/python")
    monkeypatch.setattr("importlib.util.find_spec", lambda _: pip)
    monkeypatch.setattr("shutil.which", lambda _: uv)
    assert command("hdf5") == [*start, *EXTRAS["hdf5"]]


def test_a_package_that_is_there_but_broken_is_told_from_one_that_is_absent(monkeypatch, tmp_path):
    (tmp_path / "broken_package.py").write_text("import its_absent_part")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ScriptError, match=r"does not load .*its_absent_part"):
        optional_module("broken_package", "hdf5", "this")
    with pytest.raises(ScriptError) as caught:
        optional_module("h5py", "hdf5", "this")
    assert (caught.value.message, caught.value.hint) == ("this needs the package h5py", how_to_install("hdf5"))


def test_a_wheel_gets_the_list_of_extras():
    included = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert included[PROJECT.name] == f"dslc/data/{PROJECT.name}"
