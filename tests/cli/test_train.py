import json

from spkcore.corpus.synthetic import synthetic_vectors
from spkcore.io.embeddings import write_vectors


def test_model_trained_on_vectors_reports_reductions_and_rejects_audio(cli, corpus_directory, recording_ids, tmp_path):
    vectors_path = tmp_path / "vectors.npz"
    model_path = tmp_path / "model"
    write_vectors(vectors_path, synthetic_vectors())
    status, stdout, stderr = cli("train", vectors_path, "-o", model_path, "--system", "lda,dimension=5000", "--json")
    assert status == 0
    assert "5000 was reduced" in stderr
    assert any("5000 was reduced" in warning for warning in json.loads(stdout)["warnings"])
    audio_paths = [corpus_directory / recording_id for recording_id in recording_ids[:2]]
    status, _, stderr = cli("verify", *audio_paths, "--model", model_path)
    assert status == 2
    assert stderr.count("\n") == 1
    assert "cannot read audio" in stderr
