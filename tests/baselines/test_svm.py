import numpy as np
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from spkcore import NAP
from spkcore.baselines.svm import SvmBackground
from spkcore.projection.nap import estimate_nuisance_directions


def test_randomized_nuisance_directions_match_exact_nap(simulated_corpus):
    vectors = simulated_corpus.statistics[..., 1:].reshape(960, 48)
    actual = estimate_nuisance_directions(vectors, simulated_corpus.speakers, 3)
    expected = NAP(3).fit(vectors, simulated_corpus.speakers).directions_
    assert_allclose(actual.T @ actual, expected.T @ expected, atol=1e-3)


def test_batched_svms_match_libsvm(rng):
    impostors, enrollments, tests = np.split(rng.standard_normal((70, 120), np.float32) + 1, [60, 63])
    nuisance_directions = np.linalg.qr(rng.standard_normal((120, 4), np.float32)).Q.T
    projection = np.eye(120) - nuisance_directions.T @ nuisance_directions
    background = SvmBackground.fit(impostors, nuisance_directions)
    score_matrix = background.train_models(enrollments) @ background.prepare_tests(tests).T
    for enrollment, scores in zip(enrollments, score_matrix, strict=True):
        svm = SVC(kernel="linear", C=1e6, tol=1e-6).fit(np.vstack([enrollment, impostors]) @ projection, [1] + [0] * 60)
        assert_allclose(scores, svm.decision_function(tests @ projection), atol=5e-3)


def test_enrollment_in_background_gives_finite_scores(rng):
    impostors = rng.standard_normal((20, 50), np.float32)
    background = SvmBackground.fit(impostors, np.zeros((0, 50), np.float32))
    assert np.isfinite(background.train_models(impostors[:2]) @ background.prepare_tests(impostors).T).all()
