"""Runs the shell commands that the manual shows, in this process and on small files.

These cannot run in a test, and are checked as far as they can be:

| Kind | Check |
| --- | --- |
| dslc with a remote scheduler, or with a download | The command line is parsed, and the script is loaded and checked |
| `dslc lsp`, a server that waits | The command line is parsed |
| pip | The extras exist, and no index is asked for dslc |
| mkdocs | The configuration exists. test_site.py builds it |
| python, for benchmarks, the fuzzer and the reference | The file or folder exists, and knows the flags and names |
| pytest | The folders, flags and markers exist |
| dask | Its command has the flags |
| What dslc's output is piped to | None |
"""

import io
import json
import re
import shlex
import tomllib
from glob import glob
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from dslc.base import resources
from dslc.cli.main import run_command
from dslc.compile.program import Program
from tests.pages import GENERATED, PAGES, ROOT, assert_shows, blocks, commands

_FILES = {
    "train.dml": """
        epochs = ifdef($epochs, 2); data = ifdef($data, ""); n = ifdef($n, 0); first = ifdef($1, "")
        X = rand(rows=300, cols=300, seed=1)
        for (epoch in 1:epochs) { X = X - 0.1 * X ^ 2 }
        print("loss " + sum(X))""",
    "fit.dml": "X = rand(rows=100, cols=3)\nprint(sum(t(X) %*% X))",
    "products.dml": """A = rand(rows=3, cols=3); X = rand(rows=300, cols=300)
        print(sum(A %*% A)); P = X %*% X
        print(nrow(removeEmpty(target=P, margin="rows")) + sum(P))""",
    "layers/double.dml": "forward = function(matrix[double] X) return (matrix[double] out) { out = 2 * X }",
    "test_sums.dml": "test_sum = function() { assertClose(sum(seq(1, 4)), 10) }",
    "spread.dml": """spread = function(matrix[double] X) return (double s) {
  D = X ^ 2 - 0.0001
  s = sum(sqrt(D))
}
print(spread(rand(rows=300, cols=300, min=-2, max=2, seed=1)))""",
    "systemds/scripts/builtin/own.dml": "m_own = function() return (int one) { one = 1 }",
}
# What a reader would write for the capitals of a synopsis.
_PLACEHOLDERS = {
    "LAYER.dml NAME=VALUE...": "nn/layers/relu.dml X=4x3",
    "[FILE | FOLDER]...": "test_sums.dml .",
    "[NAME [FOLDER]]": "mnist_lenet copy",
    "[NAME=VALUE]...": "n=1",
    "[-args VALUE...]": "-args 1",
    "[FLAG]... FILE.daph ...": "--vec script.daph n=1",
    "FILE ...": "train.dml -nvargs n=1",
    "FILE...": "train.dml fit.dml",
    "FILE": "train.dml",
}
# A sentence may name a command and its flags alone.
_OPERANDS = {
    **{name: ["train.dml"] for name in ("run", "check", "explain")},
    "gradcheck": ["nn/layers/relu.dml", "X=4x3"],
}
# Other tests follow these, as they need the files that their page has the reader write.
_IN_CONTEXT = {
    "tutorial.md": lambda command: command.shown or command.line.startswith("dslc examples"),
    "CONTRIBUTING.md": lambda command: "softplus" in command.line,
}
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def shown_commands():
    found = {}
    for page in (page for page in PAGES if page not in GENERATED):
        for command in commands(page):
            if not (page in _IN_CONTEXT and _IN_CONTEXT[page](command)):
                found.setdefault(command, f"{page}: {command.line.partition('  ')[0]}")
    return [pytest.param(command, id=name) for command, name in found.items()]


@pytest.mark.parametrize("command", shown_commands())
def test_a_command(command, dslc, monkeypatch, capfd, request):
    line = re.sub(r'^eval "\$\((.*)\)"$', r"\1", command.line)
    for placeholder, filled in _PLACEHOLDERS.items():
        line = line.replace(f" {placeholder}", f" {filled}")
    for pipeline in line.split(" && "):
        typed = ""
        for stage in pipeline.split(" | "):
            words = shlex.split(stage, comments=True)
            assigned = {}
            while words and re.match(r"\w+=|export$", words[0]):
                name, _, assigned[name] = words.pop(0).partition("=")
            match words:
                case ["dslc"] if "_DSLC_COMPLETE" in assigned:
                    check_completion(assigned["_DSLC_COMPLETE"], monkeypatch, capfd)
                case ["dslc", *arguments]:
                    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
                    check_dslc(arguments, command.shown, dslc, monkeypatch)
                case ["echo", text]:
                    typed = text
                case ["pip", "install", *_, requirement]:
                    check_extras(requirement)
                case ["python", "-m", package, *arguments]:
                    check_python(ROOT.joinpath(*package.split("."), "__main__.py"), arguments)
                case ["python", file, *arguments]:
                    check_python(ROOT / file, arguments)
                case ["pytest", *arguments]:
                    check_pytest(arguments, request.config)
                case ["dask", name, *arguments]:
                    check_dask(name, arguments)
                case ["mkdocs", "build" | "serve", "-f", configuration]:
                    assert (ROOT / configuration).is_file()
                case [] | ["dot", *_] | ["source"]:
                    pass
                case _:
                    pytest.fail(f"no test runs or checks `{stage}`")


