"""What the shell is offered when the user presses Tab."""

from pathlib import Path

import pytest
from click.shell_completion import ShellComplete, get_completion_class

from dslc.cli.main import dslc as commands


def offered(line):
    *words, typed = line.split(" ")
    items = ShellComplete(commands, {}, "dslc", "_DSLC_COMPLETE").get_completions(words, typed)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ru", ["run"]),
        ("run --thr", ["--threads"]),
        ("run model.dml n=1 --precision float3", ["float32"]),
        ("run ", ["<file>"]),
        ("run mo", ["<file>"]),
        ("explain folder/", ["<file>"]),
        ("check model.dml ", ["<file>"]),
        ("run --library ", ["<dir>"]),
        ("run mnist_res", ["mnist_resnet.dml"]),
    ],
)
def test_commands_flags_and_files(dslc, line, expected):
    Path("model.dml").touch()
    assert offered(line) == expected


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_command_prints_the_script_for_a_shell(dslc, monkeypatch, capfd, shell):
    from dslc.cli.main import run_command

    monkeypatch.setenv("_DSLC_COMPLETE", f"{shell}_source")
    with pytest.raises(SystemExit):
        run_command([])
    assert (
        capfd.readouterr().out.strip()
        == get_completion_class(shell)(commands, {}, "dslc", "_DSLC_COMPLETE").source().strip()
    )
