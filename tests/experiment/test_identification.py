import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.corpus.read import read_corpus
from spkcore.experiment.closed_set import evaluate_identification, select_closed_set_rows
from spkcore.experiment.identification import identify_corpus
from spkcore.experiment.identification_fishervoice import SWEPT_K, _evaluate_pca_dimensions
from spkcore.experiment.identification_result import (
    STORED_RESULT_NAMES,
    DifferenceRow,
    get_stored_result_path,
    load_stored_identification,
)
from spkcore.experiment.identification_tables import PAPER_COLUMN, build_accuracy_tables, format_findings
from spkcore.experiment.systems import contenders
from spkcore.system.backend_fit import fit_backend
from spkcore.system.recipes import FISHERVOICE_PAPER_BACKEND
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

pytestmark = pytest.mark.usefixtures("single_process")


def test_command_prints_table_at_reduced_sizes(manifest_writer, cli, tmp_path):
    report_path = tmp_path / "report.html"
    options = ["--task", "identification", "--json", "--report", report_path]
    status, stdout, stderr = cli("compare", manifest_writer(6), *options)
    output = json.loads(stdout)
    assert (status, output["speakers"], output["tests"], output["stored"]) == (0, 6, 12, False)
    accuracies = {row["method"]: row["accuracy"] for row in output["results"]}
    assert list(accuracies) == ["GMM-UBM", "Eigenvoice", "Fishervoice EUC", "Fishervoice COR"]
    assert min(accuracies["GMM-UBM"], accuracies["Eigenvoice"]) > 0.5
    assert all(row["low"] <= row["accuracy"] <= row["high"] for row in output["results"] + output["sweep"])
    assert "held-out relevance" in {row["setting"] for row in output["results"]}
    assert {row["k"] for row in output["sweep"]} == set(SWEPT_K)
    assert "components, not" in stderr
    assert "keep 11, 6 and 5 dimensions at their rank limits" in stderr
    assert "Fishervoice COR, rank limits" in report_path.read_text()


def test_training_is_independent_of_test_recordings(manifest_writer):
    """Each test is identified alone, so the accuracy on all tests is the mean of the accuracies on two halves."""
    corpus = read_corpus(manifest_writer(6))
    test_rows = select_closed_set_rows(corpus.labels).test_rows

    def compute_accuracies(dropped_rows):
        result = identify_corpus(replace(corpus, labels=corpus.labels.drop(dropped_rows)), component_counts=[16])
        return [row.accuracy for row in result.results]

    half_accuracies = [compute_accuracies(test_rows[::2]), compute_accuracies(test_rows[1::2])]
    assert compute_accuracies([]) == pytest.approx(np.mean(half_accuracies, axis=0))


def test_single_enrollments_skip_fishervoice_and_silent_speaker(manifest_writer, tmp_path):
    corpus = read_corpus(manifest_writer(4, recordings_per_session=1))
    soundfile.write(tmp_path / "silent.wav", np.zeros(32000), 16000)
    corpus.labels.loc[select_closed_set_rows(corpus.labels).enrollment_rows[0], "path"] = str(tmp_path / "silent.wav")
    result = identify_corpus(corpus)
    assert [row.method for row in result.results] == ["GMM-UBM", "Eigenvoice"]
    assert (result.speaker_count, result.test_count) == (3, 3)
    assert {"unenrolled_tests_dropped", "fishervoice_skipped"} <= {note.code for note in result.notes}
    assert [table.shape for table in build_accuracy_tables([result]).values()] == [(4, 3)]


def test_repeat_of_an_enrollment_is_not_tested(manifest_writer):
    corpus = read_corpus(manifest_writer(4, recordings_per_session=1))
    rows = select_closed_set_rows(corpus.labels)
    corpus.labels.loc[rows.test_rows[0], "path"] = corpus.labels["path"][rows.enrollment_rows[0]]
    result = identify_corpus(corpus, component_counts=[4])
    assert result.test_count == 3
    assert "repeated_tests_dropped" in {note.code for note in result.notes}


