"""What a matrix loses of the tensor that it was read from. io/tensor_shapes.py gives it back."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from dslc.values.matrix import Shape

Sizes: TypeAlias = tuple[int, ...]


class Form(NamedTuple):
    sizes: Sizes
    type: str  # as safetensors names it, such as "I64"
    shape: Shape  # of the matrix


Forms: TypeAlias = dict[str, list[Form]]  # by the tensor's name. Files may differ; the one read last comes last


def remember(forms: Forms, name: str, form: Form) -> None:
    forms[name] = [
        *(each for each in forms.get(name, ()) if each.shape != form.shape or each.sizes != form.sizes),
        form,
    ]
