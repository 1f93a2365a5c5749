"""Studies on a given trial list, through the library and through `spkcore compare`."""

import html
import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from spkcore.config import BackendConfig
from spkcore.experiment.study import Study
from spkcore.experiment.trial_list import read_trial_list
from spkcore.io.embeddings import write_vectors
from spkcore.io.skipped_list import write_skipped_ids
from spkcore.metrics.detection import compute_eer
from spkcore.system.backend_fit import fit_backend
from spkcore.utils.errors import InputError

LDA = BackendConfig(projection="lda", dimension=6)
# The mic rows of the eval speakers: each one's first three enrol, and the others are tests.
ENROLLMENT_ROWS = np.arange(120).reshape(20, 6)[:, :3]
TEST_ROWS = np.arange(120).reshape(20, 6)[:, 3:].ravel()
IS_TARGET = np.arange(20)[:, None] == TEST_ROWS // 6


@pytest.fixture(scope="module")
def directory(vector_set, tmp_path_factory):
    """Training and unlabelled test vectors, both in one file, and a NIST-style key with enrolments."""
    directory = tmp_path_factory.mktemp("protocol")
    ids = vector_set.labels["id"].to_numpy(str)
    train = vector_set.select_split("train")
    columns = {name: train.labels[name].to_numpy(str) for name in ("id", "speaker", "session", "source")}
    np.savez(directory / "train.npz", vectors=train.vectors, **columns)
    np.savez(directory / "test.npz", vectors=vector_set.vectors[:120], id=ids[:120])
    np.savez(directory / "all.npz", vectors=vector_set.vectors, id=ids)
    pd.DataFrame(columns).to_csv(directory / "train-labels.csv", index=False)
    lines = [f"m{index} {' '.join(ids[rows])}\n" for index, rows in enumerate(ENROLLMENT_ROWS)]
    (directory / "enrolments").write_text("".join(lines))
    key = {
        "modelid": np.repeat([f"m{index}" for index in range(20)], 60),
        "segmentid": np.tile(ids[TEST_ROWS], 20),
        "targettype": np.where(IS_TARGET.ravel(), "target", "nontarget"),
        "language": np.repeat(["yue", "tgl"], 600),
    }
    pd.DataFrame(key).to_csv(directory / "key.tsv", sep="\t", index=False)
    return directory


@pytest.fixture
def run_compare(cli, directory, monkeypatch):
    monkeypatch.chdir(directory)

    def run_command(arguments):
        status, stdout, stderr = cli("compare", *shlex.split(arguments), "--json")
        assert status == 0, stderr
        return json.loads(stdout)

    return run_command


@pytest.fixture(scope="module")
def expected_scores(vector_set):
    backend = fit_backend(LDA, vector_set.select_split("train"))
    return backend.matrix(vector_set.vectors[ENROLLMENT_ROWS], vector_set.vectors[TEST_ROWS])


@pytest.mark.parametrize("sets", ["train.npz --test test.npz", "all.npz --test ./all.npz --labels train-labels.csv"])
def test_comparison_matches_direct_scoring(run_compare, expected_scores, sets):
    options = "--trials key.tsv --enrolments enrolments --system lda,dimension=6 --system lda,dimension=1"
    output = run_compare(f"{sets} {options}")
    row, worse_row = output["results"]
    assert (row["condition"], row["targets"], row["nontargets"]) == ("all", 60, 1140)
    assert row["eer"] == pytest.approx(compute_eer(expected_scores.ravel(), IS_TARGET.ravel()))
    assert row["cllr"] < row["min_cllr"] + 0.1
    assert worse_row["eer_verdict"] == "worse"
    assert any("over the 20 test speakers" in note for note in output["notes"])


def test_key_column_defines_conditions_and_report_command_reproduces_them(run_compare, expected_scores, tmp_path):
    options = "--enrolments enrolments --by Language --system lda,dimension=6 --system cosine --sweep dimension=2,6"
    output = run_compare(f"train.npz --test test.npz --trials key.tsv {options} --best --report {tmp_path}/r.html")
    eers = {row["condition"]: row["eer"] for row in output["results"][:3]}
    assert eers["language=tgl"] == pytest.approx(compute_eer(expected_scores[10:].ravel(), IS_TARGET[10:].ravel()))
    assert (set(eers), output["best"]) == ({"all", "language=tgl", "language=yue"}, "lda,dimension=6")
    command = re.search("<pre>spkcore compare (.*)</pre>", (tmp_path / "r.html").read_text(encoding="utf-8"))[1]
    assert run_compare(html.unescape(command)) == output