def test_reduced_systems_keep_distinct_names(vector_set):
    systems = contenders([BackendConfig("lda"), BackendConfig("lda", 50), BackendConfig("lda", 5)])
    rows, _ = evaluate_identification({"": vector_set}, systems)
    assert [row["system"] for row in rows] == ["LDA 16 + PLDA", "LDA 16 + PLDA, reduced from 50", "LDA 5 + PLDA"]


def test_single_speaker_is_rejected(manifest_writer, cli):
    path = manifest_writer(2)
    pd.read_csv(path).head(4).to_csv(path, index=False)
    status, _, stderr = cli("compare", path, "--task", "identification")
    assert status == 2
    assert "at least 2 speakers" in stderr


def test_correlation_subtracts_no_mean():
    rng = np.random.default_rng(0)
    speakers = np.tile(np.arange(8), 10)
    vectors = 30 + rng.normal(size=(8, 6))[speakers] + rng.normal(size=(80, 6))
    vector_set = VectorSet(vectors, build_label_table({"id": np.arange(80), "speaker": speakers}))
    enrollment_set, test_set = map(vector_set.select_rows, np.split(np.arange(80), 2))
    [result] = _evaluate_pca_dimensions(enrollment_set, test_set, [None])
    projected = vectors @ fit_backend(replace(FISHERVOICE_PAPER_BACKEND, pca=6, whitening=6), enrollment_set).transform
    references = projected[:40].reshape(5, 8, -1).mean(axis=0)
    correlations = projected[40:] @ references.T / np.linalg.norm(references, axis=1)
    assert result.hits["Fishervoice COR"].tolist() == (correlations.argmax(axis=1) == speakers[40:]).tolist()


def test_stored_results_are_printed_beside_the_paper(cli):
    output = json.loads(cli("compare", "--task", "identification", "--json")[1])
    assert (output["speakers"], output["tests"], output["stored"]) == (60, 120, True)
    output = json.loads(cli("compare", "librispeech", "--task", "identification", "--json")[1])
    assert (output["speakers"], {row["components"] for row in output["results"]}) == (112, {1024, 2048})
    _, stdout, stderr = cli("compare", "--task", "identification")
    assert "EUC and COR: " in stdout
    assert not stderr
    assert all(text in stdout for text in ("stored", PAPER_COLUMN, "Digits in simulated rooms", "LibriSpeech"))


@pytest.mark.parametrize(("interval", "expected"), [((0.1, 0.3), "Yes"), ((-0.1, 0.3), "No"), ((None, None), "Not")])
def test_finding_needs_an_interval_above_zero(interval, expected):
    difference = DifferenceRow("Fishervoice COR, rank limits", "GMM-UBM", 1024, 0.2, *interval)
    [finding] = format_findings(replace(load_stored_identification("librispeech"), differences=(difference,)))
    assert finding.replace(":", "").split("? ")[1].split()[0] == expected


@pytest.mark.parametrize("name", STORED_RESULT_NAMES)
def test_save_json_reproduces_stored_file(tmp_path, name):
    result = load_stored_identification(name)
    replace(result, is_stored=False, notes=result.notes[1:]).save_json(tmp_path / "result.json")
    assert json.loads((tmp_path / "result.json").read_bytes()) == json.loads(get_stored_result_path(name).read_bytes())


def test_identification_names_the_dimension_and_channel_used(cli):
    output = json.loads(cli("compare", "digits", "--task", "identification", "--system", "lda", "--json")[1])
    assert [(row["system"], row["tests"]) for row in output["results"]] == [("LDA 59 + PLDA", 120)]
    labels = build_label_table({"id": range(6), "speaker": list("aabbab"), "channel": ["far"] * 4 + ["near"] * 2})
    assert "channel, 'far'" in select_closed_set_rows(labels).notes[-1]


def test_identification_on_vectors(cli, vectors_path):
    status, stdout, _ = cli("compare", vectors_path, "--task", "identification", "--json")
    rows = json.loads(stdout)["results"]
    assert (status, [row["scorer"] for row in rows]) == (0, ["euclidean", "cosine", "plda"])
    assert all(10 / 60 < row["accuracy"] < 1 for row in rows)
    assert all(row["low"] < row["accuracy"] < row["high"] for row in rows)
