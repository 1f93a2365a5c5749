import numpy as np
import pytest
from msgspec.structs import replace

from spkcore.system.training_sketch import TrainingSketch
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

SPEAKER_COUNT = 12
NAMES = sorted(map(str, range(SPEAKER_COUNT)))


def build_vector_set(speaker_seed, recording_seed, name_prefix=""):
    speakers = np.repeat(np.arange(SPEAKER_COUNT), 5)
    centers = np.random.default_rng(speaker_seed).normal(size=(SPEAKER_COUNT, 50))
    vectors = 3 + centers[speakers] + 2 * np.random.default_rng(recording_seed).normal(size=(len(speakers), 50))
    names = [f"{name_prefix}{speaker}" for speaker in speakers]
    return VectorSet(vectors, build_label_table({"id": range(len(speakers)), "speaker": names}))


@pytest.fixture(scope="module")
def sketch():
    vector_set = build_vector_set(0, 1)
    return TrainingSketch.from_vectors(vector_set.vectors, vector_set.labels["speaker"], np.ones(60, bool))


def test_renamed_speakers_are_found_by_their_rounded_vectors(sketch):
    test_set = build_vector_set(0, 1, "renamed-")
    assert sketch.find_tested_speakers(replace(test_set, vectors=test_set.vectors.round(2))) == NAMES


def test_new_recordings_of_training_speakers_are_found_by_name(sketch):
    assert sketch.find_tested_speakers(build_vector_set(0, 2)) == NAMES


def test_unrelated_speakers_with_equal_names_are_not_training_speakers(sketch):
    assert sketch.find_tested_speakers(build_vector_set(3, 4)) == []


def test_too_few_equal_names_count_as_training_speakers(sketch):
    assert sketch.find_tested_speakers(build_vector_set(3, 4).select_rows(np.arange(10))) == ["0", "1"]


def test_added_speakers_are_found(sketch):
    added_set = build_vector_set(3, 4)
    extended_sketch = sketch.add_vectors(added_set.vectors, added_set.labels["speaker"], np.ones(60, bool))
    assert extended_sketch.find_tested_speakers(build_vector_set(3, 4, "renamed-")) == NAMES
