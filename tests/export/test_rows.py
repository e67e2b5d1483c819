"""A model is right for every number of rows, or else it is refused at its line."""

from pathlib import Path

import pytest

from tests.export.exporting import FILE, assert_agrees, normal, run, script


@pytest.mark.parametrize(
    "body",
    [
        "Y = X / N + sqrt(N) + 0.1 * N + log(N + 1) + N ^ 2 + 2 ^ -N",
        "Y = X * min(N, 8) + max(N, 20) + abs(N - 50) + N %% 7 + N %/% 2 + ceil(N / 4)",
        "Y = X * (N == 50) + ifelse(N > 100, 1, 2) + ifelse(N - 50, 1, 2) + (!(N - 50)) + (N * N != 2500)",
        "Y = matrix(1 / N, 1, N) %*% X + as.matrix(N) + as.double(N)",
        "Y = matrix(X %*% t(X), N * N, 1) / length(X)",
        "Y = X; if (N >= 1 & length(X) / N == 6 && N != 0.5) Y = -X",
        "sizes = list(rows=2 * N); Y = matrix(X, sizes$rows, 3)",
        "Y = X; if (sum(model[[1]]) < 99) Y = X * as.scalar(model[[1]][2, 3])",
        "Y = X; k = 0; while (k < 3) { k = k + 1; Y = Y %*% model[[1]]; if (k == 2) break }",
        "Y = X + rand(rows=1, cols=6, seed=3); print(sum(X))",
        "P = matrix(0, 1, 6); for (j in 1:6) P[1, j] = j / 7; Y = X + P",
        "Y = N",
        "Y = X / (2 ^ 70 * N) * 2 ^ 70",
        "Y = X * ifelse(sum(X) > 0, 1, -N)",
    ],
)
def test_the_number_of_rows_is_followed(body):
    assert_agrees(script(f"N = nrow(X); {body}; out = list(Y)"), normal(6), example=1, rows=(1, 4, 50, 101))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("if (sum(X) > 0) X = -X", "this branch: it depends on the data"),
        ("while (max(X) > 1) X = X / 2", "this branch: it depends on the data"),
        ("for (i in 1:sum(X > 0)) X = X / 2", "it depends on the data"),
        ("X = X[, as.scalar(X[1, 1] > 0) + 1]", "it depends on the data"),
        ("if (N > 1) X = -X", "this branch: it depends on the number of rows"),
        ("if (N == 50) X = -X", "this branch: it depends on the number of rows"),
        ("if (N - 50) X = -X", "this branch: it depends on the number of rows"),
        ("if (N > 1e9) X = -X", "this branch: it depends on the number of rows"),
        ("if ((N - 10) * (N - 20) < 0) X = -X", "this branch: it depends on the number of rows"),
        ("for (i in 1:N) X[i, ] = X[i, ] * i", "this loop: it depends on the number of rows"),
        ("X = X[1:min(N, 1000), ]", "it depends on the number of rows"),
        ("X = X[seq(1, N, 100), ]", "seq: it depends on the number of rows"),
        ("X = X + matrix(1, 2, 6)", "it fails for 3 rows: the sizes do not match"),
        ("X = X[2, ]", "it fails for 1 row: row 2 is outside"),
        ("X = X + model[[1]][1:N, ]", "it fails for 64 rows"),
        ("X = table(seq(1, N), X[, 1])", "table: its size depends on the data"),
        ("X = order(target=X, by=1)", "order: ONNX has no operator for it"),
        ('X = removeEmpty(target=X, margin="rows")', "removeEmpty: ONNX has no operator for it"),
        ("X = X * rand(rows=N, cols=6, min=1, max=1, sparsity=0.5, seed=1)", "draws random numbers"),
        ("X = X + rand(rows=1, cols=6)", "draws random numbers"),
        ("X = max_pool(t(X), input_shape=[6, 1, N, 1], pool_size=[N, 1])", "cannot follow the number of rows"),
    ],
)
def test_a_refusal_names_its_line(dslc, line, message):
    text = script(f"N = nrow(X)\n{line}\nout = list(X)") + f'writeOnnx(predict, "{FILE}", make(), matrix(1, 2, 6))'
    error = dslc.refuses(text)
    assert error.startswith("main.dml:4:")
    assert message in error
    assert not Path(FILE).exists()


def test_dropout_in_training_is_refused_with_the_calls_that_led_to_it(dslc):
    text = script("out = list(dropout::apply(X, 0.5))", sources=["layers/dropout"])
    error = dslc.refuses(text + f'writeOnnx("predict", "{FILE}", make(), matrix(1, 2, 6))')
    for part in ("switch dropout off", "in dropout::apply, called at main.dml:4", "in predict, called at main.dml:6"):
        assert part in error


def test_a_model_that_counts_rows_refuses_inputs_that_differ_in_them():
    model = assert_agrees(script("out = list(colMeans(X), colMeans(Y))", inputs="X Y"), normal(6, 2))
    with pytest.raises(Exception, match="Concat"):
        run(model, *normal(6)(3), *normal(2)(4))
