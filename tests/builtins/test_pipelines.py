"""Running, fitting and searching for cleaning pipelines."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder

import dslc

SCORERS = """
fit = function(matrix[double] X, matrix[double] Y, matrix[double] Xtest, matrix[double] Ytest, matrix[double] Xorig,
    matrix[double] evalFunHp) return (matrix[double] result) {
  reg = replace(target=evalFunHp, pattern=NaN, replacement=1e-9)
  B = lmDS(X=X, y=Y, icpt=1, reg=as.scalar(reg), verbose=FALSE)
  result = cbind(as.matrix(-mean(abs(lmPredict(Xtest, B) - Ytest))), reg)
}
"""
# The apply function, the flags for mask, fd, labels, verbose and columns, and each argument's default, type and range.
STEPS = {
    "imputeByMean": ("imputeByMeanApply", "10002", []),
    "imputeByMedian": ("imputeByMedianApply", "10002", []),
    "fillDefault": ("fillDefaultApply", "00002", []),
    "forward_fill": ("forward_fill", "00012", [(1, "BOOL", 0, 1)]),
    "imputeByFd": ("imputeByFdApply", "01001", [(0.8, "FP", 0.6, 0.9)]),
    "mice": ("miceApply", "10012", [(1, "INT", 1, 2), (0, "FP", 0, 0.1)]),
    "winsorize": ("winsorizeApply", "00010", [(0.001, "FP", 0, 0.1), (0.999, "FP", 0.8, 1)]),
    "outlierByIQR": ("outlierByIQRApply", "00010", [(1.5, "FP", 1, 7), (2, "INT", 2, 2), (1, "INT", 1, 1)]),
    "scale": ("scaleApply", "00000", [(1, "BOOL", 0, 1), (0, "BOOL", 0, 1)]),
    "dummycoding": ("dummycodingApply", "10002", []),
    "frequencyEncode": ("frequencyEncodeApply", "10002", []),
    "WoE": ("WoEApply", "10102", []),
    "pca": ("pca_predict", "00002", [(1, "INT", 1, 2), (1, "BOOL", 1, 1), (0, "BOOL", 0, 0)]),
    "underSampling": ("NA", "00102", [(0.5, "FP", 0.1, 0.6)]),
    "flipLabels": ("NA", "00112", [(0.5, "FP", 0.6, 1), (3, "INT", 1, 5)]),
    "SMOTE": ("NA", "10112", [(180, "INT", 100, 500)]),
}
NO_SETTINGS = np.array([[nan]])


def text(rows):
    return pd.DataFrame(rows, dtype=object).map(lambda cell: None if cell is None else str(cell)).add_prefix("c")


def parameters():
    rows = []
    for name, (applier, flags, arguments) in STEPS.items():
        defaults = [*(each[0] for each in arguments), *[None] * (4 - len(arguments))]
        ranges = [end for each in arguments for end in each[2:]]
        rows.append([applier, name, len(arguments), *flags, *defaults, *(each[1] for each in arguments), *ranges])
    return text([row + [None] * (24 - len(row)) for row in rows])


def pipeline(*names):
    """The steps, their apply functions and their default settings."""
    settings = np.zeros((len(names), 9))
    for row, name in zip(settings, names, strict=True):
        _, flags, arguments = STEPS[name]
        row[: len(arguments) + 1] = [len(arguments), *(each[0] for each in arguments)]
        row[-5:] = list(map(int, flags))
    return text([names]), text([[STEPS[name][0] for name in names]]), settings


@pytest.fixture(scope="module")
def function():
    session = dslc.Session(seed=1)
    session.run(SCORERS)
    return session.function


@pytest.fixture(scope="module")
def execute(function):
    def run(names, X, y, test, mask):
        steps, appliers, settings = pipeline(*names)
        X, test, mask, y = (np.array(each, float) for each in (X, test, [mask], np.c_[y]))
        meta = {"mask": mask, "fd": mask, "applyFunc": appliers}
        notes = np.zeros((1, len(names) + 1))
        arguments = steps, X, y, test, np.zeros((len(test), 1)), meta, settings, notes, notes, 5, True, False
        return function("executePipeline")(*arguments, 1, len(names))

    return run


@pytest.fixture(scope="module")
def dirty():
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=120), rng.choice(["red", "Red", "blue"], 120)
    price = 3 * size + 2 * (colour == "blue") + 0.1 * rng.normal(size=120)
    size[::12], size[5::20] = 999999999, nan
    return pd.DataFrame({"size": size, "colour": colour, "price": price})


def error(X, y, train, test):
    return -abs(LinearRegression().fit(X[train], y[train]).predict(X[test]) - y[test]).mean()


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        (["outlierByIQR", "imputeByMean"], [[1, 1], [3, 1], [3, 2], [3, 1], [5, 1]], [[3, 1], [3, 2]]),
        (["fillDefault", "scale"], [[-201, 1], [797, 1], [-199, 2], [-199, 2], [-197, 1]], [[797, 2], [797, 2]]),
        (["forward_fill"], [[1, 1], [999, 1], [3, 2], [3, 2], [5, 1]], [[999, 2], [999, 2]]),
        (["frequencyEncode"], [[1, 0.6], [999, 0.6], [3, 0.2], [3, nan], [5, 0.6]], [[999, nan], [nan, 0.2]]),
        (["WoE"], [[1, 0.918], [999, 0.918], [3, 0], [3, nan], [5, 0.918]], [[999, nan], [nan, 0]]),
        (
            ["dummycoding"],
            [[1, 1, 0, 0], [999, 1, 0, 0], [3, 0, 1, 0], [3, 0, 0, 1], [5, 1, 0, 0]],
            [[999, 0, 0, 1], [0, 0, 1, 0]],
        ),
    ],
)
def test_steps_are_fitted_and_repeated(execute, names, train, test):
    X = [[1, 1], [999, 1], [3, 2], [3, nan], [5, 1]]
    cleaned, _, repeated, *_ = execute(names, X, [1, 2, 1, 1, 1], [[999, nan], [nan, 2]], [0, 1])
    shift = [0.2 * ("scale" in names), *[0] * (cleaned.shape[1] - 1)]
    assert_allclose(cleaned + shift, train, atol=1e-3)
    assert_allclose(repeated + shift, np.array(test) - [[0], [1]] * np.sign(shift), atol=1e-3)


def test_dependencies_fill_gaps_and_changes_are_counted(execute):
    X = [[0.5, 1, 7], [0.6, 1, 7], [0.7, 1, nan], [0.8, 2, 8]]
    cleaned, _, test, _, _, noted, counted, changed, _ = execute(
        ["imputeByFd"], X, [1] * 4, [[0, 2, nan], [0, 3, 9]], [0, 1, 1]
    )
    assert cleaned[:, 2].tolist() == [7, 7, 7, 8]
    assert test.tolist() == [[0, 2, 8], [0, 3, 9]]
    assert (noted[0, 0], counted[0, 0], changed) == (0.8, 1, 1)


@pytest.mark.parametrize(("name", "sizes"), [("underSampling", [5, 4]), ("SMOTE", [10, 12]), ("flipLabels", [11, 3])])
def test_steps_that_change_the_labels(execute, name, sizes):
    X, y = np.c_[np.r_[:10, 1, 30:33]], np.repeat([1, 2], [10, 4])
    rows, labels, test, *_ = execute([name], X, y, X, [0])
    assert np.bincount(labels.ravel().astype(int))[1:].tolist() == sizes
    assert len(rows) == sum(sizes)
    assert_array_equal(test, X)


def test_a_projection_after_chained_equations(execute):
    X = [[1, 2], [2, 4], [3, nan], [4, 8], [5, 10]]
    cleaned, _, test, *_ = execute(["mice", "pca", "imputeByMean"], X, [1] * 5, [[0, nan]], [0, 0])
    assert_allclose(np.r_[test, cleaned].ravel(), np.arange(-3, 3) * 5**0.5, atol=1e-2)


def test_fit_and_apply(function, dirty):
    steps, appliers, settings = pipeline("outlierByIQR", "imputeByMean", "dummycoding")
    chosen = {"pip": steps, "applyFunc": appliers, "hp": np.r_[settings.size, settings.ravel(), 0, 0][None]}
    scores, train, test, external, internal = function("fit_pipeline")(
        dirty[:90], dirty[90:], evaluationFunc="fit", evalFunHp=NO_SETTINGS, correctTypos=True, **chosen
    )
    size = dirty[["size"]].to_numpy()
    low, high = np.nanquantile(size[:90], [0.25, 0.75], method="inverted_cdf")
    size = np.where(abs(size - (low + high) / 2) > 2 * (high - low), nan, size)
    colours = dirty.colour.str.lower()
    encoder = OneHotEncoder(categories=[list(colours.unique())], sparse_output=False)
    X = np.c_[SimpleImputer().fit(size[:90]).transform(size), encoder.fit_transform(colours.to_frame())]
    y = dirty.price.to_numpy()
    assert_allclose(np.r_[train, test], np.c_[X, y])
    assert scores[0, 2] == pytest.approx(error(X, y, slice(90), slice(90, None)))
    assert scores[0, 0] < min(scores[0, 1:]) - 1
    fresh = function("apply_pipeline")(
        dirty.iloc[90:, :2], isLastLabel=False, exState=external, iState=internal, **chosen
    )
    assert_allclose(fresh, X[90:])


def test_bandit_tunes_the_arguments(function, dirty):
    X, y = dirty[["size"]].fillna(0).to_numpy(), dirty[["price"]].to_numpy()
    meta = {"mask": np.zeros((1, 1)), "fd": np.zeros((1, 1))}
    candidates = text([["imputeByMean", 0], ["winsorize", "imputeByMean"]])
    arguments = X, y, X, y, meta, "fit", NO_SETTINGS, candidates, np.zeros((1, 1)), candidates, parameters()
    steps, settings, scores, appliers = function("bandit")(*arguments, 2, 8, -9.0, False, seed=1, verbose=False)
    assert steps.to_numpy().tolist() == [["winsorize", "imputeByMean"]] * 2
    assert appliers.iloc[0].tolist() == ["winsorizeApply", "imputeByMeanApply"]
    clipped = X.clip(*np.quantile(X, settings[0, 2:4], method="inverted_cdf"))
    assert scores[0, 0] == pytest.approx(error(clipped, y, slice(None), slice(None)))
    assert scores[0, 0] >= scores[1, 0] > error(X, y, slice(None), slice(None)) + 0.5


@pytest.mark.parametrize("cv", [True, False])
def test_the_search_finds_what_fit_pipeline_confirms(function, dirty, cv):
    dirty = dirty.assign(size=dirty["size"].clip(upper=500))
    primitives = text([[None, "imputeByMean", "outlierByIQR", None, "scale", "SMOTE"]])
    common = {"evaluationFunc": "fit", "evalFunHp": NO_SETTINGS, "cvk": 2}
    steps, settings, scores, baseline, tuned, appliers = function("topk_cleaning")(
        dirty[:90], dirty[90:], primitives=primitives, parameters=parameters(), topK=2, resource_val=2, max_iter=3,
        seed=1, cv=cv, enablePruning=cv, **common
    )  # fmt: skip
    X, y = np.c_[dirty["size"].fillna(1), pd.get_dummies(dirty.colour)].astype(float), dirty.price.to_numpy()
    splits = KFold(2).split(X[:90]) if cv else [(slice(90), slice(90, None))]
    assert baseline == pytest.approx(np.mean([error(X, y, *split) for split in splits]))
    assert tuned == 1e-9
    assert scores[0, 0] >= scores[1, 0] > baseline + 0.5
    confirmed = function("fit_pipeline")(dirty[:90], dirty[90:], pip=steps, applyFunc=appliers, hp=settings, **common)[
        0
    ]
    assert confirmed[0, 1 if cv else 2] == pytest.approx(scores[0, 0])
