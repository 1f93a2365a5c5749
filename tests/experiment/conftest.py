import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from msgspec.structs import replace

from spkcore.experiment.study import Study
from spkcore.storage.archive import save_record
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

MARKUP_SPEAKER_NAMES = ["=1+1", "<b>x</b>", "../x", "$a$ & 50%"]


@pytest.fixture(scope="session")
def vector_set():
    """60 speakers with 6 recordings in two channels; the first 20 are tested. 6 of 16 dimensions are informative."""
    rng = np.random.default_rng(0)
    speakers = np.tile(np.repeat(np.arange(60), 6), 2)
    sources = np.tile(np.arange(360), 2)
    centers = rng.normal(size=(60, 16)) * np.r_[np.full(6, 1.5), np.zeros(10)]
    noise = rng.normal(size=(360, 16))[sources] + 0.4 * rng.normal(size=(720, 16))
    columns = {
        "id": [f"r{index}" for index in range(720)],
        "speaker": np.array(MARKUP_SPEAKER_NAMES + [f"s{index}" for index in range(4, 60)])[speakers],
        "session": sources % 6,
        "source": sources,
        "sex": np.where(speakers % 2, "m", "f"),
        "channel": np.repeat(["mic", "tel"], 360),
        "split": np.where(speakers < 20, "eval", "train"),
        "seconds": rng.uniform(2, 20, 360)[sources],
    }
    return VectorSet(centers[speakers] + noise, build_label_table(columns))


@pytest.fixture(scope="session")
def study(vector_set):
    return Study(vector_set)


@pytest.fixture(scope="session")
def noise_eval_study(vector_set):
    """A study with the same training vectors as `study`, whose evaluation vectors are noise."""
    noise = np.random.default_rng(1).normal(size=vector_set.vectors.shape)
    is_eval = (vector_set.labels["split"] == "eval").to_numpy()
    return Study(replace(vector_set, vectors=np.where(is_eval[:, None], noise, vector_set.vectors)))


@pytest.fixture(scope="session")
def vectors_path(vector_set, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "my vectors; $x.spk"
    save_record(path, vector_set)
    return path


@pytest.fixture
def single_process():
    with parallel_config("sequential"):
        yield


@pytest.fixture
def manifest_writer(shared, tmp_path):
    """A function that writes a manifest of a few real speakers, with short recordings from each of two sessions."""

    def write_manifest(speaker_count, recordings_per_session=2):
        table = pd.read_csv(shared / "speech/manifest.tsv", sep="\t", dtype=str)
        table = table[(table["split"] == "train") & table["seconds"].astype(float).between(3, 7)]
        table = table.groupby("session").filter(lambda rows: len(rows) >= recordings_per_session)
        table = table.groupby("session").head(recordings_per_session)
        table = table[table.groupby("speaker")["session"].rank(method="dense") <= 2]
        table = table.groupby("speaker").filter(lambda rows: len(rows) == 2 * recordings_per_session)
        selected_speakers = table.drop_duplicates("speaker").groupby("sex").head(speaker_count // 2)["speaker"]
        table = table[table["speaker"].isin(selected_speakers)]
        table = table.assign(path=f"{shared}/speech/" + table["path"]).drop(columns="split")
        table.to_csv(tmp_path / "corpus.csv", index=False)
        return tmp_path / "corpus.csv"

    return write_manifest
