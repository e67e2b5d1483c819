"""L$name and L[[key]], indexed values, repeated left operands, bare names of functions, and #@ float32."""

import io
from pathlib import Path

import numpy as np
import pytest

import dslc as api

MODEL = 'm = list(W=matrix("1 2 3 4", 2, 2), rate=0.5, blocks=list(list(b=1), list(b=2)), name="net")\n'
SQUARE = "square = function(matrix[double] A, double by = 1) return (double s) { s = by * sum(A ^ 2) }\n"


@pytest.mark.parametrize("flags", [[], ["--eager"]])
@pytest.mark.parametrize(
    ("statements", "shown", "expected"),
    [
        ("", 'm$name + m[["rate"]] + m[[3]][[2]]$b', "net0.52"),
        ("k = m; m$W[1, ] = m$W[2, ]", 'sum(m$W) + " " + sum(k$W)', "14.0 10.0"),
        ("W = m$W; W[1, 1] = 9; m$W[2, 2] = 0", 'sum(m$W) + " " + sum(W)', "6.0 18.0"),
        ("m$blocks[[2]]$b += 5; m$W[1, 2] += 1; m$rate += 1", "m$blocks[[2]]$b + sum(m$W) + m$rate", "19.5"),
        ("m$blocks[[3]] = list(b=7)", "length(m$blocks) + m$blocks[[3]]$b", "10"),
        ("m$one = list(1); m$rate = list(x=2)", "m$one[[1]] + m$rate$x + names(m)[[2]]", "3rate"),
        ('m[["a.b"]] = 1', 'names(m)[[5]] + hasName(m, "a.b") + hasName(m, "a")', "a.bTRUEFALSE"),
        ("L = list(); for (i in 1:70) L[[i]] = i; L$last = 0", "L[[70]] + names(L)[[1]] + L$last", "700"),
        ("[m$values, m$blocks[[1]]$V] = eigen(diag(seq(1, 2)))", "sum(m$values) + nrow(m$blocks[[1]]$V)", "5.0"),
        ("x = t(m$W)\n[a, b] = eigen(x + t(x))", "nrow(a)", "2"),
        ("m$blocks[1] = list(list(b=4))", "m$blocks[[1]]$b", "4"),
        ("m$self = m; m$rate = 1", "m$self$rate", "0.5"),
        ("break = m; break$rate = 2", "break$rate", "2"),
        ("F = as.frame(m$W); F$C2 = F$C1", "sum(as.matrix(F)) + names(F)[[2]]", "8.0C2"),
        ("F = as.frame(m$W); F$new = m$W[, 2]; F$too = F$C1", "sum(as.matrix(F)) + names(F)[[3]]", "20.0new"),
        ("n = 0; for (i in$n:3) n = n + i", "n", "5"),
        ("", "as.scalar((m$W * 2)[, 2][2, ] + t(m$W)[1, 2])", "11.0"),
        ("", "sum(colSums(m$W) / m$W > 2) + sum(bitwAnd(m$W[, 1], m$W))", "6.0"),
    ],
)
def test_entries(dslc, flags, statements, shown, expected):
    assert dslc.prints(f"{MODEL}{statements}\nprint({shown})", *flags, *["n=2"] * ("$n:" in statements)) == [expected]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = m$rat", "did you mean rate?"),
        ("m$block$b = 1", "did you mean blocks?"),
        ("x = m$W$a", "only a list has entries, but this is a 2x2 matrix"),
        ("m$rate$a = 1", "only a list has entries"),
        ("x = m[[5]]", "entry 5 is outside a list of 4"),
        ("m[[6]] = 1", "entry 6 is outside a list of 4"),
        ("x = m[[m$W]]", "the position of an entry must be an integer"),
        ('m[[""]] = 1', "cannot be empty"),
        ('m["new"] = 1', 'no entry named "new"'),
        ("x = as.frame(m$W)[[1]]", "by its name"),
        ("x = m$W + matrix(1, 1, 3)", "the sizes do not match"),
        ("m$f = function() {}", "a function needs a plain name"),
        ("parfor (i in 1:3) m[[1]] = i", "that turn i = 2 writes"),
        ("parfor (i in 1:2) m$W[i, 1] = i", "take it out before the loop"),
        ('x = m["W"] %*% m$W', "L[...] gives a list of one, and L$W the entry itself"),
        ('x = m["rate"] + 1', "and L$rate the entry itself"),
        ('m[["a.b"]] = 1; if (m[5]) x = 1', 'and L[["a.b"]] the entry itself'),
        ("x = m$blocks[2]$b", "and L[[i]] the entry itself"),
        ("x = t(m)", "L$name or L[[i]] gives one entry"),
        ("x = m$blocks$b", "pick one by its position"),
        ("x = m.W", "a list entry is L$name"),
        ("x = m$conv1.weight", '[["conv1.weight"]]'),
        ("x = m[[1:2]]", "L[1:2] gives several"),
        ("m$W = NULL", 'remove(L, "name")'),
        ("fresh$W = 1", "as in fresh = list()"),
        ('names(m) = list("a")', "names cannot be assigned"),
        ("x = names(m$W)", "only lists and frames have names"),
        ("for (block in m$blocks) x = 1", "use L[[i]]"),
        ("x = exists(m$W)", 'hasName(L, "name")'),
        ("F = as.frame(m$W); F$new = m$W", 'the new column "new" must be 2x1, but it is a 2x2 matrix'),
        ("x = grad(sum(m$W), m$W)", "pass the function's name, not its result"),
    ],
)
def test_refusals(dslc, statement, message):
    error = dslc.refuses(MODEL + statement)
    assert message in error
    assert "main.dml:2" in error


