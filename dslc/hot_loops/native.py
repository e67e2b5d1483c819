"""A compiled loop, and the running of it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from dslc import ir
from dslc.backends.cpu.growth import capacity, resized
from dslc.backends.cpu.whole_loops import code, signals
from dslc.base.source import Place
from dslc.compile.pauses import OpenCall, Pauses, place_of_loop
from dslc.compile.support import NO_VALUE
from dslc.hot_loops.boundary import CURRENT_TURN_WORD, FIRST_INPUT_WORD, Corner, Exit, Word, guard_of
from dslc.hot_loops.matrices import ALIGNMENT
from dslc.hot_loops.remainder import Remainders
from dslc.hot_loops.site import LoopSite
from dslc.hot_loops.specialiser import Specialiser
from dslc.hot_loops.state import LaterTurns, turns_variable
from dslc.hot_loops.symbols import MODEST, Entries, Growing, Mixed, Opaque, Symbol, Turns, View
from dslc.runtime.blocks import exclusively_held, read_block
from dslc.runtime.growth import grown_matrix, may_grow_in_place
from dslc.values.lists import list_of
from dslc.values.matrix import Matrix, Shape, Storage, share


class NativeLoop:
    """Code for one combination of kinds and shapes, and for the values of the inputs that decide a shape."""

    def __init__(self, site: LoopSite, specialiser: Specialiser) -> None:
        self._site, self._session = site, site.linker.session
        values = specialiser.entry.values
        self._guards = self._guards_of(values)
        self._growing = specialiser.boundary.growing
        self._fixed = [(position, repr(values[position])) for position in specialiser.fixed]
        self._modest = specialiser.boundary.modest
        self._exits = specialiser.boundary.exits
        self._remainders = Remainders(site)
        self._matrices = [(each.given[0], each.written) for each in specialiser.boundary.buffers if each.given]
        self.copied_cells = 0  # by the last run, of the matrices that it might write to
        self._draws_seeds = specialiser.code.draws_seeds
        self._function = code.compile_code(specialiser.code)

        words = np.zeros(specialiser.boundary.word_count, np.int64)
        words[: len(signals.CALLED)] = signals.CALLED
        self._ints: Any = words.data
        self._doubles: Any = words.view(np.float64).data
        self._numbers = [
            (position, self._doubles if guard is float else self._ints)
            for position, guard in enumerate(self._guards)
            if guard in (int, float, bool)
        ]
        arena = np.zeros(specialiser.matrices.arena_cells + ALIGNMENT, self._session.dtype)
        self._arena = arena[-arena.ctypes.data // arena.itemsize % ALIGNMENT :]
        self._addresses = words.ctypes.data, self._arena.ctypes.data

    def _guards_of(self, values: Sequence[Any]) -> list[Any]:
        return [guard_of(value, self._site.growing.get(position)) for position, value in enumerate(values)]

    def accepts(self, values: Sequence[Any]) -> bool:
        fits = self._guards_of(values) == self._guards and all(abs(values[at]) < MODEST for at in self._modest)
        return fits and all(repr(values[position]) == text for position, text in self._fixed)

    def turns_left(self, turns: range) -> int:
        """While it runs these turns, how many have not ended."""
        current = self._ints[CURRENT_TURN_WORD]
        return len(turns) - (turns.index(current) if current in turns else 0)

    def run(self, values: list[Any], turns: range | None) -> tuple[int, bool, range | None]:
        """Run to the end of the loop, or of a turn that needs the interpreter, and bring the values up to date.

        Gives the work that was done natively, whether the loop has ended, and the turns that are left.
        """
        ints, loop = self._ints, self._site.loop
        if turns is not None:
            for word, bound in enumerate((turns.start, turns[-1] + turns.step, turns.step), code.FIRST_FREE_WORD):
                ints[word] = bound
        for position, words in self._numbers:
            words[FIRST_INPUT_WORD + position] = values[position]
        self.copied_cells = 0
        for position, written in self._matrices:
            if written and (held := exclusively_held(self._session, values[position])) is not values[position]:
                values[position] = held
                self.copied_cells += held.shape.cells
            ints[FIRST_INPUT_WORD + position] = values[position].storage.host.ctypes.data
        for position, first in self._growing.items():
            cells, axis = values[position].storage.host, self._site.growing[position]
            if not (may_grow_in_place(values[position]) and capacity(cells, axis)):
                values[position] = grown_matrix(cells := resized(cells, axis, cells.shape[axis], may_reuse=False))
                self.copied_cells += cells.size
            ints[first], ints[first + 1], ints[first + 2] = cells.ctypes.data, capacity(cells, axis), cells.shape[axis]

        if self._draws_seeds:
            generator = self._session.seeds.bit_generator  # which must outlive the call
            ints[code.DRAW_WORD] = ctypes.cast(generator.ctypes.next_uint64, ctypes.c_void_p).value
            ints[code.GENERATOR_WORD], ints[code.DRAWS_WORD] = generator.ctypes.state_address, 0

        pauses = self._site.linker.pauses
        number = self._call_with_stops(pauses, values) if pauses else self._function(*self._addresses)
        self._session.draws += ints[code.DRAWS_WORD]
        taken, work = self._exits[number], ints[code.WORK_WORD]
        frames = self._variables_at(taken, values)
        variables, finished = frames[0], taken.finished
        if not finished:
            turns = variables.pop(turns_variable(loop)) if isinstance(loop, ir.For) else None
            variables, goes_on = self._remainders.run(number, taken.frames, frames)
            finished = not goes_on or (turns is not None and not turns)
        for position, name in self._site.outputs:
            values[position] = variables.get(name, NO_VALUE)
        return work, finished, turns

    def _call_with_stops(self, pauses: Pauses, inputs: Sequence[Any]) -> int:
        ints, site = self._ints, self._site

        def check() -> None:
            """The code calls this now and then, and where it has stopped."""
            if ints[code.SHOWN_WORD] >= 0:
                pauses.stop(self._calls_at(self._exits[ints[code.SHOWN_WORD]], inputs))
            ints[code.SHOWN_WORD], ints[code.STOP_DEPTH_WORD] = -1, pauses.depth_to_stop_at(site.routine, site.loop)

        ints[signals.CHECK], ints[code.SHOWN_WORD] = id(check), -1
        check()
        return self._function(*self._addresses)

    def _calls_at(self, shown: Exit, inputs: Sequence[Any]) -> list[OpenCall]:
        """At the start of a turn of the innermost frame's last loop."""
        *callers, innermost = shown.frames
        places = [
            Place(caller.routine.unit.source, callee.call.value.span)
            for caller, callee in zip(callers, shown.frames[1:], strict=True)
            if callee.call
        ]
        places.append(place_of_loop(innermost.routine, cast(LaterTurns, innermost.steps[-1]).loop))
        calls = [
            OpenCall(frame.routine, place, {name: self._value(each, inputs) for name, each in frame.variables.items()})
            for frame, place in zip(shown.frames, places, strict=True)
        ]
        for _, name in self._site.outputs:
            calls[0].variables.setdefault(name, NO_VALUE)  # the interpreter still holds the value from before the loop
        return calls

    def _variables_at(self, taken: Exit, inputs: Sequence[Any]) -> list[dict[str, Any]]:
        frames, seen = [], set()
        for frame in taken.frames:
            variables = {}
            for name, symbol in frame.variables.items():
                value = self._value(symbol, inputs)
                if type(value) is Matrix:
                    seen.add(share(value) if value in seen or name not in frame.routine.written else value)
                if value is not NO_VALUE:
                    variables[name] = value
            frames.append(variables)
        return frames

    def _value(self, symbol: Symbol, inputs: Sequence[Any]) -> Any:
        kind = type(symbol)
        if kind is Word:
            return symbol.kind((self._doubles if symbol.kind is float else self._ints)[symbol.position])
        if kind is View:
            return self._matrix(symbol, inputs)
        if kind is Growing:
            cells, length = inputs[symbol.position].storage.host, self._value(symbol.length, inputs)
            return grown_matrix(resized(cells, symbol.axis, length, may_reuse=True))
        if kind is Mixed:
            return self._value(symbol.options[self._value(symbol.tag, inputs)], inputs)
        if kind is Entries:
            return list_of([self._value(each, inputs) for each in symbol.values], symbol.names)
        if kind is Corner:
            rows, cols = (self._value(size, inputs) for size in (symbol.rows, symbol.cols))
            return read_block(self._session, self._matrix(symbol.whole, inputs), 0, 0, Shape(rows, cols))
        if kind is Turns:
            return range(*(self._value(each, inputs) for each in symbol))
        return inputs[symbol.position] if kind is Opaque else symbol

    def _matrix(self, view: View, inputs: Sequence[Any]) -> Matrix:
        buffer, shape, by_column, absent_zeros = view
        if buffer.given is None:
            cells = self._arena[buffer.offset : buffer.offset + shape.cells]
        elif buffer.given[1:] == (shape, by_column) and inputs[buffer.given[0]].absent_zeros == absent_zeros:
            return inputs[buffer.given[0]]
        else:
            cells = inputs[buffer.given[0]].storage.host.ravel("K")
        matrix = Matrix(shape, Storage(cells.copy().reshape(shape, order="F" if by_column else "C"), owned=True))
        matrix.exclusive, matrix.absent_zeros = True, absent_zeros
        return matrix
