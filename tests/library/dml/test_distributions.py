"""The distribution functions on matrices."""

import numpy as np
import pytest
from scipy import special, stats

from tests.library.dml.support import call, close
from tests.running import Module

ROW = np.array([[0.5, 2, 7]])
LAWS = {
    "norm": ({"mean": -ROW, "sd": 2.0}, stats.norm(-ROW, 2)),
    "exp": ({"rate": ROW}, stats.expon(scale=1 / ROW)),
    "chisq": ({"df": 3}, stats.chi2(3)),
    "t": ({"df": ROW}, stats.t(ROW)),
    "f": ({"df1": 4, "df2": ROW}, stats.f(4, ROW)),
}


@pytest.mark.usefixtures("plan_everything")
@pytest.mark.parametrize("name", LAWS)
def test_each_cell_has_its_probability_and_its_quantile(name):
    parameters, law = LAWS[name]
    values, shares = np.array([[-np.inf, -1, 0], [0.3, 4, np.inf]]), np.array([[0, 0.1, 0.5], [0.9, 1, np.nan]])
    dist = name.replace("norm", "normal")
    close(call(f"p{name}", values, **parameters), law.cdf(values))
    close(call("cdf", values, dist, lower__tail=False, **parameters), law.sf(values))
    close(call(f"q{name}", shares, **parameters), law.ppf(shares))
    close(call("icdf", shares, dist, **parameters), law.ppf(shares))


def test_a_scalar_target_may_meet_a_matrix_of_parameters():
    close(call("pt", 1, ROW), stats.t(ROW).cdf(1))
    close(call("qnorm", 0.9, sd=ROW), stats.norm(0, ROW).ppf(0.9))


def test_a_cell_out_of_range_gives_nan():
    for name in ("qnorm", "qexp"):
        assert np.isnan(call(name, np.array([[-0.1, 1.1]]))).all()
    assert np.isnan(call("pnorm", 1, sd=np.array([[0.0, -1]]))).all()
    assert np.isnan(call("pexp", 1, np.array([[0.0, -1]]))).all()


@pytest.mark.usefixtures("compile_everything")
@pytest.mark.parametrize(("precision", "reach"), [("float64", 37), ("float32", 12)])
@pytest.mark.parametrize("eager", [False, True])
def test_the_normal_tail_keeps_its_digits(precision, reach, eager):
    x = np.r_[np.linspace(-reach, reach, 999), 0, -1e30, 1e30].astype(precision)[:, None]
    (found,), wanted = Module(precision=precision, eager=eager).call("pnorm", x), special.ndtr(x.astype(float))
    # Rounding the square of x costs that many last places, here and in SciPy.
    assert (abs(found - wanted)[:-3] <= (np.finfo(precision).eps * (6 + x[:-3] ** 2) * wanted[:-3])).all()
    assert found[-3:, 0].tolist() == [0.5, 0, 1]


def test_pnorm_fuses_and_check_follows_sizes(dslc):
    script = "X = rand(rows=300, cols=400)\nprint(sum(X * pnorm(X)))"
    plan = dslc.script(script, command="explain").out
    assert any("normal_cdf" in line and "not stored" in line for line in plan.splitlines())
    assert "300x400" in dslc.script(script.replace("* pnorm(X)", "%*% pt(X, $df)"), command="check").err


def test_only_the_normal_distribution_has_a_gradient(dslc):
    script = 'f = function(matrix[double] X) return (double y) { y = sum(pt(X, 3)) }\n[y, dX] = grad("f", seq(1, 2))'
    assert "pt has no gradient" in dslc.refuses(script)
