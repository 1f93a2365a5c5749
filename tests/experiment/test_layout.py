import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from spkcore.config import BackendConfig
from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.experiment.layout import LAYOUTS, MAX_POINTS, align_points, compute_layout, sample_speakers
from spkcore.experiment.study import Study


@pytest.mark.parametrize("shape", [(40, 6), (10, 50)])
def test_pca_layout_matches_scikit_learn(shape):
    X = np.random.default_rng(0).normal(5, size=shape)
    expected = PCA(3).fit_transform(X)
    expected /= np.sqrt(np.mean(expected**2))
    assert pdist(compute_layout(X, "PCA", 3)) == pytest.approx(pdist(expected))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("X", [np.ones((9, 4)), np.arange(9.0)[:, None], np.eye(2)], ids=["equal", "line", "two"])
def test_compute_layout_is_finite_on_degenerate_data(layout, X):
    points = compute_layout(X, layout, 3)
    assert points.shape == (len(X), 3)
    assert np.isfinite(points).all()


def test_align_points_undoes_reflections_as_n_changes():
    study = Study(synthetic_vectors())
    sample = sample_speakers(study.eval, 12)
    previous_points = None
    for n in (3, 3.5, 4, 4.5):
        backend = study.fit_backend(BackendConfig(projection="wlda", n=n))
        unaligned_points = compute_layout(backend.project_vectors(sample.vectors), "PCA", 2)
        unaligned_points[:, 0] *= (-1) ** int(2 * n)
        points = align_points(unaligned_points, previous_points, "PCA")
        assert pdist(points) == pytest.approx(pdist(unaligned_points))
        if previous_points is not None:
            assert np.corrcoef(points.ravel(), previous_points.ravel())[0, 1] > 0.9
        previous_points = points


def test_align_points_changes_only_the_signs_of_leading_axes():
    X = np.random.default_rng(0).normal(size=(50, 6))
    points = compute_layout(X, "Leading axes", 2)
    rotated_and_mirrored = points @ np.array([[0.8, 0.6], [0.6, -0.8]])
    aligned_points = align_points(points, rotated_and_mirrored, "Leading axes")
    assert np.corrcoef(aligned_points[:, 0], X[:, 0])[0, 1] == pytest.approx(1)
    assert np.corrcoef(aligned_points[:, 1], X[:, 1])[0, 1] == pytest.approx(-1)


def test_sample_speakers_is_bounded_and_keeps_both_channels_of_a_recording():
    labels = sample_speakers(synthetic_vectors().select_split("eval"), 40).labels
    assert len(labels) == MAX_POINTS
    assert labels["speaker"].nunique() == 40
    assert set(labels.groupby("source").size()) == {2}
