import json

import numpy as np
import pytest

from spkcore.corpus.mislabels import find_mislabeled_vectors
from spkcore.corpus.read import read_recordings
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


def build_vector_set(speakers, vectors):
    return VectorSet(vectors, build_label_table({"id": np.arange(len(speakers)), "speaker": speakers}))


def test_planted_labels_are_found_whatever_the_scale_of_each_dimension():
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(20), 8)
    vectors = (rng.normal(size=(20, 40))[speakers] + 0.6 * rng.normal(size=(160, 40))) * np.logspace(0, 3, 40)
    assert find_mislabeled_vectors(build_vector_set(speakers, vectors)).empty
    speakers[[3, 100]] = [7, 1]
    mislabeled = find_mislabeled_vectors(build_vector_set(speakers, vectors))
    rows = mislabeled[["id", "speaker", "probable_speaker"]].to_numpy().tolist()
    assert sorted(rows) == [["100", "1", "12"], ["3", "7", "0"]]


@pytest.mark.parametrize("speakers", [[""] * 8, list("abcdefgh"), ["a"] * 8, list("aaaabbbb")])
def test_degenerate_sets_list_nothing(speakers):
    assert find_mislabeled_vectors(build_vector_set(speakers, np.ones((8, 3)))).empty


def test_inspect_finds_a_planted_label_in_real_speech(shared, tmp_path, cli):
    labels = read_recordings(shared / "speech").labels.query("split == 'eval'").groupby("speaker").head(5).head(20)
    labels.loc[labels.index[0], "speaker"] = labels["speaker"].iloc[-1]
    labels[["id", "path", "speaker"]].assign(start=0, end=5).to_csv(tmp_path / "m.csv", index=False)
    _, output, _ = cli("inspect", tmp_path / "m.csv", "--json")
    [row] = json.loads(output)["probably_mislabelled"]
    assert (row["id"], row["probable_speaker"]) == (labels["id"].iloc[0], labels["speaker"].iloc[1])
