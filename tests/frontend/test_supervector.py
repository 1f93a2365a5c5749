import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from spkcore.audio.mfcc import MfccConfig, compute_mfcc
from spkcore.frontend.supervector import Supervector
from spkcore.frontend.ubm import Ubm


def test_supervector_matches_formula(gmm, rng, reference_log_joints):
    ubm = Ubm(MfccConfig(n_mfcc=3, delta_order=0), gmm)
    fbank = rng.standard_normal((300, 80), np.float32)
    frames = compute_mfcc(fbank, ubm.mfcc_config)
    posteriors = softmax(reference_log_joints(gmm, frames), axis=1)
    adapted_means = (posteriors.T @ frames + 16 * gmm.means) / (posteriors.sum(axis=0)[:, None] + 16)
    expected = np.sqrt(gmm.weights[:, None] / gmm.variances) * (adapted_means - gmm.means)
    assert_allclose(Supervector(ubm, 16).extract_embedding(fbank), expected.ravel(), atol=1e-5)
