"""Generated programs, held against evaluators that know nothing of kinds, liveness, selects or sharing."""

import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dslc.values.scalars import text

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt, "==": operator.eq}
FUNCTION = "f = function(double x, double y = 2) return (double r) { r = x; if (x > y) r = x - y }\n"
# `d` is set only by the generated statements, so reading it may fail.
START = [("=", "a", 3), ("=", "b", ("sum", 1.5)), ("=", "c", -0.5), ("if", False, [("=", "d", 0)], [])]

names = st.sampled_from("aabbccd")
expressions = st.recursive(
    st.one_of(
        names,
        st.sampled_from([0, 1, 2, -3, 2**40, 0.5, -2.0, True, False, ("exists", "d"), ("sum", 2.5), ("sum", -1.0)]),
    ),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from([*OPERATORS, "&", "|"]), inner, inner),
        st.tuples(st.sampled_from(["!", "f"]), inner),
        st.tuples(st.just("/"), inner, st.sampled_from([0, 4])),
    ),
    max_leaves=4,
)


def compound(blocks):
    return st.one_of(
        st.tuples(st.just("if"), expressions | st.tuples(st.just("<"), st.just("b"), expressions), blocks, blocks),
        st.tuples(st.just("for"), names, st.integers(0, 3), blocks),
        st.tuples(st.just("while"), expressions, blocks),
    )


assignments = st.tuples(st.sampled_from(["=", "=", "+="]), names, expressions)
statements = st.recursive(
    st.one_of(assignments, assignments, st.tuples(st.just("print"), expressions)),
    lambda inner: compound(st.lists(inner, max_size=3)),
    max_leaves=6,
)


def written(node, depth=0):
    match node:
        case list():
            return "".join(written(each, depth + 1) + ";\n" for each in node)
        case ("if", condition, then, otherwise):
            return f"if ({written(condition)}) {{{written(then, depth)}}} else {{{written(otherwise, depth)}}}"
        case ("for", name, count, body):
            return f"for ({name} in seq(1, {count}, 1)) {{{written(body, depth)}}}"
        case ("while", condition, body):
            n = f"n{depth}"
            return f"{n} = 0; while ({n} < 3 & {written(condition)}) {{{written(body, depth)} {n} += 1}}"
        case ("=" | "+=" as sign, name, value):
            return f"{name} {sign} {written(value)}"
        case ("sum", value):
            return f"sum(matrix({value}, 1, 1))"
        case (name, operand):
            return f"({name}({written(operand)}))" if name == "!" else f"{name}({written(operand)})"
        case (sign, left, right):
            return f"({written(left)} {sign} {written(right)})"
    return text(node)


def value_of(node, variables):
    match node:
        case str():
            return variables[node]
        case ("exists", name):
            return name in variables
        case ("sum", value):
            return value
        case ("!", operand):
            return not value_of(operand, variables)
        case ("f", operand):
            x = float(value_of(operand, variables))
            return x - 2 if x > 2 else x
        case (sign, left, right):
            return combined(sign, value_of(left, variables), value_of(right, variables))
    return node


def combined(sign, left, right):
    if sign in "&|":
        return bool(left and right if sign == "&" else left or right)
    if sign == "/":
        return left / right if right else left * math.inf
    if type(left) is not int or type(right) is not int:
        return OPERATORS[sign](float(left), float(right))
    result = OPERATORS[sign](left, right)
    if not -(2**63) <= result < 2**63:
        raise OverflowError
    return result


def execute(block, variables, printed):
    for statement in block:
        match statement:
            case ("=", name, value):
                variables[name] = value_of(value, variables)
            case ("+=", name, value):
                variables[name] = value_of(("+", name, value), variables)
            case ("print", value):
                printed.append(text(value_of(value, variables)))
            case ("if", condition, then, otherwise):
                execute(then if value_of(condition, variables) else otherwise, variables, printed)
            case ("for", name, count, body):
                for variables[name] in range(1, count + 1):
                    execute(body, variables, printed)
            case ("while", condition, body):
                turns = 0
                while value_of(condition, variables) and turns < 3:
                    execute(body, variables, printed)
                    turns += 1


def unsigned_zeros(lines):
    return ["0.0" if line == "-0.0" else line for line in lines]


