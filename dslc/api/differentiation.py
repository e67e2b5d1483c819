"""One call of a script's function and its backward pass, for a library that records gradients itself.

That library owns the tensors, and decides how long they live. So a call holds only outlines of its arguments and
results, in which a `Slot` stands for each tensor. The inputs' slots are numbered first, then the outputs'.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from dslc.api.exporting import Exporter
from dslc.api.importing import Imported, Importer, any_on_gpu
from dslc.api.modules import Function
from dslc.base.errors import ScriptError, ShapeError
from dslc.ir.units import Routine, bind
from dslc.library.dml.backward_names import gradient_subjects, takes_matrix, upstream_subjects
from dslc.library.dml.gradients import with_pullback
from dslc.library.dml.trees import leaves
from dslc.values.kinds import Lazy, settle
from dslc.values.lists import ListValue, list_of

Tensors: TypeAlias = Mapping[int, Any]  # by the numbers of their slots

_USE_VJP = "or wrap the layer's forward alone, whose gradients vjp derives"


@dataclass(frozen=True)
class Slot:
    number: int


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {name: mapped(function, each) for name, each in tree.items()}
    if isinstance(tree, list | tuple):
        return (tuple if isinstance(tree, tuple) else list)(mapped(function, each) for each in tree)
    return function(tree)


def filled(outline: Any, tensors: Tensors) -> Any:
    return mapped(lambda leaf: tensors[leaf.number] if type(leaf) is Slot else leaf, outline)


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def _slots(outline: Any) -> list[int]:
    return [leaf.number for leaf in _leaves(outline) if type(leaf) is Slot]


def _is_numeric(result: Any) -> bool:
    return type(result) is float or (hasattr(result, "shape") and hasattr(result, "dtype"))


class Call(ABC):
    kept: list[int]  # the slots that `backward` needs
    differentiable: list[int]  # those of the outputs whose gradients it takes

    def __init__(self, forward: Function, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
        if forward._open([]).language.is_typed:
            raise ScriptError(f"{forward.__name__} is DaphneDSL, and only DML has gradients")
        self._forward, self._arguments, self._named = forward, arguments, named
        self.results: Any = None  # their outline

    def forward(self, inputs: Sequence[Any]) -> dict[int, Any]:
        """Gives the matrices and doubles among the results."""
        tensors, outputs = dict(enumerate(inputs)), dict[int, Any]()
        self._shapes = {number: np.shape(each) for number, each in tensors.items()}

        def outlined(result: Any) -> Any:
            if not _is_numeric(result):
                return result
            number = len(inputs) + len(outputs)
            outputs[number] = _dense(result)
            self._shapes[number] = np.shape(result)
            return Slot(number)

        self._prepare(inputs)
        self.results = mapped(
            outlined, self._forward(*filled(self._arguments, tensors), **filled(self._named, tensors))
        )
        self._plan()
        return outputs

    def _prepare(self, inputs: Sequence[Any]) -> None:  # noqa: B027
        """Just before the forward pass."""

    @abstractmethod
    def _plan(self) -> None:
        """Sets `kept` and `differentiable`."""

    @abstractmethod
    def backward(self, kept: Tensors, upstream: Tensors, wanted: Sequence[int]) -> dict[int, Any]:
        """The gradients of the `wanted` inputs. `upstream` leaves out the outputs that nothing depends on."""


class DerivedCall(Call):
    """The backward pass runs the function again, with the same random numbers, as `vjp` would."""

    def _prepare(self, inputs: Sequence[Any]) -> None:
        self._seeds = self._forward._open(list(inputs)).session.seeds.bit_generator.state

    def _plan(self) -> None:
        self.kept, self.differentiable = _slots([self._arguments, self._named]), _slots(self.results)

    def backward(self, kept: Tensors, upstream: Tensors, wanted: Sequence[int]) -> dict[int, Any]:
        function, workspace = self._forward, self._forward._open(list(kept.values()))
        session, importer = workspace.session, Importer(workspace.session, lasting=False)
        places = {leaf.number: at for at, leaf in enumerate(_leaves(self.results)) if type(leaf) is Slot}

        def run(weights: ListValue) -> tuple[Lazy, ...]:
            tensors = {**kept, **dict(zip(wanted, map(Imported, weights.entries), strict=True))}
            given = function._imported(workspace, filled(self._arguments, tensors), filled(self._named, tensors))
            results = leaves(list_of(scope.call(function.__name__, *given)))
            return tuple(results[places[number]] for number in upstream)

        seeds = session.seeds.bit_generator
        later_seeds, seeds.state = seeds.state, self._seeds
        try:
            with workspace.calling(function._scope) as scope:
                weights = importer.value([kept[number] for number in wanted], function.__name__)
                _, pullback = with_pullback(scope, run, weights)
                gradients = pullback(importer.value(list(upstream.values()), "a gradient").entries)
        finally:
            seeds.state = later_seeds
        exporter = Exporter(session, lasting=False, to_gpu=session.has_gpu and any_on_gpu(kept.values()))
        return {
            number: _dense(exporter.value(settle(each))) for number, each in zip(wanted, gradients.entries, strict=True)
        }


class LayerCall(Call):
    """The backward pass is the layer's own, whose parameters and results are matched by name, as by `gradcheck`."""

    def __init__(
        self, forward: Function, backward: Function, arguments: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        for_backward = backward._names.keys() - forward._names.keys()
        super().__init__(
            forward, arguments, {label: each for label, each in named.items() if label not in for_backward}
        )
        self._backward = backward
        labels = [*[None] * len(arguments), *(forward._names.get(label, label) for label in self._named)]
        given, positions = [*arguments, *self._named.values()], bind(forward._callee, forward.__name__, labels).fixed
        parameters = forward._callee.signature.parameters
        self._inputs = {each.name: given[at] for each, at in zip(parameters, positions, strict=True) if at is not None}
        self._given = self._inputs | {backward._names[label]: named[label] for label in for_backward & named.keys()}
        weights = [
            each.name
            for each in parameters
            if each.name in self._inputs
            and (takes_matrix(each) or isinstance(self._inputs[each.name], list | tuple | Mapping))
        ]
        self._subjects = gradient_subjects(_result_names(backward), list(self._inputs), weights)

    def _plan(self) -> None:
        self._outputs = _by_name(self._forward, self.results)
        parameters = self._backward._callee.signature.parameters
        self._upstream = upstream_subjects(parameters, list(self._outputs), self._given)
        at_hand = self._outputs | self._given
        self._passed = {
            each.name: at_hand[each.name] for each in parameters if each.name in at_hand.keys() - self._upstream
        }
        self._unclear = [
            each.name for each in parameters if not (each.optional or each.name in {*at_hand, *self._upstream})
        ]
        self.kept = _slots(self._passed)
        self.differentiable = _slots([self._outputs[name] for name in self._upstream.values() or [*self._outputs][:1]])

    def backward(self, kept: Tensors, upstream: Tensors, wanted: Sequence[int]) -> dict[int, Any]:
        self._require_answers(wanted)
        above = {
            number: upstream[number] if number in upstream else np.zeros(self._shapes[number])
            for number in self.differentiable
        }
        arguments = filled(self._passed, kept)
        arguments |= {name: filled(self._outputs[output], above) for name, output in self._upstream.items()}
        results = _by_name(self._backward, self._backward(**arguments))
        gradients = {
            number: gradient
            for name, subject in self._subjects.items()
            for number, gradient in self._paired(name, self._inputs[subject], results[name])
            if number in wanted
        }
        if self._upstream:
            return gradients
        (loss,) = above.values()  # the backward of a loss takes no gradient from above
        return {number: gradient * loss.item() for number, gradient in gradients.items()}

    def _require_answers(self, wanted: Sequence[int]) -> None:
        if self._unclear:
            hint = f"give it by name in the call, {_USE_VJP}"
            raise ScriptError(f"backward takes {self._unclear[0]}, which forward was not given and does not give", hint)
        if not self._upstream and [np.prod(self._shapes[number]) for number in self.differentiable] != [1]:
            raise ScriptError("backward takes no gradient of the result of forward", "give it a parameter dout")
        for name, outline in self._given.items():
            if name not in self._subjects.values() and set(_slots(outline)) & set(wanted):
                raise ScriptError(f"{name} needs a gradient, but backward gives none", f"detach {name}, {_USE_VJP}")

    def _paired(self, name: str, outline: Any, gradient: Any) -> Iterator[tuple[int, Any]]:
        if type(outline) is Slot:
            wanted, got = (
                (*shape, 1, 1)[:2] for shape in (self._shapes[outline.number], getattr(gradient, "shape", ()))
            )
            if not _is_numeric(gradient) or got != wanted:
                found = "x".join(map(str, got)) if _is_numeric(gradient) else f"a {type(gradient).__name__}"
                raise ShapeError(f"backward's {name} must be {wanted[0]}x{wanted[1]}, but it is {found}")
            yield outline.number, _dense(gradient)
        elif _slots(outline):
            if isinstance(outline, Mapping) and isinstance(gradient, dict):
                gradient = [gradient[key] for key in outline if key in gradient]
            if not isinstance(gradient, list | dict) or len(gradient) != len(outline):
                raise ShapeError(f"backward's {name} must be a list with an entry for each of its argument's")
            entries = (each.values() if isinstance(each, Mapping) else each for each in (outline, gradient))
            for position, pair in enumerate(zip(*entries, strict=True), 1):
                yield from self._paired(f"{name}[[{position}]]", *pair)


def _dense(result: Any) -> Any:
    return result.toarray() if hasattr(result, "toarray") else result


def _result_names(function: Function) -> list[str]:
    assert isinstance(function._callee, Routine)
    return [each.name for each in function._callee.function.results]


def _by_name(function: Function, results: Any) -> dict[str, Any]:
    return dict(zip(_result_names(function), results if type(results) is tuple else [results], strict=False))
