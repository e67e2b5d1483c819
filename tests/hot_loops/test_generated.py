"""Generated loops, with faults among them. Their numbers stay whole or halves, so rounding cannot pick a branch."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SHAPES = {"A": (3, 3), "B": (3, 3), "C": (3, 11), "r": (1, 11), "c": (3, 1)}
START = """
step = function(matrix[double] M, int k, double by = 2) return (matrix[double] M, double old) {
  old = as.scalar(M[k, 1])
  for (n in 1:ncol(M)) M[k, n] = (as.scalar(M[k, n]) + by * n) %% 7
  if (old == 5) print("five")
}
spin = function(matrix[double] M) return (matrix[double] M, matrix[double] first) {
  for (n in 1:2) { if (n == 3) print("never"); first = M; for (k in 1:3) M = (M + k) %% 7; unseen = toString(n) }
}
same = function(matrix[double] M) return (matrix[double] R) { R = M }
clip = function(int k, int top) return (int out) {
  if (k > 40) stop("too large: " + k)
  if (k != -9) out = k
  while (k > top) { k = k - top; out = k }
}
twice = function(double v) return (int out) { out = clip(v * 2, 5) + clip(v, 3) }
A = matrix(seq(1, 9), 3, 3); B = t(A); C = matrix(seq(1, 33) %% 5, 3, 11); r = C[2,]; c = matrix(1, 3, 1)
kept = A; pair = list(A, 1); i = 1; j = 2; x = 0.5; y = 3; flag = TRUE; word = "a"; sink = 0
"""
END = """
print(i + " " + j + " " + x + " " + y + " " + flag + " " + word + " " + sink + " " + exists(late))
print(toString(cbind(A, B, C, c, kept, as.matrix(pair[1])) + 0)); print(toString(r + 0))
"""


class Author:
    def __init__(self, seed):
        self.random = Random(seed)
        self.loops = 0

    def pick(self, *makers):
        return self.random.choice(makers)

    def seldom(self, chance=0.03):
        return self.random.random() < chance

    def index(self, size):
        value = self.number(1)
        return value if self.seldom(0.01) else f"(abs({value}) %% {size} + 1)"

    def number(self, depth=2):
        if self.seldom(0.004):
            return self.pick("late", "4611686018427387904", "(0 / 0)", "word", "c")
        if not depth:
            return self.pick("i", "j", "x", "y", "turn", "turn", "2", "-3", "1.5", "flag")
        a, b = self.number(depth - 1), self.number(depth - 1)
        return self.pick(
            lambda: a,
            lambda: f"({a} {self.pick('+', '-', '*')} {b})",
            lambda: f"({a} {self.pick('%%', '%/%')} {b if self.seldom(0.1) else self.pick('3', '-2', '1.5')})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"{self.pick('abs', '-', 'round', 'floor', 'sign', 'as.integer', 'as.double')}({a})",
            lambda: f"ifelse({self.condition(depth - 1)}, {a}, {b})",
            lambda: f"as.scalar(C[{self.index(3)}, {self.index(11)}])" if depth > 1 else "nrow(A)",
            lambda: f"{self.pick('sum', 'min', 'max')}({self.matrix(self.pick(*SHAPES.values()), depth - 1)})",
            lambda: f"{self.pick('sum', 'max')}({self.part()} {self.pick('+', '*')} {self.pick(b, 'B[1, 1]')})",
            lambda: "as.scalar(pair[2])",
            lambda: f"twice({a} %% 21)",
            lambda: f"{self.pick('bitwAnd', 'bitwXor', 'bitwShiftL', 'bitwShiftR')}(as.integer({a}), 3)",
        )()

    def part(self):
        """A block whose size varies."""
        rows, cols = f"1:{self.pick('turn %% 3 + 1', 'abs(as.integer(i)) %% 3 + 1')}", "turn %% 11 + 1:11"
        block = f"C[{rows}, {cols}]"
        return self.pick(block, f"t({block})", f"({block} %*% t(r[, {cols}]))", f"(A[, {rows}] %*% {block})")

    def condition(self, depth=1):
        test = f"({self.number(depth)} {self.pick('<', '<=', '==', '!=', '>')} {self.number(depth)})"
        return self.pick(test, test, f"(!{test})", f"({test} {self.pick('&', '|')} flag)", self.number(0))

    def matrix(self, shape, depth=2):
        rows, cols = shape
        if not depth:
            names = [name for name, each in SHAPES.items() if each == shape]
            flipped = [f"t({name})" for name, each in SHAPES.items() if each == shape[::-1]]
            return self.pick(*names, *flipped) if names or flipped else f"matrix(turn, {rows}, {cols})"

        def sub(*shape):
            return self.matrix(shape, depth - 1)

        inner = self.pick(1, 3, 11)
        return self.pick(
            lambda: sub(rows, cols),
            lambda: (
                f"({sub(rows, cols)} {self.pick('+', '-', '*', '>')} {sub(self.pick(1, rows), self.pick(1, cols))})"
            ),
            lambda: f"({self.number(0)} - {sub(rows, cols)})",
            lambda: f"max({sub(rows, cols)}, {self.pick('0', self.number(0))})",
            lambda: f"({sub(rows, inner)} %*% {sub(inner, cols)})",
            lambda: f"t({sub(cols, rows)})",
            lambda: f"{self.pick('same', 'rev', 'cumsum')}({sub(rows, cols)})",
            lambda: f"matrix({sub(cols, rows)}, {rows}, {cols}, byrow={self.pick('TRUE', 'FALSE')})",
            lambda: f"({sub(rows, cols)} + row{self.pick('Sums', 'Maxs', 'IndexMax', 'IndexMin')}({sub(rows, inner)}))",
            lambda: f"({sub(rows, cols)} + col{self.pick('Sums', 'Mins')}({sub(inner, cols)}))",
            lambda: f"C[{4 - rows}:3, j * 0 + 1:j * 0 + {cols}]" if rows <= 3 else sub(rows, cols),
        )()

    def statement(self, depth):
        name, (rows, cols) = self.pick(*SHAPES.items())
        simple = [
            lambda: f"{self.pick('i', 'j', 'x', 'y')} = {self.number()} %% 23",
            lambda: f"{self.pick('i', 'x', 'late')} = {self.number(0)}",
            lambda: f"flag = {self.condition()}",
            lambda: f"sink += {self.pick('sin', 'tanh', 'atan')}({self.number()}) + mean({name}) + var({name})",
            lambda: f"{name} = {self.matrix((rows, cols))} %% 7",
            lambda: f"{name} = {self.matrix((rows, cols), 0)}",
            lambda: f"{name}[{self.index(rows)}, {self.index(cols)}] = {self.number(1)} %% 7",
            lambda: f"{name}[{self.index(rows)},] = {self.matrix((1, cols), 1)} %% 7",
            lambda: f"{name}[, {self.index(cols)}] = {self.matrix((rows, 1), 1)} %% 7",
            lambda: f"[{name}, x] = step({name}, {self.index(rows)}{self.pick('', ', by=j')})",
            lambda: self.pick(f"pair = list({self.matrix((3, 3), 0)}, x)", "A = as.matrix(pair[1])", "pair[1] = B"),
            lambda: f"part = {self.part()}; if ({self.condition()}) print(part + 1); y = min(part) %% 5",
            lambda: "C[1:turn %% 3 + 1, 2:turn %% 9 + 2] = C[3 - turn %% 3:3, 1:turn %% 9 + 1]",
            lambda: self.pick("kept = A", "old = A; A = B; B = old", "B = same(A)", "[kept, y] = step(B, 2)"),
            lambda: f"if ({self.condition()}) {self.pick('print(x)', 'word = word + i', 'print(sum(A))')}",
        ]
        nested = [
            lambda: f"if ({self.condition()}) {{\n{self.block(depth - 1)}\n}} else {{\n{self.block(depth - 1)}\n}}",
            lambda: f"if ({self.condition()}) {{\n{self.block(depth - 1)}\n}}",
            lambda: self.loop(depth - 1),
        ]
        return self.pick(*(nested if depth and self.seldom(0.35) else simple))()

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.random.randint(1, 3)))

    def loop(self, depth, turns=None):
        self.loops += 1
        count, body = f"count{self.loops}", self.block(depth) + "\n" + self.statement(depth)
        last = turns or self.pick("3", "turn %% 3")
        return self.pick(
            f"for (turn in 1:{last}) {{\n{body}\n}}",
            f"for (turn in seq({last}, 1, -2)) {{\n{body}\n}}",
            f"{count} = 0\nwhile (clip({count}, 30) < {last}) {{\n{count} += 1; turn = {count}\n{body}\n}}",
        )

    def holding(self):
        """A statement that gives a matrix a second holder."""
        name = self.pick("A", "B")
        return self.pick(
            f"kept = {name}",
            f"kept = same({name})",
            f"kept = t({name})",
            f"pair = list({name}, x)",
            f"pair[1] = {name}",
            f"{name} = as.matrix(pair[1])",
            f"{name} = kept",
            f"[{name}, kept] = spin({name})",
        )

    def entered_again(self, turns=5):
        """An interpreted loop around compiled ones, with copies in between, and perhaps no indexed write at all."""
        lines = []
        for _ in range(3):
            name = self.pick("A", "B", "kept")
            steps = [f"{name} = ({name} + turn) %% 7", "A = (A + B) %% 7; B = B * 3 %% 5", self.statement(0)]
            body = self.pick(*steps[: self.pick(2, 3)])
            lines += [self.holding(), f"for (turn in 1:{turns}) {{\n{body}\n}}"]
            lines.append("print(toString(cbind(A, B, kept, as.matrix(pair[1])) + 0))")
        return f"{START}if (sum(A) < 0) late = 1\nfor (epoch in 1:3) {{\n{chr(10).join(lines)}\n}}{END}"

    def script(self):
        return f"{START}if (sum(A) < 0) late = 1\n{self.loop(2, turns=9)}\nprint(turn){END}"


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), precision=st.sampled_from(["float64", "float32"]))
def test_a_compiled_loop_prints_and_fails_as_the_interpreter_does(loops, seed, precision):
    loops.agree(Author(seed).script(), "--precision", precision)


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_a_loop_that_is_entered_again_leaves_earlier_copies_alone(loops, seed):
    loops.agree(Author(seed).entered_again())


@pytest.mark.parametrize("holder", ["before = W", "before = list(W)", "before = same(W)", "before = t(W)"])
def test_earlier_copies_at_the_real_thresholds(watched, holder):
    script = f"""
        same = function(matrix[double] M) return (matrix[double] R) {{ R = M }}
        W = matrix(0, 2, 2)
        for (epoch in 1:3) {{ {holder}; for (i in 1:70000) W = W + 1; print(sum(W - as.matrix(before))) }}"""
    assert (
        watched.dslc.prints(
            script.replace("as.matrix(before)", "as.matrix(before[1])" if "list" in holder else "before")
        )
        == ["280000.0"] * 3
    )
    assert len(watched.runs) == 3
