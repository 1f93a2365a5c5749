import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.corpus.read import read_corpus
from spkcore.experiment.baselines import score_baselines
from spkcore.experiment.compare import compare
from spkcore.experiment.external_scores import load_external_scores, save_external_scores
from spkcore.experiment.study import Study
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError


@pytest.mark.usefixtures("single_process")
def test_baselines_score_study_trials(manifest_writer, tmp_path):
    corpus = read_corpus(manifest_writer(16))
    tel_labels = corpus.labels.assign(id=corpus.labels["id"] + "-tel", channel="tel")
    labels = pd.concat([corpus.labels, tel_labels], ignore_index=True)
    noise_set = VectorSet(np.random.default_rng(0).standard_normal((len(labels), 3)), labels)
    study = Study(noise_set)
    save_external_scores(tmp_path / "scores", study, score_baselines(corpus, study))
    systems = load_external_scores(tmp_path / "scores")
    comparison = compare({"noise": study}, [], external_scores=systems, intervals=False)
    assert len(comparison.results) == 3 * 4
    assert all(comparison.get_result(system.name, "mic-mic").metrics["eer"] < 0.35 for system in systems)
    assert {"baseline_cohort", "jfa_ranks", "svm_background"} <= {note.code for note in comparison.notes}

    reversed_study = Study(noise_set.select_rows(np.arange(len(labels))[::-1]))
    with pytest.raises(InputError, match="not scored on this corpus"):
        compare({"other": reversed_study}, [], external_scores=systems)
    with pytest.raises(InputError, match="need the audio"):
        score_baselines(replace(corpus, labels=corpus.labels[1:]), study)


def test_baselines_reject_vector_corpus(cli):
    status, _, stderr = cli("compare", "synthetic", "--baselines")
    assert status == 2
    assert "trained on audio" in stderr
