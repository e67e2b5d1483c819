"""Lowers statements, and the bodies of functions."""

from __future__ import annotations

from collections.abc import Sequence

from dslc.base.errors import ScriptError, plural
from dslc.base.source import Span
from dslc.core import ir
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.calls import fits
from dslc.frontend.daphne.control import ControlLowering
from dslc.frontend.daphne.expressions import is_unchecked
from dslc.frontend.daphne.scopes import Definition, File, Specialised, Variable
from dslc.library.daphne import indexing
from dslc.library.daphne.casts import conformed
from dslc.library.daphne.types import UNCHECKED, Operand, Type, common, matrix, scalar
from dslc.values.value_types import BOOL, F32, F64, SI64, SIZE, STR

_RUNNING = "%running"  # false once the function has returned
_KINDS = {
    scalar(F64): "double",
    scalar(F32): "double",
    scalar(SI64): "int",
    scalar(BOOL): "boolean",
    scalar(STR): "string",
    matrix(F64): "matrix",
    matrix(F32): "matrix",
}


def declaration(name: str, declared: Type, span: Span) -> ir.Declaration:
    return ir.Declaration(
        name, _KINDS.get(declared, declared.kind if declared.kind in ("frame", "list") else "unknown"), span
    )


class Lowering(ControlLowering):
    def __init__(self, file: File, sees: float) -> None:
        super().__init__(file, sees)
        self._version: Specialised | None = None
        self._returns = 0

    def statement(self, node: syntax.Statement) -> bool:
        self.temporaries, written = 0, len(self.block)
        try:
            with self.at("", node.span):
                return self._statement(node)
        except ScriptError as error:
            if (errors := self.file.compilation.errors) is None:
                raise
            errors.append(error)
        del self.block[written:]
        for name in syntax.assigned_in(node):
            is_known = name in self.variables
            if (is_known or isinstance(node, syntax.Assignment)) and not (
                is_known and self.variables[name].is_loop_variable
            ):
                self._bind(name, self.unchecked())
        if isinstance(node, syntax.Return) and self._version and self._version.results is None:
            self._version.results = [UNCHECKED] * len(node.values)
        return not isinstance(node, syntax.Return)

    def _statement(self, node: syntax.Statement) -> bool:
        match node:
            case syntax.Assignment():
                self._assignment(node)
            case syntax.Block():
                with self.scope():
                    return self.statements(node.statements)
            case syntax.Branch():
                return self.branch(node)
            case syntax.While():
                self.while_loop(node)
            case syntax.For():
                self.for_loop(node)
            case syntax.Return():
                self._return(node)
                return False
            case _:
                self.declare(node)
        return True

    def declare(self, node: syntax.Function | syntax.Import) -> None:
        what = "a function can be defined" if isinstance(node, syntax.Function) else "a file can be imported"
        raise ScriptError(f"{what} only at the top level")

    def statements(self, nodes: Sequence[syntax.Statement]) -> bool:
        """The IR has no jumps, so what follows a statement that may have returned waits for a flag."""
        outer, depth = self.block, self.depth
        try:
            for position, node in enumerate(nodes, 1):
                returns = self._returns
                if not self.statement(node):
                    return False
                if self._returns != returns and position < len(nodes):
                    outer.append(guard := ir.If(ir.Var(_RUNNING, node.span), [], []))
                    self.block, self.depth = guard.then, depth + 1
            return True
        finally:
            self.block, self.depth = outer, depth

    def _bind(self, name: str, value: Operand, is_stored: bool = False) -> None:
        if name not in self.variables:
            self.scopes[-1].append(name)
        self.variables[name] = Variable(name, value.type, value.constant)
        if not is_stored:
            self.store([name], [value])

    def _assignment(self, node: syntax.Assignment) -> None:
        if not node.targets:
            results = self.call(node.value, None) if isinstance(node.value, syntax.Call) else [self.value(node.value)]
            if results and (last := self.made(results)) and isinstance(last.value, ir.Call):
                last.targets = ()
            return
        names = list(map(syntax.name_of, node.targets))
        for name, target in zip(names, node.targets, strict=True):
            if name in self.variables and self.variables[name].is_loop_variable:
                raise self.error(f"{name} is the variable of a for loop, so it cannot be assigned", target.span)
        values = self.values(node.value, len(names))
        is_plain = all(isinstance(each, syntax.Variable) for each in node.targets) and len(set(names)) == len(names)
        if is_plain:
            self.store(names, values)
        for name, target, value in zip(names, node.targets, values, strict=True):
            if isinstance(target, syntax.Part):
                with self.at("[]=", target.span):
                    self._write(name, target, value)
            else:
                self._bind(name, value, is_stored=is_plain)

    def _write(self, name: str, part: syntax.Part, value: Operand) -> None:
        target, rows, cols = self.value(part.target), self.index(part.rows), self.index(part.cols)
        if is_unchecked(target, rows, cols, value):
            self._bind(name, self.unchecked()._replace(type=target.type))
            return
        if target.type == matrix(None) or (target.type, value.type) == (matrix(SIZE), matrix(SI64)):
            self._bind(name, self.cast(target, value.value or F64))
            target = self.value(part.target)
        if rows is None and cols is None and target.kind == "matrix":
            self._bind(name, value)
        else:
            self.update(name, indexing.written(self, target, rows, cols, value))

    def _return(self, node: syntax.Return) -> None:
        version, function = self._version, self.function
        if version is None or function is None:
            raise ScriptError("return can stand only inside a function", "stop(message) ends the script")
        if self.loops:
            raise ScriptError(
                "return cannot stand inside a loop", "end the loop through its condition, and return after it"
            )
        values = list(map(self.value, node.values))
        declared = function.results if version.results is None else version.results
        if declared is not None and len(declared) != len(values):
            raise ScriptError(f"{function.name} has {plural(len(declared), 'result')}, but this returns {len(values)}")
        for position, (value, wanted) in enumerate(zip(values, declared or (), strict=False)):
            joined = common(value.type, wanted)
            if not fits(value.type, wanted) and joined is None:
                said = "declares" if function.results and function.results[position].value else "elsewhere returns"
                hint = f"cast it with as.{wanted.value}(...)" if wanted.kind == value.kind else None
                raise self.error(
                    f"this returns {value.type}, but {function.name} {said} {wanted}", node.values[position].span, hint
                )
            if version.results and not function.results and wanted.value is SIZE and joined:
                wanted = version.results[position] = joined if joined.value else wanted
            if version.results is None or (wanted.value and wanted.kind != "frame"):
                values[position] = self.as_declared(value, wanted)
            elif joined is not None and joined != UNCHECKED:
                values[position] = conformed(self, value, joined)
                version.results[position] = joined
        if version.results is None:
            version.results = [each.type for each in values]
        self.block += [ir.Assign((f"%result {position}",), each.atom) for position, each in enumerate(values)]
        self.block.append(ir.Assign((_RUNNING,), ir.Const(False, node.span)))
        self._returns += 1

    def lower_version(self, definition: Definition, version: Specialised, parameters: Sequence[Operand]) -> None:
        Lowering(definition.file, definition.number)._function(definition.node, version, parameters)

    def _function(self, node: syntax.Function, version: Specialised, parameters: Sequence[Operand]) -> None:
        self.function, self._version, function = node, version, version.routine.function
        pairs = list(zip(node.parameters, parameters, strict=True))
        function.parameters = tuple(declaration(each.name, given.type, each.span) for each, given in pairs)
        self.variables = {each.name: Variable(each.name, given.type, given.constant) for each, given in pairs}
        self.block = function.body
        self.block.append(ir.Assign((_RUNNING,), ir.Const(True, node.span)))
        reaches_end = self.statements(node.body.statements)
        if reaches_end and (version.results or node.results) and not self._ends_by_stopping(node.body):
            raise self.error(f"{node.name} may reach its end without returning its results", node.span)
        if version.results is None:
            version.results = list(node.results or ())
        function.results = tuple(
            declaration(f"%result {at}", each, node.span) for at, each in enumerate(version.results)
        )
        if self._returns != 1 or function.body[-1].__class__ is not ir.Assign:
            # The flag hides from later passes that every path assigns them.
            function.body[:0] = [ir.Assign((each.name,), ir.Const(None, node.span)) for each in function.results]

    def _ends_by_stopping(self, node: syntax.Statement | None) -> bool:
        match node:
            case syntax.Block(statements=[*_, last]):
                return self._ends_by_stopping(last)
            case syntax.Branch():
                return all(map(self._ends_by_stopping, [node.otherwise, *(body for _, body in node.arms)]))
            case syntax.Assignment(value=syntax.Call(name="stop")):
                return not self.definitions("stop")
        return isinstance(node, syntax.Return)
