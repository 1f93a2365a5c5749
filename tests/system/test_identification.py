"""The identification rule and the wording of decisions, on a model whose LLRs are known exactly."""

from types import SimpleNamespace

import numpy as np
import pytest

from spkcore.bundle import list_example_clips
from spkcore.calibration.quality import RecordingQuality
from spkcore.metrics.costs import Costs
from spkcore.system.decisions import DECISION_COSTS, VerificationResult
from spkcore.system.identification import decide_identification, find_outlier_recordings, score_matrix
from spkcore.system.inputs import EmbeddedUtterance
from spkcore.system.model import read_model

NAMES = ["Ann", "Ben", "Cy", "Di", "Ed"]
MAX_LLR = 12.0


class LinearModel:
    """An enrolment is near a unit vector, so a test's embedding is about its LLR against each speaker."""

    calibration = SimpleNamespace(max_llr=MAX_LLR, compute_channel_penalty=lambda quality: [0.0])

    def __init__(self, offset=0.0):
        self.offset = offset

    def score_trials(self, enrollments, tests, enrollment_indices, test_indices):
        means = np.array([rows.mean(axis=0) for rows in enrollments])
        return np.vecdot(means[enrollment_indices], tests[test_indices]) + self.offset

    def compute_subsystem_scores(self, *trials):
        return None, None

    def get_recording_quality(self, embeddings):
        return RecordingQuality(np.full(len(embeddings), 5.0), *np.zeros((2, len(embeddings))))


def identify(llrs, cohort_llr=-1.0, speaker_count=5, costs=DECISION_COSTS):
    """Identify a test with these `llrs` among speakers who all score `cohort_llr` as each other."""
    enrollments = {name: np.eye(5)[[index]] for index, name in enumerate(NAMES[:speaker_count])}
    test = EmbeddedUtterance(None, np.array(llrs, float) - cohort_llr, ())
    return decide_identification(LinearModel(cohort_llr), enrollments, test, costs)


@pytest.mark.parametrize(
    ("llrs", "name", "verdict"),
    [
        ([0, 5, 0, 0, 0], "Ben", "Ben"),
        ([0, 3, 0, 0, 0], None, "Probably Ben"),
        ([0, 1, 0, 0, 0], None, "None of these"),
        ([0, 7, 7.3, 0, 0], None, "A tie: Cy or Ben"),
        ([7, 7, 7, 7, 0], None, "A tie among 4 people"),
    ],
)
def test_identification_verdicts(llrs, name, verdict):
    result = identify(llrs)
    assert (result.name, result.verdict) == (name, verdict)
    assert list(result.llrs.values()) == pytest.approx(sorted(llrs, reverse=True))
    assert bool(result.advice) == (name is None)


def test_threshold_follows_the_cohort_the_speaker_count_and_the_costs():
    llrs = [5, 0, 0, 0, 0]
    assert identify(llrs, cohort_llr=3).threshold == pytest.approx(3 + 3.25 + 5 / 5)
    assert identify(llrs, cohort_llr=3).name is None
    assert identify(llrs, cohort_llr=-9).threshold == pytest.approx(DECISION_COSTS.threshold - 2)
    for speaker_count in (1, 2):
        assert identify(llrs, -9, speaker_count).threshold == pytest.approx(DECISION_COSTS.threshold)
    even_odds_threshold = identify(llrs, costs=Costs(1, 1, 0.5)).threshold
    assert even_odds_threshold == pytest.approx(identify(llrs).threshold - DECISION_COSTS.threshold)


def test_second_match_is_a_warning():
    result = identify([9, 6, 0, 0, 0])
    assert result.name == "Ann"
    assert result.warnings == ("The recording also matches 'Ben'.",)


def test_enrolled_recording_is_named_whatever_its_score():
    enrollments = {"Ann": np.eye(3)[:1], "Ben": np.eye(3)[1:]}
    test = EmbeddedUtterance(None, np.eye(3)[2] * (1 + 1e-6), ())
    result = decide_identification(LinearModel(-5), enrollments, test, DECISION_COSTS)
    assert (result.name, next(iter(result.llrs.items()))) == ("Ben", ("Ben", MAX_LLR))
    assert [warning.code for warning in result.warnings] == ["same_recording"]
    enrollments["Cy"] = np.eye(3)[2:]
    assert decide_identification(LinearModel(-5), enrollments, test, DECISION_COSTS).verdict == "A tie: Ben or Cy"


@pytest.mark.parametrize(("rows", "expected"), [([0], []), ([0, 0, 0], []), ([0, 1, 0], [1]), ([0] * 30 + [1], [30])])
def test_find_outlier_recordings(rows, expected):
    assert find_outlier_recordings(LinearModel(-1), 3 * np.eye(2)[rows]).tolist() == expected


@pytest.mark.parametrize(
    ("llr", "threshold", "verdict", "phrase"),
    [
        (8.0, 3.5, "Same speaker", "very strong support for one speaker."),
        (2.6, 3.5, "Not enough evidence for a match", "moderate support for one speaker, but a match needs more."),
        (0.2, 3.5, "Not enough evidence for a match", "neither one speaker nor two."),
        (-5.0, 3.5, "Different speakers", "give strong support for two speakers."),
        (-1.03, -2.2, "Accepted on the prior and costs", "weak support for two speakers, but the chosen prior"),
    ],
)
def test_verification_verdict_and_explanation_agree(llr, threshold, verdict, phrase):
    result = VerificationResult(llr, llr >= threshold, threshold, ())
    assert result.verdict == verdict
    assert phrase in result.explanation


def test_score_matrix_covers_every_enrollment_across_blocks_and_threads(monkeypatch):
    monkeypatch.setattr("spkcore.system.identification.BLOCK_ENROLLMENTS", 4)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    rows, tests = np.random.default_rng(0).normal(size=(2, 11, 3))
    np.testing.assert_allclose(score_matrix(LinearModel(), list(rows[:, None]), tests), rows @ tests.T)


def test_single_precision_changes_no_llr_beyond_its_bound(monkeypatch):
    system = read_model()
    clips = system.extract_embeddings(list(list_example_clips().values())[:4])
    embeddings = np.vstack([clips, clips])
    embeddings[len(clips) :, -2] = 1  # narrow-band
    enrollments = [*embeddings[:, None], embeddings[:2]]
    expected = score_matrix(system, enrollments, embeddings)
    monkeypatch.setattr("spkcore.system.identification.MIN_SINGLE_PRECISION_ENROLLMENTS", 1)
    assert 0 < np.abs(score_matrix(system, enrollments, embeddings) - expected).max() < 1e-4
