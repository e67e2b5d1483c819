"""Long short-term memory. Only the product with the previous output is made step by step; the rest is batched."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce as fold
from typing import NamedTuple

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.composer import Composer
from dslc.ops import cell, reduce, reorg
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix

builtin = Family(Effects.RECORDS, any_labels=True)

_GATES = 4


class _Step(NamedTuple):
    out: Matrix
    memory: Matrix
    gates: Sequence[Matrix]  # input, forget, output and candidate, after their activations


class _Layer(Composer):
    def __init__(self, session: Session, name: str, X: Matrix, W: Matrix, b: Matrix, out0: Matrix, c0: Matrix) -> None:
        super().__init__(session)
        self.name = name
        self.batch, self.units = X.shape.rows, out0.shape.cols
        features = W.shape.rows - self.units
        if features < 1 or W.shape.cols != _GATES * self.units:
            raise ShapeError(
                f"{name}: W must be (D + M) x 4M for D features and M = {self.units} outputs, but it is {W.shape}"
            )
        self.length, rest = divmod(X.shape.cols, features)
        if rest or not self.length:
            raise ShapeError(f"{name}: each row of X must hold whole steps of {features} features, but X is {X.shape}")
        self.expect(1, W.shape.cols, b=b)
        self.expect(self.batch, self.units, out0=out0, c0=c0)
        self.inputs = self.one_step_per_row(X)
        self.input_weights, self.output_weights = self.rows(W, 0, features), self.rows(W, features, self.units)
        self.bias, self.start = b, _Step(out0, c0, ())

    def expect(self, rows: int, cols: int, **matrices: Matrix) -> None:
        for label, matrix in matrices.items():
            if matrix.shape != (rows, cols):
                raise ShapeError(f"{self.name}: {label} must be {rows}x{cols}, but it is {matrix.shape}")

    def one_step_per_row(self, sequences: Matrix) -> Matrix:
        return self.reshape(sequences, self.batch * self.length, sequences.shape.cols // self.length)

    def one_sequence_per_row(self, steps: Matrix) -> Matrix:
        return self.reshape(steps, self.batch, self.length * steps.shape.cols)

    def times(self, *factors: Matrix) -> Matrix:
        return fold(lambda left, right: self(cell.multiply, left, right), factors)

    def sigmoid(self, cells: Matrix) -> Matrix:
        return self(cell.divide, 1.0, self(cell.add, self(cell.exp, self(cell.negate, cells)), 1.0))

    def sigmoid_slope(self, result: Matrix) -> Matrix:
        return self.times(result, self(cell.subtract, 1.0, result))

    def tanh_slope(self, result: Matrix) -> Matrix:
        return self(cell.subtract, 1.0, self(cell.square, result))

    def forward(self) -> list[_Step]:
        from_inputs = self(cell.add, self.matmul(self.inputs, self.input_weights), self.bias)
        steps = [self.start]
        for from_input in self.split(self.one_sequence_per_row(from_inputs), self.length):
            raw = self.split(self(cell.add, from_input, self.matmul(steps[-1].out, self.output_weights)), _GATES)
            gates = [*map(self.sigmoid, raw[:-1]), self(cell.tanh, raw[-1])]
            admit, forget, emit, candidate = gates
            memory = self(cell.add, self.times(forget, steps[-1].memory), self.times(admit, candidate))
            steps.append(_Step(self.times(emit, self(cell.tanh, memory)), memory, gates))
        return steps[1:]

    def step_backward(self, step: _Step, before: _Step, dout: Matrix, dmemory: Matrix) -> tuple[Matrix, Matrix]:
        """The gradients of the gates before their activations, and of the previous memory."""
        admit, forget, emit, candidate = step.gates
        squashed = self(cell.tanh, step.memory)
        dmemory = self(cell.add, dmemory, self.times(dout, emit, self.tanh_slope(squashed)))
        draw = self(
            reorg.join_columns,
            self.times(dmemory, candidate, self.sigmoid_slope(admit)),
            self.times(dmemory, before.memory, self.sigmoid_slope(forget)),
            self.times(dout, squashed, self.sigmoid_slope(emit)),
            self.times(dmemory, admit, self.tanh_slope(candidate)),
        )
        return draw, self.times(dmemory, forget)

    def to_cache(self, per_step: Sequence[Matrix]) -> Matrix:
        return self.reshape(self(reorg.join_rows, *per_step), self.length, per_step[0].shape.cells)

    def from_caches(self, outs: Matrix, memories: Matrix, gates: Matrix) -> list[_Step]:
        self.expect(self.length, self.batch * self.units, cache_out=outs, cache_c=memories)
        self.expect(self.length, self.batch * self.units * _GATES, cache_ifog=gates)

        def at(cache: Matrix, time: int, parts: int = 1) -> Matrix:
            return self.reshape(self.rows(cache, time, 1), self.batch, parts * self.units)

        return [
            _Step(at(outs, time), at(memories, time), self.split(at(gates, time, _GATES), _GATES))
            for time in range(self.length)
        ]


@builtin("lstm")
def lstm(
    session: Session, X: Matrix, W: Matrix, b: Matrix, out0: Matrix, c0: Matrix, return_sequences: bool
) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """An LSTM over N sequences of T steps: X is N x (T*D), W is (D + M) x 4M, b is 1 x 4M, out0 and c0 are N x M.

    The gates come in the order input, forget, output, candidate. Gives the last output or, with `return_sequences`,
    all outputs side by side; the last memory; and for lstm_backward the outputs, memories and gates, one step a row.
    """
    layer = _Layer(session, "lstm", X, W, b, out0, c0)
    steps = layer.forward()
    outs = [step.out for step in steps]
    return (
        layer(reorg.join_columns, *outs) if return_sequences else outs[-1],
        steps[-1].memory,
        layer.to_cache(outs),
        layer.to_cache([step.memory for step in steps]),
        layer.to_cache([layer(reorg.join_columns, *step.gates) for step in steps]),
    )


@builtin("lstm_backward")
def lstm_backward(
    session: Session,
    X: Matrix,
    W: Matrix,
    b: Matrix,
    out0: Matrix,
    c0: Matrix,
    given_sequences: bool,
    dout: Matrix,
    dc: Matrix,
    cache_out: Matrix | None = None,
    cache_c: Matrix | None = None,
    cache_ifog: Matrix | None = None,
) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """The gradients of lstm with respect to X, W, b, out0 and c0. Without the caches it runs the forward pass again."""
    layer = _Layer(session, "lstm_backward", X, W, b, out0, c0)
    layer.expect(layer.batch, layer.units * (layer.length if given_sequences else 1), dout=dout)
    layer.expect(layer.batch, layer.units, dc=dc)
    if cache_out and cache_c and cache_ifog:
        steps = layer.from_caches(cache_out, cache_c, cache_ifog)
    elif cache_out or cache_c or cache_ifog:
        raise ScriptError("lstm_backward takes all three caches of lstm, or none")
    else:
        steps = layer.forward()

    earlier = [layer.start, *steps[:-1]]
    given = layer.split(dout, layer.length) if given_sequences else [dout]
    back_weights, dstate, draws = layer.t(layer.output_weights), given.pop(), []
    for step, before in zip(reversed(steps), reversed(earlier), strict=True):
        draw, dc = layer.step_backward(step, before, dstate, dc)
        draws.append(draw)
        dstate = layer.matmul(draw, back_weights)
        if given:
            dstate = layer(cell.add, dstate, given.pop())

    dgates = layer.one_step_per_row(layer(reorg.join_columns, *reversed(draws)))
    states = layer.one_step_per_row(layer(reorg.join_columns, *(step.out for step in earlier)))
    dX = layer.one_sequence_per_row(layer.matmul(dgates, layer.t(layer.input_weights)))
    dW = layer(reorg.join_rows, *(layer.matmul(layer.t(each), dgates) for each in (layer.inputs, states)))
    return dX, dW, layer.sum(dgates, reduce.EACH_COLUMN), dstate, dc
