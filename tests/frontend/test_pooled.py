import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import logm

from spkcore.audio.mfcc import MfccConfig, compute_mfcc
from spkcore.frontend import pooled


def test_covariance_embedding_is_matrix_logarithm_and_invariant_to_equalization(speech_fbank, monkeypatch):
    monkeypatch.setattr(pooled, "RIDGE", 0)
    config = MfccConfig(n_mfcc=6, delta_order=0, normalization="level")
    expected = logm(np.cov(compute_mfcc(speech_fbank, config).T, bias=True))[np.triu_indices(6)]
    for fbank in (speech_fbank, speech_fbank + np.linspace(-3, 3, 80, dtype=np.float32)):
        assert_allclose(pooled.Covariance(config).extract_embedding(fbank)[:21], expected, atol=1e-3)


def test_dictionary_embedding_matches_loop_over_patches(speech_fbank, rng):
    whitening = rng.normal(size=(240, 5))
    atoms = rng.normal(size=(5, 7))
    thresholds = rng.normal(size=7)
    frames = np.log(np.exp(speech_fbank) + np.exp(speech_fbank).mean() / 1000)
    frames -= frames.mean()
    activations = [np.maximum(frames[t : t + 3].ravel() @ whitening @ atoms - thresholds, 0) for t in range(0, 199, 2)]
    embedding = pooled.Dictionary(30, whitening, atoms, thresholds, np.full(7, 2.0)).extract_embedding(speech_fbank)
    assert_allclose(embedding, np.sqrt(np.mean(activations, axis=0)) / 2, rtol=1e-3)
