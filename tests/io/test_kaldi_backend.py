"""Exchange of vectors and back ends with Kaldi, checked against Kaldi's own programs and scores."""

import shutil
import subprocess

import numpy as np
import pytest

from spkcore.config import BackendConfig
from spkcore.io.embeddings import read_vectors, write_vectors
from spkcore.io.ids import locate_ids
from spkcore.io.trials import read_scores
from spkcore.system.backend_fit import fit_backend
from spkcore.system.kaldi import export_system, import_system, read_backend, write_backend
from spkcore.system.model import System
from spkcore.system.subsystem import Subsystem
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError

FRONTEND_DIMENSIONS = {"a": 12, "b": 12}


@pytest.fixture
def run_kaldi(require, tmp_path):
    require(shutil.which("ivector-plda-scoring"), "needs Kaldi on PATH")
    return lambda command: subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)


@pytest.fixture(scope="module")
def training_set():
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), 5)
    vectors = (rng.normal(size=(40, 12))[speakers] + rng.normal(size=(200, 12))) @ rng.normal(size=(12, 12)) + 3
    return VectorSet(vectors, build_label_table({"id": [f"u{row}" for row in range(200)], "speaker": speakers}))


def make_subsystem(frontend_names, backend):
    return Subsystem(name="+".join(frontend_names), frontend_names=tuple(frontend_names), backend=backend)


def test_imported_backend_reproduces_kaldi_scores(shared):
    ivectors = read_vectors(shared / "kaldi/ivectors.ark")
    expected = read_scores(shared / "kaldi/sample.scores")
    enroll_rows = locate_ids(expected["enrol"], ivectors.labels["id"], "ivectors.ark")
    test_rows = locate_ids(expected["test"], ivectors.labels["id"], "ivectors.ark")
    scores = read_backend(shared / "kaldi").pairs(ivectors.vectors, ivectors.vectors, enroll_rows, test_rows)
    assert len(scores) == 1999
    np.testing.assert_allclose(scores, expected["score"], atol=1e-3, rtol=0)


@pytest.mark.parametrize("settings", [{}, {"projection": "wlda"}, {"projection": "none"}, {"length_norm": False}])
def test_kaldi_reproduces_scores_of_exported_backend(run_kaldi, write_file, tmp_path, training_set, settings):
    backend = fit_backend(BackendConfig(dimension=8, **settings), training_set)
    notice_codes = {notice.code for notice in write_backend(tmp_path, backend)}
    write_vectors(tmp_path / "v.scp", training_set)
    write_file("spk2utt", "one u0\nthree u1 u2 u3\n")
    write_file("trials", "one u4\none u9\nthree u4\nthree u9\n")
    normalizer = "copy-vector" if "kaldi_length_norm" in notice_codes else "ivector-normalize-length"
    scoring_option = "--normalize-length=false" if "kaldi_plda_length_norm" in notice_codes else ""
    run_kaldi("ivector-subtract-global-mean mean.vec scp:v.scp ark:centered")
    run_kaldi("transform-vec transform.mat ark:centered ark:projected")
    run_kaldi(f"{normalizer} ark:projected ark:test")
    run_kaldi("ivector-mean ark:spk2utt ark:test ark:enroll ark,t:counts")
    run_kaldi(f"ivector-plda-scoring {scoring_option} --num-utts=ark:counts plda ark:enroll ark:test trials scores")
    vectors = training_set.vectors
    expected = backend.matrix([vectors[:1], vectors[1:4]], vectors[[4, 9]])
    np.testing.assert_allclose(read_scores(tmp_path / "scores")["score"], expected.ravel(), atol=1e-3)


def test_text_and_binary_files_round_trip_through_kaldi(run_kaldi, tmp_path, training_set):
    write_vectors(tmp_path / "v.ark", training_set)
    for specifier in ("ark", "ark,t"):
        run_kaldi(f"copy-vector ark:v.ark {specifier},scp:copy.ark,copy.scp")
        for name in ("copy.ark", "copy.scp"):
            np.testing.assert_allclose(read_vectors(tmp_path / name).vectors, training_set.vectors, rtol=1e-6)
    backend = fit_backend(BackendConfig(dimension=8), training_set)
    write_backend(tmp_path, backend)
    run_kaldi("ivector-copy-plda --binary=false plda plda")
    np.testing.assert_allclose(read_backend(tmp_path).scorer.transform, backend.scorer.transform, rtol=1e-5)


def test_incompatible_backends_are_rejected(write_file, tmp_path, training_set):
    with pytest.raises(InputError, match="only Gaussian PLDA"):
        write_backend(tmp_path, fit_backend(BackendConfig(scorer="cosine"), training_set))
    write_backend(tmp_path, fit_backend(BackendConfig(dimension=8), training_set))
    write_file("mean.vec", " [ 1 2 3 ]\n")
    with pytest.raises(InputError, match=r"mean\.vec has 3 dimensions, transform\.mat is 8 by"):
        read_backend(tmp_path)


