import numpy as np
import pytest
from numpy.testing import assert_allclose

from spkcore.audio.mfcc import MfccConfig, compute_mfcc
from spkcore.frontend.ssv import Ssv, compute_top_scores
from spkcore.frontend.ubm import Ubm


@pytest.mark.parametrize("frame_count", [4, 600])
def test_compute_top_scores_matches_sorted_log_joints(gmm, frames, frame_count, reference_log_joints):
    expected = np.sort(reference_log_joints(gmm, frames[:frame_count]), axis=0)[::-1][:6].T
    assert_allclose(compute_top_scores(gmm, frames[:frame_count], 6), expected, atol=1e-4)


def test_ssv_matches_formula(gmm, rng, reference_log_joints):
    ubm = Ubm(MfccConfig(n_mfcc=3, delta_order=0), gmm)
    fbank = rng.standard_normal((300, 80), np.float32)
    log_joints = reference_log_joints(gmm, compute_mfcc(fbank, ubm.mfcc_config))
    assert_allclose(Ssv(ubm, 6).extract_embedding(fbank), np.sort(log_joints, axis=0)[-6:].mean(axis=0), atol=1e-4)
