"""Decisions on repeated recordings, and open-set identification."""

import pytest

from spkcore import bundle, load_model
from spkcore.metrics.costs import Costs


@pytest.fixture(scope="module")
def utterances(training_result, corpus_directory):
    """An enrollment, and a test of the same speaker."""
    recording_ids = "synthetic-01/1/1.wav", "synthetic-01/2/2.wav"
    return [training_result.system.embed_recording(corpus_directory / recording_id) for recording_id in recording_ids]


def test_verify_speaker_counts_a_repeated_enrollment_once(training_result, utterances):
    system = training_result.system
    enrollment, test = utterances
    assert system.verify_speaker([enrollment, enrollment], test).llr == system.verify_speaker([enrollment], test).llr
    assert "same recording" in system.verify_speaker([enrollment], enrollment).warnings[-1]


def test_identify_speaker_returns_no_name_for_an_unenrolled_speaker():
    """This needs the bundled model: the small one's LLRs stay below the margin that identification requires."""
    system = load_model()
    clips = bundle.list_example_clips()
    enrollment, test, impostor = (system.embed_recording(clips[name]) for name in ("john-1", "john-2", "cori-1"))
    equal_costs = Costs(1, 1, 0.5)
    assert system.identify_speaker({"one": [enrollment], "three": [impostor]}, test, costs=equal_costs).name == "one"
    assert system.identify_speaker({"three": [impostor]}, test).name is None
