"""Holds the packages to the layout in docs/architecture.md."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import dslc

ROOT = Path(dslc.__file__).parent
LAYERS = ["base", "values", "ops", "frames", "hops", "lops", "backends", "runtime", "io", "library", "ir", "export"]
LAYERS += ["compile", "hot_loops", "parfor", "dry_run", "probes", "frontend", "interactive", "api", "systemds", "cli"]
OWNERS = {
    "lark": "dslc.frontend.",
    "cupy": "dslc.backends.cuda.",
    "llvmlite": "dslc.backends.llvm.machine",
    "systemds": "dslc.systemds.context",
    "distributed": "dslc.backends.cluster.",
}


def imports():
    """Each module with each name that it imports, inside functions too."""
    for file in ROOT.glob("*/**/*.py"):
        module = ".".join(file.relative_to(ROOT.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                yield from ((module, f"{node.module}.{alias.name}") for alias in node.names)


def layer(name):
    return LAYERS.index(name.split(".")[1])


def test_a_package_imports_only_those_above_it():
    assert [
        (mine, other) for mine, other in imports() if other.startswith("dslc.") and layer(other) > layer(mine)
    ] == []


def test_no_files_import_each_other_in_a_circle():
    files = {".".join(file.relative_to(ROOT.parent).with_suffix("").parts) for file in ROOT.rglob("*.py")}
    order = TopologicalSorter()
    for module, name in imports():
        owner = name.rpartition(".")[0]
        candidates = (name, f"{name}.__init__", owner, f"{owner}.__init__")
        if other := next((each for each in candidates if each in files), None):
            order.add(module, other)
    assert "dslc.runtime.session" in order.static_order()  # a circle raises an error that lists it


@pytest.mark.parametrize("library", OWNERS)
def test_a_library_is_imported_only_by_its_own_package(library):
    users = {module for module, name in imports() if name.partition(".")[0] == library}
    assert {module for module in users if not module.startswith(OWNERS[library])} == set()


def test_a_short_script_that_has_run_before_loads_nothing_heavy(tmp_path):
    (tmp_path / "hello.dml").write_text('print("hello")')
    probe = "import sys; from dslc.cli.main import run_command; run_command(['run', sys.argv[1]]); print(*sys.modules)"
    command = [sys.executable, "-c", probe, tmp_path / "hello.dml"]
    for _ in range(2):
        loaded = subprocess.run(command, cwd=ROOT.parent, capture_output=True, text=True, check=True).stdout.split()
    assert loaded[0] == "hello"
    assert {*OWNERS, "scipy", "pyarrow", "tomllib", "onnx", "dslc.lops", "dslc.dry_run.walker"} & set(loaded) == set()
