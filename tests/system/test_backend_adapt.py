"""Unsupervised adaptation of a back end."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from spkcore.config import BackendConfig
from spkcore.system.backend_adapt import adapt
from spkcore.system.backend_fit import fit_backend
from tests.vector_data import build_vector_set, generate_vectors


@pytest.mark.parametrize("scorer, score_norm", [("cosine", "none"), ("plda", "s-norm"), ("ht-plda", "none")])
def test_adaptation_gain_grows_with_speaker_count(scorer, score_norm):
    X, y = generate_vectors([4] * 500, 60)
    rng = np.random.default_rng(1)
    X += 2 * rng.normal(size=X.shape)
    is_train = y < 200
    is_test = y >= 440
    config = BackendConfig(dimension=60, scorer=scorer, score_norm=score_norm)
    backend = fit_backend(config, build_vector_set(X[is_train], y[is_train]))
    shifted = X + 1.5 * rng.normal(size=60) + rng.normal(size=(len(X), 2)) @ rng.normal(size=(2, 60))
    i, j = np.triu_indices(is_test.sum(), 1)

    def compute_error(candidate):
        scores = candidate.pairs(shifted[is_test], shifted[is_test], i, j)
        return 1 - roc_auc_score(y[is_test][i] == y[is_test][j], scores)

    unlabeled = shifted[~is_train & ~is_test]
    unadapted_error = compute_error(backend)
    known_count_error = compute_error(adapt(backend, unlabeled, speakers=240))
    estimated_count_error = compute_error(adapt(backend, unlabeled))
    one_speaker_error = compute_error(adapt(backend, np.tile(shifted[y == 300], (20, 1))))
    assert known_count_error < estimated_count_error < unadapted_error
    assert known_count_error < 0.95 * unadapted_error
    assert one_speaker_error < 1.02 * unadapted_error
