"""Nested lists of weights, taken as a whole."""

from __future__ import annotations

from collections.abc import Callable

from dslc.base.errors import ShapeError, plural
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.casts import as_matrix, as_scalar
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy, Stored, describe, is_double, stored
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import ONE_CELL, Matrix

builtin = Family(Effects.RECORDS)


def is_weight(value: Lazy) -> bool:
    """Integers, booleans, strings and frames are a model's settings."""
    return type(value) is Matrix or is_double(value)


def map_leaves(function: Callable[[Lazy], Lazy], tree: Lazy) -> Lazy:
    if type(tree) is not ListValue:
        return function(tree)
    return list_of([stored(map_leaves(function, entry)) for entry in tree.entries], tree.names)


def leaves(tree: Lazy) -> list[Lazy]:
    return [leaf for entry in tree.entries for leaf in leaves(entry)] if type(tree) is ListValue else [tree]


def require_same_structure(tree: Lazy, other: Lazy, role: str, other_role: str) -> None:
    if type(tree) is ListValue and type(other) is ListValue and tree.length == other.length:
        for position, (mine, theirs) in enumerate(zip(tree.entries, other.entries, strict=True)):
            names = [each.names[position] if each.names else "" for each in (tree, other)]
            if all(names) and names[0] != names[1]:
                raise ShapeError(
                    f"entry {position + 1} of {role} is {names[0]}, but that of {other_role} is {names[1]}"
                )
            index = f'["{names[0]}"]' if names[0] else f"[{position + 1}]"
            require_same_structure(mine, theirs, role + index, other_role + index)
        return
    shapes = [each.shape if type(each) is Matrix else ONE_CELL for each in (tree, other)]
    if ListValue in (type(tree), type(other)) or shapes[0] != shapes[1]:
        raise ShapeError(f"{role} is {describe(tree)}, but {other_role} is {describe(other)}")


@builtin("flatten")
def flatten(session: Session, tree: Stored, like: Stored = None) -> ListValue:
    """The matrices of a nested list, in order, as a flat list. A double comes as a 1x1 matrix; the rest is left out.

    With `like`, the tree must have that one's structure, and the entries are taken at the places of its matrices.
    """
    if like is not None:
        require_same_structure(tree, like, "tree", "like")
    pairs = zip(leaves(tree), leaves(tree if like is None else like), strict=True)
    return list_of(as_matrix(session, leaf) for leaf, model in pairs if is_weight(model))


@builtin("unflatten")
def unflatten(session: Session, entries: ListValue, like: Stored) -> Stored:
    """Undoes `flatten`: the nested list `like`, with its names, and with these entries in place of its matrices."""
    wanted, given = sum(map(is_weight, leaves(like))), iter(entries.entries)
    if wanted != entries.length:
        raise ShapeError(f"unflatten: there are places for {plural(wanted, 'value')}, but it gets {entries.length}")

    def replaced(leaf: Lazy) -> Lazy:
        if not is_weight(leaf):
            return leaf
        return next(given) if type(leaf) is Matrix else as_scalar(session, next(given))

    return map_leaves(replaced, like)
