"""S-norm against its formula, and the selection of a cohort."""

import numpy as np
import pytest

from spkcore.scoring.normalization import compute_cohort_statistics, normalize_trial_scores, select_cohort_rows


@pytest.mark.parametrize("top_count", [None, 5])
def test_normalize_trial_scores_matches_formula(top_count):
    rng = np.random.default_rng(0)
    enrollment_scores, test_scores = rng.normal(size=(2, 6, 20))
    enrollment_indices, test_indices = rng.integers(6, size=(2, 50))
    raw_scores = rng.normal(size=50)
    expected = []
    for score, i, j in zip(raw_scores, enrollment_indices, test_indices, strict=True):
        sides = [np.sort(scores)[::-1][:top_count] for scores in (enrollment_scores[i], test_scores[j])]
        expected.append(np.mean([(score - side.mean()) / side.std() for side in sides]))
    statistics = [compute_cohort_statistics(scores, top_count) for scores in (enrollment_scores, test_scores)]
    actual = normalize_trial_scores(raw_scores, *statistics, enrollment_indices, test_indices)
    np.testing.assert_allclose(actual, expected)


def test_constant_cohort_scores_get_unit_deviation():
    assert compute_cohort_statistics(np.array([[0.0] * 3, [0.1] * 3])).std.tolist() == [1, 1]


def test_cohort_is_balanced_over_speakers_and_channels():
    speakers = np.repeat(np.arange(200), [500] + [10] * 199)
    channels = (np.arange(len(speakers)) % 10 == 0).astype(int)
    rows = select_cohort_rows(speakers, channels)
    assert set(np.bincount(speakers[rows])) == {2}
    assert channels[rows].sum() == 200
