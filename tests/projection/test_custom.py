"""A user's scikit-learn transformer as a projection, from registration to a comparison."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from spkcore import LDA, InputError, register_projection
from spkcore.config import BackendConfig
from spkcore.experiment.compare import compare
from spkcore.experiment.study import Study
from spkcore.experiment.systems import contenders, parse_system
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORERS
from spkcore.storage.archive import save_record
from spkcore.system.backend_fit import BackendFitter, fit_backend
from spkcore.system.backend_labels import check_storable
from tests.vector_data import build_vector_set, generate_vectors


class LogTransformer(TransformerMixin, BaseEstimator):
    """A nonlinear transformer that is defined only on the vectors before centering."""

    def fit(self, X, y):
        return self

    def transform(self, X):
        return np.log(X)


@pytest.fixture(autouse=True)
def restored_registry():
    original_keys = set(PROJECTIONS)
    yield
    for key in set(PROJECTIONS) - original_keys:
        del PROJECTIONS[key]


@pytest.fixture(scope="module")
def train():
    return build_vector_set(*generate_vectors([6] * 30, 12))


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize("pca", [None, 9])
def test_registered_lda_scores_like_built_in_lda(train, scorer, pca):
    register_projection("my-lda", LDA(6))
    fitter = BackendFitter(train)
    settings = {"scorer": scorer, "pca": pca, "score_norm": "s-norm"}
    X, _ = generate_vectors([3] * 5, 12, seed=1)
    expected = fitter.fit(BackendConfig("lda", dimension=6, **settings)).matrix(X, X)
    backend = fitter.fit(BackendConfig("my-lda", **settings))
    assert backend.output_dimension == 6
    np.testing.assert_allclose(backend.matrix(X, X), expected, atol=1e-6)
    assert backend.matrix(X[:0], X).shape == (0, 15)


def test_nonlinear_transformer_runs_in_comparison():
    X, y = generate_vectors([6] * 60, 12)
    splits = np.where(y < 40, "train", "eval")
    register_projection("log", LogTransformer(), name="Logarithm")
    study = Study(build_vector_set(np.exp(X), y, split=splits))
    systems = contenders([BackendConfig("none"), parse_system("log,scorer=plda")])
    comparison = compare({"vectors": study}, systems)
    assert comparison.names == ["No projection + PLDA", "Logarithm + PLDA"]
    untransformed_eer, transformed_eer = (result.metrics["eer"] for result in comparison.results)
    reference = Study(build_vector_set(X, y, split=splits))
    assert transformed_eer == pytest.approx(reference.compute_roc(BackendConfig("none"), study.conditions[0]).eer)
    assert transformed_eer < untransformed_eer / 2


def test_transformer_backend_is_never_saved(train, tmp_path):
    register_projection("scaled", StandardScaler)
    config = BackendConfig("scaled")
    with pytest.raises(InputError, match="can be compared but not saved"):
        check_storable(config)
    with pytest.raises(InputError):
        save_record(tmp_path / "backend.spk", fit_backend(config, train))
    assert not list(tmp_path.iterdir())


def test_in_place_transformer_leaves_inputs_unchanged(train):
    register_projection("scaled", StandardScaler(copy=False))
    expected = train.vectors.copy()
    fit_backend(BackendConfig("scaled"), train).matrix(train.vectors, train.vectors)
    np.testing.assert_array_equal(train.vectors, expected)


def test_registration_by_import_path(train):
    register_projection("scaled", "sklearn.preprocessing:StandardScaler")
    projected = fit_backend(BackendConfig("scaled", length_norm=False), train).project_vectors(train.vectors)
    np.testing.assert_allclose(projected, StandardScaler().fit_transform(train.vectors), atol=1e-9)


def test_key_cannot_change_meaning():
    register_projection("mine", PCA(3))
    register_projection("mine", PCA(3))
    for key in ("mine", "lda"):
        with pytest.raises(InputError, match="already stands for a different projection"):
            register_projection(key, PCA(4))


@pytest.mark.parametrize(
    "key, transformer, message",
    [
        ("My PCA", PCA(), "key must consist of lower-case letters"),
        ("mine", np.log, "transformer must have the methods fit, transform and get_params"),
        ("mine", "sklearn.decomposition:Missing", "Cannot import the transformer"),
    ],
)
def test_invalid_registration_is_refused(key, transformer, message):
    with pytest.raises(InputError, match=message):
        register_projection(key, transformer)


@pytest.mark.parametrize(
    "transformer, message",
    [
        (PCA(500), "mine could not be fitted on the training vectors"),
        (FunctionTransformer(lambda X: X * np.nan), "vectors that mine returned holds NaN"),
        (FunctionTransformer(lambda X: X[1:]), "mine returned 179 vectors for 180"),
    ],
)
def test_transformer_failure_names_projection(train, transformer, message):
    register_projection("mine", transformer)
    with pytest.raises(InputError, match=message):
        fit_backend(BackendConfig("mine"), train)
