import json

import numpy as np
import pandas as pd
import pytest
import soundfile

from spkcore import load_model
from spkcore.io.embeddings import write_vectors
from spkcore.system import trial_lists
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


@pytest.mark.parametrize("suffix", [".npz", ".ark"])
def test_score_matches_verify_from_audio_and_vectors_in_either_order(
    cli, model_path, corpus_directory, recording_ids, tmp_path, suffix
):
    enroll_id, target_id, nontarget_id = recording_ids
    trials = [(enroll_id, target_id), (target_id, enroll_id), (enroll_id, nontarget_id)]
    trials_path = tmp_path / "trials"
    trials_path.write_text("".join(f"{enroll} {test}\n" for enroll, test in trials))
    verify_llrs = {}
    for test_id in (target_id, nontarget_id):
        paths = corpus_directory / enroll_id, corpus_directory / test_id
        _, stdout, _ = cli("verify", *paths, "--model", model_path, "--json")
        verify_llrs[test_id] = json.loads(stdout)["llr"]
    expected = [verify_llrs[target_id], verify_llrs[target_id], verify_llrs[nontarget_id]]
    vectors_path = tmp_path / f"vectors{suffix}"
    status, _, _ = cli("embed", corpus_directory, "-o", vectors_path, "--model", model_path)
    assert status == 0
    for source_options in (["--root", corpus_directory], ["--vectors", vectors_path]):
        status, _, _ = cli("score", trials_path, *source_options, "-o", tmp_path / "scores", "--model", model_path)
        assert status == 0
        scores = pd.read_csv(tmp_path / "scores", sep=" ", names=["enroll", "test", "score"])
        np.testing.assert_allclose(scores["score"], expected, atol=1e-4)


def test_score_rejects_vectors_of_another_frontend_and_keeps_the_output(cli, model_path, tmp_path):
    system = load_model(model_path)
    trials_path = tmp_path / "trials"
    trials_path.write_text("a b\n")
    vectors_path = tmp_path / "vectors.npz"
    labels = build_label_table({"id": ["a", "b"]})
    write_vectors(vectors_path, VectorSet(np.ones((2, system.embedding_dimension)), labels, "ecapa"))
    scores_path = tmp_path / "scores"
    scores_path.write_text("a b 1.5\n")
    status, _, stderr = cli("score", trials_path, "--vectors", vectors_path, "-o", scores_path, "--model", model_path)
    assert status == 2
    assert "ecapa" in stderr
    assert system.fingerprint in stderr
    assert scores_path.read_text() == "a b 1.5\n"


def test_score_gives_zero_for_an_undecodable_file(cli, model_path, corpus_directory, recording_ids, tmp_path):
    (tmp_path / "good.wav").write_bytes((corpus_directory / recording_ids[0]).read_bytes())
    (tmp_path / "bad.wav").write_text("not audio")
    trials_path = tmp_path / "trials"
    trials_path.write_text("good.wav bad.wav\n")
    status, _, stderr = cli("score", trials_path, "--root", tmp_path, "-o", tmp_path / "scores", "--model", model_path)
    assert status == 0
    assert "bad.wav is not audio" in stderr
    assert float((tmp_path / "scores").read_text().split()[2]) == 0


def test_score_gives_zero_for_a_recording_that_embed_left_out(
    cli, model_path, corpus_directory, recording_ids, tmp_path
):
    (tmp_path / "good.wav").write_bytes((corpus_directory / recording_ids[0]).read_bytes())
    soundfile.write(tmp_path / "silent.wav", np.zeros(32000), 16000)
    (tmp_path / "m.csv").write_text("id,path\ngood,good.wav\nsilent,silent.wav\n")
    vectors_path = tmp_path / "v.npz"
    cli("embed", tmp_path / "m.csv", "-o", vectors_path, "--model", model_path)
    options = ["--vectors", vectors_path, "-o", tmp_path / "scores", "--model", model_path, "--json"]

    (tmp_path / "trials").write_text("good silent\ngood good\n")
    output = json.loads(cli("score", tmp_path / "trials", *options)[1])
    assert (output["unusable_recordings"], output["trials_without_speech"]) == (["silent"], 1)
    assert (np.loadtxt(tmp_path / "scores", usecols=2) == 0).tolist() == [True, False]

    (tmp_path / "trials").write_text("good misspelled\n")
    assert cli("score", tmp_path / "trials", *options)[0] == 2

    (tmp_path / "m.csv").write_text("id,path\ngood,good.wav\n")
    cli("embed", tmp_path / "m.csv", "-o", vectors_path, "--model", model_path)
    assert not (tmp_path / "v.npz.skipped.tsv").exists()


def test_score_uses_the_cosine_for_foreign_vectors(cli, tmp_path):
    (tmp_path / "vectors.ark").write_text("a [ 1 0 ]\nb [ 3 4 ]\n")
    (tmp_path / "trials").write_text("a b\n")
    for options in ([], ["--cosine"]):
        _, _, stderr = cli(
            "score", tmp_path / "trials", "--vectors", tmp_path / "vectors.ark", "-o", tmp_path / "scores", *options
        )
        assert "plain cosines" in stderr
        assert float((tmp_path / "scores").read_text().split()[2]) == pytest.approx(0.6)


def test_score_keeps_the_order_of_trials_across_blocks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(trial_lists, "MIN_BLOCK_TRIALS", 2)
    monkeypatch.setattr(trial_lists, "BLOCK_TRIALS_PER_EMBEDDING", 0)
    (tmp_path / "vectors.ark").write_text("unused [ 1 1 ]\na [ 1 0 ]\nb [ 3 4 ]\nc [ 0 1 ]\n")
    (tmp_path / "trials").write_text("c b\na b\nc a\nb b\nb a\n")
    cli("score", tmp_path / "trials", "--vectors", tmp_path / "vectors.ark", "-o", tmp_path / "scores")
    assert np.loadtxt(tmp_path / "scores", usecols=2) == pytest.approx([0.8, 0.6, 0, 1, 0.6])
