"""Normal distributions, factors and codebooks, against scikit-learn and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

MODELS = {"VVV": "full", "EEE": "tied", "VVI": "diag", "VII": "spherical"}


@pytest.fixture
def blobs(rng):
    return np.r_[rng.normal(size=(90, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 0.5]], rng.normal(3, 1.2, size=(60, 3))]


@pytest.mark.parametrize("model", MODELS)
def test_gmm(dml, blobs, model):
    fit = GaussianMixture(2, covariance_type=MODELS[model], tol=1e-12, random_state=0).fit(blobs)
    labels, chances, df, bic, mu, factors, weight = dml("gmm", blobs, 2, model, tol=1e-12, seed=1)
    ours = cdist(fit.means_, mu).argmin(axis=1)
    assert_allclose(mu[ours], fit.means_, atol=1e-4)
    assert_allclose(chances[:, ours], fit.predict_proba(blobs), atol=1e-4)
    assert (df, bic) == pytest.approx((fit._n_parameters(), fit.bic(blobs)))
    assert_array_equal(dml("gmmPredict", blobs, weight, mu, factors, model)[0], labels)
    theirs = fit.precisions_cholesky_.reshape(factors.shape)
    predicted = dml("gmmPredict", blobs, fit.weights_[None], fit.means_, theirs, model)[1]
    assert_allclose(predicted, fit.predict_proba(blobs), atol=1e-12)


@pytest.mark.parametrize("model", ["VVV", "VVI"])
def test_gmm_beside_a_constant_timestamp_and_a_placeholder(dml, blobs, model):
    X = np.c_[np.r_[blobs, [[999999999, 0, 0]]], np.full(151, 1.7e12 + 0.1)]
    fit = GaussianMixture(2, covariance_type=MODELS[model], tol=1e-12, random_state=0).fit(blobs)
    _, _, df, _, mu, _, _ = dml("gmm", X, 3, model, tol=1e-12, seed=1)
    assert df == {"VVV": 44, "VVI": 26}[model]
    assert_allclose(np.sort(mu[:, 0]), [*np.sort(fit.means_[:, 0]), 999999999], atol=1e-4)


def test_gmm_from_a_random_start(dml, blobs):
    bic = dml("gmm", blobs, 2, "VII", "random", tol=1e-10, seed=1)[3]
    assert bic == pytest.approx(GaussianMixture(2, covariance_type="spherical", tol=1e-10).fit(blobs).bic(blobs))


def test_gaussian_classifier(dml, blobs):
    X, y = np.c_[blobs + 1e6, np.full(150, 0.1)], np.repeat([1, 3], [90, 60])
    priors, means, inverses, determinants = dml("gaussianClassifier", X, y, 1e-3)
    covariances = [np.cov(X[y == label].T) for label in (1, 3)]
    covariances = np.array(covariances) + 1e-3 * np.max(covariances) * np.eye(4)
    assert priors.ravel().tolist() == [0.6, 0, 0.4]
    assert_allclose(means[::2], [X[:90].mean(axis=0), X[90:].mean(axis=0)])
    assert_allclose(inverses[::2], np.linalg.inv(covariances), atol=1e-6)
    assert_allclose(determinants[::2, 0], np.linalg.det(covariances))
    assert float(dml.printed.split()[-1].rstrip("%")) > 95


@pytest.mark.parametrize("placeholder", [0, 999999999])
def test_ppca(dml, rng, placeholder):
    X = rng.normal(size=(80, 30)) * 0.7 ** np.arange(30) @ linalg.orth(rng.normal(size=(30, 30)))
    X[:, 1], X[0, 2] = 2024, placeholder
    scores, directions = dml("ppca", X, 3)
    assert_allclose(directions.T, PCA(3, svd_solver="full").fit(X).components_, atol=1e-4)
    assert_allclose(scores, X @ directions)


def test_gnmf_recovers_a_product(dml, rng):
    X = rng.random((20, 2)) @ rng.random((2, 12))
    X[3] = 0
    W, H = dml("gnmf", X, 2, maxi=500)
    assert min(W.min(), H.min()) >= 0
    assert_allclose(W @ H, X, atol=0.03)


@pytest.mark.parametrize("separate", [True, False])
def test_quantize_by_cluster_is_exact_on_few_patterns(dml, rng, separate):
    X = rng.normal(size=(3, 5))[rng.integers(3, size=40)]
    codebook, codes, _ = dml("quantizeByCluster", X, 4, 3, runs=2, separate=separate, seed=1)
    assert_allclose(codebook[codes.astype(int) - 1].reshape(40, 8), np.c_[X, np.zeros((40, 3))], atol=1e-12)


def test_quantize_by_cluster_balances_principal_directions(dml, rng):
    X = rng.normal(size=(60, 4)) * [0.8, 0.4, 0.2, 0.1] @ linalg.orth(rng.normal(size=(4, 4)))
    codebook, codes, R = dml("quantizeByCluster", X, 2, 3, runs=1, space_decomp=True, seed=1)
    assert abs(R @ PCA().fit(X).components_.T).round(6).argmax(axis=1).tolist() == [1, 2, 0, 3]
    assert_array_equal(codes[:, 0], cdist(X @ R[:2].T, codebook[:3]).argmin(axis=1) + 1)


@pytest.mark.parametrize("strategy", ["COMMON", "DML"])
def test_sqrt_matrix(dml, strategy):
    assert_allclose(dml("sqrtMatrix", [[4, 4], [0, 4]], strategy), [[2, 1], [0, 2]])