def test_cli_imports_scores_and_exports(shared, tmp_path, cli):
    kaldi_scores_path = shared / "kaldi/sample.scores"
    vectors_path = shared / "kaldi/ivectors.ark"
    model_path = tmp_path / "model.spk"
    scores_path = tmp_path / "scores"
    expected = read_scores(kaldi_scores_path)["score"]
    for directory in (shared / "kaldi", tmp_path / "exported"):
        assert cli("kaldi", directory, "-o", model_path)[0] == 0
        assert (
            cli("score", kaldi_scores_path, "--vectors", vectors_path, "--model", model_path, "-o", scores_path)[0] == 0
        )
        np.testing.assert_allclose(read_scores(scores_path)["score"], expected, atol=1e-3, rtol=0)
        assert cli("kaldi", model_path, "-o", tmp_path / "exported")[0] == 0


@pytest.mark.parametrize(("frontend_name", "expected_dimension"), [("a", 12), ("b", 24)])
def test_export_prefers_a_single_frontend_backend_to_a_joint_one(
    tmp_path, training_set, frontend_name, expected_dimension
):
    joint_set = VectorSet(np.hstack([training_set.vectors, training_set.vectors[::-1]]), training_set.labels)
    subsystems = (
        make_subsystem(["a", "b"], fit_backend(BackendConfig(), joint_set)),
        make_subsystem(["a"], fit_backend(BackendConfig(), training_set)),
    )
    export_system(tmp_path, System(frontend_dimensions=FRONTEND_DIMENSIONS, subsystems=subsystems), frontend_name)
    assert read_backend(tmp_path).transform.any(axis=1).sum() == expected_dimension


def test_exported_subsystem_accepts_concatenated_vectors(tmp_path, training_set):
    backend = fit_backend(BackendConfig(dimension=8), training_set)
    subsystems = (make_subsystem(["a"], backend), make_subsystem(["b"], backend))
    system = System(frontend_dimensions=FRONTEND_DIMENSIONS, subsystems=subsystems)
    with pytest.raises(InputError, match="choose a front end from a, b"):
        export_system(tmp_path, system)
    export_system(tmp_path, system, "b")
    concatenated = np.hstack([training_set.vectors[::-1], training_set.vectors])
    expected = backend.matrix(training_set.vectors, training_set.vectors)
    np.testing.assert_allclose(read_backend(tmp_path).matrix(concatenated, concatenated), expected, atol=1e-6)


@pytest.mark.parametrize("missing_names", [(), ("mean.vec",), ("transform.mat",), ("mean.vec", "transform.mat")])
def test_imported_backend_matches_kaldi_recipe(run_kaldi, write_file, tmp_path, training_set, missing_names):
    write_vectors(tmp_path / "v.scp", training_set)
    rows_by_speaker = training_set.labels.groupby("speaker")["id"]
    write_file("train.spk2utt", "".join(f"{speaker} {' '.join(ids)}\n" for speaker, ids in rows_by_speaker))
    write_file("utt2spk", training_set.labels[["id", "speaker"]].to_csv(sep=" ", header=False, index=False))
    write_file("spk2utt", "one u0\nthree u1 u2 u3\n")
    write_file("trials", "one u4\none u9\nthree u4\nthree u9\n")
    steps = ["copy-vector"]
    if "mean.vec" not in missing_names:
        run_kaldi("ivector-mean scp:v.scp mean.vec")
        steps.append("ivector-subtract-global-mean mean.vec")
    if "transform.mat" not in missing_names:
        run_kaldi("ivector-compute-lda --dim=8 scp:v.scp ark:utt2spk transform.mat")
        steps.append("transform-vec transform.mat")
    steps.append("ivector-normalize-length")
    run_kaldi("copy-vector scp:v.scp ark:test0")
    run_kaldi("ivector-mean ark:spk2utt scp:v.scp ark:enroll0 ark,t:counts")
    for side in ("enroll", "test"):
        for index, step in enumerate(steps):
            run_kaldi(f"{step} ark:{side}{index} ark:{side}{index + 1}")
    last = len(steps)
    run_kaldi(f"ivector-compute-plda ark:train.spk2utt ark:test{last} plda")
    run_kaldi(f"ivector-plda-scoring --num-utts=ark:counts plda ark:enroll{last} ark:test{last} trials scores")
    system = import_system(tmp_path)
    vectors = training_set.vectors
    scores = system.score_trials([vectors[:1], vectors[1:4]], vectors, [0, 0, 1, 1], [4, 9, 4, 9])
    np.testing.assert_allclose(scores, read_scores(tmp_path / "scores")["score"], atol=1e-3)
    assert len(system.notes) == len(missing_names)


def test_missing_files_that_the_dimensions_need_are_named(tmp_path, training_set):
    write_backend(tmp_path, fit_backend(BackendConfig(dimension=8), training_set))
    (tmp_path / "mean.vec").rename(tmp_path / "moved")
    assert read_backend(tmp_path, input_dimension=12).input_dimension == 12
    (tmp_path / "moved").rename(tmp_path / "mean.vec")
    (tmp_path / "transform.mat").unlink()
    with pytest.raises(InputError, match=r"transform\.mat is missing and plda has 8"):
        read_backend(tmp_path)
