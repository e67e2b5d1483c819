"""What of a function's arguments and results become the weights, inputs and outputs of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dslc.base.errors import ScriptError, plural
from dslc.base.extras import optional_module
from dslc.export.graph import GraphBuilder
from dslc.export.interpreter import Interpreter, Script
from dslc.export.onnx_file import write_graph
from dslc.export.samples import Sampled, Sampler
from dslc.export.session import ExportSession, Node
from dslc.export.sizes import Size
from dslc.ir.units import OWN, Routine, Unit, bind
from dslc.library.dml.casts import as_matrix
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Shape


def export(
    script: Script, real: Session, unit: Unit, name: str, file: str, given: Sequence[Lazy], named: Mapping[str, Lazy]
) -> None:
    onnx = optional_module("onnx", "onnx", "writeOnnx")
    routine, name = script.callee(unit, name), name.removeprefix(OWN)
    if not isinstance(routine, Routine):
        raise ScriptError(f"writeOnnx: {name} is a builtin", "call it in a function of your own, and export that")
    script.check(routine)
    values = [*given, *named.values()]
    binding = bind(routine, name, [*[None] * len(given), *named])
    names = {position: parameter.name for parameter, position, _ in binding.slots() if position is not None}
    inputs = {
        position: Node(Shape(Size((0, 1)), value.shape.cols), name=names[position], reads_cells=True)  # type: ignore[arg-type]
        for position in names
        if position and type(value := values[position]) is Matrix and value.shape.cols
    }
    session = ExportSession(real)
    sampler = Sampler(session, _example_rows(name, {names[each]: values[each].shape.rows for each in inputs}))
    weights: dict[Matrix, Lazy] = {}

    def fixed(value: Lazy, path: str) -> Lazy:
        if type(value) is ListValue:
            return ListValue([fixed(entry, f"{path}.{key}") for key, entry in _entries(value)], value.names)
        if type(value) is Matrix and value not in weights:
            weights[value] = sampler.handles(Node(value.shape, name=path, value=session.matrix(real.array(value))))
        return weights[value] if type(value) is Matrix else settle(value)

    arguments = [
        sampler.handles(inputs[position]) if position in inputs else fixed(value, names.get(position, ""))
        for position, value in enumerate(values)
    ]
    results = Interpreter(script, sampler).call(binding, name, arguments, unit, real.current_place())
    declared = zip(routine.function.results, results, strict=True)
    outputs = [output for each, value in declared for output in _outputs(sampler, each.name, value)]
    if not outputs:
        raise ScriptError(f"writeOnnx: {name} gives no result")
    write_graph(onnx, GraphBuilder(session, list(inputs.values()), outputs), name, file)


def _example_rows(function: str, rows: Mapping[str, int]) -> int:
    if not rows:
        raise ScriptError(
            f"writeOnnx: {function} gets no input", "give an example of each input matrix after the model"
        )
    if len(set(rows.values())) > 1:
        listed = " and ".join(f"{name} has {plural(count, 'row')}" for name, count in rows.items())
        hint = "a matrix of a fixed size belongs in the model, or in another list"
        raise ScriptError(f"writeOnnx: all inputs share one number of rows, but {listed}", hint)
    return max(*rows.values(), 1)


def _entries(value: ListValue) -> Iterator[tuple[str | int, Lazy]]:
    for position, entry in enumerate(value.entries):
        yield (value.names[position] if value.names else "") or position + 1, entry


def _outputs(sampler: Sampler, path: str, value: Lazy) -> Iterator[tuple[str, Node]]:
    first = value[0] if type(value) is Sampled else value
    if type(first) is ListValue:
        entries = sampler.call(lambda each: each.entries, [value])
        for (key, _), entry in zip(_entries(first), entries, strict=True):
            yield from _outputs(sampler, f"{path}.{key}", entry)
    elif first is None or type(first) in (str, Frame, tuple):
        problem = "is not assigned" if first is None else f"is {describe(first)}"
        raise ScriptError(
            f"writeOnnx: the result {path} {problem}", "a model gives matrices, numbers and lists of them"
        )
    else:
        is_number = type(first) in (int, float, bool)
        cells = sampler.as_cell(value).cell if is_number else as_matrix(sampler.session, first)
        yield path, sampler.session.node(cells)