def test_plain_cosine_needs_no_training_set_and_its_scores_can_be_compared_alone(run_compare, vector_set, tmp_path):
    unit_vectors = vector_set.vectors / np.linalg.norm(vector_set.vectors, axis=1, keepdims=True)
    models = unit_vectors[ENROLLMENT_ROWS].mean(axis=1)
    cosines = (models / np.linalg.norm(models, axis=1, keepdims=True)) @ unit_vectors[TEST_ROWS].T
    output = run_compare(f"--test test.npz --trials key.tsv --enrolments enrolments --save-scores {tmp_path}")
    (row,) = output["results"]
    assert (row["system"], row["calibration"]) == ("Plain cosine", "none")
    assert pd.read_csv(tmp_path / "system-1.csv")["score"].to_numpy() == pytest.approx(cosines.ravel())
    rows = run_compare(f"--trials key.tsv --scores {tmp_path}/system-1.csv --by language")["results"]
    assert (len(rows), rows[0]["eer"]) == (3, row["eer"])


@pytest.mark.usefixtures("single_process")
def test_recordings_are_embedded_and_unusable_ones_leave_their_trials_out(run_compare, manifest_writer, tmp_path):
    paths = pd.read_csv(manifest_writer(2, 1))["path"]
    for index, path in enumerate(paths):
        shutil.copy(path, tmp_path / f"{index}.opus")
    soundfile.write(tmp_path / "silent.wav", np.zeros(32000), 16000)
    (tmp_path / "key").write_text("1 0.opus 1.opus\n0 0.opus 2.opus\n1 2.opus 3.opus\n0 1.opus silent.wav\n")
    output = run_compare(f"--test {tmp_path} --trials {tmp_path}/key --min-speech 0.5")
    (row,) = output["results"]
    assert (row["system"], row["targets"], row["nontargets"]) == ("Plain cosine", 2, 1)
    assert any(note.startswith("Left out 1 of the 4 trials") for note in output["notes"])


def test_recordings_that_embed_skipped_leave_their_trials_out(run_compare, vector_set, tmp_path):
    write_vectors(tmp_path / "test.npz", vector_set.select_rows(np.arange(12)))
    write_skipped_ids(tmp_path / "test.npz", ["silent", "r0"])  # r0 has a vector, so its entry is ignored
    (tmp_path / "key").write_text("1 r0 r1\n0 r0 r6\n1 r6 r7\n0 r1 silent.wav\n")
    output = run_compare(f"--test {tmp_path}/test.npz --trials {tmp_path}/key")
    assert (output["results"][0]["targets"], output["results"][0]["nontargets"]) == (2, 1)
    assert any(note.startswith("Left out 1 of the 4 trials") for note in output["notes"])


def test_test_speakers_are_left_out_of_training(vector_set, directory, expected_scores):
    unsplit_set = vector_set.select_rows(np.arange(720))
    unsplit_set.labels["split"] = "train"
    study = Study(unsplit_set, trial_list=read_trial_list(directory / "key.tsv", directory / "enrolments"))
    assert study.scores(LDA, "all") == pytest.approx(expected_scores.ravel())
    assert [note.code for note in study.notes] == ["test_speakers_excluded"]
    with pytest.raises(InputError, match="No vector is left to train on"):
        Study(
            unsplit_set.select_rows(np.arange(120)),
            test=vector_set,
            trial_list=read_trial_list(directory / "key.tsv", directory / "enrolments"),
        )


def test_trials_that_test_an_enrolled_vector_or_an_unusable_recording_are_left_out(vector_set, tmp_path):
    (tmp_path / "key").write_text("1 r0 r1\n1 r0 r0\n0 r0 r6\n1 r6 r7\n0 r2 r7\n")
    study = Study(vector_set, trial_list=read_trial_list(tmp_path / "key").exclude_recordings(["r2"]))
    assert study.build_trial_table("all").to_numpy().tolist() == [
        ["r0", "r1", True],
        ["r0", "r6", False],
        ["r6", "r7", True],
    ]
    assert [note[:27] for note in study.notes] == ["Left out 1 of the 5 trials ", "Left out 1 of the 4 trials,"]
