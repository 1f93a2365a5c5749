import numpy as np
from numpy.testing import assert_allclose

from spkcore.baselines.linear import BASELINE_TRAINERS, BaselineTrainingData, build_trial_scorer, train_gmm_ubm
from spkcore.metrics.detection import compute_eer


def test_channel_compensation_lowers_eer(simulated_corpus, gmm):
    statistics = simulated_corpus.statistics
    data = BaselineTrainingData(gmm, statistics[:600], simulated_corpus.speakers[:600], np.zeros(600, int))
    enrollment_indices, test_indices = np.triu_indices(240, 1)
    is_target = enrollment_indices // 6 == test_indices // 6
    eers = []
    for train_baseline in BASELINE_TRAINERS.values():
        score_trials = build_trial_scorer(train_baseline(data), statistics[720:], statistics[600:720])
        eers.append(compute_eer(score_trials(enrollment_indices, test_indices), is_target))
    gmm_ubm_eer, jfa_eer, svm_eer = eers
    assert max(jfa_eer, svm_eer) < gmm_ubm_eer / 2


def test_scores_are_s_normalized_dot_products(simulated_corpus):
    statistics = simulated_corpus.statistics[:5]
    cohort = simulated_corpus.statistics[5:20]
    enrollment_indices = np.array([4, 0, 4])
    test_indices = np.array([1, 3, 2])

    def compute_raw_score(enrollment, test):
        return np.sum(enrollment[:, 1:] / (enrollment[:, :1] + 16) * test[:, 1:]) / test[:, 0].sum()

    expected = []
    for enrollment, test in zip(statistics[enrollment_indices], statistics[test_indices], strict=True):
        raw_score = compute_raw_score(enrollment, test)
        z_norm_scores = [compute_raw_score(enrollment, impostor) for impostor in cohort]
        t_norm_scores = [compute_raw_score(impostor, test) for impostor in cohort]
        z_scores = [(raw_score - np.mean(scores)) / np.std(scores) for scores in (z_norm_scores, t_norm_scores)]
        expected.append(np.mean(z_scores))
    score_trials = build_trial_scorer(train_gmm_ubm(None), statistics, cohort)
    assert_allclose(score_trials(enrollment_indices, test_indices), expected, atol=1e-4)
