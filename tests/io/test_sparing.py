"""A write destroys only what an earlier write made."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from dslc.base.errors import ScriptError
from dslc.io.store import load, save
from dslc.values.lists import ListValue
from tests.io.contents import plain, refusal

pytestmark = pytest.mark.usefixtures("dslc")

TESTS = Path(__file__).parent.parent
OLD = ListValue([1, ListValue([2]), 3], ["a", "inner", "c"])
NEW = ListValue([4, ListValue([5, 6])], ["b", "inner"])


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "main.dml"}


@pytest.mark.parametrize(
    "name",
    ["NOTES.txt", ".DS_Store", "plots/loss.png", "2024_notes.txt", "0_a.bak", "1_inner/why", "part-00000", "x.mtd"],
)
def test_other_files_stay_in_the_folder_of_a_list(name):
    save(OLD, "run", {})
    put(f"run/{name}")
    assert plain(load("run", {})) == plain(OLD)
    save(NEW, "run", {})
    assert Path("run", name).read_text() == "mine"
    assert plain(load("run", {})) == plain(NEW)
    assert not {"0_a", "0_a.mtd", "2_c", "2_c.mtd"} & set(os.listdir("run"))


@pytest.mark.parametrize("name", ["run/losses.csv", "run/100_losses.csv"])
def test_data_that_was_written_into_the_folder_of_a_list_stays(name):
    save(OLD, "run", {})
    save(np.ones((2, 1)), name, {})
    save(NEW, "run", {})
    assert (plain(load(name, {})), plain(load("run", {}))) == ([[1], [1]], plain(NEW))


@pytest.mark.parametrize(
    ("names", "data"),
    [
        (["NOTES.txt"], 1.5),
        (["1_inner/why"], ListValue([1])),
        (["0_b"], NEW),
        (["0_a copy", "0_a copy.mtd"], NEW),
        (["4_x", "4_x.mtd"], ListValue([1, 2, 3, 4, 5])),
    ],
)
def test_a_write_that_has_no_place_for_other_files_is_refused(names, data):
    save(OLD, "run", {})
    for name in names:
        put(f"run/{name}")
    before = files()
    with pytest.raises(ScriptError, match="holds other files"):
        save(data, "run", {})
    assert files() == before


@pytest.mark.parametrize("earlier", ["seq(1, 3)", "list(1, 2)"])
@pytest.mark.parametrize("name", ["drafts/thesis.tex", "0_intro.txt", "part-00000/x", "part-00001.txt", ".a.crc"])
@pytest.mark.parametrize(("script", "dialect"), [('write(1, "out.csv")', "dml"), ('write([1], "out.csv");', "daphne")])
def test_a_leftover_mtd_gives_no_right_to_a_folder(dslc, earlier, name, script, dialect):
    dslc.prints(f'write({earlier}, "earlier")')
    Path("earlier.mtd").rename("out.csv.mtd")
    put(f"out.csv/{name}")
    before = files()
    assert "holds other files" in dslc.refuses(script, "--dialect", dialect)
    assert files() == before


@pytest.mark.parametrize("folder", ["io/released/list.bin", "conformance/files/_files/stored/named.bin"])
def test_the_lists_of_earlier_versions_and_of_systemds_are_replaced(folder):
    shutil.copytree(TESTS / folder, "run")
    shutil.copy(TESTS / f"{folder}.mtd", "run.mtd")
    put(f"run/.{min(os.listdir('run'))}.crc")
    save(7, "run", {})
    assert (load("run", {}), sorted(os.listdir())) == (7, ["run", "run.mtd"])


@pytest.mark.parametrize(
    ("lost", "problem"), [(["2_c"], "2_c is missing"), (["0_a", "0_a.mtd"], "no item at position 0")]
)
def test_a_damaged_list_is_noticed(lost, problem):
    save(OLD, "run", {})
    for name in lost:
        Path("run", name).unlink()
    assert problem in refusal("run")


@pytest.mark.parametrize("text", ["my notes", '{"owner": "me"}'])
@pytest.mark.parametrize("format_", ["csv", "mm"])
def test_a_file_that_only_has_the_name_of_metadata_stays(text, format_):
    put("out.mtd", text)
    with pytest.raises(ScriptError, match=r"would replace out\.mtd"):
        save(np.ones((1, 1)), "out", {"format": format_})
    assert files() == {Path("out.mtd"): text.encode()}


@pytest.mark.parametrize("text", ['{"header": true}', '{"form', ""])
def test_metadata_is_replaced_even_if_typed_or_damaged(text):
    put("out.mtd", text)
    save(3, "out", {})
    assert load("out", {}) == 3


def test_a_plot_drops_only_a_mtd_that_a_write_made(dslc):
    put("typed.png.mtd", '{"channels": 1}')
    dslc.prints(
        'write(1, "made.png", format="text"); plot(seq(1, 3), file="made.png"); hist(seq(1, 3), file="typed.png")'
    )
    assert sorted(map(str, files())) == ["made.png", "typed.png", "typed.png.mtd"]


@pytest.mark.parametrize(("content", "stays"), [("crc\0\0\0", False), ("mine", True)])
@pytest.mark.parametrize("name", [".out.crc", ".out.mtd.crc"])
def test_only_hadoops_checksum_goes_with_the_old_data(name, content, stays):
    put(name, content)
    save(1, "out", {})
    assert Path(name).exists() == stays
