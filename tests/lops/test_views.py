"""Patterns, slices, gathers and overlapping writes, held against NumPy through every path."""

import math
import random
from string import ascii_lowercase

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.running import Module

SIDES = [1, 2, 3, 4, 6, 8, 12, 18]
FOLDS = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max, "prod": np.prod}


def spelt(rows, cols):
    return " ".join(f"({' '.join(side)})" if side else "1" for side in (rows, cols))


def column(positions):
    return f'matrix("{" ".join(str(each + 1) for each in positions)}", {len(positions)}, 1)'


class Views:
    """A random function of X and Y, with what NumPy gives for it."""

    def __init__(self, seed, sides=SIDES, vectors=True):
        self.pick = pick = random.Random(seed)
        draw, shape = np.random.default_rng(seed), (pick.choice(sides), pick.choice(sides))
        self.inputs = [
            np.asarray(draw.uniform(-1, 1, shape) * (draw.random(shape) < 0.6), order=pick.choice("CF")) for _ in "XY"
        ]
        self.values, self.lines = {"X": self.inputs[0].copy(), "Y": self.inputs[1].copy()}, []
        steps = [self.rearrange, self.reduce, self.repeat, self.slice, self.reshape, self.transpose, self.cells]
        steps += [self.cells, self.cells, self.write, self.write, self.join]
        steps += [self.einsum, self.einsum, self.gather, self.scatter, self.product] * vectors
        for number in range(10):
            name = pick.choice(list(self.values)[-3:])
            if (made := pick.choice(steps)(name, self.values[name])) and made[1].size <= 3000:
                self.lines.append(f"v{number} = {made[0]}")
                self.values[f"v{number}"] = np.array(made[1], ndmin=2)
        self.kept = [name for name in list(self.values)[:-1] if pick.random() < 0.2] + list(self.values)[-1:]

    def factors(self, number):
        divisors = [each for each in range(1, number + 1) if number % each == 0]
        first = self.pick.choice(divisors)
        return (
            [number]
            if self.pick.random() < 0.35
            else [first, *self.factors(number // first)][:3]
            if first > 1 and number // first in (1, 2, 3)
            else [first, number // first]
        )

    def form(self, cells, names=ascii_lowercase):
        sides, names = [self.factors(side) for side in cells.shape], iter(names)
        rows, cols = ([next(names) for _ in side] for side in sides)
        return rows, cols, dict(zip(rows + cols, sides[0] + sides[1], strict=True))

    def shuffled(self, names, sizes):
        names = self.pick.sample(names, len(names))
        cut = self.pick.randint(0, len(names))
        return names, spelt(names[:cut], names[cut:]), (math.prod(sizes[each] for each in names[:cut]), -1)

    def call(self, function, name, cells, drops=0.0, new=(), fold=None):
        rows, cols, sizes = self.form(cells)
        tensor, given = cells.reshape(list(sizes.values())), rows + cols
        dropped = [each for each in given if self.pick.random() < drops]
        if fold:
            tensor = FOLDS[fold](tensor, axis=tuple(map(given.index, dropped)))
        given = [each for each in given if each not in dropped]
        for axis in new:
            sizes[axis] = self.pick.randint(1, 3)
            tensor, given = np.stack([tensor] * sizes[axis], axis=-1), [*given, axis]
        order, result, shape = self.shuffled(given, sizes)
        stated = ", ".join([f'"{fold}"'] * bool(fold) + [f"{axis}={size}" for axis, size in sizes.items()])
        text = f'{function}({name}, "{spelt(rows, cols)} -> {result}", {stated})'
        return text, np.transpose(tensor, [given.index(each) for each in order]).reshape(shape)

    def rearrange(self, name, cells):
        return self.call("rearrange", name, cells)

    def reduce(self, name, cells):
        return self.call("reduce", name, cells, drops=0.4, fold=self.pick.choice(list(FOLDS)))

    def repeat(self, name, cells):
        return self.call("repeat", name, cells, new=self.pick.choice(["y", "yz"]))

    def einsum(self, name, cells):
        rows, cols, sizes = self.form(cells)
        operands, texts, tensors = [name], [spelt(rows, cols)], [(cells.reshape(list(sizes.values())), rows + cols)]
        for own in "yz"[: self.pick.choice([0, 1, 1, 1, 2])]:
            sizes[own] = self.pick.randint(1, 4)
            order, text, shape = self.shuffled([each for each in sizes if self.pick.random() < 0.75], sizes)
            count = math.prod(sizes[each] for each in order)
            operands.append(f"matrix(sin(seq(1, {count})), {shape[0]}, {count // shape[0]})")
            tensors.append((np.sin(np.arange(1, count + 1)).reshape([sizes[each] for each in order]), order))
            texts.append(text)
        used = list(dict.fromkeys(each for _, order in tensors for each in order))
        order, result, shape = self.shuffled([each for each in used if self.pick.random() < 0.65], sizes)
        wanted = np.einsum(
            ",".join("".join(each) for _, each in tensors) + "->" + "".join(order), *(each for each, _ in tensors)
        )
        stated = ", ".join(f"{axis}={sizes[axis]}" for axis in used)
        return f'einsum("{", ".join(texts)} -> {result}", {", ".join(operands)}, {stated}) / 8', wanted.reshape(
            shape
        ) / 8

    def block(self, name, cells, shape):
        top, left = (self.pick.randint(0, whole - part) for whole, part in zip(cells.shape, shape, strict=True))
        return f"{name}[{top + 1}:{top + shape[0]}, {left + 1}:{left + shape[1]}]", np.s_[
            top : top + shape[0], left : left + shape[1]
        ]

    def smaller(self, cells):
        return [self.pick.choice([side, max(1, side - 1), self.pick.randint(1, side)]) for side in cells.shape]

    def slice(self, name, cells):
        text, place = self.block(name, cells, self.smaller(cells))
        return text, cells[place]

    def reshape(self, name, cells):
        rows = self.pick.choice([each for each in range(1, cells.size + 1) if cells.size % each == 0])
        return f"matrix({name}, {rows}, {cells.size // rows})", cells.reshape(rows, -1)

    def transpose(self, name, cells):
        return f"t({name})", cells.T

    def like(self, shape):
        """A block of that shape, of any matrix that has one."""
        fitting = [name for name, cells in self.values.items() if min(np.subtract(cells.shape, shape)) >= 0]
        if not fitting:
            return f"matrix(0.5, {shape[0]}, {shape[1]})", np.full(shape, 0.5)
        name = self.pick.choice(fitting)
        text, place = self.block(name, self.values[name], shape)
        return text, self.values[name][place].copy()

    def cells(self, name, cells):
        text, other = self.like([self.pick.choice([side, side, 1]) for side in cells.shape])
        return self.pick.choice(
            [(f"{name} * {text} + 0.25", cells * other + 0.25), (f"tanh({name} - {text})", np.tanh(cells - other))]
        )

    def product(self, name, cells):
        text, other = self.like((cells.shape[1], self.pick.randint(1, 4)))
        return f"{name} %*% {text} / 8", cells @ other / 8

    def join(self, name, cells):
        axis = self.pick.randrange(2)
        text, other = self.like((cells.shape[0], 1) if axis else (1, cells.shape[1]))
        return f"{'rc'[axis]}bind({name}, {text})", np.concatenate([cells, other], axis)

    def write(self, name, cells):
        shape = self.smaller(cells)
        (target, place), (own, source), (text, other) = (
            self.block(name, cells, shape),
            self.block(name, cells, shape),
            self.like(shape),
        )
        value, block = self.pick.choice(
            [
                (own, cells[source]),
                (f"{own} - {text}", cells[source] - other),
                (f"{target} / 2", cells[place] / 2),
                (text, other),
            ]
        )
        self.lines.append(f"{target} = {value}")
        cells[place] = block.copy()

    def indices(self, cells):
        texts, places = [], []
        for side, kind in zip(cells.shape, self.pick.choice(["va", "av", "vv", "vr", "rv"]), strict=True):
            first = self.pick.randrange(side) if kind == "r" else 0
            places.append(
                self.pick.choices(range(side), k=self.pick.randint(2, 9)) if kind == "v" else range(first, side)
            )
            texts.append({"v": column(places[-1]), "a": "", "r": f"{first + 1}:{side}"}[kind])
        return f"[{', '.join(texts)}]", places

    def gather(self, name, cells):
        text, places = self.indices(cells)
        return name + text, cells[np.ix_(*places)]

    def scatter(self, name, cells):
        text, (rows, cols) = self.indices(cells)
        value, block = self.like((len(rows), len(cols)))
        self.lines.append(f"{name}{text} = {value}")
        for (down, across), number in np.ndenumerate(block):
            cells[rows[down], cols[across]] = number

    def text(self, in_a_loop=False):
        body = "\n".join([*self.lines, f"out = list({', '.join(self.kept)})"])
        body = f"A = X; B = Y\nfor (turn in 1:3) {{\nX = A; Y = B\n{body}\n}}" if in_a_loop else body
        return f"f = function(matrix[double] X, matrix[double] Y) return (list[unknown] out) {{\n{body}\n}}"

    def check(self, module, stored=lambda cells: cells.copy(order="K"), tolerance=1e-9):
        for _ in range(2):  # the second time, plans are cached, and a device replays them
            (results,) = module.call("f", *map(stored, self.inputs))
            for name, got in zip(self.kept, results, strict=True):
                np.testing.assert_allclose(
                    got, self.values[name], tolerance, tolerance, err_msg=f"{name} of\n{self.text()}"
                )


def check(seed, stored=None, tolerance=1e-9, **settings):
    views = Views(seed)
    views.check(Module(views.text(), **settings), *filter(None, [stored]), tolerance=tolerance)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("eager", [True, False])
def test_run_at_once(seed, eager):
    check(seed, eager=eager)


@pytest.mark.parametrize("seed", range(200))
def test_through_numpy_tiles(plan_everything, thresholds, seed):
    thresholds(fused_chunk_cells=20, numpy_tile_cells=30)
    check(seed)


@pytest.mark.parametrize("seed", range(200, 260))
def test_replayed_or_partly_run_at_once(thresholds, seed):
    thresholds(small_cells=0 if seed % 2 else 20)
    check(seed)


@pytest.mark.parametrize("seed", range(260, 340))
def test_through_machine_code(compile_everything, seed):
    check(seed, threads=1 + seed % 3, **({"precision": "float32", "tolerance": 1e-4} if seed % 4 == 0 else {}))


@pytest.mark.parametrize("seed", range(20))
def test_with_long_rows_and_row_tiles(compile_everything, thresholds, seed):
    thresholds(min_tiled_cells=1, min_tiled_loop_rows=2, min_tiled_narrow_rows=2)
    views = Views(seed, sides=[4, 12, 144])
    views.check(Module(views.text(), threads=2))


@pytest.mark.parametrize("seed", range(340, 400))
def test_stored_sparse(thresholds, seed):
    thresholds(min_sparse_cells=1, sparse_saving=0)
    check(seed, stored=csr_array)


@pytest.mark.parametrize("seed", range(400, 420))
def test_in_a_compiled_loop(thresholds, capsys, seed):
    thresholds(hot_loop_work=0)
    views = Views(seed, vectors=False)
    views.check(Module(views.text(in_a_loop=True), explain=True))
    assert "compiled whole" in capsys.readouterr().err or '"prod"' in views.text()


@pytest.mark.parametrize("seed", range(420, 440))
def test_on_the_device(gpu, seed):
    check(seed, force_gpu=True)


@pytest.mark.parametrize("seed", range(440, 500))
def test_the_gradient_is_the_slope(plan_everything, seed):
    views = Views(seed)
    loss = " + ".join(f"sum(sin(as.matrix(out[{at + 1}])))" for at in range(len(views.kept)))
    text = f"""{views.text()}
        loss = function(matrix[double] X, matrix[double] Y) return (double s) {{ out = f(X, Y); s = {loss} }}
        slope = function(matrix[double] X, matrix[double] Y) return (matrix[double] G) {{
          [s, G] = grad("loss", X, Y)
        }}"""
    X, Y, direction = np.random.default_rng(seed).uniform(-1, 1, (3, *views.inputs[0].shape))
    ahead, behind = (Module(text, eager=True).call("loss", X + step * direction, Y)[0] for step in (1e-6, -1e-6))
    slope = np.vdot(Module(text).call("slope", X, Y)[0], direction)
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-4, abs=1e-5)
