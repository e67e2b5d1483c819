"""Generates random matrix programs, to hold every optimised path against the eager one."""

import random

import numpy as np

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


class Program:
    """A function of images X and Y (rows x channels*pixels) and a column b, that gives a list of matrices."""

    def __init__(self, seed, statements=14):
        self._random = pick = random.Random(seed)
        self.rows, self.channels, self.pixels = (
            pick.choice([1, 2, 9, 37]),
            pick.choice([1, 2, 5]),
            pick.choice([1, 3, 16]),
        )
        self.cols = self.channels * self.pixels
        self._names = {"full": ["X", "Y"], "row": [], "column": [], "channel": ["b"], "scalar": []}
        lines = [self._statement(number) for number in range(statements)]
        if pick.random() < 0.5:
            lines = ["for (turn in 1:3) {", *lines, f"X = tanh({self._any('full')})", "}"]
        kept = [name for kind in self._names.values() for name in kind if pick.random() < 0.3] or ["X"]
        self.text = "\n".join(
            [
                "f = function(matrix[double] X, matrix[double] Y, matrix[double] b) return (list[unknown] out) {",
                *lines,
                f"out = list({', '.join(f'as.matrix({name})' for name in kept)})",
                "}",
            ]
        )
        draw = np.random.default_rng(seed)
        shape = (self.rows, self.cols)
        self.inputs = [np.asarray(draw.normal(size=shape), order=pick.choice("CF")) for _ in "XY"]
        self.inputs.append(draw.normal(size=(self.channels, 1)))
        if pick.random() < 0.2:
            self.inputs[0][pick.randrange(self.rows), pick.randrange(self.cols)] = pick.choice([np.nan, np.inf])

    def _any(self, kind):
        return self._random.choice(self._names[kind][-4:])

    def _statement(self, number):
        pick, full, size = self._random.choice, self._any("full"), f"{self.rows}, {self.cols}"
        if self._random.random() < 0.12:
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
            ("row", pick(_TO_ROW).format(full)),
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
        (results,) = Module(self.text, **settings).call("f", *inputs)
        for given, original in zip(inputs, self.inputs, strict=True):
            np.testing.assert_array_equal(given, original, "the program changed its caller's matrix")
        return results

    def check(self, **settings):
        for got, wanted in zip(self.results(**settings), self.results(eager=True), strict=True):
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-7 * scale, err_msg=self.text)
