"""Lowers statements, and the bodies of functions."""

from __future__ import annotations

from collections.abc import Sequence

from dslc import ir
from dslc.base.errors import ScriptError, plural
from dslc.base.source import Span
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.calls import fits, undeclared_recursion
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
    kind = declared.kind if declared.kind in ("frame", "list") else _KINDS.get(declared, "unknown")
    return ir.Declaration(name, kind, span)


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
        return self._recover(node)

    def _recover(self, node: syntax.Statement) -> bool:
        """What a faulty statement would have set fits anywhere, so that one mistake gives one error."""
        for name in syntax.assigned_in(node):
            if name in self.variables:
                is_set = not self.variables[name].is_loop_variable
            else:
                is_set = isinstance(node, syntax.Assignment)  # any other statement has a scope of its own
            if is_set:
                self.set_variable(name, self.unchecked())
        if isinstance(node, syntax.Return) and self._version and self._version.results is None:
            self._version.results = [UNCHECKED] * len(node.values)
        return not isinstance(node, syntax.Return)

    def _statement(self, node: syntax.Statement) -> bool:
        match node:
            case syntax.Assignment(targets=[]):
                self.evaluate(node)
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

    def set_variable(self, name: str, value: Operand, is_stored: bool = False) -> None:
        if name not in self.variables:
            self.scopes[-1].append(name)
        self.variables[name] = Variable(name, value.type, value.constant)
        if not is_stored:
            self.store([name], [value])

    def evaluate(self, node: syntax.Assignment) -> None:
        """An expression on its own."""
        results = self.all_values(node.value)
        if results and (last := self.made(results)) and isinstance(last.value, ir.Call):
            last.targets = ()

    def _assignment(self, node: syntax.Assignment) -> None:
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
                self.set_variable(name, value, is_stored=is_plain)

    def _write(self, name: str, part: syntax.Part, value: Operand) -> None:
        target, rows, cols = self.value(part.target), self.index(part.rows), self.index(part.cols)
        if is_unchecked(target, rows, cols, value):
            self.set_variable(name, self.unchecked()._replace(type=target.type))
            return
        if target.type == matrix(None) or (target.type, value.type) == (matrix(SIZE), matrix(SI64)):
            self.set_variable(name, self.cast(target, value.value or F64))
            target = self.value(part.target)
        if rows is None and cols is None and target.kind == "matrix":
            self.set_variable(name, value)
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
            if version.is_presumed:
                raise undeclared_recursion(function)
            raise ScriptError(f"{function.name} has {plural(len(declared), 'result')}, but this returns {len(values)}")
        for position, (value, wanted) in enumerate(zip(values, declared or (), strict=False)):
            if not fits(value.type, wanted) and common(value.type, wanted) is None:
                said = "declares" if function.results and function.results[position].value else "elsewhere returns"
                hint = f"cast it with as.{wanted.value}(...)" if wanted.kind == value.kind else None
                message = f"this returns {value.type}, but {function.name} {said} {wanted}"
                raise self.error(message, node.values[position].span, hint)
            if version.results is None:
                values[position] = self.as_declared(value, wanted)
            else:
                values[position], version.results[position] = self._beside_other_returns(value, wanted)
        if version.results is None:
            version.results = [each.type for each in values]
        self.block += [ir.Assign((f"%result {position}",), each.atom) for position, each in enumerate(values)]
        self.block.append(ir.Assign((_RUNNING,), ir.Const(False, node.span)))
        self._returns += 1

    def _beside_other_returns(self, value: Operand, so_far: Type) -> tuple[Operand, Type]:
        """The value to return, and the type of that result from now on."""
        joined = common(value.type, so_far)
        if so_far.value is SIZE and joined and joined.value:
            so_far = joined  # a size gives way to a type that scripts can name
        if so_far.value and so_far.kind != "frame":
            return self.as_declared(value, so_far), so_far
        if joined is None or joined == UNCHECKED:
            return value, so_far
        return conformed(self, value, joined), joined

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
        if self._returns != 1 or not isinstance(function.body[-1], ir.Assign):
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
