"""A script's functions as Python's."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dslc.api.errors import public_errors
from dslc.api.exporting import Exporter
from dslc.api.importing import Importer, any_on_gpu
from dslc.base.errors import did_you_mean
from dslc.frontend.entries import Labels
from dslc.frontend.languages import language_for
from dslc.interactive.help import function_help, module_help
from dslc.interactive.workspace import Workspace
from dslc.ir.units import Unit, bind
from dslc.library.builtin import Parameter
from dslc.values import kinds

# Gives the workspace, ready for a call with these arguments.
Opener = Callable[[list[Any]], Workspace]


class Function:
    """Gives None, one value or a tuple, as it declares no, one or several results."""

    __module__ = "dslc"

    def __init__(self, name: str, scope: Unit, open_workspace: Opener) -> None:
        workspace = open_workspace([])
        self._scope, self._open = scope, open_workspace
        self._callee = workspace.loader.function(name, scope)
        self.__name__ = name
        self.__doc__ = str(function_help(name, self._callee, workspace.language))
        self._names = {_python_name(each.name): each.name for each in self._callee.signature.parameters}

    @property
    def __signature__(self) -> inspect.Signature:
        declared = self._callee.signature.parameters
        required = max((at + 1 for at, each in enumerate(declared) if not each.optional), default=0)
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        return inspect.Signature(
            [
                inspect.Parameter(name, kind, default=empty if at < required else ...)
                for at, name in enumerate(self._names)
            ]
        )

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        given = [*arguments, *named.values()]
        with public_errors():
            workspace = self._open(given)
            results = workspace.call(self._scope, self.__name__, *self._imported(workspace, arguments, named))
            session = workspace.session
            return Exporter(session, lasting=False, to_gpu=session.has_gpu and any_on_gpu(given)).results(results)

    def _imported(
        self, workspace: Workspace, arguments: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[list[kinds.Value], dict[str, kinds.Value]]:
        names, is_typed, values = [self._names.get(label, label) for label in named], workspace.language.is_typed, []
        importer = Importer(workspace.session, lasting=False, is_typed=is_typed)
        takers = {} if is_typed else self._takers(workspace, [*[None] * len(arguments), *names])
        for position, value in enumerate([*arguments, *named.values()]):
            parameter = takers.get(position)
            role = f"{self.__name__}: {parameter.name if parameter else f'argument {position + 1}'}"
            values.append(importer.value(value, role, parameter is not None and parameter.kind is kinds.MATRIX))
        return values[: len(arguments)], dict(zip(names, values[len(arguments) :], strict=True))

    def _takers(self, workspace: Workspace, labels: Labels) -> dict[int | None, Parameter]:
        """The parameter that the argument at each position goes to."""
        callee = workspace.loader.function(self.__name__, self._scope)  # it may have been defined anew
        return dict(zip(bind(callee, self.__name__, labels).fixed, callee.signature.parameters, strict=True))

    def __repr__(self) -> str:
        return f"<dslc function {self.__name__}{self.__signature__}>".replace("=Ellipsis", "=...")


def _python_name(name: str) -> str:
    return name.replace(".", "_") + "_" * keyword.iskeyword(name)


class Module:
    """The functions of a file, as attributes. Its other statements have not run."""

    __module__ = "dslc"

    def __init__(self, unit: Unit, open_workspace: Opener) -> None:
        self._unit, self._open = unit, open_workspace
        self.__doc__ = str(module_help(unit, language_for(None, Path(unit.source.name))))

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        known = {_python_name(each): each for each in self._unit.routines}
        if name not in known:
            hint = did_you_mean(name, known) or f"it has {', '.join(known) or 'none'}"
            raise AttributeError(f"{self._unit.source.name} has no function {name}; {hint}")
        function = self.__dict__[name] = Function(known[name], self._unit, self._open)
        return function

    def __dir__(self) -> list[str]:
        return list(map(_python_name, self._unit.routines))

    def __repr__(self) -> str:
        return f"<dslc module {self._unit.source.name}>"
