"""Holds a hand-written backward function against its forward function."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.memory import require_memory
from dslc.library.builtin import Effects, Parameter, Scope
from dslc.library.dml import Family
from dslc.library.dml.backward_names import gradient_subjects, takes_matrix, upstream_subjects
from dslc.library.dml.casts import as_matrix
from dslc.library.dml.gradients import with_pullback
from dslc.library.dml.trees import flatten, is_weight, map_leaves, unflatten
from dslc.runtime.gradients.trace import NoGradient
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.kinds import Lazy, describe
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import Array, Matrix, Shape

builtin = Family(Effects.SESSION)

_SHAPE = re.compile(r"(\d{1,9})x(\d{1,9})(?::([^:]+):([^:]+))?")
_MAX_MOVED_CELLS = 20_000
_TOLERANCE = {"float64": 1e-6, "float32": 1e-3}


def _cells(session: Session, tree: Lazy) -> list[Array]:
    return [session.array(leaf) for leaf in flatten(session, tree).entries]


class _Layer:
    def __init__(self, scope: Scope, layer: str, given: dict[str, Lazy]) -> None:
        self.scope, self.session = scope, scope.session
        self.forward, self.backward = (f"{layer}::{way}" if layer else way for way in ("forward", "backward"))
        self.outputs, self.gradients = (scope.result_names(name) or [] for name in (self.forward, self.backward))
        if not self.outputs:
            raise ScriptError(f"gradcheck: {self.forward} gives no result")
        self.takes = {name: scope.signature(name).parameters for name in (self.forward, self.backward)}
        self.random = np.random.default_rng((self.session.config.seed or 0) % 2**64)
        known = {parameter.name: parameter for parameters in self.takes.values() for parameter in parameters}
        for name in given.keys() - known.keys():
            hint = did_you_mean(name, known) or f"they have {', '.join(known)}"
            raise ScriptError(f"gradcheck: neither forward nor backward has a parameter {name}", hint)
        self.given = {name: self._argument(known[name], value) for name, value in given.items()}
        if missing := [each for each in self.takes[self.forward] if not each.optional and each.name not in given]:
            example = " ".join(f"{each.name}={'4x3' if takes_matrix(each) else '...'}" for each in missing)
            raise ScriptError(f"gradcheck: forward needs {', '.join(each.name for each in missing)}", f"add {example}")
        self.inputs = {each.name: self.given[each.name] for each in self.takes[self.forward] if each.name in given}

    def _argument(self, parameter: Parameter, value: Lazy) -> Lazy:
        if not takes_matrix(parameter) or type(value) is Matrix:
            return value
        found = _SHAPE.fullmatch(value) if type(value) is str else None
        low, high = (scalars.parse_number(text or "0") for text in found.groups()[2:]) if found else (None, None)
        if found is None or low is None or high is None or low > high:
            hint = "4x3 stands for normal random cells, and 4x3:0.1:0.9 for uniform ones in that range"
            raise ScriptError(f"gradcheck: {parameter.name} must be a matrix or a size, not {describe(value)}", hint)
        shape = Shape(int(found[1]), int(found[2]))
        require_memory(8 * shape.cells, f"a {shape} matrix")
        return self.session.matrix(
            self.random.uniform(low, high, shape) if found[3] else self.random.normal(size=shape)
        )

    def subjects(self) -> dict[str, str]:
        """For each result of backward, the argument of forward that it is the gradient of: by name, else in order."""
        weights = [name for name, value in self.inputs.items() if type(value) in (Matrix, ListValue)]
        if not (found := gradient_subjects(self.gradients, list(self.inputs), weights)):
            raise ScriptError("gradcheck: backward gives no gradient of an argument of forward", "name that of X dX")
        return found

    def run_forward(self, names: Sequence[str], values: ListValue) -> tuple[Lazy, ...]:
        return self.scope.call(self.forward, [], self.inputs | dict(zip(names, values.entries, strict=True)))

    def run_backward(self, outputs: Sequence[Lazy]) -> tuple[list[Lazy], dict[str, Lazy]]:
        """Gives the upstream gradient of each output, drawn at random, and the results of backward for those."""
        upstream: dict[str, Lazy] = {}
        arguments, at_hand = {}, dict(zip(self.outputs, outputs, strict=True)) | self.given
        subjects = upstream_subjects(self.takes[self.backward], self.outputs, self.given)
        for parameter in self.takes[self.backward]:
            if output := subjects.get(name := parameter.name):
                like = outputs[self.outputs.index(output)]
                upstream[output] = arguments[name] = self.given.get(name) or map_leaves(self._random_like, like)
            elif name in at_hand:
                arguments[name] = at_hand[name]
            elif not parameter.optional:
                hint = f"give it a value, or the name of a parameter or result of forward: {', '.join(at_hand)}"
                raise ScriptError(f"gradcheck: it is not clear what backward's parameter {name} is", hint)
        if not upstream and sum(cells.size for cells in _cells(self.session, outputs[0])) > 1:
            raise ScriptError(f"gradcheck: backward takes no gradient of {self.outputs[0]}", "give it a parameter dout")
        upstream = upstream or {self.outputs[0]: 1.0}
        zeros = [map_leaves(lambda leaf: self._random_like(leaf, 0.0), output) for output in outputs]
        given = [upstream.get(name, zero) for name, zero in zip(self.outputs, zeros, strict=True)]
        results = self.scope.call(self.backward, [], arguments)
        return given[: 1 + max(map(self.outputs.index, upstream))], dict(zip(self.gradients, results, strict=True))

    def _random_like(self, leaf: Lazy, scale: float = 1.0) -> Lazy:
        cells = self.random.normal(0, scale, leaf.shape if type(leaf) is Matrix else None)
        return self.session.matrix(cells) if type(leaf) is Matrix else cells if is_weight(leaf) else 0.0


def _by_differences(session: Session, run: Callable[[Any], Sequence[Lazy]], at: Lazy, upstream: list[Lazy]) -> Lazy:
    """For a forward function with an op that has no gradient of its own."""
    arrays = [cells.copy() for cells in _cells(session, at)]
    if sum(cells.size for cells in arrays) > _MAX_MOVED_CELLS:
        raise ScriptError(f"gradcheck: this layer is checked cell by cell, for at most {_MAX_MOVED_CELLS} cells")
    step, slopes = float(np.finfo(session.dtype).eps) ** (1 / 3), [np.zeros_like(cells) for cells in arrays]

    def weighted_sum() -> float:
        outputs = list_of(run(unflatten(session, list_of(session.matrix(each.copy()) for each in arrays), at)))
        outputs = outputs.sliced(0, len(upstream))
        weights = flatten(session, list_of(upstream), outputs)
        return sum(map(np.vdot, _cells(session, outputs), _cells(session, weights)))

    for cells, slope in zip(arrays, slopes, strict=True):
        for position, value in np.ndenumerate(cells.copy()):
            for sign in (1, -1):
                cells[position] = value + sign * step
                slope[position] += sign * weighted_sum() / (2 * step)
            cells[position] = value
    return unflatten(session, list_of(map(session.matrix, slopes)), at)


def _pairs(session: Session, name: str, got: Lazy, wanted: Lazy) -> Iterator[tuple[str, Array, Array]]:
    if type(got) is ListValue and type(wanted) is ListValue and got.length == wanted.length:
        for number, entries in enumerate(zip(got.entries, wanted.entries, strict=True), 1):
            yield from _pairs(session, f"{name}[{number}]", *entries)
    elif ListValue in (type(got), type(wanted)):
        raise ScriptError(f"gradcheck: {name} is {describe(got)}, but must be {describe(wanted)}")
    else:
        yield name, session.array(as_matrix(session, got)), session.array(as_matrix(session, wanted))


def _verdict(got: Array, wanted: Array, tolerance: float) -> tuple[float, str | None]:
    """The largest difference, relative to the largest cell, and what is wrong."""
    scale = max(float(np.abs(wanted).max(initial=0)), 1e-3)

    def fits(candidate: Array) -> bool:
        return candidate.shape == wanted.shape and bool((np.abs(candidate - wanted) <= tolerance * scale).all())

    if got.shape != wanted.shape:
        sizes = f"it is {Shape(*got.shape)}, but must be {Shape(*wanted.shape)}"
        return np.inf, f"{sizes}: it is transposed" if fits(got.T) else sizes
    gaps = np.nan_to_num(np.abs(got - wanted), nan=np.inf) / scale
    if fits(got):
        return float(gaps.max(initial=0)), None
    row, col = np.unravel_index(gaps.argmax(), gaps.shape)
    factor = np.vdot(got, wanted) / np.vdot(wanted, wanted)
    cause = "it is transposed" if fits(got.T) else "its sign is flipped" if fits(-got) else None
    cause = cause or (f"it is {factor:.6g} times the true one" if got.size > 1 and fits(got / factor) else None)
    cause = cause or f"{np.count_nonzero(gaps > tolerance)} of {got.size} cells differ"
    worst = f"[{row + 1}, {col + 1}] is {got[row, col]:.6g}, but must be {wanted[row, col]:.6g}"
    return float(gaps.max()), f"{cause}. Cell {worst}, off by {abs(got[row, col] - wanted[row, col]):.3g}"


@builtin("gradcheck")
def gradcheck(scope: Scope, layer: str = "", /, **arguments: Lazy) -> float:
    """Hold a layer's backward against its forward, print a line for each gradient, and fail if one is wrong.

    `layer` is a prefix or a file; without it the two functions are the script's own. The arguments of forward go by
    name, and "4x3" stands for a random matrix. Gives the largest relative difference.
    """
    checked, session = _Layer(scope, layer, arguments), scope.session
    subjects = checked.subjects()
    names = list(dict.fromkeys(subjects.values()))
    at = list_of(checked.inputs[name] for name in names)

    def run(values: ListValue) -> tuple[Lazy, ...]:
        return checked.run_forward(names, values)

    try:
        outputs, pullback = with_pullback(scope, run, at)
    except NoGradient:
        outputs, pullback = run(at), lambda upstream: _by_differences(session, run, at, list(upstream))
    if not all(np.isfinite(cells).all() for cells in _cells(session, outputs[0])):
        raise ScriptError("gradcheck: forward gives NaN or Inf for these inputs", "4x3:0.1:0.9 keeps cells in a range")
    upstream, claimed = checked.run_backward(outputs)
    true = dict(zip(names, pullback(upstream).entries, strict=True))

    largest, wrong = 0.0, list[str]()
    for gradient, subject in subjects.items():
        for name, got, wanted in _pairs(session, gradient, claimed[gradient], true[subject]):
            gap, fault = _verdict(got, wanted, _TOLERANCE[session.config.precision])
            print(f"{name} is wrong: {fault}" if fault else f"{name} is right, to {gap:.0e}", file=session.output)
            largest = max(largest, gap)
            if fault:
                wrong.append(name)
    if wrong:
        raise ScriptError(f"{checked.backward} gives a wrong {' and '.join(wrong)}")
    return largest
