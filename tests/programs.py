"""Generates random matrix programs, to hold every optimised path against the eager one."""

import random

import numpy as np
from scipy.sparse import csr_array

from tests.running import Module

_UNARY = [
    "-{}",
    "abs({})",
    "{} ^ 2",
    "max({}, 0)",
    "tanh({})",
    "sqrt(abs({}))",
    "is.nan({})",
    "{} * 0.5",
    "3 - {}",
    "t(t({}))",
]
_BINARY = [
    "{} + {}",
    "{} - {}",
    "{} * {}",
    "{} / (abs({}) + 1)",
    "min({}, {})",
    "max({}, {})",
    "ifelse({} > 0.123, {}, 2)",
]
_TO_ROW = ["colSums({})", "colMeans({})", "colMaxs({})", "colVars({})", "{}[1, ]"]
_TO_COLUMN = ["rowSums({})", "rowMins({})", "rowMeans({})", "rowSds({})", "{}[, 1]"]
_TO_SCALAR = ["sum({})", "max({})", "mean({})", "min({})"]
_ROW_WISE = ["exp({0} - rowMaxs({0})) / rowSums(exp({0} - rowMaxs({0})))", "({0} - rowMeans({0})) / (rowSds({0}) + 1)"]


def _function_of(lines, kept):
    header = "f = function(matrix[double] X, matrix[double] Y, matrix[double] b) return (list[unknown] out) {"
    return "\n".join([header, *lines, f"out = list({', '.join(f'as.matrix({name})' for name in kept)})", "}"])


class Program:
    """A function of images X and Y (rows x channels*pixels) and a column b, that gives a list of matrices."""

    ROWS = (1, 2, 9, 37)

    def __init__(self, seed, statements=14):
        self._random = pick = random.Random(seed)
        self.rows, self.channels, self.pixels = (
            pick.choice(self.ROWS),
            pick.choice([1, 2, 5]),
            pick.choice([1, 3, 16]),
        )
        self.cols = self.channels * self.pixels
        self._names = {"full": ["X", "Y"], "row": [], "column": [], "channel": ["b"], "scalar": []}
        lines = [self._statement(number) for number in range(statements)]
        if pick.random() < 0.5:
            lines = ["for (turn in 1:3) {", *lines, f"X = tanh({self._any('full')})", "}"]
        kept = [name for kind in self._names.values() for name in kind if pick.random() < 0.3] or ["X"]
        self.text = _function_of(lines, kept)
        draw = np.random.default_rng(seed)
        shape = (self.rows, self.cols)
        self.inputs = [np.asarray(draw.normal(size=shape), order=pick.choice("CF")) for _ in "XY"]
        self.inputs.append(draw.normal(size=(self.channels, 1)))
        if pick.random() < 0.2 and self.rows:
            self.inputs[0][pick.randrange(self.rows), pick.randrange(self.cols)] = pick.choice([np.nan, np.inf])

    def _any(self, kind):
        return self._random.choice(self._names[kind][-4:])

    def _statement(self, number):
        pick, full, size = self._random.choice, self._any("full"), f"{self.rows}, {self.cols}"
        if self._random.random() < 0.12 and self.rows:
            row = self._random.randint(1, self.rows)
            return pick([f"{full}[{row}, ] = {self._any('full')}[1, ] * 2", f"{full}[{row}, 1] = {number}"])
        kind = pick([kind for kind, names in self._names.items() if names])
        same = self._any(kind)
        by_channel = f"matrix(colSums({full}), {self.channels}, {self.pixels})"
        choices = [
            (kind, f"-{same}" if kind == "scalar" else pick(_UNARY).format(same)),
            (kind, pick(_BINARY[:6]).format(same, self._any(kind))),
            ("full", pick(_BINARY).format(full, self._any("full"))),
            ("full", f"{pick(['bias_add', 'bias_multiply'])}({full}, {self._any('channel')})"),
            ("full", pick([full, f"matrix({pick([0, 2])}, {size})", f"matrix(t({full}), {size})"])),
            ("full", f"tanh({full} %*% t({self._any('full')})) %*% {self._any('full')}"),
            ("row", pick(_TO_ROW if self.rows else _TO_ROW[:-1]).format(full)),
            ("column", pick(_TO_COLUMN).format(full)),
            ("scalar", pick(_TO_SCALAR).format(full)),
            ("channel", f"rowSums({by_channel})"),
        ]
        if kind != "channel":
            choices += [("full", pick(_BINARY).format(full, same))] * 4
        if self._names["row"] and self._names["column"]:
            choices.append(("full", f"{self._any('column')} * {self._any('row')}"))
        kind, expression = pick(choices)
        self._names[kind].append(f"v{number}")
        return f"v{number} = {expression}"

    def results(self, **settings):
        inputs = [each.copy(order="K") for each in self.inputs]
        module = Module(self.text, **settings)
        module.call("f", *[each * -0.5 for each in inputs])  # so that the plans are cached, from other values
        (results,) = module.call("f", *inputs)
        for given, original in zip(inputs, self.inputs, strict=True):
            np.testing.assert_array_equal(given, original, "the program changed its caller's matrix")
        return results

    def check(self, tolerance=1e-7, **settings):
        for got, wanted in zip(self.results(**settings), self.results(eager=True), strict=True):
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale, err_msg=self.text)