def check_dslc(arguments, shown, dslc, monkeypatch):
    if arguments and all(word.startswith("--") for word in arguments[1:]):
        arguments += _OPERANDS.get(arguments[0], [])
    if arguments[:2] == ["run", "mnist_resnet.dml"]:
        arguments.append("epochs=1")  # a step takes a second, however few the images
    provide_files(arguments)
    arguments = [each for word in arguments for each in (glob(word) if "*" in word else [word.removeprefix("~/")])]
    if arguments[:1] == ["lsp"]:
        monkeypatch.setattr("dslc.cli._lsp.server.serve", lambda read_settings: read_settings())
    elif needs_a_network(arguments):
        monkeypatch.setattr(Program, "run", lambda program, unit: program.check(unit.main))

    outcome = dslc.command(*arguments)
    assert outcome.status == any(": error: " in line for line in shown), outcome.err
    assert "never reads" not in outcome.err
    if shown:
        assert_shows(outcome.out + re.sub(r"dslc: warning: running on the CPU.*\n.*\n", "", outcome.err), shown)


def needs_a_network(arguments):
    downloads = "classify_image.dml" in arguments and not any(word.startswith("model=") for word in arguments)
    return downloads or any("://" in word for word in arguments)


def provide_files(arguments):
    prints_arguments = "".join(f"print(${name});" for name in re.findall(r"(\w+)=", " ".join(arguments)))
    for name, text in (_FILES | {"script.daph": prints_arguments}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    if arguments[:1] == ["run"] and re.search("mnist|lenet", " ".join(arguments)):
        provide_digits()
    if "model=FOLDER" in arguments:
        provide_model(Path("FOLDER"), "cat.jpg")


def provide_digits():
    """An example looks for its data in the working folder first."""
    Path("data").mkdir()
    for name in ("data/mnist_train.csv.gz", "data/mnist_test.csv.gz"):
        np.savetxt(name, np.loadtxt(resources.EXAMPLES / name, delimiter=",", max_rows=2), "%d", ",")


def provide_model(folder, photo):
    from PIL import Image
    from safetensors.numpy import save_file

    from tests.io.test_pretrained import Network

    network = Network()
    network.scores(np.zeros((3, 32, 32)), classes=3)
    settings = {"input_size": [3, 32, 32], "crop_pct": 1.0, "interpolation": "bicubic", "mean": [0] * 3, "std": [1] * 3}
    folder.mkdir()
    save_file(network.tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    Image.new("RGB", (40, 32), "grey").save(photo)


def check_completion(request, monkeypatch, capfd):
    monkeypatch.setenv("_DSLC_COMPLETE", request)
    with pytest.raises(SystemExit, match="0"):
        run_command([])
    assert f"_DSLC_COMPLETE={request.replace('source', 'complete')}" in capfd.readouterr().out


def check_extras(requirement):
    package, extras, url = re.fullmatch(r"([\w.-]+)(?:\[(.*)\])?( @ git\+\S+)?", requirement).groups("")
    wheel = f"dslc-{_PROJECT['project']['version']}-py3-none-any.whl"
    assert package == "dslc" if url else package in (".", wheel)
    assert set(re.findall(r"[\w-]+", extras)) <= _PROJECT["project"]["optional-dependencies"].keys()


def test_the_page_on_installing_lists_every_extra():
    page = PAGES["install.md"].read_text(encoding="utf-8")
    assert [extra for extra in _PROJECT["project"]["optional-dependencies"] if f"`{extra}`" not in page] == []


def check_python(file, arguments):
    """A name, such as that of a benchmark, is a string in the code beside the file, or a script there."""
    is_folder = file.is_dir()
    file = file / "__main__.py" if is_folder else file
    assert file.is_file()
    beside = "".join(each.read_text(encoding="utf-8") for each in file.parent.glob("*.py"))
    code = beside if is_folder else file.read_text(encoding="utf-8")
    for previous, word in pairwise(["", *arguments]):
        if word.startswith("--"):
            assert f'"{word}"' in code
        elif word.isidentifier() and previous != "--systemds":
            assert f'"{word}"' in beside or any(file.parent.rglob(f"{word}.dml"))


def check_pytest(arguments, config):
    match arguments:
        case ["-n", "auto", *rest]:
            assert "pytest-xdist" in _PROJECT["project"]["optional-dependencies"]["test"]
        case ["-m", marker, *rest]:
            assert any(line.startswith(f"{marker}:") for line in config.getini("markers"))
        case rest:
            pass
    for word in rest:
        assert config.getoption(word, None) is not None if word.startswith("-") else (ROOT / word).exists()


def check_dask(name, arguments):
    scaling = PAGES["scaling.md"].read_text(encoding="utf-8")
    for word in list(arguments):
        if word.startswith("$"):
            arguments += re.search(rf'{word[1:]}="(.*)"', scaling)[1].split()
    options = import_module(f"distributed.cli.dask_{name}").main.params
    known = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert {word for word in arguments if word.startswith("--")} <= known


def test_the_editors_start_the_language_server():
    neovim, helix = blocks("editors.md")
    server = tomllib.loads(helix.text)["language-server"]["dslc"]
    assert [server["command"], *server["args"]] == ["dslc", "lsp"]
    assert 'cmd = { "dslc", "lsp" }' in neovim.text
