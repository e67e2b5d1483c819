"""How the names of a layer's backward function refer to those of its forward function."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from dslc.library.builtin import Parameter
from dslc.values.matrix import Matrix

_GRADIENT_OF = ("d{}", "d_{}", "grad{}", "grad_{}", "{}_grad")


def _subject(gradient: str, candidates: Sequence[str]) -> str | None:
    """The X of dX."""
    for fold in (str, str.lower):
        for name in candidates:
            if any(fold(form.format(name)) == fold(gradient) for form in _GRADIENT_OF):
                return name
    return None


def takes_matrix(parameter: Parameter) -> bool:
    return parameter.kind is not None and parameter.kind.exact is Matrix


def gradient_subjects(gradients: Sequence[str], arguments: Sequence[str], weights: Sequence[str]) -> dict[str, str]:
    """For each result of backward, the argument of forward that it is the gradient of.

    They are matched by name, and else in order with `weights`, those of the arguments that are matrices or lists.
    """
    named = {name: subject for name in gradients if (subject := _subject(name, arguments))}
    unnamed = [name for name in gradients if name not in named]
    found = named | dict(zip(unnamed, [name for name in weights if name not in named.values()], strict=False))
    return {name: found[name] for name in gradients if name in found}


def upstream_subjects(
    parameters: Sequence[Parameter], outputs: Sequence[str], given: Collection[str]
) -> dict[str, str]:
    """For each parameter of backward that takes a gradient from above, the result of forward that it belongs to."""
    found: dict[str, str] = {}
    for parameter in parameters:
        if output := _subject(parameter.name, outputs):
            found[parameter.name] = output
        elif not found and parameter.name not in (*outputs, *given) and takes_matrix(parameter):
            found[parameter.name] = outputs[0]
    return found
