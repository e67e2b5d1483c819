"""Repairing, sorting, matching and testing the rows of frames."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components


def frame(*columns):
    return pd.DataFrame({f"C{j}": pd.Series(cells, dtype=object) for j, cells in enumerate(columns, 1)})


def cells(result):
    """The columns, with None for a missing cell."""
    return [[None if pd.isna(cell) else cell for cell in result[name]] for name in result]


def random_words(rng, count, alphabet="abcé"):
    return ["".join(rng.choice(list(alphabet), rng.integers(1, 6))) for _ in range(count)]


@cache
def edits(a, b):
    if not a or not b:
        return len(a + b)
    swapped = edits(a[2:], b[2:]) + 1 if len(a) > 1 and a[:2] == b[:2][::-1] else 99
    return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]), swapped)


def test_correct_typos(builtin):
    typed = ["Berlin"] * 20 + ['o"slo'] * 20 + ["berlni", "BERLIN", "oslo", "brlinn", None, "rome", "rone", "rome"]
    fixed, *model = builtin("correctTypos")(frame(typed), 0.06, 2)
    assert cells(fixed)[0][40:] == ["berlin", "berlin", 'o"slo', "brlinn", None, "rome", "rome", "rome"]
    assert cells(builtin("correctTyposApply")(frame(["Berlni", "paris"]), *model)) == [["berlin", "paris"]]


@pytest.mark.parametrize("limit", [2, 4])
def test_edit_distances(builtin, rng, limit):
    *_, distances, dictionary = builtin("correctTypos")(frame(random_words(rng, 60)), 0.05, limit)
    words = cells(dictionary)[0]
    expected = np.array([[edits(a, b) for b in words] for a in words])
    assert_array_equal(distances, np.where((expected > 0) & (expected < limit), expected, 42000))


@pytest.mark.parametrize("typed", [[None, None], ["a"], ["a", "bbbb"]])
def test_nothing_to_correct(builtin, typed):
    assert cells(builtin("correctTypos")(frame(typed))[0]) == [typed]


def test_dmv(builtin):
    found = builtin("dmv")(frame(["12", "7", "345", "?", "9"], list("ab1?Z")), 0.7, "gone")
    assert cells(found) == [["12", "7", "345", "gone", "9"], list("ab1?Z")]


def test_fix_invalid_lengths(builtin):
    F = frame(["de"] * 20 + ["12345", "x", None], ["54321"] * 20 + ["fr", "99999", "11111"], ["a"] * 22 + ["unmasked"])
    fixed, *model = builtin("fixInvalidLengths")(F, np.array([[1.0, 1, 0]]), 0.1, 0.9)
    assert [column[20:] for column in cells(fixed)] == [
        ["fr", None, None],
        ["12345", "99999", "11111"],
        ["a", "a", "unmasked"],
    ]
    assert_array_equal(model[1:], [[[2, 5, 0]]] * 2)
    assert cells(builtin("fixInvalidLengthsApply")(F, *model)) == cells(fixed)
    assert cells(builtin("fixInvalidLengthsApply")(F[:5], *model)) == cells(F[:5])


@pytest.mark.parametrize("descending", [True, False])
def test_frame_sort(builtin, rng, descending):
    for keys, is_text in ((random_words(rng, 30), 1), (rng.integers(20, size=30).astype(str).tolist(), 0)):
        F = frame([*keys, None], map(str, range(31)))
        key = None if is_text else pd.to_numeric
        gaps = "first" if descending else "last"
        expected = F.sort_values("C1", ascending=not descending, kind="stable", key=key, na_position=gaps)
        assert cells(builtin("frameSort")(F, np.array([[is_text, 1.0]]), descending)) == cells(expected)


def test_mdedup(builtin, rng):
    columns = [[*random_words(rng, 50), None, None] for _ in range(3)]

    def similarity(words):
        return np.array([[len(set(a) & set(b)) / len(set(a + b)) if a and b else 0 for b in words] for a in words])

    matches = (similarity(columns[0]) >= 0.75) & (similarity(columns[2]) >= 0.6) & ~np.eye(52, dtype=bool)
    groups = connected_components(matches)[1]
    expected = [np.flatnonzero(groups == group).max() + 1 for group in groups] * matches.any(axis=1)
    rules = [np.array([[value]], float) for value in (1, 0.75, 3, 0.6)]
    assert expected.any()
    assert_array_equal(builtin("mdedup")(frame(*columns), *rules, False).ravel(), expected)


@pytest.mark.parametrize(
    ("measure", "threshold", "repeats"), [("cosine", 0.95, [2, 4, 6]), ("cosine", 1, [6]), ("euclidean", -0.01, [6])]
)
def test_dedup(builtin, measure, threshold, repeats):
    vocabulary = frame(["red", "crimson", "car", "boat", "ship"])
    embeddings = np.array([[1, 0, 0], [0.9, 0.1, 0], [0, 1, 0], [0, 0, 1], [0, 0.1, 1]])
    F = frame(["red", "", "Crimson", "zzz", None, "yyy", "car  RED"], ["car", "boat", "car", None, "ship", None, "?"])
    unique, duplicates = builtin("dedup")(F, embeddings, vocabulary, measure, threshold)
    assert cells(duplicates)[1] == cells(F.iloc[repeats])[1]
    assert cells(unique)[1] == cells(F.drop(repeats))[1]


def test_denial_constraints(builtin, rng):
    group, a, b = rng.choice(["x", "y"], 14), rng.integers(6, size=14) / 2, np.arange(14) / 4
    b[3] = np.nan
    a = np.sort(a)[[*range(10), 12, 11, 10, 13]]
    data = frame(["group", *map(str, group)], ["a", *map(str, a)], ["b", *map(str, b)])
    header = ["idx", "type", "by", "variable", "option", "first", "relation", "second"]
    rules = [
        header,
        ["1", "variableCompare", "FALSE", None, None, "a", "<", "b"],
        ["2", "valueCompare", "TRUE", "group", "x", "a", "=", "2.5"],
        ["3", "instanceCompare", "FALSE", None, None, "a", "> <", "b"],
        ["4", "instanceCompare", "TRUE", "group", "y", "a", "<<", "b"],
    ]
    pairs = list(permutations(range(14), 2))
    wrong = [
        np.flatnonzero(a < b),
        np.flatnonzero((group == "x") & (a == 2.5)),
        {k for i, j in pairs if a[i] > a[j] and b[i] < b[j] for k in (i, j)},
        {k for i, j in pairs if a[i] < a[j] and b[i] < b[j] and group[i] == group[j] == "y" for k in (i, j)},
    ]
    expected = sorted([row + 1, rule] for rule, rows in enumerate(wrong, 1) for row in rows)
    assert_array_equal(builtin("denialConstraints")(data, frame(*zip(*rules, strict=True))), expected)
    assert_array_equal(builtin("denialConstraints")(data, frame(*zip(header, strict=True))), [[0, 0]])


def test_frames_with_nothing_in_them(builtin):
    F, one = frame([None, None], ["a", "b"]), np.ones((1, 1))
    assert cells(builtin("frameSort")(F, np.ones((1, 2)))) == cells(F)
    assert cells(builtin("fixInvalidLengths")(F, np.ones((1, 2)))[0]) == cells(F)
    assert builtin("mdedup")(F, one, one, 2 * one, one, False).tolist() == [[0], [0]]
    unique, duplicates = builtin("dedup")(F, one, frame(["c"]))
    assert (cells(unique), cells(duplicates)) == (cells(F), [[], []])
