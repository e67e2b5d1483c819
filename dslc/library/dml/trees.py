"""Nested lists of weights, taken as a whole."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from dslc.base.errors import ScriptError, ShapeError, did_you_mean, plural
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.casts import as_matrix, as_scalar
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.kinds import Lazy, Stored, Value, describe, is_double, stored
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import ONE_CELL, Matrix

builtin = Family(Effects.RECORDS)

_PATHS_LISTED = 6


def is_weight(value: Lazy) -> bool:
    """Integers, booleans, strings and frames are a model's settings."""
    return type(value) is Matrix or is_double(value)


def map_leaves(function: Callable[[Lazy], Lazy], tree: Lazy) -> Lazy:
    if type(tree) is not ListValue:
        return function(tree)
    return list_of([stored(map_leaves(function, entry)) for entry in tree.entries], tree.names)


def leaves(tree: Lazy) -> list[Lazy]:
    return [leaf for entry in tree.entries for leaf in leaves(entry)] if type(tree) is ListValue else [tree]


def _step(name: str, position: int) -> str:
    return f"${name}" if name else f"[[{position + 1}]]"


def _weight_paths(tree: Lazy, path: str = "") -> Iterator[str]:
    if type(tree) is ListValue:
        for position, entry in enumerate(tree.entries):
            yield from _weight_paths(entry, path + _step(tree.names[position] if tree.names else "", position))
    elif is_weight(tree):
        yield path.removeprefix("$")


def _dotted(path: str) -> str:
    """With a dot around each part: `blocks[[2]]$W` gives `.blocks.[[2]].W.`."""
    return re.sub(r"[$.]+|(?<![$.])(?=\[\[)", ".", f".{path}.")


def _picked_by(pattern: Value, paths: list[str]) -> list[int]:
    if type(pattern) is not str:
        raise ScriptError(f"a pattern for weights must be a string, but it is {describe(pattern)}")
    literal = re.sub(r"[\[?]", r"[\g<0>]", _dotted(pattern.removeprefix("^")))
    glob = f"{'' if pattern.startswith('^') else '*'}{literal}*"
    if not (places := [at for at, path in enumerate(paths) if pattern and fnmatchcase(_dotted(path), glob)]):
        parts = [part for path in paths for part in _dotted(path).split(".")]
        listed = ", ".join(paths[:_PATHS_LISTED]) + ", ..." * (len(paths) > _PATHS_LISTED)
        hint = did_you_mean(pattern, [*paths, *parts]) or f"it has {listed or 'none'}"
        raise ScriptError(f'no weight of the model matches "{pattern}"', hint)
    return places


def require_same_structure(tree: Lazy, other: Lazy, role: str, other_role: str) -> None:
    if type(tree) is ListValue and type(other) is ListValue and tree.length == other.length:
        for position, (mine, theirs) in enumerate(zip(tree.entries, other.entries, strict=True)):
            names = [each.names[position] if each.names else "" for each in (tree, other)]
            if all(names) and names[0] != names[1]:
                raise ShapeError(
                    f"entry {position + 1} of {role} is {names[0]}, but that of {other_role} is {names[1]}"
                )
            index = _step(names[0], position)
            require_same_structure(mine, theirs, role + index, other_role + index)
        return
    shapes = [each.shape if type(each) is Matrix else ONE_CELL for each in (tree, other)]
    if ListValue in (type(tree), type(other)) or shapes[0] != shapes[1]:
        raise ShapeError(f"{role} is {describe(tree)}, but {other_role} is {describe(other)}")


def _offsets(at: ListValue, count: int) -> list[int]:
    positions = [kinds.INT.convert(each, "each position in at") for each in at.entries]
    if outside := [each for each in positions if not 1 <= each <= count]:
        raise ScriptError(f"position {outside[0]} is outside a model of {plural(count, 'weight')}")
    return [each - 1 for each in positions]


@builtin("flatten")
def flatten(session: Session, tree: Stored, like: Stored = None, at: ListValue | None = None) -> ListValue:
    """The matrices of a nested list, in order, as a flat list. A double comes as a 1x1 matrix; the rest is left out.

    With `like`, the tree must have that one's structure, and the entries are taken at the places of its matrices.
    `at`, a list such as findWeights gives, keeps only the entries at those positions.
    """
    if like is not None:
        require_same_structure(tree, like, "tree", "like")
    pairs = zip(leaves(tree), leaves(tree if like is None else like), strict=True)
    weights = [leaf for leaf, model in pairs if is_weight(model)]
    if at is not None:
        weights = [weights[offset] for offset in _offsets(at, len(weights))]
    return list_of(as_matrix(session, leaf) for leaf in weights)


@builtin("findWeights")
def find_weights(session: Session, model: ListValue, patterns: Value = "*") -> ListValue:
    """The positions in `flatten(model)` of the weights that a pattern, or any of a list, picks, named by their paths.

    A path is written as in a script: `blocks[[2]]$norm$gamma`. A pattern matches whole parts of it, anywhere, or after
    `^` only from its start. A dot separates parts as `$` does, and `*` stands for any text. Each must pick something.
    """
    paths = list(_weight_paths(model))
    places = sorted({at for pattern in leaves(patterns) for at in _picked_by(pattern, paths)})
    return ListValue([at + 1 for at in places], [paths[at] for at in places])


@builtin("unflatten")
def unflatten(session: Session, entries: ListValue, like: Stored, at: ListValue | None = None) -> Stored:
    """Undoes `flatten`: the nested list `like`, with its names, and with these entries in place of its matrices.

    With `at`, only the weights at those positions are replaced.
    """
    count = sum(map(is_weight, leaves(like)))
    offsets = range(count) if at is None else _offsets(at, count)
    if (wanted := len(offsets)) != entries.length:
        raise ShapeError(f"unflatten: there are places for {plural(wanted, 'value')}, but it gets {entries.length}")
    given = map(dict(zip(offsets, entries.entries, strict=True)).get, range(count))

    def replaced(leaf: Lazy) -> Lazy:
        if not is_weight(leaf) or (entry := next(given)) is None:
            return leaf
        return entry if type(leaf) is Matrix else as_scalar(session, entry)

    return map_leaves(replaced, like)