class EmptyProgram(Program):
    """X and Y have no rows."""

    ROWS = (0,)


class SparseProgram(Program):
    """X, and often Y, are mostly zeros and stored sparse. They are finite, since an absent cell times NaN stays 0."""

    ROWS = (9, 37)

    def __init__(self, seed):
        super().__init__(seed)
        draw = np.random.default_rng(seed)
        for position in range(1 + seed % 2):
            cells = np.nan_to_num(self.inputs[position], posinf=1)
            self.inputs[position] = cells * (draw.random(cells.shape) < 0.15)

    def results(self, **settings):
        stored = [each if settings.get("eager") else csr_array(each) for each in self.inputs[:2]]
        return Module(self.text, **settings).call("f", *stored, self.inputs[2])[0]


class TallProgram(Program):
    """Products, row-wise work and folds of tall matrices X and Y, with a small matrix b."""

    def __init__(self, seed, statements=12):
        self._random = pick = random.Random(seed)
        rows, self._widths = pick.choice([53, 96, 131]), [pick.choice([1, 2, 3, 5, 8, 13, 26, 41]) for _ in "XY"]
        self._names = {("n", 0): ["X"], ("n", 1): ["Y"], (0, 1): ["b"]}
        lines = [self._statement(number) for number in range(statements)]
        if pick.random() < 0.5:
            lines = ["for (turn in 1:2) {", *lines, f"X = tanh({self._any(('n', 0))})", "}"]
        kept = [name for kind in self._names.values() for name in kind if pick.random() < 0.25]
        self.text = _function_of(lines, [*kept, f"v{statements - 1}"])
        draw = np.random.default_rng(seed)
        shapes = [(rows, self._widths[0]), (rows, self._widths[1]), self._widths]
        self.inputs = [np.asarray(draw.normal(size=shape), order=pick.choice("CCCCF")) for shape in shapes]
        if pick.random() < 0.25:
            pick.choice(self.inputs).flat[0] = pick.choice([np.nan, np.inf])

    def _statement(self, number):
        """A kind is a pair of sides: "n", 0 or 1 for the width of X or Y, and None for a single row or column."""
        pick, kinds = self._random.choice, list(self._names)
        rows, cols = kind = pick([each for each in kinds if each[0] == "n"] * 2 + kinds)
        name = self._any(kind)
        fitting = self._any(pick([each for each in kinds if each[0] in (rows, None) and each[1] in (cols, None)]))
        choices = [
            (kind, pick(_UNARY).format(name)),
            *[(kind, pick(_BINARY[:6]).format(name, fitting))] * 2,
            (kind, pick(_ROW_WISE).format(name)),
            ((rows, None), pick(_TO_COLUMN).format(name)),
            (kind, f"cbind({name}, rowSums({name})); v{number} = v{number}[, 2:ncol(v{number})]"),
            ((None, cols), pick(_TO_ROW).format(name)),
            ((None, None), f"as.matrix({pick(_TO_SCALAR).format(name)})"),
        ]
        for other in kinds:
            second = self._any(other)
            products = [
                (cols == other[0], (rows, other[1]), f"{name} %*% {second}"),
                (cols == other[1], (rows, other[0]), f"{name} %*% t({second})"),
                (rows == other[0], (cols, other[1]), f"t({name}) %*% {second}"),
                (rows == other[0], (other[1], cols), f"t(t({name}) %*% {second})"),
                (cols == other[0], kind, f"{name} %*% {second} %*% t({second})"),
                (kind == other, (cols, None), f"diag(t({name}) %*% {second})"),
            ]
            choices += [(result, text) for fits, result, text in products if fits and pick([True, False])]
        if rows == "n" and pick([True, False]):
            choices.append(((cols, "n"), f"t({name})"))
        kind, expression = pick(choices)
        self._names.setdefault(kind, []).append(f"v{number}")
        return f"v{number} = {expression}"