@pytest.mark.parametrize("small_cells", [100, 0], ids=["at_once", "pending"])
@settings(max_examples=100)
@given(program=st.lists(statements, min_size=2, max_size=5), shown=st.sets(st.sampled_from("abc"), min_size=1))
def test_scalar_programs(dslc, thresholds, small_cells, program, shown):
    thresholds(small_cells=small_cells)
    program, printed, error = [*START, *program, *(("print", name) for name in sorted(shown))], [], ""
    try:
        execute(program, {}, printed)
    except (KeyError, OverflowError) as failure:
        error = "d has no value here" if isinstance(failure, KeyError) else "integer overflow"
    outcome = dslc.script(FUNCTION + written(program))
    assert (outcome.status, unsigned_zeros(outcome.out.splitlines())) == (bool(error), unsigned_zeros(printed))
    assert error in outcome.err


HELPERS = """
same = function(matrix[double] M) return (matrix[double] M) { }
marked = function(matrix[double] M) return (matrix[double] M, matrix[double] N) { M[1, 1] = -1; N = M }
"""


def changed(cells, where, value):
    cells = cells.copy()
    cells[where] = value
    return cells


# Each step: DML in the variables {0} and {1}, and what it assigns, given their values and the list's entry.
STEPS = {
    "{0} = {1}": lambda x, y, entry: {0: y},
    "{0} = t({1})": lambda x, y, entry: {0: y.T},
    "{0} = {1}[1:2, ]": lambda x, y, entry: {0: y},
    "{0} = matrix({1}, 2, 2)": lambda x, y, entry: {0: y},
    "{0} = as.matrix({1}) * 1": lambda x, y, entry: {0: y},
    "{0} = ifelse(TRUE, {1}, {0})": lambda x, y, entry: {0: y},
    "{0} = cbind(list({1}))": lambda x, y, entry: {0: y},
    "{0} = same({1})": lambda x, y, entry: {0: y},
    '{0} = eval("same", {1})': lambda x, y, entry: {0: y},
    "{0} = marked({1})": lambda x, y, entry: {0: changed(y, (0, 0), -1)},
    "[{0}, {1}] = marked({1})": lambda x, y, entry: dict.fromkeys((0, 1), changed(y, (0, 0), -1)),
    "{0} += {1}": lambda x, y, entry: {0: x + y},
    "{0}[1, 2] = sum({1})": lambda x, y, entry: {0: changed(x, (0, 1), y.sum())},
    "{0}[2, 1] = 7": lambda x, y, entry: {0: changed(x, (1, 0), 7)},
    "{0}[1, 1] += 1": lambda x, y, entry: {0: changed(x, (0, 0), x[0, 0] + 1)},
    "{0}[2, ] = {1}[1, ]": lambda x, y, entry: {0: changed(x, 1, y[0])},
    "{0}[, ] = {1}": lambda x, y, entry: {0: y},
    "for (i in 1:2) {0}[i, 2] = i": lambda x, y, entry: {0: changed(x, (slice(None), 1), [1, 2])},
    "L = list({0})": lambda x, y, entry: {"L": x},
    "L[1] = {0}": lambda x, y, entry: {"L": x},
    "{0} = as.matrix(L[1])": lambda x, y, entry: {0: entry},
    "now = time()": lambda x, y, entry: {},
}
matrices = st.sampled_from("XYZ")


@pytest.mark.parametrize("small_cells", [100, 3, 0], ids=["at_once", "mixed", "recorded"])
@given(steps=st.lists(st.tuples(st.sampled_from(list(STEPS)), matrices, matrices), min_size=5, max_size=14))
def test_a_write_never_shows_through_another_name(dslc, thresholds, small_cells, steps):
    thresholds(small_cells=small_cells)
    lines = ['X = matrix("1 2 3 4", 2, 2); X[1, 1] = 5; Y = X + 10; Y[2, 2] = 0; Z = matrix(0, 2, 2); L = list(Z)']
    values = {
        "X": np.array([[5, 2], [3, 4]]),
        "Y": np.array([[15, 12], [13, 0]]),
        **dict.fromkeys("ZL", np.zeros((2, 2))),
    }
    for template, *pair in steps:
        lines.append(template.format(*pair))
        for target, value in STEPS[template](*map(values.get, [*pair, "L"])).items():
            values["L" if target == "L" else pair[target]] = value
    printed = dslc.prints(HELPERS + ";\n".join([*lines, "print(toString(rbind(X, Y, Z, as.matrix(L[1]))))"]))
    np.testing.assert_array_equal(np.loadtxt(printed), np.vstack([values[name] for name in "XYZL"]))
