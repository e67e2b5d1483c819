"""What the compilers of a routine need of the program that it belongs to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from dslc import ir
from dslc.ir.inference import Inference
from dslc.ir.liveness import Liveness
from dslc.ir.units import Binding, Loader, Routine, Unit
from dslc.runtime.session import Session
from dslc.values.scalars import Scalar


class Linker(Protocol):
    """The methods that give text give a name in `namespace`, which generated code can use."""

    session: Session
    loader: Loader
    script: Unit | None
    arguments: Mapping[str, Scalar]
    bindings: dict[ir.Call, Binding]
    namespace: dict[str, Any]

    def constant(self, value: Any) -> str: ...
    def entry(self, routine: Routine) -> str: ...
    def scope(self, unit: Unit) -> str: ...
    def inference(self, routine: Routine) -> Inference: ...
    def liveness(self, routine: Routine) -> Liveness: ...
