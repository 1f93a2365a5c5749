"""Scoring with a back end, its storage and its labels."""

import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore import InputError
from spkcore.config import BackendConfig
from spkcore.scoring.registry import SCORE_NORMS, SCORERS
from spkcore.storage.archive import load_record, save_record
from spkcore.system.backend import Backend
from spkcore.system.backend_fit import fit_backend
from spkcore.system.backend_labels import canonicalize_config, format_backend_label
from tests.vector_data import build_vector_set, generate_vectors


@pytest.fixture(scope="module")
def train():
    return build_vector_set(*generate_vectors([5, 7] * 15, 12))


@pytest.fixture(scope="module")
def vectors():
    """15 vectors of speakers who are not in `train`."""
    return generate_vectors([3] * 5, 12, seed=1)[0]


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize("score_norm", SCORE_NORMS)
def test_all_scoring_paths_agree(train, vectors, scorer, score_norm, tmp_path):
    backend = fit_backend(BackendConfig(dimension=8, scorer=scorer, score_norm=score_norm), train)
    expected = backend.matrix(vectors, vectors)
    prepared = backend.prepare(vectors)
    i, j = np.indices((15, 15)).reshape(2, -1)
    save_record(tmp_path / "backend", backend)
    alternatives = {
        "transposed": expected.T,
        "trial list": backend.pairs(prepared, prepared, i, j).reshape(15, 15),
        "beside a longer enrollment": backend.matrix([*vectors[:, None], vectors[:4]], vectors)[:-1],
        "reloaded": load_record(tmp_path / "backend", Backend).matrix(vectors, vectors),
    }
    for name, actual in alternatives.items():
        np.testing.assert_allclose(actual, expected, atol=1e-8, err_msg=name)
    single_scores = [[backend.matrix(enrollment, test)[0, 0] for test in vectors[:3]] for enrollment in vectors]
    np.testing.assert_allclose(single_scores, expected[:, :3], atol=1e-8)


def test_sparse_trial_list_matches_matrix(train):
    backend = fit_backend(BackendConfig(), train)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 12))
    i, j = rng.integers(2100, size=(2, 30_000))
    np.testing.assert_allclose(backend.pairs(X, X, i, j), backend.matrix(X, X)[i, j], atol=1e-9)


def test_cosine_and_euclidean_average_enrollment(train, vectors):
    cosine, euclidean = (fit_backend(BackendConfig(scorer=name), train) for name in ("cosine", "euclidean"))
    enrollment = cosine.project_vectors(vectors[:3]).mean(axis=0)
    test = cosine.project_vectors(vectors)[7]
    expected_cosine = enrollment @ test / np.linalg.norm(enrollment) / np.linalg.norm(test)
    assert cosine.matrix([vectors[:3]], vectors)[0, 7] == pytest.approx(expected_cosine)
    assert euclidean.matrix([vectors[:3]], vectors)[0, 7] == pytest.approx(-np.sum((enrollment - test) ** 2))


@pytest.mark.parametrize("score_norm, top_count", [("s-norm", 40), ("as-norm", 10)])
def test_s_norm_averages_two_z_scores(train, vectors, score_norm, top_count):
    unnormalized = fit_backend(BackendConfig(), train)
    cohort = train.vectors[:40]
    enrollment = [vectors[:3]]
    test = vectors[5]
    cohort_scores = [unnormalized.matrix(enrollment, cohort)[0], unnormalized.matrix(cohort, test)[:, 0]]
    top_scores = [np.sort(scores)[-top_count:] for scores in cohort_scores]
    raw_score = unnormalized.matrix(enrollment, test)[0, 0]
    expected = np.mean([(raw_score - scores.mean()) / scores.std() for scores in top_scores])
    backend = fit_backend(BackendConfig(score_norm=score_norm, cohort_top=10), train, cohort)
    assert backend.matrix(enrollment, test)[0, 0] == pytest.approx(expected)


def test_invalid_trials_are_refused(train, vectors):
    backend = fit_backend(BackendConfig(scorer="ht-plda"), train)
    with pytest.raises(InputError, match="test have 5 dimensions, but the model takes 12"):
        backend.matrix(vectors, vectors[:, :5])
    for i, j in [([15], [0]), ([0], [-1]), ([0.5], [0]), ([0, 1], [0])]:
        with pytest.raises(InputError, match="trials"):
            backend.pairs(vectors, vectors, i, j)
    with pytest.raises(InputError, match="no recordings"):
        backend.matrix([vectors[:0]], vectors)
    with pytest.raises(InputError, match="one recording"):
        backend.matrix(vectors, [vectors[:2]])
    assert backend.pairs(vectors, vectors, [], []).shape == (0,)
    assert backend.matrix(vectors[:0], vectors).shape == (0, 15)


def test_backend_module_imports_only_numpy():
    code = "import sys, spkcore.system.backend; print({'scipy', 'pandas', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_label_and_canonical_config():
    config = BackendConfig(projection="wlda", n=3, distance="mahalanobis", score_norm="s-norm", alpha=9)
    assert format_backend_label(config) == "WLDA Mahalanobis (n=3) 100 + PLDA + S-norm"
    assert canonicalize_config(config) == replace(config, alpha=2)
    with pytest.raises(InputError, match="no projection called 'x'"):
        format_backend_label(BackendConfig(projection="x"))