def test_gradients_pass_through_entries_and_repeated_left_operands(dslc):
    script = """
    loss = function(list[unknown] m, matrix[double] X) return (double s) {
      m$W[1, 1] = m$rate
      s = sum((m$W[1, ] - X) ^ 2)
    }
    [s, g] = grad(loss, list(W=matrix(1, 2, 2), rate=3.0), matrix("1 2 3 4", 2, 2))
    print(s + " " + g$rate + " " + toString(matrix(g$W, 1, 4), decimal=0))
    """
    assert dslc.prints(script)[0] == "14.0 4.0 0 -8 0 0"


def test_check_follows_sizes_through_entries(dslc):
    outcome = dslc.script(MODEL + "m$V = matrix(1, 3, 3); x = m$W %*% m$V; y = m$nope", command="check")
    assert "cannot multiply 2x2 by 3x3" in outcome.err
    assert 'no entry named "nope"' in outcome.err


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("[s, g] = grad(product, m, matrix(1, 3, 3))", "cannot multiply 2x2 by 3x3"),
        ("[s, g] = vjp(product, 1, m, X=m$W); x = g$W + matrix(1, 3, 3)", "2x2 and 3x3"),
        ("m$V = read($file); m$U = matrix(1, 3, 3); x = flatten(m)[[3]] + matrix(1, 5, 5)", " 0 warnings"),
        (
            'F = read($file, data_type="frame", rows=2, cols=2); F$a = m$W[, 1]; x = as.matrix(F) %*% seq(1, 3)',
            " 0 warnings",
        ),
    ],
)
def test_check_follows_sizes_through_gradients_and_claims_no_more_than_it_knows(dslc, script, warning):
    product = "product = function(list[unknown] m, matrix[double] X) return (double s) { s = sum(m$W %*% X) }\n"
    assert warning in dslc.script(MODEL + product + script, command="check").err


def test_a_result_may_have_the_name_of_its_function(dslc):
    loop = "X = matrix(3, 1, 1); for (i in 1:2) { [square, X] = grad(square, X); square = square(X) }\n"
    assert dslc.prints(f"{SQUARE}{loop}print(square)") == ["144.0"]
    session = api.Session()
    session.run(SQUARE + loop)
    session.run("[square, X] = grad(square, X)")
    assert session["X"] == 24


def test_the_prompt_describes_an_entry(dslc, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(MODEL + "?m$blocks[[2]]\n?m$nope\n"))
    outcome = dslc.command("repl")
    assert "m$blocks[[2]] is an entry: list of 1" in outcome.out
    assert "there is no entry m$nope" in outcome.err


def test_bare_names(dslc):
    script = """source("nn/layers/relu.dml") as relu
    X = matrix(3, 1, 1)
    [s, G] = grad(square, X, by=2)
    [Y, D] = vjp(relu::forward, 5 * X, X)
    print(as.scalar(G + D + eval(square, X) + eval(square, list(X, 2)) + eval(abs, -X)))
    gap = gradcheck(relu, X="2x2") + gradcheck(relu::forward, X="2x2")
    """
    assert dslc.prints(SQUARE + script)[0] == "57.0"


def test_a_variable_hides_a_function(dslc):
    assert dslc.prints(SQUARE + 'square = "abs"; print(as.scalar(eval(square, -2)))') == ["2.0"]


def test_a_bare_name_in_a_module_is_that_of_the_module(dslc):
    Path("lib.dml").write_text(SQUARE + "run = function() return (double s) { [s, g] = grad(square, matrix(3, 1, 1)) }")
    script = (
        'source("lib.dml") as lib; square = function(matrix[double] A) return (double s) { s = 0 }; print(lib::run())'
    )
    assert dslc.prints(script) == ["9.0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("grad(sqare, X)", "did you mean square?"),
        ("grad(square, X, 1, 2)", "square takes 2 arguments, but gets 3"),
        ("eval(square, X, bye=2)", "no parameter bye"),
        ("grad(broken, X)", "undefined variable nothing"),
        ("gradcheck(relu)", "unknown prefix relu"),
    ],
)
def test_bare_names_are_checked_before_the_run(dslc, call, message):
    broken = "broken = function(matrix[double] A) return (double s) { s = nothing }\n"
    outcome = dslc.script(f'{SQUARE}{broken}print("ran"); X = matrix(1, 1, 1); s = {call}')
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err


THIRD = "/* A third. */\n#@ float32\nX = matrix(1, 1, 1) / 3; print(as.scalar(X))"


def test_a_script_sets_its_precision(dslc):
    Path("dslc.toml").write_text('precision = "float64"')
    assert dslc.prints(THIRD) == [str(float(np.float32(1 / 3)))]
    assert dslc.prints(THIRD, "--precision", "float64") == [str(1 / 3)]
    assert api.run(THIRD)["X"].dtype == np.float32
    assert api.run("main.dml", precision="float64")["X"].dtype == np.float64


def test_a_session_says_that_it_keeps_its_precision(capsys):
    api.Session().run(THIRD)
    assert "keeps its precision, float64" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("script", "message"),
    [("x = 1\n#@ float32", "above the first"), ("#@ float32\n#@ float64", "one precision"), ("#@ float16", "unknown")],
)
def test_a_precision_that_would_be_ignored_is_an_error(dslc, script, message):
    assert message in dslc.refuses(script)
