"""GMM-UBM, JFA and the supervector SVM as systems of a verification comparison. Their settings are fixed."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spkcore.audio.mfcc import MfccConfig
from spkcore.augmentation.config import AugmentationConfig
from spkcore.baselines.linear import BASELINE_TRAINERS, BaselineTrainingData, build_trial_scorer
from spkcore.experiment.external_scores import ExternalScores, compute_trial_digests
from spkcore.experiment.study import Study
from spkcore.frontend.ubm import Ubm, UbmConfig
from spkcore.scoring.normalization import select_cohort_rows
from spkcore.types.corpus import Corpus
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress

if TYPE_CHECKING:
    from spkcore.frontend.shard import Shard
    from spkcore.frontend.speech_data import SpeechData

UBM_CONFIG = UbmConfig(MfccConfig(n_mels=30, noise_floor_db=37, n_mfcc=20, delta_order=1), n_components=256)
MIN_TRAINING_SPEAKERS = 4
MAX_COHORT_SPEAKERS = 100
MAX_UTTERANCES = 60_000  # each adds about 100 kB to the peak memory


def _load_statistics(shards: "list[Shard]", ubm: Ubm) -> np.ndarray:
    return np.concatenate([ubm.load_shard_statistics(shard) for shard in shards])


def _select_cohort_speakers(speakers: pd.Series) -> np.ndarray:
    """Build a row mask of up to a quarter of the speakers, those with the fewest recordings.

    They are held out of training, because the scores of training speakers are distributed unlike those of new ones.
    """
    row_counts = speakers.value_counts().sample(frac=1, random_state=0).sort_values(kind="stable")
    cohort_size = np.clip(len(row_counts) // 4, 2, MAX_COHORT_SPEAKERS)
    return speakers.isin(row_counts.index[:cohort_size]).to_numpy()


def _encode_speakers_and_channels(labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    speakers, _ = pd.factorize(labels["speaker"])
    channels, _ = pd.factorize(labels["channel"])
    return speakers, channels


def _load_speech(corpus: Corpus, split_by_id: pd.Series, progress: ProgressCallback) -> "SpeechData":
    """Load the features of each id in `split_by_id`, which is a recording of `corpus` or a simulated copy of one."""
    from spkcore.frontend.speech_data import SpeechData

    labels = corpus.labels.assign(split=corpus.labels["id"].map(split_by_id)).dropna(subset="split")
    if len(labels):
        channels = tuple(name for name in ("tel", "room") if (labels["id"] + f"-{name}").isin(split_by_id.index).any())
        subset = Corpus(corpus.name, labels.reset_index(drop=True))
        data = SpeechData(subset, AugmentationConfig(channels), [UBM_CONFIG.mfcc_config.fbank_config], 0, progress)
        if split_by_id.index.isin(data.labels["id"]).all():
            return data
    raise InputError(f"The baselines need the audio of every vector, and {corpus.name} lacks some.")


def score_baselines(corpus: Corpus, study: Study, progress: ProgressCallback = ignore_progress) -> list[ExternalScores]:
    """Train on the audio of the study's train split, and score its trials. Its vectors must come from `corpus`."""
    train_labels = study.train.labels[study.train.labels["speaker"] != ""]
    split_by_id = pd.concat([train_labels, study.eval.labels]).set_index("id")["split"]
    if len(split_by_id) > MAX_UTTERANCES:
        raise InputError(
            f"The baselines take {MAX_UTTERANCES:,} recordings and copies, and there are {len(split_by_id):,}."
        )
    speaker_count = train_labels["speaker"].nunique()
    if speaker_count < MIN_TRAINING_SPEAKERS:
        raise InputError(
            f"The baselines need at least {MIN_TRAINING_SPEAKERS} training speakers, and there are {speaker_count}."
        )
    data = _load_speech(corpus, split_by_id, progress)
    ubm = UBM_CONFIG.train_ubm(data)
    statistics = data.map_shards(_load_statistics, lambda fold: ubm, "Collecting the baselines' statistics")

    is_cohort = _select_cohort_speakers(train_labels["speaker"])
    fit_labels = train_labels[~is_cohort]
    cohort_labels = train_labels[is_cohort]
    cohort_ids = cohort_labels["id"].iloc[select_cohort_rows(*_encode_speakers_and_channels(cohort_labels))]
    id_index = pd.Index(data.labels["id"])
    fit_statistics = statistics[id_index.get_indexer(fit_labels["id"])]
    cohort_statistics = statistics[id_index.get_indexer(cohort_ids)]
    eval_statistics = statistics[id_index.get_indexer(study.eval.labels["id"])]
    del statistics
    training_data = BaselineTrainingData(ubm.gmm, fit_statistics, *_encode_speakers_and_channels(fit_labels))

    cohort_note = Notice(
        "baseline_cohort",
        f"The baselines share a UBM of {len(ubm.gmm.weights)} components. Their S-norm cohort is "
        f"{cohort_labels['speaker'].nunique()} of the {speaker_count} training speakers, "
        "who train nothing but the UBM.",
    )
    trial_digests = compute_trial_digests(study)
    systems = []
    stage = "Training and scoring the baselines"
    for name, train_baseline in track_progress(BASELINE_TRAINERS.items(), len(BASELINE_TRAINERS), stage, progress):
        baseline = train_baseline(training_data)
        score_trials = build_trial_scorer(baseline, eval_statistics, cohort_statistics)
        scores = {}
        for condition in study.conditions:
            trials = study.get_trials(condition)
            scores[condition] = score_trials(trials.enroll_indices, trials.test_indices)
        notes = (cohort_note, *ubm.notes, *baseline.notes)
        systems.append(ExternalScores.from_arrays(name, scores, trial_digests, notes))
    return systems
