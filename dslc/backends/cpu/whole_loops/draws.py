"""Small random matrices in a compiled loop, with the numbers of `ops.random`."""

from __future__ import annotations

import math

from dslc.backends.cpu.counts import well_word
from dslc.backends.cpu.whole_loops.code import Code
from dslc.backends.cpu.whole_loops.grids import Grid, Grids
from dslc.ops.generators import INCREMENT, MULTIPLIER


class _JavaRandom:
    def __init__(self, code: Code, seed: str) -> None:
        self._code, self._state = code, code.slot(int)
        code.put(self._state, code.integer("^", seed, MULTIPLIER))

    def bits(self, count: int) -> str:
        code = self._code
        code.put(self._state, state := code.index(code.get(self._state), MULTIPLIER, INCREMENT))
        return code.integer("u>>", code.integer("<<", state, 16), 64 - count)

    def double(self) -> str:
        code, doubles = self._code, self._code.doubles
        whole = code.index(self.bits(26), 2**27, self.bits(27))
        return doubles.emit("*", [code.convert(whole, int, float), doubles.constant(2.0**-53)])


def _first_block(code: Code, seed: str) -> _JavaRandom:
    first, well = _JavaRandom(code, seed), code.slot("[33 x i64]").address
    with code.loop(32) as position:
        code.store(int, first.bits(32), code.word_at(well, position))
    code.store(int, 0, code.word_at(well, 32))
    return _JavaRandom(code, code.index(well_word(code, well), 2**32, well_word(code, well)))


def fill_uniform(code: Code, grids: Grids, row: Grid, seed: str, low: str, high: str) -> None:
    stream, emit = _first_block(code, seed), code.doubles.emit
    stream.double()  # a block drops its first number
    with code.loop(row.cols) as col:
        value = emit("+", [emit("*", [stream.double(), emit("-", [high, low])]), low])
        grids.one.store(grids.as_cell(value), grids.at(row, 0, col))


def fill_normal(code: Code, grids: Grids, row: Grid, seed: str) -> None:
    """Of each pair, the cosine comes first. That of the first pair is dropped."""
    stream, emit, constant = _first_block(code, seed), code.doubles.emit, code.doubles.constant
    with code.loop(row.cols // 2 + 1) as pair:
        radius = emit("sqrt", [emit("*", [constant(-2.0), emit("log", [stream.double()])])])
        angle = emit("*", [constant(2 * math.pi), stream.double()])
        for shift, wave in ((-1, "cos"), (0, "sin")):
            with code.when(code.within(col := code.index(pair, 2, shift), 0, row.cols - 1)):
                grids.one.store(grids.as_cell(emit("*", [radius, emit(wave, [angle])])), grids.at(row, 0, col))
