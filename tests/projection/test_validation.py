"""The scikit-learn conventions of all estimators, and their errors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from spkcore import (
    LDA,
    MFD,
    NAP,
    SNLDA,
    SNWLDA,
    WCCN,
    WLDA,
    WMFD,
    Fishervoice,
    GaussianPLDA,
    HeavyTailedPLDA,
    InputError,
    LengthNorm,
)
from tests.vector_data import generate_vectors

TRANSFORMER_CLASSES = [LDA, WLDA, MFD, WMFD, SNLDA, SNWLDA, WCCN, NAP, Fishervoice, LengthNorm]
PLDA_CLASSES = [GaussianPLDA, HeavyTailedPLDA]
COLUMN_LABELS = [list("abcde"), list(range(5))]


@pytest.fixture(scope="module")
def data():
    return generate_vectors([4] * 10, 5)


@parametrize_with_checks([estimator_class() for estimator_class in TRANSFORMER_CLASSES + PLDA_CLASSES])
def test_sklearn_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, check_array_api_input is skipped.
    check(estimator)


@pytest.mark.parametrize("estimator_class", [LDA, NAP, LengthNorm, GaussianPLDA])
def test_sklearn_column_name_check(estimator_class):
    check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class())


@pytest.mark.parametrize("estimator_class", TRANSFORMER_CLASSES)
@pytest.mark.parametrize("columns", COLUMN_LABELS)
def test_transform_refuses_reordered_columns(data, estimator_class, columns):
    X, y = data
    frame = pd.DataFrame(X, columns=columns)
    estimator = estimator_class().fit(frame, y)
    np.testing.assert_allclose(estimator.transform(frame), estimator_class().fit_transform(X, y), atol=1e-8)
    with pytest.raises(InputError, match="same order"):
        estimator.transform(frame[columns[::-1]])


@pytest.mark.parametrize("estimator_class", PLDA_CLASSES)
@pytest.mark.parametrize("columns", COLUMN_LABELS)
def test_plda_refuses_reordered_columns(data, estimator_class, columns):
    X, y = data
    frame = pd.DataFrame(X, columns=columns)
    reordered = frame[columns[::-1]]
    estimator = estimator_class().fit(frame, y)
    np.testing.assert_allclose(estimator.llr(frame, frame.iloc[0]), estimator.llr(X, X[0]))
    for enrollment in (reordered, [frame, reordered], reordered.iloc[0]):
        with pytest.raises(InputError, match="enrol must have the columns"):
            estimator.llr(enrollment, frame)
    with pytest.raises(InputError, match="test must have the columns"):
        estimator.llr(frame, reordered)
    with pytest.raises(InputError, match="same order"):
        estimator.score(reordered, y)


@pytest.mark.parametrize(
    "estimator, message",
    [
        (LDA(0), "n_components must be at least 1, got 0"),
        (LDA(2.5), "n_components must be an integer, got 2.5"),
        (LDA(shrinkage=2), "shrinkage must be at least 0 and at most 1, got 2"),
        (WLDA(n=-1), "n must be at least 0 and at most 100, got -1"),
        (WLDA(n=np.nan), "n must be at least 0 and at most 100, got nan"),
        (WLDA(distance="city"), "distance must be 'euclidean' or 'mahalanobis', got 'city'"),
        (Fishervoice(n_neighbors=0), "n_neighbors must be at least 1, got 0"),
        (Fishervoice(n_pca=-3), "n_pca must be at least 1, got -3"),
        (Fishervoice(n_whitened=0), "n_whitened must be at least 1, got 0"),
        (Fishervoice(alpha="high"), "alpha must be a number, got 'high'"),
        (NAP(0), "n_directions must be at least 1, got 0"),
        (NAP(99), "The vectors allow 4 nuisance directions, but 99 were requested with n_directions"),
        (GaussianPLDA(0), "n_eigenvoices must be at least 1, got 0"),
        (GaussianPLDA(max_iter=-1), "max_iter must be at least 0, got -1"),
        (GaussianPLDA(length_norm="maybe"), "length_norm must be True or False, got 'maybe'"),
        (HeavyTailedPLDA(nu=0), "nu must be above 0 and at most 1e+09, got 0"),
    ],
)
def test_parameter_error_names_argument(data, estimator, message):
    with pytest.raises(InputError) as error:
        estimator.fit(*data)
    assert str(error.value) == f"{message}."


def test_input_error_names_argument(data):
    X, y = data
    with pytest.raises(InputError, match="y must hold one label for each of the 40 rows of X"):
        LDA().fit(X, y[1:])
    with pytest.raises(InputError, match="sources must hold one label"):
        LDA().fit(X, y, sources=[1, 2])
    with pytest.raises(InputError, match="channels has no label for row 39"):
        SNLDA().fit(X, y, channels=["mic"] * 39 + [np.nan])
    with pytest.raises(InputError, match="Row 0 of the vectors in X holds NaN"):
        LDA().fit(X * np.nan, y)
    with pytest.raises(InputError, match="vectors in test have 3 dimensions, but the model takes 5"):
        GaussianPLDA().fit(X, y).llr(X, X[:, :3])


def test_clone_preserves_parameters():
    assert clone(Fishervoice(3, alpha=5)).get_params()["alpha"] == 5
