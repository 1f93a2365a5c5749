"""The estimators in scikit-learn's searches."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from spkcore import WLDA, GaussianPLDA, InputError, LengthNorm, eer_scorer
from tests.vector_data import generate_vectors


@pytest.fixture(scope="module")
def data():
    return generate_vectors([6] * 40, 10)


def compute_reference_eer(score_matrix, y):
    first, second = np.triu_indices(len(y), 1)
    false_alarm, hit, _ = roc_curve(y[first] == y[second], score_matrix[first, second], drop_intermediate=False)
    return np.interp(0, false_alarm + hit - 1, false_alarm)


@pytest.mark.parametrize("scoring", [None, eer_scorer])
def test_grid_search_selects_informative_dimension(data, scoring):
    X, y = data
    pipeline = make_pipeline(WLDA(), LengthNorm(), GaussianPLDA())
    grid = {"wlda__n_components": np.array([2, 8]), "wlda__n": [0, 2]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=GroupKFold(2), error_score="raise")
    assert search.fit(X, y, groups=y).best_params_["wlda__n_components"] == 8


def test_eer_scorer_uses_llr_of_last_step(data):
    X, y = data
    projected = WLDA(5).fit_transform(X, y)
    plda = GaussianPLDA().fit(projected, y)
    expected = pytest.approx(-compute_reference_eer(plda.llr(projected, projected), y))
    frame = pd.DataFrame(X).add_prefix("x")
    assert eer_scorer(plda, projected, y) == expected
    assert eer_scorer(make_pipeline(WLDA(5), GaussianPLDA()).fit(X, y), X, y) == expected
    assert eer_scorer(make_pipeline(WLDA(5), make_pipeline(GaussianPLDA())).fit(frame, y), frame, y) == expected


def test_eer_scorer_uses_cosine_for_transformers(data):
    X, y = data
    pipeline = make_pipeline(WLDA(5), LengthNorm()).fit(X, y)
    expected = compute_reference_eer(cosine_similarity(pipeline.transform(X)), y)
    assert eer_scorer(pipeline, X, y) == pytest.approx(-expected)


def test_eer_scorer_needs_both_trial_types(data):
    X, y = data
    plda = GaussianPLDA().fit(X, y)
    for speakers in (np.arange(len(X)), np.zeros(len(X))):
        with pytest.raises(InputError, match="y must hold at least two speakers"):
            eer_scorer(plda, X, speakers)
