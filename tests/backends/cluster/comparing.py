"""Runs DML on operands that are partitioned at chosen rows, and holds the result against the reference kernels."""

from itertools import pairwise

import numpy as np

from dslc.runtime.partitioned.nodes import PartitionedStorage, partitioned_matrix
from dslc.runtime.partitioned.tasks import dense
from dslc.values.matrix import Matrix
from tests.running import Module


class Cut:
    """An operand that is partitioned above these rows."""

    def __init__(self, cells, *rows):
        self.cells, self.edges = cells, sorted({0, *rows, cells.shape[0]})


class OnCluster(Module):
    def __init__(self, cluster, text, **settings):
        super().__init__(text, **settings)
        self.session.cluster = cluster
        self.was_partitioned = []  # for each result

    def _to_script(self, value):
        if not isinstance(value, Cut):
            return super()._to_script(value)
        bands = [value.cells[top:bottom] for top, bottom in pairwise(value.edges)]
        return partitioned_matrix(self.session.partitioner.from_bands("given", bands))

    def _from_script(self, value):
        storage = isinstance(value, Matrix) and self.session.storage(value)
        self.was_partitioned.append(isinstance(storage, PartitionedStorage))
        if not self.was_partitioned[-1]:
            return super()._from_script(value)
        cells = dense(self.session.partitioner.fetch(storage.node, range(storage.node.shape.rows)))
        assert cells.shape == storage.node.shape
        return cells.T if storage.transposed else cells


def function_of(body, operands):
    parameters = ", ".join(f"matrix[double] {name}" for name in operands)
    return f"f = function({parameters}) return (matrix[double] R) {{\n{body}\n}}"


def assert_same(cluster, body, operands, tolerance=1e-10, functions="", **settings):
    """`body` assigns R. Gives whether that was partitioned."""
    text = function_of(body, operands) + functions
    whole = {name: value.cells if isinstance(value, Cut) else value for name, value in operands.items()}
    (expected,) = Module(text, eager=True).call("f", **whole)
    module = OnCluster(cluster, text, **settings)
    (actual,) = module.call("f", **operands)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    return module.was_partitioned[0]
