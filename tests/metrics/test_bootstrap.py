import numpy as np
import pytest
from scipy.special import ndtr

from spkcore.metrics import bootstrap
from spkcore.metrics.bootstrap import SpeakerBootstrap, compute_confidence_interval, sample_speaker_counts
from spkcore.metrics.costs import SRE08
from spkcore.metrics.detection import Roc


def build_trial_speakers(speaker_count, targets_per_speaker, nontargets_per_pair):
    first_speakers, second_speakers = np.triu_indices(speaker_count)
    trial_counts = np.where(first_speakers == second_speakers, targets_per_speaker, nontargets_per_pair)
    return np.repeat(first_speakers, trial_counts), np.repeat(second_speakers, trial_counts)


def simulate_scores(rng, enrollment_speakers, test_speakers):
    """Simulate unit-variance scores, with 40% of the variance due to the speakers."""
    target_effects, nontarget_effects = rng.normal(size=(2, enrollment_speakers.max() + 1))
    pair_effects = (nontarget_effects[enrollment_speakers] + nontarget_effects[test_speakers]) / np.sqrt(2)
    effects = np.where(enrollment_speakers == test_speakers, target_effects[enrollment_speakers], pair_effects)
    return np.sqrt(0.4) * effects + np.sqrt(0.6) * rng.normal(size=len(effects))


@pytest.mark.parametrize("max_dense_bins", [0, 1000])
def test_replicates_match_explicit_resampling(monkeypatch, max_dense_bins):
    monkeypatch.setattr(bootstrap, "PAIR_BATCH_SIZE", 50)
    monkeypatch.setattr(bootstrap, "MAX_DENSE_BINS_PER_TRIAL", max_dense_bins)
    enrollment_speakers, test_speakers = build_trial_speakers(20, 60, 20)
    is_target = enrollment_speakers == test_speakers
    scores = 2 * simulate_scores(np.random.default_rng(0), enrollment_speakers, test_speakers) + 5 * is_target - 2.5
    roc = Roc(scores, is_target)
    speaker_counts = sample_speaker_counts(20)[:, :8]
    resampler = SpeakerBootstrap(test_speakers, enrollment_speakers, speaker_counts)
    replicates = resampler.compute_replicates(scores, roc, SRE08)

    exact_metrics = []
    for counts in speaker_counts.T.astype(int):
        repeat_counts = counts[enrollment_speakers] * np.where(is_target, 1, counts[test_speakers])
        resampled_roc = Roc(np.repeat(scores, repeat_counts), np.repeat(is_target, repeat_counts))
        exact_metrics.append(resampled_roc.compute_metrics())
    for name, tolerance in {"eer": 0.002, "min_dcf": 0.01, "act_dcf": 1e-5, "cllr": 1e-5}.items():
        expected = np.array([getattr(metrics, name) for metrics in exact_metrics])
        if name == "min_dcf":
            expected -= 2 * (expected.mean() - roc.compute_min_dcf())
        assert replicates[name] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("offset", "scale", "edge_count"), [(0, 1, 200), (1, 1e-6, 200), (0, 1e30, 3), (0, 1, 1)])
def test_bin_indices_match_binary_search(dtype, offset, scale, edge_count):
    scores = (offset + scale * np.random.default_rng(0).standard_cauchy(5000).round(2)).astype(dtype)
    bin_edges = np.unique(scores[:edge_count])
    expected = np.searchsorted(bin_edges, scores, "right")
    np.testing.assert_array_equal(bootstrap.find_bin_indices(bin_edges, scores), expected)


def test_labels_are_kept_where_speakers_share_a_resampled_group():
    rng = np.random.default_rng(0)
    enrollment_speakers, test_speakers = build_trial_speakers(20, 30, 5)
    is_target = (enrollment_speakers == test_speakers) & (rng.random(len(test_speakers)) < 0.8)
    scores = rng.normal(3 * is_target - 1.5)
    group_counts = sample_speaker_counts(8)[:, :5]
    resampler = SpeakerBootstrap(enrollment_speakers, test_speakers, group_counts, is_target)
    replicates = resampler.compute_replicates(scores, Roc(scores, is_target), SRE08)
    first_groups, second_groups = enrollment_speakers % 8, test_speakers % 8
    for counts, cllr in zip(group_counts.T.astype(int), replicates["cllr"], strict=True):
        repeat_counts = counts[first_groups] * np.where(first_groups == second_groups, 1, counts[second_groups])
        assert cllr == pytest.approx(Roc(scores.repeat(repeat_counts), is_target.repeat(repeat_counts)).cllr, abs=1e-5)


def test_intervals_have_95_percent_coverage():
    rng = np.random.default_rng(0)
    speakers = build_trial_speakers(30, 30, 6)
    is_target = np.equal(*speakers)
    resampler = SpeakerBootstrap(*speakers, sample_speaker_counts(30)[:, :300])
    separations = np.array([2.4, 2.8])
    first_eer, second_eer = ndtr(-separations / 2)
    is_covered = []
    widths = []
    for _ in range(200):
        common_scores = simulate_scores(rng, *speakers)
        replicates = []
        for separation in separations:
            scores = 0.9**0.5 * common_scores + 0.1**0.5 * simulate_scores(rng, *speakers) + separation * is_target
            replicates.append(resampler.compute_replicates(scores, Roc(scores, is_target), SRE08)["eer"])
        low, high = compute_confidence_interval(replicates[0], 30)
        paired_low, paired_high = compute_confidence_interval(replicates[1] - replicates[0], 30)
        is_covered.append([low <= first_eer <= high, paired_low <= second_eer - first_eer <= paired_high])
        widths.append([high - low, paired_high - paired_low])
    coverages = np.mean(is_covered, axis=0)
    assert all(0.91 <= coverage <= 0.995 for coverage in coverages), coverages
    single_width, paired_width = np.mean(widths, axis=0)
    assert paired_width < 0.75 * single_width
