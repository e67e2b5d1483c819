"""Writes a graph as an ONNX file.

Weights that the file cannot hold go into one beside it, which is named after its content. So the old model keeps its
weights until the new one has replaced it.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dslc.base.thresholds import THRESHOLDS
from dslc.export.graph import GraphBuilder
from dslc.export.sizes import Size
from dslc.io.access import local_path, writing
from dslc.ops.onnx_graph import Tensor
from dslc.values.matrix import Array

_OPSET, _IR_VERSION = 18, 8
_PAGE = 1 << 12  # bytes. A runtime can map weights that start on one


def _as_stored(cells: Array) -> Array:
    """A finite double stays finite, as masks such as -1e300 rely on that."""
    if cells.dtype == np.int64:
        return cells.astype("<i8")
    stored = np.array(cells, "<f4", order="C")
    if (overflows := np.isinf(stored)).any():
        stored = np.where(overflows & np.isfinite(cells), np.copysign(np.finfo("f4").max, stored), stored)
    return stored


def _dimension(size: Size | int) -> str | int:
    if not isinstance(size, Size):
        return size
    terms = [(factor, ["rows"] * power) for power, factor in enumerate(size.coefficients) if factor][::-1]
    products = ["*".join([str(factor)] * (factor != 1 or not rows) + rows) for factor, rows in terms]
    return "+".join(products).replace("+-", "-")


def write_graph(onnx: Any, graph: GraphBuilder, title: str, name: str) -> None:
    helper, path = onnx.helper, local_path(name)

    def described(tensor: Tensor) -> Any:
        return helper.make_tensor_value_info(tensor.name, onnx.TensorProto.FLOAT, list(map(_dimension, tensor.shape)))

    nodes = [helper.make_node(each.kind, each.inputs, each.outputs, **each.attributes) for each in graph.operators]
    model = helper.make_model(
        helper.make_graph(nodes, title, list(map(described, graph.inputs)), list(map(described, graph.outputs))),
        producer_name="dslc",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    outside = {}
    if 4 * sum(cells.size for cells in graph.constants.values()) > THRESHOLDS.max_onnx_bytes:
        outside = {key: cells for key, cells in graph.constants.items() if cells.ndim == 2 and 4 * cells.size >= _PAGE}
    for key, cells in graph.constants.items():
        if key not in outside:
            model.graph.initializer.append(onnx.numpy_helper.from_array(_as_stored(cells), key))

    beside, offsets, end = f"{path.name}.{_digest(outside)}.data", [], 0
    for key, cells in outside.items():
        offsets.append(end + -end % _PAGE)
        end = offsets[-1] + 4 * cells.size
        tensor = model.graph.initializer.add(name=key, dims=cells.shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for field, value in (("location", beside), ("offset", offsets[-1]), ("length", 4 * cells.size)):
            tensor.external_data.add(key=field, value=str(value))

    with writing(name) as draft:
        draft.write_bytes(model.SerializeToString())
        if outside:
            with writing(str(path.with_name(beside))) as weights, weights.open("wb") as file:
                for offset, cells in zip(offsets, outside.values(), strict=True):
                    file.seek(offset)
                    file.write(_as_stored(cells))
    _drop_old_weights(path, beside)


def _drop_old_weights(model: Path, current: str) -> None:
    with suppress(OSError):  # the new model is in place
        for file in model.parent.iterdir():
            if re.fullmatch(re.escape(model.name) + r"\.[0-9a-f]{16}\.data", file.name) and file.name != current:
                file.unlink()


def _digest(weights: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for cells in weights.values():
        digest.update(str(cells.shape).encode())
        digest.update(_as_stored(cells))
    return digest.hexdigest()[:16]
