from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.corpus.synthetic import SyntheticConfig, synthetic_vectors
from spkcore.experiment.conditions import list_channel_conditions
from spkcore.experiment.study import Study
from spkcore.metrics.detection import Roc
from spkcore.system.backend_fit import fit_backend
from spkcore.types.vector_set import VectorSet

LDA = BackendConfig(projection="lda", dimension=6)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        (["tel", "room", "mic"], ["mic-mic", "mic-tel", "tel-mic", "tel-tel", "room-room"]),
        (["room", "mic"], ["mic-mic", "room-room"]),
        (["desk"], ["desk-desk"]),
        (["car", "desk", "desk"], ["all", "desk-desk", "desk-car", "car-desk", "car-car"]),
    ],
)
def test_list_channel_conditions(channels, expected):
    assert list(list_channel_conditions(pd.Series(channels))) == expected


@pytest.mark.parametrize("score_norm", ["none", "s-norm", "as-norm"])
def test_scores_match_backend_matrix(vector_set, study, score_norm):
    config = replace(LDA, score_norm=score_norm)
    trials = study.get_trials("tel-mic")
    matrix = fit_backend(config, vector_set.select_split("train")).matrix(study.eval.vectors, study.eval.vectors)
    assert study.scores(config, "tel-mic") == pytest.approx(matrix[trials.enroll_indices, trials.test_indices])


def test_extra_split_is_ignored(vector_set, study):
    extra_labels = vector_set.select_split("train").labels.assign(id=lambda rows: rows["id"] + "x", split="extra")
    labels = pd.concat([vector_set.labels, extra_labels], ignore_index=True)
    padded_study = Study(VectorSet(np.vstack([vector_set.vectors, np.ones((len(extra_labels), 16))]), labels))
    assert padded_study.scores(LDA, "mic-mic") == pytest.approx(study.scores(LDA, "mic-mic"))


def test_study_is_thread_safe(vector_set, study):
    shared_study = Study(vector_set)
    configs = [replace(LDA, projection="wlda", n=n) for n in (0, 1, 2, 3)] * 3
    with ThreadPoolExecutor(4) as pool:
        eers = list(pool.map(lambda config: shared_study.compute_roc(config, "mic-tel").eer, configs))
    assert eers == pytest.approx([study.compute_roc(config, "mic-tel").eer for config in configs])


def test_calibration_lowers_cllr_and_is_independent_of_eval_split(study, noise_eval_study):
    config = replace(LDA, scorer="cosine")
    roc = Roc(study.compute_llrs(config, "mic-mic"), study.get_trials("mic-mic").is_target)
    assert roc.cllr < roc.min_cllr + 0.08 < study.compute_roc(config, "mic-mic").cllr

    def recover_calibration(source):
        return np.polyfit(source.scores(config, "mic-mic"), source.compute_llrs(config, "mic-mic"), 1)

    assert recover_calibration(study) == pytest.approx(recover_calibration(noise_eval_study))


def test_weighting_lowers_synthetic_eer_only_with_close_speakers():
    def compute_eer_reductions(synthetic_config):
        study = Study(synthetic_vectors(synthetic_config))
        config_pairs = [
            (BackendConfig("wlda", n=0), BackendConfig("wlda", n=4)),
            (BackendConfig("fishervoice", alpha=0), BackendConfig("fishervoice", alpha=8)),
        ]
        return [
            study.compute_roc(unweighted, "mic-mic").eer - study.compute_roc(weighted, "mic-mic").eer
            for unweighted, weighted in config_pairs
        ]

    assert min(compute_eer_reductions(SyntheticConfig())) > 0.03
    assert max(np.abs(compute_eer_reductions(SyntheticConfig(closeness=0)))) < 0.005


def test_synthetic_config_disables_outliers_and_heavy_tails():
    def compute_tail_ratio(**settings):
        train_set = synthetic_vectors(SyntheticConfig(**settings)).select_split("train")
        vectors = train_set.vectors[train_set.labels["channel"] == "mic"].reshape(600, 5, -1)
        distances = np.linalg.norm(vectors[:, 0] - vectors[:, 1], axis=1)
        return np.quantile(distances, 0.99) / np.median(distances)

    assert compute_tail_ratio(outliers=0, tails=0) < 1.2
    assert min(compute_tail_ratio(outliers=0), compute_tail_ratio(outliers=1, tails=0)) > 1.8
