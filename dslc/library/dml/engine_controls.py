"""Builtins that steer SystemDS's own engine. Here they change nothing, or are refused when a script reaches them."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy, Value

builtin = Family(Effects.REPEATABLE)


@builtin("compress")
def compress(session: Session, target: Value) -> Value:
    """The same value: dslc picks how to store it."""
    return target


@builtin("decompress")
def decompress(session: Session, target: Value) -> Value:
    """The same value, as compress leaves it unchanged."""
    return target


def _refuse(name: str, reason: str, hint: str) -> None:
    def function(session: Session, /, *arguments: Lazy, **named: Lazy) -> Value:
        raise ScriptError(f"{name} is not supported: {reason}", hint)

    function.__doc__ = f"Not supported: {reason}. Instead, {hint}."
    builtin(name)(function)


_refuse("federated", "dslc does not talk to SystemDS's federated workers", "read(...) the parts and join them")
_refuse("lineage", "dslc keeps no trace of how a value was made", "run with --explain to see the plans")
_refuse("autoDiff", "it works on lineage traces, which dslc does not keep", "call the backward functions of the layers")
_refuse("local", "it fetches data from Spark, which dslc does not use", "pass the value as it is")
_refuse("tensor", "values have two dimensions", "keep each item in a row, and name its axes with rearrange or einsum")
_refuse("sql", "dslc connects to no database", "export the table to CSV or Parquet, and read(...) that")
_refuse("quantize_compress", "dslc has no lossy compressed format", "write floor(X * scale) for the same values")
