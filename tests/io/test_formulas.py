"""Text in a CSV file does not run in a spreadsheet, and comes back as it was."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dslc.io.store import load, save
from dslc.io.typed import store as typed_store
from dslc.io.typed.data import Columns, Grid
from dslc.values.columns import objects
from dslc.values.frames import Frame
from dslc.values.value_types import STR

pytestmark = pytest.mark.usefixtures("dslc")

FORMULAS = [
    "=1+1",
    "@SUM(A1)",
    "+A1",
    "-2+3",
    "-SUM(A1:A2)",
    "+1+1",
    " =1",
    "\t=1",
    "\r=1",
    '=IF(A1,"a")',
    "＝1",
    "'=1",
]
ORDINARY = [
    "-5",
    "+49 30",
    "+1 (555) 010-0100",
    "-1.5E-3",
    "-5 %",
    "-3 °C",
    "-Infinity",
    "-",
    "--",
    "a=b",
    "'tis",
    "'-5",
]


def frame_of(texts, name="text"):
    return Frame([objects(texts), objects(texts)], ["STRING"] * 2, [name, "again"])


def first_fields(name):
    with open(name, newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)]


def test_only_formulas_get_an_apostrophe():
    save(frame_of(FORMULAS + ORDINARY, "=name"), "f.csv", {"header": True})
    assert first_fields("f.csv") == [*(f"'{text}" for text in ["=name", *FORMULAS]), *ORDINARY]
    back = load("f.csv", {})
    assert (back.names[0], back.columns[0].tolist()) == ("=name", FORMULAS + ORDINARY)


@given(st.lists(st.text("'=+-@ 1a\t\n\",", min_size=1, max_size=4), min_size=1, max_size=30))
def test_any_text_comes_back(texts):
    save(frame_of(texts), "f.tsv", {})
    assert load("f.tsv", {}).columns[0].tolist() == texts


def test_a_large_file_comes_back():
    texts = ["=1+1", "'@a", "-5", "plain"] * 30_000
    save(frame_of(texts), "f.csv.gz", {})
    assert load("f.csv.gz", {}).columns[1].tolist() == texts


@pytest.mark.parametrize("mtd", [None, '{"format": "csv", "author": "dslc"}'])
def test_the_apostrophes_of_other_files_and_of_earlier_versions_are_text(mtd):
    Path("f.csv").write_text("'=1+1\n=2\n")
    if mtd:
        Path("f.csv.mtd").write_text(mtd)
    assert load("f.csv", {"data_type": "frame"}).columns[0].tolist() == ["'=1+1", "=2"]


@pytest.mark.parametrize("data", [Columns([objects(FORMULAS)], ["text"]), Grid(objects(FORMULAS).reshape(-1, 1), STR)])
def test_daphnedsl_does_the_same(data):
    typed_store.save(data, "f.csv")
    assert first_fields("f.csv") == [f"'{text}" for text in FORMULAS]
    assert typed_store.load("f.csv", as_frame=False).cells.ravel().tolist() == FORMULAS


def test_each_language_reads_what_the_other_has_guarded():
    save(frame_of(["=1", "@a"]), "dml.csv", {})
    assert typed_store.load("dml.csv", as_frame=True).columns[0].tolist() == ["=1", "@a"]
    typed_store.save(Columns([objects(["=1", "@a"])], ["text"]), "daphne.csv")
    assert load("daphne.csv", {"data_type": "frame"}).columns[0].tolist() == ["=1", "@a"]
